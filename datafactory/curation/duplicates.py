"""Which sources are near-duplicates of which, from their fingerprints."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datafactory.curation.fingerprints import is_blank, likeness, outlines
from datafactory.curation.signals import Floats, Pictures

VERSION = 3
Integers = NDArray[np.int64]

_PROBES_PER_SOURCE = 12
_NEIGHBOURS = 16
_LISTS_SEARCHED = 8
_AT_ONCE = 2048
_NEAR_OUTLINE = 0.7
_SAME_SCENE_OUTLINE = 0.7
_CROWDED_OUTLINE = 0.85
_DETAIL_IN_A_CROWD = 0.99
_TRIED_IN_A_CROWD = 4


class Tolerance(NamedTuple):
    """The least `detail` and the most `shading` of two fingerprints that match."""

    detail: float
    shading: float


STILLS = Tolerance(0.9, 0.7)
MOVING = Tolerance(0.87, 4.0)
"""Looser, since a trimmed copy's fingerprints are of slightly other moments."""


def find_copies(
    prints: Pictures,
    counts: Integers,
    durations: Floats,
    tolerance: Tolerance,
    beat: Callable[[], None] = lambda: None,
) -> list[tuple[int, int]]:
    """Pairs `(a, b)` of sources where most of what `a` shows is also in `b`.

    Source i has the next `counts[i]` fingerprints, each of which stands for a duration. A few of each
    source's are looked up in an index of all. More than half must be found in one other source, by scene
    and by time, so a shared title card is no link, and blank pictures do not count at all.
    """
    blank = np.concatenate([[], *(is_blank(prints[chunk]) for chunk in _chunks(len(prints)))]).astype(bool)
    rows = np.flatnonzero(~blank)
    owners = np.repeat(np.arange(len(counts)), counts)[rows]
    if len(np.unique(owners)) < 2:
        return []
    probes = _probes(owners)
    matches = [np.empty((0, 2), np.int64)]
    for asked, found, crowded in _candidates(prints, rows, owners, probes):
        beat()
        detail, shading = likeness(prints[rows[asked]], prints[rows[found]])
        least_detail = np.where(crowded, _DETAIL_IN_A_CROWD, tolerance.detail)
        alike = (detail >= least_detail) & (shading <= tolerance.shading)
        matches.append(np.column_stack([asked, owners[found]])[alike])

    asked, others = np.unique(np.concatenate(matches), axis=0).T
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
    for source in np.unique(sources):
        own = probes[slice(*np.searchsorted(probed, [source, source + 1]))]
        if len(own) > 1:
            vectors = outlines(prints[rows[own]])
            shares[own] = 1 / np.maximum((vectors @ vectors.T >= _SAME_SCENE_OUTLINE).sum(axis=1), 1)
    return shares


def _candidates(
    prints: Pictures, rows: Integers, owners: Integers, probes: Integers
) -> Iterator[tuple[Integers, Integers, NDArray[np.bool_]]]:
    """Probes with their neighbours from other sources, and whether each probe lies in a crowd.

    In a crowd, such as handwritten ones or faces in one pose, different things look alike too.
    """
    import faiss

    lists = max(min(int(2 * math.sqrt(len(rows))), len(rows) // 256), 1)
    sample = outlines(prints[rows[np.linspace(0, len(rows) - 1, min(len(rows), 40 * lists)).astype(int)]])
    width = sample.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, lists, faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid, index.nprobe = 1, _LISTS_SEARCHED
    index.train(sample)
    for chunk in _chunks(len(rows)):
        index.add(outlines(prints[rows[chunk]]))
    # A video's nearest neighbours are its own other moments, so it needs a longer list.
    wanted = _NEIGHBOURS + 1 if len(probes) == len(rows) == len(np.unique(owners)) else 4 * _NEIGHBOURS
    for chunk in _chunks(len(probes)):
        asked = probes[chunk]
        nearness, found = index.search(outlines(prints[rows[asked]]), wanted)
        sources = np.where((found >= 0) & (nearness >= _NEAR_OUTLINE), owners[found], owners[asked, None])
        order = np.argsort(sources, axis=1, kind="stable")
        repeated = np.zeros(found.shape, bool)
        np.put_along_axis(repeated, order[:, 1:], np.diff(np.take_along_axis(sources, order, 1)) == 0, 1)
        chosen = ~repeated & (sources != owners[asked, None])
        crowded = (chosen & (nearness >= _CROWDED_OUTLINE)).sum(axis=1) >= _NEIGHBOURS
        probe, place = np.nonzero(chosen & (~crowded[:, None] | (chosen.cumsum(axis=1) <= _TRIED_IN_A_CROWD)))
        for some in _chunks(len(probe), 512):
            yield asked[probe[some]], found[probe[some], place[some]], crowded[probe[some]]


def _chunks(count: int, size: int = _AT_ONCE) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))
