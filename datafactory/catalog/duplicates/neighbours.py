"""Looking fingerprints up: an index proposes neighbours, textures weed them out, and the rest are compared."""

import hashlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from datafactory.catalog.duplicates.similarity import likeness
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import is_blank, outlines, texture_gap, textures

Integers = NDArray[np.int64]
T = TypeVar("T")

_NEIGHBOURS = 16
_LISTS_SEARCHED = 12
_DESCRIBED_AT_ONCE, _SOUGHT_AT_ONCE, _FITTED_AT_ONCE = 128, 1024, 256
_NEAR_OUTLINE = 0.7
_CROWDED_OUTLINE = 0.85
_DETAIL_IN_A_CROWD = 0.99
_TRIED_IN_A_CROWD = 4


class Tolerance(NamedTuple):
    """The least `detail`, and the most `shading` and `texture` gap, of two fingerprints that match."""

    detail: float
    shading: float
    texture: float


STILLS = Tolerance(0.9, 0.7, 0.21)
MOVING = Tolerance(0.87, 4.0, 0.32)
"""Looser, since a trimmed copy's fingerprints are of slightly other moments."""


class Neighbours:
    """The fingerprints that are not blank, which are at `rows`. A position counts only those."""

    def __init__(
        self, prints: Pictures, owners: Integers, threads: Executor, beat: Callable[[], None]
    ) -> None:
        self._prints, self._threads, self._beat = prints, threads, beat
        parts = self._in_chunks(self._describe, len(prints), _DESCRIBED_AT_ONCE)
        self.rows, self._outlines, self._textures, digests = map(np.concatenate, zip(*parts, strict=True))
        _, firsts, kinds = np.unique(digests, return_index=True, return_inverse=True)
        self._first_equal = firsts[kinds]
        self.owners = owners[self.rows]
        # A video's nearest neighbours are its own other moments, so it needs a longer list.
        self._wanted = _NEIGHBOURS + 1 if np.diff(self.owners).all() else 4 * _NEIGHBOURS

    def copies(self, probes: Integers, tolerance: Tolerance) -> Integers:
        """Rows of a probe's position and another source that holds a copy of it."""
        self._build_index()
        parts = self._in_chunks(
            lambda chunk: self._candidates(probes[chunk], tolerance), len(probes), _SOUGHT_AT_ONCE
        )
        asked, found, crowded = map(np.concatenate, zip(*parts, strict=True))
        # Neighbours mostly find each other, and are compared once for both and for all that equal them.
        count, (low, high) = len(self.rows), np.sort(self._first_equal[[asked, found]], axis=0)
        pairs, pair_of = np.unique(low * count + high, return_inverse=True)
        ones, others = (self.rows[each] for each in np.divmod(pairs, count))
        compared = self._in_chunks(
            lambda some: likeness(self._prints[ones[some]], self._prints[others[some]]),
            len(pairs),
            _FITTED_AT_ONCE,
        )
        detail, shading = np.hstack([np.empty((2, 0)), *compared])[:, pair_of]
        alike = (detail >= np.where(crowded, _DETAIL_IN_A_CROWD, tolerance.detail)) & (
            shading <= tolerance.shading
        )
        return np.column_stack([asked, self.owners[found]])[alike]

    def _in_chunks(self, function: Callable[[slice], T], count: int, size: int) -> list[T]:
        results = []
        for result in self._threads.map(function, _chunks(count, size)):
            results.append(result)
            self._beat()
        return results

    def _build_index(self) -> None:
        import faiss

        count, width = self._outlines.shape
        lists = min(int(2 * math.sqrt(count)), count // 256)
        # Four bits for each pair of coefficients are scanned four times as quickly, and find as many copies.
        recipe = f"IVF{lists},PQ{width // 2}x4fsr" if lists > _LISTS_SEARCHED else "Flat"
        index: Any = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        if not index.is_trained:
            index.nprobe = _LISTS_SEARCHED
            index.train(self._outlines[np.linspace(0, count - 1, 40 * lists).astype(int)])
        for chunk in _chunks(count, _SOUGHT_AT_ONCE):
            index.add(self._outlines[chunk])
            self._beat()
        self._index = index

    def _describe(self, chunk: slice) -> tuple[Integers, Floats, Pictures, NDArray[np.void]]:
        prints = self._prints[chunk]
        shown = np.flatnonzero(~is_blank(prints))
        digests = np.array([hashlib.sha256(prints[at]).digest()[:12] for at in shown], "V12")
        return chunk.start + shown, outlines(prints)[shown], textures(prints)[shown], digests

    def _candidates(
        self, probes: Integers, tolerance: Tolerance
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Probes, their neighbours of like texture from other sources, and whether each probe lies in a crowd.

        In a crowd, such as handwritten ones or faces in one pose, different things look alike too.
        """
        found = self._index.search(self._outlines[probes], self._wanted)[1]
        nearness = np.einsum("pnw,pw->pn", self._outlines[found], self._outlines[probes])
        by_nearness = np.argsort(-nearness, axis=1, kind="stable")
        found, nearness = (np.take_along_axis(each, by_nearness, 1) for each in (found, nearness))
        own = self.owners[probes, None]
        sources = np.where((found >= 0) & (nearness >= _NEAR_OUTLINE), self.owners[found], own)
        order = np.argsort(sources, axis=1, kind="stable")
        repeated = np.zeros(found.shape, bool)
        np.put_along_axis(repeated, order[:, 1:], np.diff(np.take_along_axis(sources, order, 1)) == 0, 1)
        chosen = ~repeated & (sources != own)
        crowded = (chosen & (nearness >= _CROWDED_OUTLINE)).sum(axis=1) >= _NEIGHBOURS
        gaps = texture_gap(self._textures[probes[np.nonzero(chosen)[0]]], self._textures[found[chosen]])
        chosen[chosen] = gaps <= tolerance.texture
        crowded &= chosen.sum(axis=1) >= _TRIED_IN_A_CROWD
        probe, place = np.nonzero(chosen & (~crowded[:, None] | (chosen.cumsum(axis=1) <= _TRIED_IN_A_CROWD)))
        return probes[probe], found[probe, place], crowded[probe]


def _chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))
