"""Finding the departed source that a new one looks like, from the perceptual hashes in the ledger."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from datafactory.catalog.columns import Column, Rows, offsets_and_bytes

ALIKE_BITS = 10
"""The most bits in which the hashes of a picture and of its re-encoded or resized copy differ."""

_UNLIKE_BITS = 64
_MOST_COMPARED_WITH_ALL = 20_000

Distances = NDArray[np.int32]


def nearest(wanted: Column, known: Column) -> tuple[Distances, Rows]:
    """For each wanted source, its distance in bits to the known sources, and the nearest of those or -1.

    A value has 8 bytes for each hash. Two videos are as near as half of the hashes of either are to the other's.
    """
    one, other = _unpacked(wanted), _unpacked(known)
    distances, found = _search(one, other, len(wanted))
    if len(other[0]) > len(known) or len(one[0]) > len(wanted):
        back, holders = _search(other, one, len(known))
        for row in np.flatnonzero(back <= ALIKE_BITS):
            if back[row] < distances[holders[row]]:
                distances[holders[row]], found[holders[row]] = back[row], row
    return distances, found


def _unpacked(column: Column) -> tuple[NDArray[np.uint8], Rows]:
    """The hashes that are not blank, and the source of each."""
    offsets, data = offsets_and_bytes(column)
    hashes = np.frombuffer(data, np.uint8).reshape(-1, 8)
    shown = hashes.any(axis=1)
    return hashes[shown], np.repeat(np.arange(len(column)), np.diff(offsets) // 8)[shown]


def _search(
    wanted: tuple[NDArray[np.uint8], Rows], known: tuple[NDArray[np.uint8], Rows], count: int
) -> tuple[Distances, Rows]:
    distances, found = np.full(count, _UNLIKE_BITS, np.int32), np.full(count, -1)
    if not (len(wanted[0]) and len(known[0])):
        return distances, found
    import faiss

    index: Any
    if len(known[0]) <= _MOST_COMPARED_WITH_ALL:
        index = faiss.IndexBinaryFlat(64)
    else:
        index = faiss.IndexBinaryMultiHash(64, 4, 16)
        index.nflip = ALIKE_BITS // 4  # One of the four parts of a near hash differs by no more.
    index.add(known[0])
    bits, places = (each[:, 0] for each in index.search(wanted[0], 1))
    bits = np.where(places < 0, _UNLIKE_BITS, bits)
    sources, firsts, sizes = np.unique(wanted[1], return_index=True, return_counts=True)
    medians = np.lexsort([bits, wanted[1]])[firsts + (sizes - 1) // 2]
    distances[sources], found[sources] = bits[medians], np.append(known[1], -1)[places[medians]]
    return distances, found
