"""Which sources are near-duplicates of which, from their fingerprints."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from datafactory.catalog.duplicates.neighbours import Integers, Neighbours, Tolerance
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import outlines

VERSION = 4
_PROBES_PER_SOURCE = 12
_SAME_SCENE_OUTLINE = 0.7


def find_copies(
    prints: Pictures,
    counts: Integers,
    durations: Floats,
    tolerance: Tolerance,
    threads: int = 1,
    beat: Callable[[], None] = lambda: None,
) -> list[tuple[int, int]]:
    """Pairs `(a, b)` of sources where most of what `a` shows is also in `b`.

    Source i has the next `counts[i]` fingerprints, each of which stands for a duration. A few of each
    source's are looked up in an index of all. More than half must be found in one other source, by scene
    and by time, so a shared title card is no link, and blank pictures do not count at all.
    """
    with ThreadPoolExecutor(threads) as executor:
        neighbours = Neighbours(prints, np.repeat(np.arange(len(counts)), counts), executor, beat)
        rows, owners = neighbours.rows, neighbours.owners
        if not len(rows) or owners[0] == owners[-1]:
            return []
        probes = _probes(owners)
        asked, others = np.unique(neighbours.copies(probes, tolerance), axis=0).T
    pairs, pair_of = np.unique(np.column_stack([owners[asked], others]), axis=0, return_inverse=True)
    most = np.ones(len(pairs), bool)
    for weights in (_scene_shares(prints, rows, owners, probes, pairs[:, 0]), durations[rows]):
        totals = np.bincount(owners[probes], weights[probes], len(counts))
        most &= 1.99 * np.bincount(pair_of, weights[asked], len(pairs)) > totals[pairs[:, 0]]
    return [(a, b) for a, b in pairs[most].tolist()]


def _probes(owners: Integers) -> Integers:
    """Evenly spread positions of each source."""
    _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    taken = np.minimum(counts, _PROBES_PER_SOURCE)
    ranks = np.arange(taken.sum()) - np.repeat(np.cumsum(taken) - taken, taken)
    return np.repeat(firsts, taken) + ((ranks + 0.5) * np.repeat(counts / taken, taken)).astype(np.int64)


def _scene_shares(
    prints: Pictures, rows: Integers, owners: Integers, probes: Integers, sources: Integers
) -> Floats:
    """Weights for the probes of these sources, so that probes of one scene count once between them."""
    shares, probed = np.ones(len(rows), np.float32), owners[probes]
    for source in np.intersect1d(sources, np.flatnonzero(np.bincount(probed) > 1)):
        own = probes[slice(*np.searchsorted(probed, [source, source + 1]))]
        vectors = outlines(prints[rows[own]])
        shares[own] = 1 / np.maximum((vectors @ vectors.T >= _SAME_SCENE_OUTLINE).sum(axis=1), 1)
    return shares
