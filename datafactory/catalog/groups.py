"""Finding the rows that belong together."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]  # As in `columns`, which would load Arrow in the worker that searches for copies.


def connected(count: int, pairs: Rows) -> Rows:
    """For each of `count` rows, the first row that `pairs` (N, 2) link it to, directly or through others."""
    first = np.arange(count)
    while len(pairs := (ends := first[pairs])[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(first, pairs.max(axis=1), pairs.min(axis=1))
        while not np.array_equal(first, further := first[first]):
            first = further
    return first
