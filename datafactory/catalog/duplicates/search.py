"""Which sources show the same scenes, from their thumbnails. For images, that makes them near-duplicates."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from datafactory.catalog.duplicates.index import Integers
from datafactory.catalog.duplicates.neighbours import Neighbours, Tolerance
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import outlines

VERSION = 6
_PROBES_PER_SOURCE = 12
_SAME_SCENE_OUTLINE = 0.7


class SceneMatches(NamedTuple):
    pairs: list[tuple[int, int]]
    """`(a, b)` where most of the scenes of `a` are also in `b`."""
    look_alikes: list[int]
    """The sources most of whose scenes are in others, be it one or many, and those others."""


def match_scenes(
    thumbnails: Pictures,
    counts: Integers,
    durations: Floats,
    tolerance: Tolerance,
    threads: int = 1,
    beat: Callable[[], None] = lambda: None,
) -> SceneMatches:
    """Source i has the next `counts[i]` thumbnails, each of which stands for a duration.

    A few of each source's are looked up in an index of all. More than half must be found, by scene and by
    time, so a shared title card is no link, and blank pictures do not count at all.
    """
    with ThreadPoolExecutor(threads) as executor:
        neighbours = Neighbours(thumbnails, np.repeat(np.arange(len(counts)), counts), executor, beat)
        rows, owners = neighbours.rows, neighbours.owners
        if not len(rows) or owners[0] == owners[-1]:
            return SceneMatches([], [])
        probes = _probes(owners)
        copies, alike = neighbours.copies(probes, tolerance)
    weights = _scene_shares(thumbnails, rows, owners, probes, owners[alike[:, 0]]), durations[rows]

    def mostly_found(asked: Integers, others: Integers | int) -> Integers:
        asked, others = np.divmod(np.unique(asked * len(counts) + others), len(counts))
        codes, pair_of = np.unique(owners[asked] * len(counts) + others, return_inverse=True)
        pairs = np.column_stack(np.divmod(codes, len(counts)))
        most = np.ones(len(pairs), bool)
        for weight in weights:
            totals = np.bincount(owners[probes], weight[probes], len(counts))
            most &= 1.99 * np.bincount(pair_of, weight[asked], len(pairs)) > totals[pairs[:, 0]]
        return pairs[most]

    found_anywhere = mostly_found(alike[:, 0], 0)[:, 0]
    holders = alike[np.isin(owners[alike[:, 0]], found_anywhere), 1]
    return SceneMatches(
        [(a, b) for a, b in mostly_found(*copies.T).tolist()], np.union1d(found_anywhere, holders).tolist()
    )


def _probes(owners: Integers) -> Integers:
    """Evenly spread positions of each source."""
    _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    taken = np.minimum(counts, _PROBES_PER_SOURCE)
    ranks = np.arange(taken.sum()) - np.repeat(np.cumsum(taken) - taken, taken)
    return np.repeat(firsts, taken) + ((ranks + 0.5) * np.repeat(counts / taken, taken)).astype(np.int64)


def _scene_shares(
    thumbnails: Pictures, rows: Integers, owners: Integers, probes: Integers, sources: Integers
) -> Floats:
    """Weights for the probes of these sources, so that probes of one scene count once between them."""
    shares, probed = np.ones(len(rows), np.float32), owners[probes]
    for source in np.intersect1d(sources, np.flatnonzero(np.bincount(probed) > 1)):
        own = probes[slice(*np.searchsorted(probed, [source, source + 1]))]
        vectors = outlines(thumbnails[rows[own]])
        shares[own] = 1 / np.maximum((vectors @ vectors.T >= _SAME_SCENE_OUTLINE).sum(axis=1), 1)
    return shares
