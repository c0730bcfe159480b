"""`samples.parquet`, and the stores that hold those samples."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config.images import ORIGINAL, ImagesConfig
from datafactory.curation.signals import PICTURE_SIGNALS
from datafactory.images.geometry import Rect, Size
from datafactory.images.rendering import Recipe
from datafactory.pipeline.source import Source
from datafactory.store.blobs import Blob
from datafactory.store.parquet import ROWS_AT_ONCE

SAMPLES = "samples.parquet"
SCHEMA = pa.schema(
    {"split": pa.string(), "index": pa.int64(), "source": pa.string(), "label": pa.int32()}
    | {"class_name": pa.string(), "sha256": pa.string()}
    | dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), pa.int32())
    | {"annotation": pa.string(), "object": pa.int32()}
    | dict.fromkeys(PICTURE_SIGNALS, pa.float32())
)
_SIGNALS = struct.Struct(f"<{len(PICTURE_SIGNALS)}f")
SIGNAL_BYTES = _SIGNALS.size


class Sample(msgspec.Struct, gc=False):
    """An image or one box of it. Its sizes follow each other in `pack` from `offset`."""

    source: Source
    class_name: str | None
    region: Rect
    pack: Blob
    offset: int
    signals: bytes
    annotation: str | None = None
    object_number: int | None = None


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


def stores(config: ImagesConfig, one_shape: bool) -> list[Store]:
    """Every size in every format, except that a Zarr array cannot hold originals of several shapes."""
    return [
        Store(slot, size, format)
        for slot, size in enumerate(Recipe.of(config).sizes)
        for format in config.formats
        if size or one_shape or format != "zarr"
    ]


def published_stores(folder: Path, config: ImagesConfig) -> list[Store]:
    if ORIGINAL not in config.sizes:
        return stores(config, one_shape=True)
    table = pq.ParquetFile(folder / SAMPLES).read(["xmin", "ymin", "xmax", "ymax"])
    sides = (pc.subtract(table[f"{axis}max"], table[f"{axis}min"]) for axis in "xy")
    return stores(config, one_shape=all(len(side.unique()) == 1 for side in sides))


def write_samples(folder: Path, splits: Mapping[str, Sequence[Sample]], numbers: Mapping[str, int]) -> None:
    with pq.ParquetWriter(folder / SAMPLES, SCHEMA) as writer:
        for split, samples in splits.items():
            for first in range(0, len(samples), ROWS_AT_ONCE):
                rows = [
                    (
                        *(split, index, each.source.name, label_of(each, numbers), each.class_name),
                        *(each.source.sha256, *each.region, each.annotation, each.object_number),
                        *_SIGNALS.unpack(each.signals),
                    )
                    for index, each in enumerate(samples[first : first + ROWS_AT_ONCE], first)
                ]
                writer.write_table(pa.table(list(zip(*rows, strict=True)), SCHEMA))


def label_of(sample: Sample, numbers: Mapping[str, int]) -> int:
    return -1 if sample.class_name is None else numbers[sample.class_name]


def class_balance(folder: Path, splits: Sequence[str]) -> dict[str | None, list[int]]:
    """For each class, in the order of their numbers, how many samples each split has. None is unlabelled."""
    table = pq.ParquetFile(folder / SAMPLES).read(["label", "class_name", "split"], use_threads=False)
    balance: dict[str | None, list[int]] = {}
    for row in (
        table.group_by(table.column_names, use_threads=False)
        .aggregate([([], "count_all")])
        .sort_by("label")
        .to_pylist()
    ):
        balance.setdefault(row["class_name"], [0] * len(splits))[splits.index(row["split"])] = row[
            "count_all"
        ]
    return balance
