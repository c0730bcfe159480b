"""Published samples, for the card and `preview`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from PIL import Image

from datafactory.kinds.images.stores import SAMPLES, Store, listed_stores
from datafactory.report.contents import Contents, Details, Item, Origin

_FORMAT_NAMES = {"zarr": "Zarr", "tfrecord": "TFRecords"}
_LONGEST_SIDE = 640


class Samples(Contents):
    UNIT, FILE, CELL, COLUMNS, STILL_SECONDS = "sample", SAMPLES, (96, 96), 10, 0.5

    @cached_property
    def _stores(self) -> list[Store]:
        return listed_stores(self.receipt)

    def read(self) -> pa.Table:
        return self._columns("split", "index", "source", "class_name")

    def summary(self) -> str:
        sizes = dict.fromkeys(each.folder_name if each.size else "their own size" for each in self._stores)
        formats = dict.fromkeys(_FORMAT_NAMES[each.format] for each in self._stores)
        what = "cut from the boxes in photos and " if self.receipt.settings["boxes"] else ""
        return f"{what}stored at {' and '.join(sizes)} as {' and '.join(formats)}"

    def schema(self) -> dict[str, str]:
        schema = {}
        for store in self._stores:
            height, width = store.size or ("H", "W")
            schema[store.name("<split>")] = (
                f"images uint8 (N, 3, {height}, {width}), labels int32 (N,)"
                if store.format == "zarr"
                else f"height, width, depth, label int64, image_raw bytes ({height}, {width}, 3)"
            )
        return self.with_annotations(schema)

    def origins(self) -> dict[str, list[Origin]]:
        content = [("raw_images", "sources.sha256")]
        region = [("samples", f"items.{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
        return {
            **{store: [("samples", "items.offset"), ("splits", "stored.label")] for store in self.schema()},
            "samples.index": [("splits", "stored.item_row")],
            "samples.class_name": [("samples", "items.label"), ("raw_images", "sources.label")],
            "samples.id": content + region,
        }

    def usage(self) -> str:
        store, splits = max(self._stores, key=lambda store: store.format == "zarr"), self.receipt.splits
        path = str(
            self.dataset.published / store.name(max(splits, key=lambda split: splits[split]["samples"]))
        )
        wanted = self.user_columns.suggested
        if store.format == "zarr" and wanted:
            return (
                "from datafactory.loaders import ImageDataset\n"
                f"images = ImageDataset({path!r}, columns={wanted!r})\n"
                f"images[0]['image'], images[0][{wanted[-1]!r}]  # the image is a uint8 tensor (3, H, W)"
            )
        if store.format == "zarr":
            return (
                "from datafactory.loaders import ImageDataset\n"
                f"images = ImageDataset({path!r})\n"
                "image, label = images[0]  # uint8 tensor (3, H, W), int"
            )
        return (
            "from datafactory.images import read_examples  # or tf.data.TFRecordDataset\n"
            f"example = next(read_examples({path!r}))\n"
            'example["label"], example["image_raw"]  # a list of values for each feature'
        )

    def details(self) -> Details:
        splits, total = list(self.receipt.splits), self.receipt.counts["samples"]
        rows = [
            [name, *counts, f"{sum(counts) / total:.1%}"]
            for name, counts in zip(
                [*self.receipt.classes, "(none)"], self.class_counts().tolist(), strict=True
            )
            if any(counts)
        ]
        return {"Class balance": (["class name", *splits, "share of all"], rows)} | super().details()

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        store, pictures = min(self._stores, key=_preference), []
        for item in items:  # Each is shrunk at once, since originals can be huge.
            picture = Image.fromarray(self.dataset.reader(store.format, store.name(item["split"])).read(item))
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            pictures.append([picture])
        return pictures


def _preference(store: Store) -> tuple[bool, bool, float]:
    """A sort key. First comes the smallest size that fills a cell, in Zarr, which is quicker to open."""
    side = min(store.size) if store.size else np.inf
    return side < Samples.CELL[0], store.format != "zarr", abs(side - Samples.CELL[0])
