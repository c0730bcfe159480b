"""The format of a Lance table with an MP4 file for each episode."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datafactory.errors import BadInput
from datafactory.formats import Item
from datafactory.formats.checks import Foreign
from datafactory.formats.frames.audit import audit_tables
from datafactory.formats.frames.format import stack_episode
from datafactory.formats.frames.schema import PLACES, column_types, storage_of
from datafactory.formats.mp4.table import Place
from datafactory.formats.mp4.table import write as write
from datafactory.media.video.mp4 import Mp4Index, Read, reading, to_rgb
from datafactory.storage.receipt import Check
from datafactory.storage.tables import is_table, open_table


class Mp4Reader:
    def __init__(self, path: Path, version: int | None) -> None:
        self._path, self._table = path, open_table(path, version)

    def frames(self, item: Item, steps: Sequence[int]) -> Iterator[np.ndarray]:
        """Some frames of an episode, each uint8 (H, W, 3)."""
        try:
            read = self._reader(item)
            for frame in Mp4Index.of(read).frames(read, steps):
                yield to_rgb(frame)[: item["h"], : item["w"]]
        except (ValueError, IndexError) as error:
            raise BadInput(
                f"{self._path}: the MP4 of episode {item['episode_idx']} cannot be used: {error}. "
                "Run `datafactory verify --deep`."
            ) from error

    def read(self, item: Item) -> np.ndarray:
        """Every frame of an episode: uint8 (T, H, W, 3)."""
        return stack_episode(item, self.frames(item, range(item["frames"])))

    def _reader(self, item: Item) -> Read:
        if item.get("video_file"):
            return Place(*(item[name] for name in PLACES.names)).reader(self._path)
        return reading(self._table.take([item["episode_idx"]], ["video"])["video"][0].as_py() or b"")


def open(path: Path, version: int | None = None) -> Mp4Reader:
    return Mp4Reader(path, version)


def audit(path: Path) -> list[Check]:
    return audit_tables([path], "mp4")


def foreign(path: Path) -> Foreign | None:
    if not is_table(path) or storage_of((table := open_table(path)).schema) != "mp4":
        return None
    facts = {
        "episodes": table.count_rows(),
        "fragments": len(table.get_fragments()),
        "version": table.version,
    }
    return Foreign(facts, column_types(table.schema), lambda: audit(path))
