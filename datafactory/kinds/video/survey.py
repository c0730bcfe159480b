"""The first passes over a video, in a worker: which frames will be stored, and how they fall into episodes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.media import signals
from datafactory.media.video.index import VideoIndex, index_video
from datafactory.media.video.jpegs import Damaged, scaled_planes
from datafactory.media.video.selection import select_frames, stored_size
from datafactory.storage.blobs import Blobs

WHOLE = 0
"""As `Cut.episode_frames`: one episode of all the frames."""

_LONGEST_SIDE = 32767  # The table's `h` and `w` are int16.
_SHOT_SIDE = 48
_SHOT_CONTEXT_FRAMES = 5


class Cut(msgspec.Struct, frozen=True, array_like=True):
    """The settings that decide which frames of a file are stored, and at what size."""

    fps: float
    """Infinite for every frame."""
    short_edge: int
    episode_frames: int
    start_seconds: float | None
    end_seconds: float | None

    def positions(self, index: VideoIndex) -> NDArray[np.int64]:
        positions = select_frames(index, self.fps).positions
        bounds = [self.start_seconds or 0, np.inf if self.end_seconds is None else self.end_seconds]
        first, last = np.searchsorted(index.seconds[positions], np.subtract(bounds, 1e-6))
        return positions[first:last]

    def firsts(self, frames: int, shot_starts: Sequence[int] = ()) -> list[int]:
        """The first frame of each episode, counted among the selected ones. The last of a shot has what is left."""
        shots = pairwise([0, *shot_starts, frames])
        return [
            first for start, end in shots for first in range(start, end, self.episode_frames or frames or 1)
        ]


class Episode(NamedTuple):
    first_frame: int
    frames: int
    start_seconds: float
    end_seconds: float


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
    """How many frames are selected."""
    spans_seconds: list[tuple[float, float]]
    """Each episode's start and end, from the video's first frame."""
    shot_starts: tuple[int, ...] = ()
    cut_seconds: tuple[float, ...] = ()

    def episodes(self, cut: Cut, min_frames: int) -> list[Episode]:
        edges = pairwise([*cut.firsts(self.frames, self.shot_starts), self.frames])
        found = (Episode(a, b - a, *span) for (a, b), span in zip(edges, self.spans_seconds, strict=True))
        return [each for each in found if each.frames >= min_frames]

    def with_cuts(self, cut: Cut, index: VideoIndex, cuts: Sequence[int]) -> "Survey":
        """With episodes that start again at each of these positions."""
        positions = cut.positions(index)
        starts = [
            at for at in np.unique(np.searchsorted(positions, cuts)).tolist() if 0 < at < len(positions)
        ]
        spans = _spans(index.seconds[positions], cut, self.stored_rate, starts)
        seconds = index.seconds[list(cuts)].round(6).tolist()
        return msgspec.structs.replace(
            self, spans_seconds=spans, shot_starts=tuple(starts), cut_seconds=tuple(seconds)
        )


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
        spans_seconds=_spans(seconds, cut, selection.stored_rate),
    )


def find_cuts(job: tuple[str, bytes, int, int], _: Blobs) -> list[int]:
    """The positions from `first` up to `stop` at which a shot starts. Every frame is looked at, whatever `fps` is."""
    path, encoded, first, stop = job
    index = VideoIndex.from_bytes(encoded)
    positions = np.arange(max(first - _SHOT_CONTEXT_FRAMES, 0), min(stop + _SHOT_CONTEXT_FRAMES, len(index)))
    half, shown, pictures = _SHOT_SIDE // 2, [], []
    for position, planes in zip(
        positions, scaled_planes(path, index, positions, (_SHOT_SIDE,) * 2), strict=True
    ):
        beat()
        if not isinstance(planes, Damaged):
            shown.append(position)
            pictures.append(
                [planes.luma.reshape(half, 2, half, 2).mean(axis=(1, 3)), planes.blue, planes.red]
            )
    if not pictures:
        return []
    starts = np.array(shown[1:])[signals.cuts(np.array(pictures, np.float32))]
    return [position for position in starts.tolist() if first <= position < stop]


def _spans(
    seconds: np.ndarray, cut: Cut, stored_rate: float, shot_starts: Sequence[int] = ()
) -> list[tuple[float, float]]:
    firsts = np.array(cut.firsts(len(seconds), shot_starts), np.intp)
    ends = np.append(seconds[firsts[1:]], seconds[-1:] + 1 / (stored_rate or cut.fps))
    return list(zip(seconds[firsts].round(6).tolist(), ends.round(6).tolist(), strict=True))
