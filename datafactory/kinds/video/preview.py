"""Published episodes, for the card and `preview`."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.formats.checks import evenly_spaced
from datafactory.formats.frames.schema import EPISODES, SCHEMA, column_types
from datafactory.formatting import clock
from datafactory.report.contents import Contents, Item, Origin
from datafactory.report.description import text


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
        return self.with_annotations(column_types(SCHEMA))

    def origins(self) -> dict[str, list[Origin]]:
        frames, order = ("episodes", "items.frames"), ("splits", "stored.item_row")
        return {
            "episode_idx": [order],
            "step_idx": [frames],
            "frame": [("episodes", "items.blob")],
            "h": [("episodes", "items.h")],
            "w": [("episodes", "items.w")],
            "label": [("splits", "stored.label")],
            "episodes.episode_idx": [order],
            "episodes.first_row": [frames, order],
            "episodes.class_name": [("raw_videos", "sources.label")],
            "episodes.id": [
                ("raw_videos", "sources.sha256"),
                ("episodes", "items.start_seconds"),
                ("episodes", "items.end_seconds"),
            ],
        }

    def usage(self) -> str:
        table = self.dataset.published / f"{next(iter(self.receipt.splits))}.lance"
        shortest = self.receipt.settings["min_episode_frames"]
        frames, padding = max(min(16, shortest // 2), 1), "" if shortest > 1 else ", pad_short=True"
        caption = self.user_columns.caption
        columns, shown = (f", columns=[{caption!r}]", f", clips[0][{caption!r}]") if caption else ("", "")
        return (
            "from datafactory.loaders import ClipDataset\n"
            f"clips = ClipDataset({str(table)!r}, num_frames={frames}{padding}{columns})\n"
            f'clips[0]["frame"]{shown}  # uint8 tensor (T, 3, H, W)'
        )

    def figures(self) -> dict[str, object]:
        seconds = float((self.values("frames") / self.values("fps")).sum())
        length = f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{clock(seconds)} min"
        return {"frames": self.receipt.counts["frames"], "of video": length}

    def origin(self, item: Item) -> str:
        return f"{item['source']}, {clock(item['start_seconds'])}-{clock(item['end_seconds'])}"

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        pictures = [list(self._frames(item, _steps(item["frames"], frames))) for item in items]
        for picture in chain.from_iterable(pictures):
            picture.draft("RGB", self.large_cell)
        return pictures

    def sizes(self, items: Sequence[Item]) -> list[tuple[int, int]]:
        return [(item["w"], item["h"]) for item in items]

    def play(self, item: Item) -> Iterator[tuple[Image.Image, float]]:
        return ((picture, 1 / item["fps"]) for picture in self._frames(item, range(item["frames"])))

    def _frames(self, item: Item, steps: Sequence[int]) -> Iterator[Image.Image]:
        table = self.dataset.reader("frames", f"{item['split']}.lance")
        return (
            Image.open(BytesIO(jpeg)) for jpeg in table.jpegs([item["first_row"] + step for step in steps])
        )


def _steps(length: int, count: int) -> list[int]:
    return evenly_spaced(length, count) if count > 1 else [length // 2]


def _range(column: pa.ChunkedArray) -> str:
    return " to ".join(dict.fromkeys(map(text, pc.min_max(column).as_py().values())))
