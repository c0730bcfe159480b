"""Finding the rows that belong together."""

import numpy as np

from datafactory.catalog.columns import Rows


def connected(count: int, pairs: Rows) -> Rows:
    """For each of `count` rows, the first row that `pairs` (N, 2) link it to, directly or through others."""
    first = np.arange(count)
    while len(pairs := (ends := first[pairs])[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(first, pairs.max(axis=1), pairs.min(axis=1))
        while not np.array_equal(first, further := first[first]):
            first = further
    return first


class Groups:
    """Positions that can be joined. A group is known by its first position."""

    def __init__(self, count: int) -> None:
        self._leader = list(range(count))

    def find(self, item: int) -> int:
        leader = self._leader
        while leader[item] != item:
            leader[item] = item = leader[leader[item]]
        return item

    def join(self, one: int, other: int) -> None:
        low, high = sorted((self.find(one), self.find(other)))
        self._leader[high] = low

    def leaders(self) -> list[int]:
        """Each item's group."""
        return list(map(self.find, range(len(self._leader))))
