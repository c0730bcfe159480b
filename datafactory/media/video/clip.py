"""A stretch of a video, with its pictures and its sound on one clock."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.media.video.audio import read_audio
from datafactory.media.video.bitstream import KEY
from datafactory.media.video.container import RAW_FORMATS, open_container, video_track
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.picture import Renderer
from datafactory.media.video.scan import NO_TIME
from datafactory.media.video.selection import select_frames, stored_size

_CLOCK_BREAK_SECONDS = 1.0


class Frame(NamedTuple):
    """It stands for the time until the next frame. `rgb` is uint8 (H, W, 3), or None where the file is damaged."""

    start_seconds: float
    end_seconds: float
    rgb: np.ndarray | None


@dataclass(frozen=True)
class Clip:
    """What an extractor is given. Times are seconds from the video's first frame, as in `episodes.parquet`."""

    path: str
    start_seconds: float
    end_seconds: float
    index_bytes: bytes = field(repr=False)

    @property
    def has_audio(self) -> bool:
        return self._clock.has_audio

    @property
    def player_offset_seconds(self) -> float:
        """When a player shows the first frame: after 0 if the sound starts first. Captions count from 0."""
        return self._clock.player_offset_seconds

    def frames(self, fps: float, short_edge: int | None = None) -> Iterator[Frame]:
        """The frames that a video dataset would store at this `fps`, as a player shows them."""
        index = self._index
        positions = select_frames(index, fps).positions
        starts = index.seconds[positions]
        ends = np.append(starts[1:], duration_seconds(index))
        chosen = slice(*np.searchsorted(starts, np.subtract([self.start_seconds, self.end_seconds], 1e-6)))
        renderer = Renderer(index, stored_size(index, short_edge or min(index.height, index.width)))
        with closing(FrameDecoder(self.path, index)) as decoder:
            for start, end, frame in zip(
                starts[chosen], ends[chosen], decoder.frames(positions[chosen]), strict=True
            ):
                beat()
                rgb = None if isinstance(frame, Damaged) else np.array(renderer.rgb(frame), order="C")
                yield Frame(float(start), float(end), rgb)

    def audio(
        self, sample_rate: int = 16000, start_seconds: float | None = None, end_seconds: float | None = None
    ) -> np.ndarray:
        """Mono float32 samples, by default of the whole clip, with silence wherever the track has nothing."""
        if self._clock.break_seconds is not None:
            raise BadInput(
                f"its clock jumps near {self._clock.break_seconds:.1f} s, as in recordings that were joined, so "
                "its sound cannot be matched to its frames. Copy it first: ffmpeg -i FILE -c copy NEW.mp4"
            )
        beat()
        zero = self._index.start_seconds
        start = self.start_seconds if start_seconds is None else start_seconds
        end = self.end_seconds if end_seconds is None else end_seconds
        return read_audio(self.path, zero + start, zero + end, sample_rate, mono=True)[0][0]

    @cached_property
    def _index(self) -> VideoIndex:
        return VideoIndex.from_bytes(self.index_bytes)

    @cached_property
    def _clock(self) -> "_Clock":
        with open_container(self.path) as container:
            # A start below 0 is only the padding that an audio encoder puts first.
            player_start = max(container.start_time or 0, 0) / av.time_base
            has_audio = bool(container.streams.audio)
            offset = max(self._index.start_seconds - player_start, 0) if has_audio else 0
            return _Clock(has_audio, offset, _clock_break(container, self._index))


class _Clock(NamedTuple):
    has_audio: bool
    player_offset_seconds: float
    break_seconds: float | None


def duration_seconds(index: VideoIndex) -> float:
    """When the last frame ends."""
    return float(index.seconds[-1]) + (1 / index.rate if index.rate else 1.0)


def _clock_break(container: InputContainer, index: VideoIndex) -> float | None:
    """The first keyframe whose stamp is far from the time that the index gave it."""
    if container.format.name in RAW_FORMATS:
        return None
    seconds = np.full(len(index.packet_flags) + 1, np.nan)  # The last takes the frames that have no packet.
    seconds[index.packet_numbers] = index.seconds
    seconds = seconds[:-1][index.packet_flags & KEY > 0]
    stamped = index.key_ticks * float(video_track(container).time_base or 1) - index.start_seconds
    broken = (np.abs(stamped - seconds) > _CLOCK_BREAK_SECONDS) & (index.key_ticks != NO_TIME)
    return float(seconds[broken][0]) if broken.any() else None
