"""Keeping near-duplicates in one split, or only one of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from datafactory.catalog.duplicates import search as duplicates
from datafactory.catalog.duplicates.neighbours import Tolerance
from datafactory.catalog.groups import Groups
from datafactory.catalog.splits import is_training
from datafactory.engine.build import Build
from datafactory.engine.items import Failure, Item, Stage, one_by_one
from datafactory.engine.ledger import Ledger, ties
from datafactory.engine.source import Source
from datafactory.engine.workers import beat
from datafactory.engine.workers.pool import usable_cores
from datafactory.errors import DataFactoryError
from datafactory.formatting import some
from datafactory.storage.blobs import Blobs
from datafactory.storage.cache import cache_key

Link = tuple[Source, Source]
"""A source, and another that holds most of it."""


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of some sources, end to end."""

    sources: Sequence[Source]
    identity: object
    """Whatever decides them, for the cache."""
    side: int
    tolerance: Tolerance
    counts: ArrayLike
    durations: ArrayLike
    read: Callable[[], Iterable[bytes]]


def settle_duplicates(
    build: Build,
    policy: str,
    sources: Sequence[Source],
    ledger: Ledger,
    prints: Callable[[], Fingerprints | Callable[[Build], list[Link]]],
    lengths: Mapping[int, int],
) -> None:
    """Do what the `duplicates` setting asks, before the splits are dealt. `lengths` are of videos, by `id`."""
    links = [] if policy == "ignore" else _find_links(build, prints())
    if policy == "drop":
        _drop_copies(links, lengths)
    _group_copies(sources, links, ledger)
    copies = [
        f"{each.name} of {each.duplicate_of.name}" for each in sources if each.duplicate_of and each.usable
    ]
    if copies:
        build.tell(f"{build.name}: near-duplicates are kept in one split: {some(copies, 2)}")


@dataclass(frozen=True)
class _Search:
    """What the worker needs. The fingerprints are in a file, which it maps."""

    file: Path
    side: int
    tolerance: Tolerance
    counts: np.ndarray
    durations: np.ndarray
    most_threads: int


def _find_links(build: Build, prints: Fingerprints | Callable[[Build], list[Link]]) -> list[Link]:
    if not isinstance(prints, Fingerprints):
        return prints(build)
    if len(prints.sources) < 2:
        return []
    key, file = cache_key("copies", duplicates.VERSION, prints.identity), build.blobs.draft(".prints")
    if not build.cache.has(key):
        with open(file, "wb", buffering=2**20) as opened:
            opened.writelines(prints.read())
    counts, durations = np.asarray(prints.counts, np.int64), np.asarray(prints.durations, np.float32)
    search = _Search(file, prints.side, prints.tolerance, counts, durations, build.workers.size)
    (pairs,) = build.compute(_FIND, [Item(key, search, 1e-4 * len(durations), units=len(prints.sources))])
    file.unlink(missing_ok=True)
    if isinstance(pairs, Failure):
        raise DataFactoryError(
            f"The search for near-duplicates {pairs.reason}. `duplicates: ignore` skips it."
        )
    return [(prints.sources[a], prints.sources[b]) for a, b in pairs]


def _find(search: _Search, _: Blobs) -> list[tuple[int, int]]:
    """The other workers have nothing to do meanwhile, so this one takes their cores."""
    prints = np.memmap(search.file, np.uint8, "r", shape=(len(search.durations), search.side, search.side))
    threads = min(search.most_threads, usable_cores())
    return duplicates.find_copies(
        np.asarray(prints), search.counts, search.durations, search.tolerance, threads, beat
    )


_FIND = Stage("Finding near-duplicates", one_by_one(_find), list[tuple[int, int]], "sources", counts=False)


def _drop_copies(links: Sequence[Link], lengths: Mapping[int, int]) -> None:
    """Keep the longest or else largest sources, and skip all that they hold most of, directly or through other copies."""
    held: dict[int, list[Source]] = defaultdict(list)
    for source, holder in links:
        held[id(holder)].append(source)
    linked = {id(source): source for link in links for source in link}
    kept: set[int] = set()
    for original in sorted(
        linked.values(), key=lambda each: (-lengths.get(id(each), 0), -each.size, each.name)
    ):
        kept.add(id(original))
        waiting = list(held[id(original)]) if original.usable else []
        while waiting:
            if (copy := waiting.pop()).usable and id(copy) not in kept:
                copy.skip(f"a near-duplicate of {original.name}")
                copy.duplicate_of = original
                waiting += held[id(copy)]


def _group_copies(sources: Sequence[Source], links: Sequence[Link], ledger: Ledger) -> None:
    """Point each near-duplicate at the first of its group, and skip those that would join two splits.

    Sources that have a split are placed first, held-out ones before training ones, so it is the newcomer,
    or else the training copy, that is left out.
    """
    neighbours: dict[int, list[Source]] = defaultdict(list)
    for one, other in links:
        if one.usable and other.usable:
            neighbours[id(one)].append(other)
            neighbours[id(other)].append(one)
    if not neighbours:
        return
    usable = [source for source in sources if source.usable and (source.group or id(source) in neighbours)]
    numbers = {id(source): number for number, source in enumerate(usable)}
    together, alike = Groups.sharing(map(ties, usable)), Groups(len(usable))
    splits = [ledger.split_of(source) for source in usable]
    anchors = {together.find(number): number for number, split in enumerate(splits) if split}

    placed: set[int] = set()
    linked = [number for number, source in enumerate(usable) if id(source) in neighbours]
    for number in sorted(linked, key=lambda each: (not splits[each], is_training(splits[each]))):
        others = [numbers[id(each)] for each in neighbours[id(usable[number])] if numbers[id(each)] in placed]
        held = {
            splits[anchors[root]]: each
            for each in (*others, number)
            if (root := together.find(each)) in anchors
        }
        if len(held) > 1:
            usable[number].skip(_conflict(usable, number, held))
            usable[number].duplicate_of = usable[others[0]]
            continue
        anchor = next((anchors[together.find(each)] for each in held.values()), None)
        for neighbour in others:
            together.join(number, neighbour)
            alike.join(number, neighbour)
        if anchor is not None:
            anchors[together.find(number)] = anchor
        placed.add(number)
    for number in placed:
        if alike.find(number) != number:
            usable[number].duplicate_of = usable[alike.find(number)]


def _conflict(sources: Sequence[Source], number: int, held: dict[str | None, int]) -> str:
    others = [f"{sources[each].name} in '{split}'" for split, each in held.items() if each != number]
    own = next((f"it belongs to '{split}' but is" for split, each in held.items() if each == number), "it is")
    return f"{own} a near-duplicate of {' and of '.join(others)}, so it would leak between those splits"
