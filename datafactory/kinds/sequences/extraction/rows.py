"""What an extractor gives, and how the cache keeps it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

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
