"""Finding the items that belong together."""

from collections.abc import Hashable, Iterable
from typing import Self


class Groups:
    """Positions that can be joined. A group is known by its first position."""

    def __init__(self, count: int) -> None:
        self._leader = list(range(count))

    @classmethod
    def sharing(cls, keys: Iterable[Iterable[Hashable]]) -> Self:
        """Items that share a key, directly or through other items."""
        groups = cls(0)
        first_with: dict[Hashable, int] = {}
        for item, own in enumerate(keys):
            groups._leader.append(item)
            for key in own:
                if (other := first_with.setdefault(key, item)) != item:
                    groups.join(item, other)
        return groups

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
