"""Which frames of a video are stored, and at what size."""

from dataclasses import dataclass

import numpy as np

from datafactory.media.video.index import VideoIndex

_RATE_TOLERANCE = 0.02
_ROUNDING_TICKS = 1e-6


@dataclass(frozen=True, eq=False)
class Selection:
    positions: np.ndarray
    """The stored frames, increasing."""
    rate: float
    """The source's measured frames a second."""
    stride: int | None
    """Every how many frames one is stored, or None when they are picked by time."""
    stored_rate: float


def select_frames(index: VideoIndex, fps: float) -> Selection:
    """Every k-th frame of a steady multiple of `fps`, all of a slower video, else the nearest to each tick.

    An infinite `fps` selects every frame.
    """
    count, rate, torn = len(index), index.rate, index.torn_position
    if not rate:
        return Selection(np.arange(count), rate, 1, rate)
    if fps == np.inf:
        return Selection(np.delete(np.arange(count), [] if torn is None else torn), rate, 1, rate)
    if _is_steady(index.seconds, rate):
        stride = max(1, round(rate / fps))
        if rate < fps or abs(rate / (stride * fps) - 1) <= _RATE_TOLERANCE + 1e-9:
            return Selection(np.arange(count // stride * stride)[:torn:stride], rate, stride, rate / stride)
    whole = np.delete(np.arange(count), [] if torn is None else torn)
    seconds = index.seconds[whole]
    # A frame is nearest to the ticks between the midpoints to its neighbours. A tie goes to the earlier.
    ends = np.append((seconds[:-1] + seconds[1:]) / 2, seconds[-1])
    ticks_so_far = np.floor(ends * fps + _ROUNDING_TICKS) + 1
    positions = whole[np.diff(ticks_so_far, prepend=0) > 0]
    return Selection(positions, rate, None, float(fps * len(positions) / ticks_so_far[-1]))


def stored_size(index: VideoIndex, short_edge: int) -> tuple[int, int]:
    """(height, width) with the short edge at `short_edge` and the long edge rounded."""
    shortest = min(index.height, index.width)
    return round(index.height * short_edge / shortest), round(index.width * short_edge / shortest)


def _is_steady(seconds: np.ndarray, rate: float) -> bool:
    """No frame is a whole interval away from its place at a constant rate. That allows for jitter."""
    return bool(np.abs(seconds * rate - np.arange(len(seconds))).max() < 1)
