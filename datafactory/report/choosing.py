"""Which items a card shows. Items are positions, and the same dataset always gives the same choice."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from datafactory.formats.checks import evenly_spaced


def numbered(column: pa.ChunkedArray) -> np.ndarray:
    """Equal numbers for equal values, counting from 0. Null is a value too."""
    return column.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()


def oddness(measures: Sequence[np.ndarray], count: int) -> np.ndarray:
    """How far each item is from the median, by rank, in the measure where it is farthest: 0 to 0.5."""
    farthest = np.zeros(count)
    for values in measures:
        known = ~np.isnan(values)
        _, which, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        upper = np.cumsum(counts) / max(known.sum(), 1)
        lower = upper - counts / max(known.sum(), 1)
        farthest[known] = np.maximum(farthest[known], np.maximum(lower - 0.5, 0.5 - upper)[which])
    return farthest


def extreme(values: np.ndarray, sources: np.ndarray, count: int) -> list[int]:
    """The lowest items that lie below the median, from different sources while there are any."""
    known = values[~np.isnan(values)]
    below = np.flatnonzero(values < np.median(known)) if len(known) else np.zeros(0, int)
    chosen = varied(below[np.argsort(values[below], kind="stable")], sources, count)
    return sorted(chosen, key=lambda position: values[position])


def typical_rows(
    oddness: np.ndarray, classes: np.ndarray, sources: np.ndarray, rows: int, columns: int
) -> list[list[int]]:
    """Rows of items that are not odd. Each row is of one class, and the classes take turns, largest first."""
    random, by_size = np.random.default_rng(0), np.argsort(-np.bincount(classes), kind="stable")
    shown = by_size[evenly_spaced(len(by_size), rows)]
    each = -(-rows // len(shown)) if columns == 1 else 1 if len(shown) > 1 else rows // 2
    own_rows = []
    for number in shown:
        members = random.permutation(np.flatnonzero(classes == number))
        members = members[np.argsort(oddness[members], kind="stable")]
        ordinary = random.permutation(members[: max(len(members) // 2, each * columns)])
        chosen = varied(ordinary, sources, each * columns)
        own_rows.append([chosen[first : first + columns] for first in range(0, len(chosen), columns)])
    return [row for turn in zip_longest(*own_rows) for row in turn if row][:rows]


def varied(order: np.ndarray, sources: np.ndarray, count: int) -> list[int]:
    """The first of `order`, taking a second item of a source only when every source has given one."""
    firsts = np.sort(np.unique(sources[order], return_index=True)[1])
    preferred = [*order[firsts[:count]].tolist(), *order[:count].tolist()]
    return list(dict.fromkeys(preferred))[:count]
