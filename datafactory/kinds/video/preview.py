"""Published episodes, for the card and `preview`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from io import BytesIO

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.formats.frames.schema import EPISODES, SCHEMA, column_types
from datafactory.formatting import clock
from datafactory.report.choosing import spread
from datafactory.report.contents import Contents, Item, by_split
from datafactory.report.description import text
from datafactory.storage.tables import open_table

_FRAMES_AT_ONCE = 128


class Episodes(Contents):
    UNIT, FILE, CELL, COLUMNS, MOVES = "episode", EPISODES, (176, 99), 6, True

    def read(self) -> pa.Table:
        table = self._columns(
            *("split", "episode_idx", "source", "class_name"),
            *("start_seconds", "end_seconds", "frames", "first_row", "fps", "h", "w"),
        )
        return table.rename_columns({"episode_idx": "index"})

    def summary(self) -> str:
        frames, rates = (_range(self.table[name]) for name in ("frames", "fps"))
        return (
            f"of {frames} frames at {rates} frames a second, "
            f"stored as JPEGs with a short edge of {self.receipt.settings['short_edge']} pixels"
        )

    def schema(self) -> dict[str, str]:
        return column_types(SCHEMA)

    def usage(self) -> str:
        table = self.folder / f"{next(iter(self.receipt.splits))}.lance"
        shortest = self.receipt.settings["min_episode_frames"]
        frames, padding = max(min(16, shortest // 2), 1), "" if shortest > 1 else ", pad_short=True"
        return (
            "from datafactory.loaders import ClipDataset\n"
            f"clips = ClipDataset({str(table)!r}, num_frames={frames}{padding})\n"
            'clips[0]["frame"]  # uint8 tensor (T, 3, H, W)'
        )

    def figures(self) -> dict[str, object]:
        seconds = float((self.values("frames") / self.values("fps")).sum())
        length = f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{clock(seconds)} min"
        return {"frames": self.receipt.counts["frames"], "of video": length}

    def origin(self, item: Item) -> str:
        return f"{item['source']}, {clock(item['start_seconds'])}-{clock(item['end_seconds'])}"

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        pictures: list[list[Image.Image]] = [[] for _ in items]
        for split, places in by_split(items).items():
            wanted = [(place, row) for place in places for row in _rows(items[place], frames)]
            for (place, _), picture in zip(
                wanted, self._take(split, [row for _, row in wanted]), strict=True
            ):
                picture.draft("RGB", self.large_cell)
                pictures[place].append(picture)
        return pictures

    def sizes(self, items: Sequence[Item]) -> list[tuple[int, int]]:
        return [(item["w"], item["h"]) for item in items]

    def play(self, item: Item) -> Iterator[tuple[Image.Image, float]]:
        rows = range(item["first_row"], item["first_row"] + item["frames"])
        for first in range(0, len(rows), _FRAMES_AT_ONCE):
            for picture in self._take(item["split"], list(rows[first : first + _FRAMES_AT_ONCE])):
                yield picture, 1 / item["fps"]

    @cached_property
    def _tables(self) -> dict[str, lance.LanceDataset]:
        return {}

    def _take(self, split: str, rows: list[int]) -> list[Image.Image]:
        if split not in self._tables:
            self._tables[split] = open_table(self.folder / f"{split}.lance")
        jpegs = self._tables[split].take(rows, columns=["frame"])["frame"].to_pylist()
        return [Image.open(BytesIO(jpeg)) for jpeg in jpegs]


def _rows(item: Item, frames: int) -> list[int]:
    steps = spread(item["frames"], frames) if frames > 1 else [item["frames"] // 2]
    return np.add(item["first_row"], steps).tolist()


def _range(column: pa.ChunkedArray) -> str:
    return " to ".join(dict.fromkeys(map(text, pc.min_max(column).as_py().values())))
