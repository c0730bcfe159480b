"""The first pass over a video, in a worker: which frames will be stored, and how they fall into episodes."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from datafactory.errors import BadInput
from datafactory.media.video.index import VideoIndex, index_video
from datafactory.media.video.selection import select_frames, stored_size
from datafactory.storage.blobs import Blobs

_LONGEST_SIDE = 32767  # The table's `h` and `w` are int16.


class Cut(msgspec.Struct, frozen=True, array_like=True):
    """The settings that decide which frames of a file are stored, and at what size."""

    fps: float
    short_edge: int
    episode_frames: int
    start_seconds: float | None
    end_seconds: float | None

    def positions(self, index: VideoIndex) -> NDArray[np.int64]:
        positions = select_frames(index, self.fps).positions
        bounds = [self.start_seconds or 0, np.inf if self.end_seconds is None else self.end_seconds]
        first, last = np.searchsorted(index.seconds[positions], np.subtract(bounds, 1e-6))
        return positions[first:last]


class Survey(msgspec.Struct, frozen=True, array_like=True, gc=False):
    index: bytes
    codec: str
    rate: float
    stride: int | None
    stored_rate: float
    source_pixels: int
    height: int
    width: int
    frames: int
    """How many frames are selected. The last episode has what is left over."""
    spans_seconds: list[tuple[float, float]]
    """Each episode's start and end, from the video's first frame."""


def survey(job: tuple[str, Cut], _: Blobs) -> Survey:
    path, cut = job
    index = index_video(path)
    if cut.start_seconds and cut.start_seconds > index.seconds[-1]:
        raise BadInput(
            f"its manifest row starts at {cut.start_seconds:g} s, but it ends at {index.seconds[-1]:.1f} s"
        )
    height, width = stored_size(index, cut.short_edge)
    if max(height, width) > _LONGEST_SIDE:
        raise BadInput(f"its frames would be {width}x{height}, and a side may be {_LONGEST_SIDE} at most")
    selection = select_frames(index, cut.fps)
    seconds = index.seconds[cut.positions(index)]
    firsts = np.arange(0, len(seconds), cut.episode_frames)
    ends = np.append(seconds[firsts[1:]], seconds[-1:] + 1 / (selection.stored_rate or cut.fps))
    return Survey(
        index=index.to_bytes(),
        codec=index.codec,
        rate=float(selection.rate),
        stride=selection.stride,
        stored_rate=float(selection.stored_rate),
        source_pixels=index.height * index.width,
        height=height,
        width=width,
        frames=len(seconds),
        spans_seconds=list(zip(seconds[firsts].round(6).tolist(), ends.round(6).tolist(), strict=True)),
    )
