"""Comparing how two videos change over time, from a thumbnail of each frame.

Times are in ticks of a clock that all videos share, whatever their own frame rates.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datafactory.catalog.duplicates.index import Integers
from datafactory.catalog.duplicates.similarity import fit, warp
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import cosine_basis, detail_of, outlines, taper

_SEGMENT_TICKS, _MOST_SEGMENTS = 60, 9
_TICKS_AT_ONCE = 128
_INTERPOLATION_FRAMES, _SMOOTHING_TICKS = 0.6, 1.2
_SOFTNESS = 0.8
_CHANGED_PIXELS = 8
_NOISE_LEVELS = 0.35
"""How much compression alone changes a thumbnail, in grey levels."""
_FAINTLY_MOVING_TICKS, _CLEARLY_MOVING_TICKS = 0.5, 2.5
_FAINT_LEVELS, _MARK_LEVELS = 1.5, 2
_LARGEST_GAIN = 1.3
_ALIASING_GAIN = 8
_DESCRIBED_TICKS, _DESCRIBED_FREQUENCIES = (0, 4, 8, 12), 5


class Timeline:
    """How one video changes from tick to tick. `read` gives its thumbnails, which are not kept in memory."""

    def __init__(self, read: Callable[[], Pictures], frames_per_tick: float) -> None:
        self._read, self._frames_per_tick = read, frames_per_tick
        self.ticks = int((len(read()) - 1) / frames_per_tick + 1e-6) + 1
        coarse, amounts, middles = [], [], []
        for first in range(0, self.ticks, _TICKS_AT_ONCE):
            end = min(first + _TICKS_AT_ONCE, self.ticks)
            ticks = np.arange(max(first - 4, 0), min(end + 4, self.ticks))
            pictures = self.pictures(ticks)
            middles.append(pictures.mean(axis=0))
            changes = _changes(pictures)[first - ticks[0] : end - ticks[0]]
            coarse.append(_low_frequencies(changes))
            amounts.append(_amounts(detail_of(changes, _SOFTNESS)))
        self.activity = _above(np.concatenate(amounts), 2 * _NOISE_LEVELS)
        """For each tick, next to 0 when nothing moves, and next to 1 for any clear change, be it a cut."""
        self.changes = (np.concatenate(coarse) * self.activity[:, None, None] ** 0.25).astype(np.float16)
        """The low frequencies of each tick's change."""
        self.segments = _liveliest_segments(self.activity)
        """The ticks by which the video is sought in others. Each stands for an equal part of it."""
        totals = np.array([self.activity[each.start : each.stop].sum() for each in self.segments])
        clear = _clear_motion(self.ticks)
        self.moves_clearly = bool(totals.max() >= clear)
        self.moving_ticks = float(totals.sum())
        least = clear if self.moves_clearly else _FAINTLY_MOVING_TICKS
        self.moving = [each for each, total in zip(self.segments, totals, strict=True) if total >= least]
        """The segments in which something moves. Faint motion, which may be noise, counts if there is no other."""
        self.outline = outlines(np.median(middles, axis=0, keepdims=True).astype(np.uint8))[0]
        """The coarse structure of its usual picture."""

    def rests_for(self, ticks: int) -> bool:
        """Whether it has a stretch of about this length without clear motion."""
        totals, length = np.cumsum(np.append(0, self.activity)), max(ticks * 9 // 10, 1)
        return not self.moves_clearly or bool(
            (totals[length:] - totals[:-length] < _clear_motion(length)).any()
        )

    def pictures(self, times: Floats | Integers) -> Floats:
        """What is shown at these increasing times, which may lie between frames."""
        frames, places = self._read(), times * self._frames_per_tick
        width = _INTERPOLATION_FRAMES * max(self._frames_per_tick, 1)
        first, end = max(int(places[0] - 3 * width), 0), min(int(places[-1] + 3 * width) + 2, len(frames))
        weights = _gaussian((places[:, None] - np.arange(first, end)) / width)
        return np.tensordot(weights, frames[first:end].astype(np.float32), 1)

    def descriptors(self, starts: Integers) -> Floats:
        """Unit vectors of the changes that follow these ticks, for an index."""
        times, side = starts[:, None] + _DESCRIBED_TICKS, _DESCRIBED_FREQUENCIES
        changes = self.changes[times.clip(max=self.ticks - 1), :side, :side].astype(np.float32)
        vectors = changes.reshape(*times.shape, side**2)[..., 1:] * (times < self.ticks)[..., None]
        vectors /= np.linalg.norm(vectors, axis=(1, 2), keepdims=True) + np.float32(1e-6)
        return vectors.reshape(len(starts), len(_DESCRIBED_TICKS) * (side**2 - 1))


class Alignment(NamedTuple):
    offset: float
    """What to add to a segment's ticks to get those of the other video."""
    correlation: float


def align(one: Timeline, segment: range, other: Timeline) -> Alignment:
    """Where the coarse changes of `other` correlate best with those of a segment."""
    ours = one.changes[segment.start : segment.stop].reshape(len(segment), -1).astype(np.float32)
    theirs = other.changes.reshape(other.ticks, -1).astype(np.float32)
    # Reading the rows one place shorter than they are turns the diagonals into columns.
    width = other.ticks + len(ours) - 1
    products = np.zeros((len(ours), width + 1), np.float32)
    products[:, : other.ticks] = ours[::-1] @ theirs.T
    sums = products.ravel()[: len(ours) * width].reshape(-1, width).sum(axis=0)
    energies = np.convolve(np.einsum("tw,tw->t", theirs, theirs), np.ones(len(ours), np.float32))
    scores = sums / np.sqrt((energies + 1e-3) * (np.vdot(ours, ours) + 1e-3))
    best = int(scores.argmax())
    before, peak, after = scores[[max(best - 1, 0), best, min(best + 1, width - 1)]].tolist()
    between = (before - after) / (2 * (before + after - 2 * peak) - 1e-9)
    return Alignment(best + between - (segment.stop - 1), peak)


class Comparison(NamedTuple):
    overlap: float
    """The share of the segment for which the other video has frames."""
    scene: float
    """The correlation of the pictures."""
    mismatch: float
    """The share of the change that is not the same: about 0 for a copy, and 1 for unrelated motion."""


def compare(one: Timeline, segment: range, other: Timeline, offset: float) -> Comparison:
    """A close look at a segment and at `other`, `offset` ticks later."""
    ticks = np.arange(segment.start, segment.stop)
    ticks = ticks[(ticks + offset > -0.5) & (ticks + offset < other.ticks - 0.5)]
    if len(ticks) < max(len(segment) / 4, 2):
        return Comparison(0, 0, 1)
    ours, theirs = one.pictures(ticks), other.pictures(ticks + offset)
    some = np.linspace(0, len(ticks) - 1, 7).astype(int)[1::2]
    moves = np.median(fit(ours[some], theirs[some]), axis=0, keepdims=True)
    scenes, mismatches = [], []
    # Fitting allows for a crop, but a watermark on a faint scene can mislead it.
    for pair in ((ours, theirs), (warp(ours, moves), warp(theirs, -moves))):
        a, b = (detail_of(each, _SOFTNESS) for each in pair)
        x, y = (each[some] * _window(a.shape[1]) for each in (a, b))
        scenes.append(float(np.median(_dot(x, y) / np.sqrt(_dot(x, x) * _dot(y, y) + 1e-6))))
        mismatches.append(_mismatch(a, b))
    return Comparison(len(ticks) / len(segment), max(scenes), min(mismatches))


def _mismatch(one: Floats, other: Floats) -> float:
    """Every tick with a clear change counts alike. Pixels that always differ, as under a watermark, count less."""
    marks = np.sort((one - other)[:: -(-len(one) // 9)], axis=0)
    window = _window(one.shape[1]) / np.hypot(1, marks[len(marks) // 2] / _MARK_LEVELS)
    aliasing = _aliasing(one) * window
    one, other = _changes(one), _changes(other)
    amounts = np.maximum(_amounts(one), _amounts(other))
    faint = float(np.clip(amounts.max() / 2, 2 * _NOISE_LEVELS, _FAINT_LEVELS))
    weights = _above(amounts, max(faint, float(np.median(amounts)) / 2)) + 1e-9
    one, other = one * window, other * window
    scaled = weights / (_dot(one, one) + _dot(other, other) + 1e-6)

    # One Gauss-Newton step for what is left of the offset.
    slope = np.gradient(one + other, axis=0) / 2
    late = np.clip(scaled @ _dot(one - other, slope) / (scaled @ _dot(slope, slope) + 1e-12), -0.5, 0.5)
    one, other = one - slope * late / 2, other + slope * late / 2

    ours, theirs = _dot(one, one), _dot(other, other)
    gain = np.clip(np.sqrt(scaled @ ours / (scaled @ theirs + 1e-12)), 1 / _LARGEST_GAIN, _LARGEST_GAIN)
    energies = ours + gain**2 * theirs + 1e-6
    agreement = 2 * gain * _dot(one, other) / energies
    attainable = amounts**2 / (amounts**2 + _NOISE_LEVELS**2)
    mismatch = float(1 - weights @ agreement / (weights @ attainable + 1e-12))
    # A trimmed copy may have the frames in between, which accounts for up to three quarters of a mismatch.
    aliased = np.minimum(_ALIASING_GAIN * _dot(aliasing, aliasing) / energies, 1)
    return max(mismatch - float(weights @ aliased / weights.sum()), mismatch / 4)


def _aliasing(pictures: Floats) -> Floats:
    """The changes at half the frame rate: a gauge of what is too quick for the stored frames to show."""
    quickest = np.zeros_like(pictures)
    quickest[1:-1] = (pictures[:-2] + pictures[2:]) / 4 - pictures[1:-1] / 2
    quickest[::2] *= -1
    return _changes(quickest)


def _changes(pictures: Floats) -> Floats:
    """The change across each tick. Smoothing hides which of the source's frames were stored."""
    return np.tensordot(_derivative(len(pictures)), pictures, 1)


@cache
def _derivative(count: int) -> Floats:
    ticks = np.arange(count)
    smoothing = _gaussian((ticks[:, None] - ticks) / _SMOOTHING_TICKS)
    derivative = smoothing[np.minimum(ticks + 1, count - 1)] - smoothing[np.maximum(ticks - 1, 0)]
    # Smoothing alone would leave next to nothing of the change in a video of two or three frames.
    return derivative * np.float32(2 / max((derivative @ ticks).max(), 0.1))


def _gaussian(distances: NDArray[np.floating]) -> Floats:
    weights = np.exp(-0.5 * np.minimum(distances**2, 36), dtype=np.float32)
    return weights / weights.sum(axis=1, keepdims=True)


def _amounts(changes: Floats) -> Floats:
    """The root mean square of the few pixels that change most, since what moves may be small."""
    squares = (changes**2 * _window(changes.shape[1])).reshape(len(changes), -1)
    return np.sqrt(np.partition(squares, -_CHANGED_PIXELS)[:, -_CHANGED_PIXELS:].mean(axis=1))


def _above(amounts: Floats, level: float) -> Floats:
    """A soft threshold."""
    return (amounts**2 / (amounts**2 + level**2)) ** 2


def _low_frequencies(changes: Floats) -> Floats:
    cosines = cosine_basis(changes.shape[1])
    frequencies = np.arange(len(cosines), dtype=np.float32)
    centred = changes - changes.mean(axis=(1, 2), keepdims=True)
    vectors = cosines @ centred @ cosines.T * np.sqrt(np.hypot(frequencies, frequencies[:, None]))
    return vectors / (np.linalg.norm(vectors, axis=(1, 2), keepdims=True) + np.float32(1e-3))


def _clear_motion(ticks: int) -> float:
    """The least activity that is no mere noise. A video may have only two or three frames."""
    return min(_CLEARLY_MOVING_TICKS, ticks / 3)


def _liveliest_segments(activity: Floats) -> list[range]:
    parts = min(max(round(len(activity) / _SEGMENT_TICKS), 1), _MOST_SEGMENTS)
    segments = []
    for first, end in pairwise(np.linspace(0, len(activity), parts + 1).astype(int).tolist()):
        length = min(end - first, 3 * _SEGMENT_TICKS // 2)
        start = first + int(np.convolve(activity[first:end], np.ones(length), "valid").argmax())
        segments.append(range(start, start + length))
    return segments


def _dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("tyx,tyx->t", one, other)


@cache
def _window(side: int) -> Floats:
    return np.outer(taper(side), taper(side))
