"""Nearest-neighbour search among unit vectors, each of which belongs to a source."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datafactory.media.signals import Floats

Integers = NDArray[np.int64]

_LISTS_SEARCHED = 12
_ADDED_AT_ONCE = 1024


class Index:
    """A FAISS index: exact for a few thousand vectors, and approximate for more. `owners` is sorted."""

    def __init__(self, vectors: Floats, owners: Integers, beat: Callable[[], None]) -> None:
        import faiss

        count, width = vectors.shape
        lists = min(int(2 * math.sqrt(count)), count // 256)
        # Four bits for each pair of coefficients are scanned four times as quickly, and find as many copies.
        recipe = f"IVF{lists},PQ{width // 2}x4fsr" if lists > _LISTS_SEARCHED else "Flat"
        index: Any = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        if not index.is_trained:
            index.nprobe = _LISTS_SEARCHED
            # FAISS wants 40 examples for each list, and for each of the 16 codes.
            index.train(vectors[np.linspace(0, count - 1, 40 * max(lists, 16)).astype(int)])
        for first in range(0, count, _ADDED_AT_ONCE):
            index.add(vectors[first : first + _ADDED_AT_ONCE])
            beat()
        self._index, self._vectors, self._owners = index, vectors, owners

    def nearest(self, probes: Integers, wanted: int) -> tuple[Integers, Floats]:
        """For the vectors at `probes`, the positions of the nearest, and their cosines, largest first.

        The cosine is -1 for a vector of the probe's own source, and for a place that stays empty.
        """
        found = self._index.search(self._vectors[probes], wanted)[1]
        owners = self._owners[probes]
        nearness = self._cosines(probes, found)
        # A long recording of one scene can fill the list by itself.
        for at in np.flatnonzero((self._owners[found] == owners[:, None]).all(axis=1) & (found[:, -1] >= 0)):
            first, end = np.searchsorted(self._owners, [owners[at], owners[at] + 1])
            more = self._index.search(self._vectors[probes[at], None], wanted + int(end - first))[1][0]
            found[at] = more[(more < first) | (more >= end)][:wanted]
            nearness[at] = self._cosines(probes[at, None], found[at, None])
        order = np.argsort(-nearness, axis=1, kind="stable")
        return np.take_along_axis(found, order, 1), np.take_along_axis(nearness, order, 1)

    def _cosines(self, probes: Integers, found: Integers) -> Floats:
        cosines = np.einsum("pnw,pw->pn", self._vectors[found], self._vectors[probes])
        return np.where((found >= 0) & (self._owners[found] != self._owners[probes, None]), cosines, -1)
