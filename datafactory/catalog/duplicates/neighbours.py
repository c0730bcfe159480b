"""Looking thumbnails up: an index proposes neighbours, textures weed them out, and the rest are compared."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from datafactory.catalog.duplicates.index import Index, Integers
from datafactory.catalog.duplicates.similarity import likeness, same_everywhere
from datafactory.catalog.groups import connected
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import is_blank, outlines, texture_gap, textures

T = TypeVar("T")

_NEIGHBOURS = 16
_DESCRIBED_AT_ONCE, _SOUGHT_AT_ONCE, _FITTED_AT_ONCE = 128, 1024, 256
_NEAR_OUTLINE = 0.7
_CROWDED_OUTLINE = 0.85
_DETAIL_IN_A_CROWD = 0.99
_TRIED_IN_A_CROWD = 4
_PICTURES_OF_A_SCENE = 8


class Tolerance(NamedTuple):
    """The least `detail`, and the most `shading` and `texture` gap, of two thumbnails that match."""

    detail: float
    shading: float
    texture: float
    are_stills: bool = False


STILLS = Tolerance(0.9, 0.7, 0.21, are_stills=True)
MOVING = Tolerance(0.87, 4.0, 0.32)
"""Looser, since a trimmed copy's thumbnails are of slightly other moments."""


class Neighbours:
    """The thumbnails that are not blank, which are at `rows`. A position counts only those."""

    def __init__(
        self, thumbnails: Pictures, owners: Integers, threads: Executor, beat: Callable[[], None]
    ) -> None:
        self._thumbnails, self._threads, self._beat = thumbnails, threads, beat
        parts = self._in_chunks(self._describe, len(thumbnails), _DESCRIBED_AT_ONCE)
        self.rows, self._outlines, self._textures, digests = map(np.concatenate, zip(*parts, strict=True))
        _, firsts, kinds = np.unique(digests, return_index=True, return_inverse=True)
        self._first_equal = firsts[kinds]
        self.owners = owners[self.rows]
        # A video's nearest neighbours are its own other moments, so it needs a longer list.
        self._wanted = _NEIGHBOURS + 1 if np.diff(self.owners).all() else 4 * _NEIGHBOURS

    def copies(self, probes: Integers, tolerance: Tolerance) -> tuple[Integers, Integers]:
        """Rows of a probe's position and another source: those that hold a copy of it, and those that may.

        The second kind includes the first, and the nearest in a crowd, where a copy can be overlooked.
        """
        index = Index(self._outlines, self.owners, self._beat)
        parts = self._in_chunks(
            lambda chunk: self._candidates(index, probes[chunk], tolerance), len(probes), _SOUGHT_AT_ONCE
        )
        asked, found, crowded = map(np.concatenate, zip(*parts, strict=True))
        # Neighbours mostly find each other, and are compared once for both and for all that equal them.
        count, (low, high) = len(self.rows), np.sort(self._first_equal[[asked, found]], axis=0)
        pairs, pair_of = np.unique(low * count + high, return_inverse=True)
        ones, others = (self.rows[each] for each in np.divmod(pairs, count))
        compared = self._in_chunks(
            lambda some: likeness(self._thumbnails[ones[some]], self._thumbnails[others[some]]),
            len(pairs),
            _FITTED_AT_ONCE,
        )
        detail, shading = np.hstack([np.empty((2, 0)), *compared])[:, pair_of]
        alike = (detail >= np.where(crowded, _DETAIL_IN_A_CROWD, tolerance.detail)) & (
            shading <= tolerance.shading
        )
        if tolerance.are_stills and alike.any():
            alike[alike] = self._are_not_moments(asked[alike], found[alike], crowded[alike])
        rows = np.column_stack([asked, self.owners[found]])
        return rows[alike], rows[alike | crowded]

    def _are_not_moments(
        self, ones: Integers, others: Integers, crowded: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Which pairs that look alike are copies, and not two moments before a fixed camera.

        What has moved looks like a watermark. But a picture has few edits, and a scene has many moments. So where
        many different pictures look alike, only those that are the same everywhere are copies.
        """
        first, second = self.rows[ones], self.rows[others]
        parts = self._in_chunks(
            lambda some: same_everywhere(self._thumbnails[first[some]], self._thumbnails[second[some]]),
            len(first),
            _SOUGHT_AT_ONCE,
        )
        is_unedited, pairs = np.concatenate(parts), np.column_stack([ones, others])
        scenes, pictures = (connected(len(self.rows), each) for each in (pairs, pairs[is_unedited]))
        sizes = np.bincount(scenes[np.unique(pictures)], minlength=len(scenes))
        return is_unedited | (~crowded & (sizes[scenes[ones]] < _PICTURES_OF_A_SCENE))

    def _in_chunks(self, function: Callable[[slice], T], count: int, size: int) -> list[T]:
        results = []
        for result in self._threads.map(function, _chunks(count, size)):
            results.append(result)
            self._beat()
        return results

    def _describe(self, chunk: slice) -> tuple[Integers, Floats, Pictures, NDArray[np.void]]:
        thumbnails = self._thumbnails[chunk]
        shown = np.flatnonzero(~is_blank(thumbnails))
        digests = np.array([hashlib.sha256(thumbnails[at]).digest()[:12] for at in shown], "V12")
        return chunk.start + shown, outlines(thumbnails)[shown], textures(thumbnails)[shown], digests

    def _candidates(
        self, index: Index, probes: Integers, tolerance: Tolerance
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Probes, their neighbours of like texture from other sources, and whether each probe lies in a crowd.

        In a crowd, such as handwritten ones or faces in one pose, different things look alike too.
        """
        found, nearness = index.nearest(probes, self._wanted)
        own = self.owners[probes, None]
        sources = np.where(nearness >= _NEAR_OUTLINE, self.owners[found], own)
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
