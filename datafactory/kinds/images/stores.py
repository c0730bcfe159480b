"""The Zarr groups and TFRecord files of an image dataset: one for each size, format and split."""

from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config.images import ORIGINAL, ImagesConfig
from datafactory.media.image.geometry import Size
from datafactory.storage.layout import SAMPLES
from datafactory.storage.receipt import Receipt


class Store(NamedTuple):
    """One size in one format, which has a file or a group for each split."""

    slot: int
    """The size's place in `sizes`."""
    size: Size | None
    format: str

    @property
    def folder_name(self) -> str:
        return f"{self.size.height}x{self.size.width}" if self.size else ORIGINAL

    def name(self, split: str) -> str:
        return f"{self.folder_name}/{split}.{'zarr' if self.format == 'zarr' else 'tfrecords'}"


def stores_of(config: ImagesConfig, one_shape: bool) -> list[Store]:
    """Every size in every format, except that a Zarr array cannot hold originals of several shapes."""
    sizes = [Size(*size) if isinstance(size, tuple) else None for size in config.sizes]
    return [
        Store(slot, size, format)
        for slot, size in enumerate(sizes)
        for format in config.formats
        if size or one_shape or format != "zarr"
    ]


def listed_stores(receipt: Receipt) -> list[Store]:
    """Those that a published version has, in the order of `sizes`, and Zarr before TFRecords."""
    stores = stores_of(ImagesConfig.model_validate(receipt.settings), one_shape=True)
    return [store for store in stores if store.name(next(iter(receipt.splits))) in receipt.outputs]


def published_stores(folder: Path, config: ImagesConfig) -> list[Store]:
    """Those that a staged or a published folder should have."""
    if ORIGINAL not in config.sizes:
        return stores_of(config, one_shape=True)
    table = pq.ParquetFile(folder / SAMPLES).read(["xmin", "ymin", "xmax", "ymax"])
    sides = (pc.subtract(table[f"{axis}max"], table[f"{axis}min"]) for axis in "xy")
    return stores_of(config, one_shape=all(len(side.unique()) == 1 for side in sides))
