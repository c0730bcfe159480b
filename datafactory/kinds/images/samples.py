"""`samples.parquet`, and the choice of stores for those samples."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.config.images import ImagesConfig
from datafactory.errors import ConfigError
from datafactory.kinds.images.photos import Photos
from datafactory.kinds.images.stores import SAMPLES, Store, stores_of
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.parquet import ROWS_AT_ONCE

SCHEMA = pa.schema(
    {"split": pa.string(), "index": pa.int64(), "source": pa.string(), "label": pa.int32()}
    | {"class_name": pa.string(), "sha256": pa.string()}
    | dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), pa.int32())
    | {"annotation": pa.string(), "object": pa.int32()}
    | dict.fromkeys(PICTURE_SIGNALS, pa.float32())
)


def choose_stores(
    name: str, config: ImagesConfig, photos: Photos, kept: np.ndarray
) -> tuple[list[Store], str]:
    """The stores for these samples, and what the user should know about the choice."""
    shapes = photos.shapes(kept)
    odd = np.flatnonzero((shapes != shapes[:1]).any(axis=1))
    chosen = stores_of(config, one_shape=not len(odd))
    if chosen == stores_of(config, one_shape=True):
        return chosen if len(kept) else [], ""
    one, other = (
        f"{photos.sources[photos.owners[kept[at]]].name} gives {shapes[at, 0]}x{shapes[at, 1]}"
        for at in (0, odd[0])
    )
    problem = f"{name}: a Zarr array has one shape, but {one} and {other}."
    if "tfrecord" not in config.formats:
        raise ConfigError(f"{problem} Replace `original` in `sizes`, or add tfrecord to `formats`.")
    return chosen, f"{problem} The originals are stored as TFRecords alone."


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
