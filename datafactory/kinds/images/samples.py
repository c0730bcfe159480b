"""`samples.parquet`, and the stores that hold those samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config.images import ORIGINAL, ImagesConfig
from datafactory.errors import ConfigError
from datafactory.kinds.images.photos import Photos
from datafactory.kinds.images.rendering import Recipe
from datafactory.media.image.geometry import Size
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.parquet import ROWS_AT_ONCE

SAMPLES = "samples.parquet"
SCHEMA = pa.schema(
    {"split": pa.string(), "index": pa.int64(), "source": pa.string(), "label": pa.int32()}
    | {"class_name": pa.string(), "sha256": pa.string()}
    | dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), pa.int32())
    | {"annotation": pa.string(), "object": pa.int32()}
    | dict.fromkeys(PICTURE_SIGNALS, pa.float32())
)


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


def _stores(config: ImagesConfig, one_shape: bool) -> list[Store]:
    """Every size in every format, except that a Zarr array cannot hold originals of several shapes."""
    return [
        Store(slot, size, format)
        for slot, size in enumerate(Recipe.of(config).sizes)
        for format in config.formats
        if size or one_shape or format != "zarr"
    ]


def choose_stores(
    name: str, config: ImagesConfig, photos: Photos, kept: np.ndarray
) -> tuple[list[Store], str]:
    """The stores for these samples, and what the user should know about the choice."""
    shapes = photos.shapes(kept)
    odd = np.flatnonzero((shapes != shapes[:1]).any(axis=1))
    chosen = _stores(config, one_shape=not len(odd))
    if chosen == _stores(config, one_shape=True):
        return chosen if len(kept) else [], ""
    one, other = (
        f"{photos.sources[photos.owners[kept[at]]].name} gives {shapes[at, 0]}x{shapes[at, 1]}"
        for at in (0, odd[0])
    )
    problem = f"{name}: a Zarr array has one shape, but {one} and {other}."
    if "tfrecord" not in config.formats:
        raise ConfigError(f"{problem} Replace `original` in `sizes`, or add tfrecord to `formats`.")
    return chosen, f"{problem} The originals are stored as TFRecords alone."


def published_stores(folder: Path, config: ImagesConfig) -> list[Store]:
    if ORIGINAL not in config.sizes:
        return _stores(config, one_shape=True)
    table = pq.ParquetFile(folder / SAMPLES).read(["xmin", "ymin", "xmax", "ymax"])
    sides = (pc.subtract(table[f"{axis}max"], table[f"{axis}min"]) for axis in "xy")
    return _stores(config, one_shape=all(len(side.unique()) == 1 for side in sides))


def write_samples(folder: Path, photos: Photos, splits: Mapping[str, np.ndarray], labels: np.ndarray) -> None:
    """`splits` has the positions of each one's samples, and `labels` every sample's class number."""
    with pq.ParquetWriter(folder / SAMPLES, SCHEMA) as writer:
        for split, members in splits.items():
            for first in range(0, len(members), ROWS_AT_ONCE):
                positions = members[first : first + ROWS_AT_ONCE]
                samples, absent = photos.samples[positions], pa.nulls(len(positions))
                sources = [photos.sources[owner] for owner in photos.owners[positions].tolist()]
                columns = [
                    pa.repeat(split, len(positions)),
                    np.arange(first, first + len(positions)),
                    [source.name for source in sources],
                    labels[positions],
                    [photos.class_names[position] for position in positions.tolist()],
                    [source.sha256 for source in sources],
                    *samples["region"].T,
                    [photos.pairs[id(source)].file.name for source in sources] if photos.pairs else absent,
                    samples["object"] if photos.pairs else absent,
                    *samples["signals"].T,
                ]
                writer.write_table(pa.table(columns, SCHEMA.names).cast(SCHEMA))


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
        counts = balance.setdefault(row["class_name"], [0] * len(splits))
        counts[splits.index(row["split"])] = row["count_all"]
    return balance
