"""The format of a Lance table with a JPEG for each frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import simplejpeg

from datafactory.errors import BadInput
from datafactory.formats import Item
from datafactory.formats.checks import Foreign
from datafactory.formats.frames.audit import audit_tables
from datafactory.formats.frames.schema import column_types
from datafactory.formats.frames.write import write as write
from datafactory.storage.receipt import Check
from datafactory.storage.tables import is_table, open_table

_FRAMES_AT_ONCE = 128


class FrameReader:
    def __init__(self, path: Path, version: int | None) -> None:
        self._path, self._table = path, open_table(path, version)

    def _jpegs(self, rows: Sequence[int]) -> Iterator[bytes]:
        for first in range(0, len(rows), _FRAMES_AT_ONCE):
            taken = self._table.take(list(rows[first : first + _FRAMES_AT_ONCE]), columns=["frame"])
            yield from taken["frame"].to_pylist()

    def frames(self, item: Item, steps: Sequence[int]) -> Iterator[np.ndarray]:
        """Some frames of an episode, each uint8 (H, W, 3)."""
        rows = [item["first_row"] + step for step in steps]
        for row, jpeg in zip(rows, self._jpegs(rows), strict=True):
            try:
                yield simplejpeg.decode_jpeg(jpeg, colorspace="RGB")
            except ValueError as error:
                raise BadInput(
                    f"{self._path}: the JPEG in row {row} cannot be used: {error}. Run `datafactory verify --deep`."
                ) from error

    def read(self, item: Item) -> np.ndarray:
        """Every frame of an episode: uint8 (T, H, W, 3)."""
        return stack_episode(item, self.frames(item, range(item["frames"])))


def stack_episode(item: Item, frames: Iterator[np.ndarray]) -> np.ndarray:
    return np.fromiter(frames, (np.uint8, (item["h"], item["w"], 3)), item["frames"])


def open(path: Path, version: int | None = None) -> FrameReader:
    return FrameReader(path, version)


def audit(path: Path) -> list[Check]:
    return audit_tables([path], "jpeg")


def foreign(path: Path) -> Foreign | None:
    """Any Lance table, as `inspect` and `verify` show it."""
    if not is_table(path):
        return None
    table = open_table(path)
    facts = {"rows": table.count_rows(), "fragments": len(table.get_fragments()), "version": table.version}
    if "episode_idx" in table.schema.names:
        facts["episodes"] = len(table.to_table(columns=["episode_idx"])["episode_idx"].unique())
    return Foreign(facts, column_types(table.schema), lambda: audit(path))
