"""Published samples, for the card and `preview`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from datafactory.cards.contents import Contents, Item, by_split
from datafactory.images.samples import SAMPLES, Store
from datafactory.images.stored import StoredSplit
from datafactory.store.receipt import Receipt

_FORMAT_NAMES = {"zarr": "Zarr", "tfrecord": "TFRecords"}
_LONGEST_SIDE = 640


class Samples(Contents):
    UNIT, FILE, CELL, COLUMNS, STILL_SECONDS = "sample", SAMPLES, (96, 96), 10, 0.5

    def __init__(self, folder: Path, receipt: Receipt, stores: list[Store]) -> None:
        super().__init__(folder, receipt)
        self._stores, self._store = stores, min(stores, key=_unfitness)
        self._splits: dict[str, StoredSplit] = {}

    def read(self) -> pa.Table:
        return self._columns("split", "index", "source", "class_name")

    def summary(self) -> str:
        sizes = dict.fromkeys(each.folder_name if each.size else "their own size" for each in self._stores)
        formats = dict.fromkeys(_FORMAT_NAMES[each.format] for each in self._stores)
        what = "cut from the boxes in photos and " if self.receipt.settings["boxes"] else ""
        return f"{what}stored at {' and '.join(sizes)} as {' and '.join(formats)}"

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        pictures: list[list[Image.Image]] = [[] for _ in items]
        for split, places in by_split(items).items():
            if split not in self._splits:
                self._splits[split] = StoredSplit(self.folder / self._store.name(split))
            for place in places:  # One at a time, since originals can be huge.
                picture = Image.fromarray(self._splits[split].read([items[place]["index"]])[0][0])
                picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                pictures[place].append(picture)
        return pictures


def _unfitness(store: Store) -> tuple[bool, bool, float]:
    """Best is the smallest size that fills a cell, in Zarr, which is opened without reading it through."""
    side = min(store.size) if store.size else np.inf
    return side < Samples.CELL[0], store.format != "zarr", abs(side - Samples.CELL[0])
