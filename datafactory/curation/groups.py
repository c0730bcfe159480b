"""Finding the items that belong together."""

from collections.abc import Iterable


def connected(keys: Iterable[Iterable[str]]) -> list[list[int]]:
    """The positions of items that share a key, directly or through other items, in order of first position."""
    leader: list[int] = []

    def find(item: int) -> int:
        while leader[item] != item:
            leader[item] = item = leader[leader[item]]
        return item

    first_with: dict[str, int] = {}
    for item, own in enumerate(keys):
        leader.append(item)
        for key in own:
            other = first_with.setdefault(key, item)
            if other != item:
                low, high = sorted((find(other), find(item)))
                leader[high] = low
    first_with.clear()
    groups: dict[int, list[int]] = {}
    for item in range(len(leader)):
        groups.setdefault(find(item), []).append(item)
    return list(groups.values())
