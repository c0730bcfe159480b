"""Which rows overlap which windows of time, found by searching sorted times."""

from dataclasses import dataclass

import numpy as np

SDK_TOLERANCE_SECONDS = 1e-5


@dataclass(frozen=True)
class Overlaps:
    """Window w holds `rows[offsets[w]:offsets[w + 1]]`, by start, clipped to `starts` and `ends`."""

    offsets: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def intervals(self) -> np.ndarray:
        return np.stack([self.starts, self.ends], axis=1)

    def where(self, keep: np.ndarray) -> "Overlaps":
        """Only the pairs for which `keep` is true."""
        if keep.all():
            return self
        return Overlaps(offsets_of(keep)[self.offsets], self.rows[keep], self.starts[keep], self.ends[keep])


def offsets_of(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def time_order(intervals: np.ndarray) -> np.ndarray:
    return np.argsort(intervals[:, 0], kind="stable")


def has_length(intervals: np.ndarray, tolerance_seconds: float | None) -> np.ndarray:
    shortest = SDK_TOLERANCE_SECONDS if tolerance_seconds is None else tolerance_seconds
    lengths = intervals[:, 1] - intervals[:, 0]
    return (lengths >= shortest) & (lengths > 0)


def overlaps(windows: np.ndarray, intervals: np.ndarray, tolerance_seconds: float | None = None) -> Overlaps:
    """Pair each window with the intervals that overlap it by more than the tolerance.

    With no tolerance given it is the SDK's, widened to the rounding error of float32 times where that is
    larger, which is past 256 s. Time and memory follow the number of pairs, however the rows are arranged.
    """
    dtype = np.result_type(windows, intervals)
    opens: np.ndarray = windows[:, 0].astype(dtype)
    closes: np.ndarray = windows[:, 1].astype(dtype)
    starts, ends = np.ascontiguousarray(intervals.T, dtype)
    order = None
    if not _ascending(starts):
        order = time_order(intervals)
        starts, ends = starts[order], ends[order]

    if _ascending(ends):
        counts, rows = _ranges(np.searchsorted(ends, opens, "right"), np.searchsorted(starts, closes))
    else:
        counts, rows = _nested_candidates(opens, closes, starts, ends)
    starts = np.maximum(starts[rows], np.repeat(opens, counts))
    ends = np.minimum(ends[rows], np.repeat(closes, counts))

    tolerance: float | np.ndarray = SDK_TOLERANCE_SECONDS if tolerance_seconds is None else tolerance_seconds
    if tolerance_seconds is None and np.float32 in (windows.dtype, intervals.dtype):
        tolerance = np.maximum(tolerance, np.spacing(np.abs(ends).astype(np.float32)) / 2)
    pairs = Overlaps(offsets_of(counts), rows if order is None else order[rows], starts, ends)
    return pairs.where(ends - starts > tolerance)


def _ascending(times: np.ndarray) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def _ranges(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The length of each range(first, stop), and all of them end to end."""
    counts = np.maximum(stop - first, 0)
    offsets = offsets_of(counts)
    return counts, np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)


def _nested_candidates(
    opens: np.ndarray, closes: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When rows lie inside one another: of any two that overlap, one starts within the other."""
    inside, rows = _ranges(np.searchsorted(starts, opens), np.searchsorted(starts, closes))
    by_open = np.argsort(opens)
    ordered = opens[by_open]
    spanned, ranks = _ranges(np.searchsorted(ordered, starts, "right"), np.searchsorted(ordered, ends))
    windows = np.concatenate([np.repeat(np.arange(len(opens)), inside), by_open[ranks]])
    rows = np.concatenate([rows, np.repeat(np.arange(len(starts)), spanned)])
    return np.bincount(windows, minlength=len(opens)), rows[np.lexsort((rows, windows))]
