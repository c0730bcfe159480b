"""Published episodes, for the card and `preview`."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.formats.checks import evenly_spaced
from datafactory.formats.frames.schema import EPISODES, PLACES, SCHEMAS, column_types
from datafactory.formatting import clock
from datafactory.kinds.video.published import reader, stored_as
from datafactory.report.contents import Contents, Item, Origin
from datafactory.report.description import text
from datafactory.storage.tables import open_table


class Episodes(Contents):
    UNIT, FILE, CELL, COLUMNS, MOVES = "episode", EPISODES, (176, 99), 6, True

    def read(self) -> pa.Table:
        table = self._columns(
            *("split", "episode_idx", "source", "class_name"),
            *("start_seconds", "end_seconds", "frames", "first_row", "fps", "h", "w"),
            *(PLACES.names if stored_as(self.receipt) == "mp4" else ()),
        )
        return table.rename_columns({"episode_idx": "index"})

    def summary(self) -> str:
        frames, rates = (_range(self.table[name]) for name in ("frames", "fps"))
        settings, files = self.receipt.settings, "MP4 files" if stored_as(self.receipt) == "mp4" else "JPEGs"
        tracks = [
            words for key, words in (("steps", "their steps"), ("audio", "their sound")) if settings.get(key)
        ]
        return (
            f"of {frames} frames at {rates} frames a second, "
            f"stored as {files} with a short edge of {settings['short_edge']} pixels"
            + f", with {' and '.join(tracks)}"
            * bool(tracks)
        )

    def schema(self) -> dict[str, str]:
        types = column_types(SCHEMAS[stored_as(self.receipt)])
        tracks = {
            each.partition("/")[0]: each
            for each in self.receipt.outputs
            if ".lance" in each.partition("/")[2]
        }
        for name, output in tracks.items():
            fields = list(open_table(self.dataset.path / output).schema)[2:]
            types |= {f"{name}.{field.name}": str(field.type) for field in fields}
        return self.with_annotations(types)

    def origins(self) -> dict[str, list[Origin]]:
        frames, order = ("episodes", "items.frames"), ("splits", "stored.item_row")
        return {
            "episode_idx": [order],
            "step_idx": [frames],
            "frame": [("episodes", "items.blob")],
            "frames": [frames],
            "video": [("episodes", "items.blob")],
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
        frames, padding = (min(16, shortest // 2), "") if shortest > 1 else (8, ', sampling="segments"')
        wanted = self.user_columns.suggested
        columns, shown = (f", columns={wanted!r}", f", clips[0][{wanted[-1]!r}]") if wanted else ("", "")
        return (
            "from datafactory.loaders import ClipDataset\n"
            f"clips = ClipDataset({str(table)!r}, num_frames={frames}{padding}{columns})\n"
            f'clips[0]["frame"]{shown}  # the frames are a uint8 tensor (T, 3, H, W)'
        )

    def figures(self) -> dict[str, object]:
        seconds = float((self.values("frames") / self.values("fps")).sum())
        length = f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{clock(seconds)} min"
        return {"frames": self.receipt.counts["frames"], "of video": length}

    def origin(self, item: Item) -> str:
        return f"{item['source']}, {clock(item['start_seconds'])}-{clock(item['end_seconds'])}"

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        def reduced(picture: Image.Image) -> Image.Image:
            return picture.reduce(
                max(min(picture.width // self.large_cell[0], picture.height // self.large_cell[1]), 1)
            )

        return [list(map(reduced, self._frames(item, _steps(item["frames"], frames)))) for item in items]

    def sizes(self, items: Sequence[Item]) -> list[tuple[int, int]]:
        return [(item["w"], item["h"]) for item in items]

    def play(self, item: Item) -> Iterator[tuple[Image.Image, float]]:
        return ((picture, 1 / item["fps"]) for picture in self._frames(item, range(item["frames"])))

    def _frames(self, item: Item, steps: Sequence[int]) -> Iterator[Image.Image]:
        frames = reader(self.dataset, item["split"]).frames({**item, "episode_idx": item["index"]}, steps)
        return map(Image.fromarray, frames)


def _steps(length: int, count: int) -> list[int]:
    return evenly_spaced(length, count) if count > 1 else [length // 2]


def _range(column: pa.ChunkedArray) -> str:
    return " to ".join(dict.fromkeys(map(text, pc.min_max(column).as_py().values())))
