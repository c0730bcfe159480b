"""Extracted rows as the cache keeps them, in pieces, and a track from the pieces under a few pivot rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from datafactory.errors import BadInput
from datafactory.formats.csd.entries import Entry, as_entry, check_times
from datafactory.kinds.sequences.tracks import Rule, Track, make_track
from datafactory.storage.blobs import Blob, Blobs


@dataclass(frozen=True)
class Rows:
    """`intervals` (n, 2) in seconds on the video's clock, `features` (n, d), and which rows hold data."""

    intervals: np.ndarray
    features: np.ndarray
    mask: np.ndarray
    estimated: np.ndarray
    """Which rows have times that are estimated."""

    @classmethod
    def of(cls, intervals: np.ndarray, features: np.ndarray, mask: np.ndarray | None = None) -> "Rows":
        count = len(intervals)
        return cls(intervals, features, np.ones(count, bool) if mask is None else mask, np.zeros(count, bool))

    @classmethod
    def load(cls, path: Path) -> "Rows":
        with open(path, "rb") as file:
            return cls(*(np.load(file) for _ in range(4)))

    def keep(self, blobs: Blobs, note: str = "") -> "Piece":
        draft = blobs.draft(".rows")
        with open(draft, "wb") as file:
            for array in (self.intervals, self.features, self.mask, self.estimated):
                np.save(file, np.ascontiguousarray(array), allow_pickle=False)
        count = len(self.intervals)
        span = (float(self.intervals.min()), float(self.intervals.max())) if count else (0.0, 0.0)
        return Piece(count, *span, note, [blobs.keep(draft)])


class Piece(msgspec.Struct, frozen=True, array_like=True):
    """The cached rows of a stretch of one video. `note` is what the user should know about them."""

    rows: int
    start_seconds: float
    end_seconds: float
    note: str
    blobs: list[Blob]


@dataclass(frozen=True)
class Pieces:
    """One video of one modality: each piece's file, and the start and end of its rows."""

    paths: Sequence[Path]
    spans_seconds: Sequence[tuple[float, float]]
    row_for_row: bool = False
    """Row n belongs to the pivot's row n and to no other, even where pivot rows overlap."""

    def track(self, steps: np.ndarray | None, rule: Rule) -> Track:
        if steps is not None and self.row_for_row:
            entry = self._load(range(len(self.paths)))
            apart = np.arange(len(steps), dtype=float)[:, None] + [0, 1]
            return replace(make_track(replace(entry, intervals=apart), apart, rule), intervals=steps)
        if steps is None or len(self.paths) < 2 or not len(steps):
            entry = self._load(range(len(self.paths)))
            return make_track(entry, entry.intervals if steps is None else steps, rule)

        starts, ends = np.transpose(self.spans_seconds)
        homes = np.maximum(np.searchsorted(np.maximum.accumulate(starts), steps[:, 0], "right") - 1, 0)
        parts = []
        for home in np.unique(homes):
            own = steps[homes == home]
            under = np.union1d([home], np.flatnonzero((starts < own.max()) & (ends > own.min())))
            parts.append(make_track(self._load(under.tolist()), own, rule))
        return self._join(parts, np.argsort(np.argsort(homes, kind="stable")))

    def _load(self, numbers: Sequence[int]) -> Entry:
        parts = [Rows.load(self.paths[number]) for number in numbers]
        if not parts:
            return Entry(np.zeros((0, 2)), np.zeros((0, 0), np.float32))
        if len({(part.features.shape[1:], part.features.dtype.kind == "S") for part in parts}) > 1:
            raise BadInput("its stretches differ in width or type")
        joined = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("intervals", "features", "mask")
        )
        entry = as_entry(Entry(*joined))
        check_times(entry.intervals)
        return entry

    def _join(self, parts: list[Track], order: np.ndarray) -> Track:
        """A part with no data may not know its width."""
        model = max(parts, key=lambda part: part.facts.covered)
        if any(part.facts.covered and part.facts.widths != model.facts.widths for part in parts):
            raise BadInput("its rows differ in width once collapsed")
        features = [
            part.features
            if part.facts.covered
            else np.zeros((len(part.mask), model.features.shape[1]), model.features.dtype)
            for part in parts
        ]
        rows = non_finite = 0
        for path in self.paths:
            values = Rows.load(path).features
            rows += len(values)
            non_finite += int(np.count_nonzero(~np.isfinite(values))) if values.dtype.kind == "f" else 0
        mask = np.concatenate([part.mask for part in parts])[order]
        facts = replace(
            model.facts, rows=rows, non_finite=non_finite, length=len(mask), covered=int(mask.sum())
        )
        return Track(
            np.concatenate([part.intervals for part in parts])[order],
            np.concatenate(features)[order],
            mask,
            facts,
        )
