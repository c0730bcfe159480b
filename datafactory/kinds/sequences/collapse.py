"""Reduce the rows under each pivot row to one.

Pivot rows that hold equally many rows are reduced together, as a block of shape (pivot rows, rows, width).
A built-in reducer takes that block, which of its values count (None: all), and each row's overlap in seconds.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from datafactory.errors import BadInput
from datafactory.kinds.sequences.overlap import Overlaps

Function = Callable[[np.ndarray, np.ndarray], np.ndarray]
Reducer = str | Function

_BLOCK_VALUES = 1 << 18
_FLOAT32_SUM_ROWS = 256  # longer sums lose too many digits in float32


def _average(block: np.ndarray, valid: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
    dtype = block.dtype if block.dtype.kind == "f" else np.dtype(np.float64)
    exact = dtype if block.shape[1] <= _FLOAT32_SUM_ROWS else np.dtype(np.float64)
    # Plain sums, since a matrix product's last digit depends on the CPU.
    values = block if valid is None else np.where(valid, block, 0)
    if weights is None:
        total: np.ndarray | int = block.shape[1] if valid is None else valid.sum(axis=1, dtype=exact)
    else:
        shares = weights.astype(exact)[:, :, None]
        values, total = values * shares, (shares if valid is None else shares * valid).sum(axis=1)
    return (values.sum(axis=1, dtype=exact) / total).astype(dtype, copy=False)


def _mean(block: np.ndarray, valid: np.ndarray | None, seconds: np.ndarray) -> np.ndarray:
    return _average(block, valid, None)


def _std(block: np.ndarray, valid: np.ndarray | None, seconds: np.ndarray) -> np.ndarray:
    deviations = block - _average(block.astype(np.float64), valid, None)[:, None]
    std = np.sqrt(_average(np.square(deviations), valid, None))
    return std.astype(block.dtype) if block.dtype.kind == "f" else std


def _max(block: np.ndarray, valid: np.ndarray | None, seconds: np.ndarray) -> np.ndarray:
    return (block if valid is None else np.where(valid, block, -np.inf)).max(axis=1)


def _min(block: np.ndarray, valid: np.ndarray | None, seconds: np.ndarray) -> np.ndarray:
    return (block if valid is None else np.where(valid, block, np.inf)).min(axis=1)


def _first(block: np.ndarray, valid: np.ndarray | None, seconds: np.ndarray, step: int = 1) -> np.ndarray:
    if valid is None:
        return block[:, ::step][:, 0]
    return np.take_along_axis(block[:, ::step], valid[:, ::step].argmax(axis=1)[:, None], axis=1)[:, 0]


BUILT_IN: dict[str, Callable[..., np.ndarray]] = {
    "mean": _mean,
    "weighted_mean": _average,
    "max": _max,
    "min": _min,
    "std": _std,
    "first": _first,
    "last": partial(_first, step=-1),
}


def reducer_name(reducer: Reducer) -> str:
    return reducer if isinstance(reducer, str) else getattr(reducer, "__name__", "custom")


def collapse_numbers(
    features: np.ndarray, pairs: Overlaps, reducers: tuple[Reducer, ...], spoilt: np.ndarray | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each reducer's result, of shape (pivot rows, width), and which pivot rows had data.

    `spoilt` marks the rows whose non-finite values are to be skipped. Built-in reducers skip them value by
    value, and give 0 for a column that has none left. A user's function is spared the whole row.
    """
    names = [reducer for reducer in reducers if isinstance(reducer, str)]
    built_in = _built_in(features.reshape(len(features), -1), pairs, names, spoilt) if names else {}
    if len(names) < len(reducers) and spoilt is not None:
        pairs = pairs.where(~spoilt[pairs.rows])
    parts = [built_in[r] if isinstance(r, str) else _call(r, features, pairs) for r in reducers]
    mask = pairs.counts > 0
    for part in parts:
        part[~mask] = 0
    return parts, mask


def _built_in(
    features: np.ndarray, pairs: Overlaps, names: list[str], spoilt: np.ndarray | None
) -> dict[str, np.ndarray]:
    counts, seconds, width = pairs.counts, pairs.ends - pairs.starts, features.shape[1]
    dirty = np.zeros(len(counts), bool) if spoilt is None else pairs.where(spoilt[pairs.rows]).counts > 0
    sample = (np.zeros((1, 1, 1), features.dtype), None, np.ones((1, 1)))
    results = {name: np.zeros((len(counts), width), BUILT_IN[name](*sample).dtype) for name in names}
    with np.errstate(all="ignore"):
        for windows in _equal_groups(counts, dirty, width):
            positions = pairs.offsets[windows, None] + np.arange(counts[windows[0]])
            block = features[pairs.rows[positions].T.copy()].swapaxes(0, 1)  # laid out for fast sums
            valid = np.isfinite(block) if dirty[windows[0]] else None
            for name, result in results.items():
                reduced = BUILT_IN[name](block, valid, seconds[positions])
                result[windows] = reduced if valid is None else np.where(valid.any(axis=1), reduced, 0)
    return results


def _equal_groups(counts: np.ndarray, dirty: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Pivot rows with the same number of rows, all clean or all dirty, few enough to stay in cache."""
    kinds = counts * 2 + dirty
    order = np.argsort(kinds, kind="stable")
    edges = [*np.flatnonzero(np.diff(kinds[order], prepend=0)).tolist(), len(order)]
    for first, stop in pairwise(edges):
        size = max(1, _BLOCK_VALUES // (int(counts[order[first]]) * width))
        for start in range(first, stop, size):
            yield order[start : min(start + size, stop)]


def _call(function: Function, features: np.ndarray, pairs: Overlaps) -> np.ndarray:
    intervals, windows = pairs.intervals, np.flatnonzero(pairs.counts)
    vectors: list[np.ndarray] = []
    for window in windows:
        span = slice(*pairs.offsets[window : window + 2])
        where = f"collapse function {reducer_name(function)} at pivot row {window}"
        try:
            vector = np.array(function(intervals[span].copy(), features[pairs.rows[span]]), ndmin=1)
        except Exception as error:
            raise BadInput(f"{where} raised {type(error).__name__}: {error}") from error
        one_row = vector.ndim < features.ndim or len(vector) == 1
        if not one_row or vector.dtype.kind not in "fiub":
            raise BadInput(f"{where} must return one row of numbers, not {vector.dtype} {vector.shape}")
        if vectors and vector.size != vectors[0].size:
            raise BadInput(f"{where} returned {vector.size} values, after {vectors[0].size} before")
        vectors.append(vector.ravel())
    found = np.stack(vectors) if vectors else np.zeros((0, 0), features.dtype)
    result = np.zeros((len(pairs.counts), found.shape[1]), found.dtype)
    result[windows] = found
    return result


def collapse_text(features: np.ndarray, pairs: Overlaps, reducers: tuple[Reducer, ...]) -> np.ndarray:
    """Text is never averaged: `first` or `last` alone picks a token, or else spaces join them."""
    tokens = features.reshape(len(features), -1)[pairs.rows]
    pick = {"first": slice(1), "last": slice(-1, None)}.get(reducer_name(reducers[0]), slice(None))
    pick = pick if len(reducers) == 1 else slice(None)
    rows = np.split(tokens, pairs.offsets[1:-1]) if len(pairs.counts) else []
    joined = [[b" ".join(column) for column in row[pick].T.tolist()] for row in rows]
    return np.array(joined, dtype="S").reshape(len(rows), tokens.shape[1])
