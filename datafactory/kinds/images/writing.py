"""Staging a version of an image dataset. Pixel files are cached work, so an unchanged one is only linked."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.annotations import annotations_at, with_annotations
from datafactory.catalog.columns import Rows, offsets_and_bytes, take, to_hex
from datafactory.catalog.ids import hex_ids, sample_ids
from datafactory.catalog.sources import names
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, Stage, WorkItem, one_by_one
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formats.tfrecord.records import CLASSES_FILE
from datafactory.formats.zarr.shards import images_per_shard, shard_name
from datafactory.formats.zarr.store import create_split
from datafactory.kinds.common.splitting import split_slices, write_filtered
from datafactory.kinds.images import copying
from datafactory.kinds.images.copying import Part, Written, write_part
from datafactory.kinds.images.rendering import Recipe
from datafactory.kinds.images.samples import REGION
from datafactory.kinds.images.stores import SAMPLES, Store, stores_of
from datafactory.media.image.geometry import Size
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.cache import cache_key
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import Receipt

BYTES_A_SECOND = 4e8
"""What one worker writes."""

_WRITE = Stage(
    "Writing",
    one_by_one(write_part),
    Written,
    "images",
    (0.1, 1),
    ("image file", copying.VERSION),
    knows_bytes=True,
)
_SCHEMA = pa.schema(
    {"split": pa.string(), "index": pa.int64(), "source": pa.string(), "label": pa.int32()}
    | {"class_name": pa.string(), "sha256": pa.string()}
    | dict.fromkeys(REGION, pa.int32())
    | {"annotation": pa.string(), "object": pa.int32()}
    | dict.fromkeys(PICTURE_SIGNALS, pa.float32())
    | {"id": pa.string()}
)


def write_version(build: Build, folder: Path, receipt: Receipt, decoded: Record, curated: Record) -> pa.Table:
    version = _Version(build, decoded, curated, receipt.classes)
    receipt.counts["classes"] = len(receipt.classes)
    write_filtered(folder, decoded, curated, ["object", "reason", *PICTURE_SIGNALS])
    version.write_samples(folder)
    version.write_stores(folder)
    return version.sources.drop_columns(["start_seconds", "end_seconds"])


class _Version:
    """`rows` are the stored rows of `items` in their published order, and `splits` cuts them up."""

    def __init__(self, build: Build, decoded: Record, curated: Record, classes: list[str]) -> None:
        self.build, self.config, self.classes = build, build.config, classes
        self.sources, self.items, self.images = curated["sources"], decoded["items"], decoded["images"]
        self.packs, self.sizes = decoded.facts["packs"], Recipe.of(self.config).sizes
        self.splits = split_slices(curated)
        self.rows, self.labels = (curated["stored"][name].to_numpy() for name in ("item_row", "label"))
        self.stores = self._choose_stores()
        if self.config.shuffle:
            order = np.concatenate(
                [own.start + self._shuffled(self.rows[own]) for own in self.splits.values()]
            )
            self.rows, self.labels = self.rows[order], self.labels[order]

    def write_samples(self, folder: Path) -> None:
        has_boxes, owners = bool(self.config.boxes), self._of("source_row", self.rows)
        regions = np.column_stack([self._of(name, self.rows) for name in REGION]) if has_boxes else None
        ids, classes = (
            sample_ids(self.sources["sha256"].take(owners), regions),
            pa.array(self.classes, pa.string()),
        )
        schema = self._annotated(_SCHEMA.empty_table(), self.rows[:0]).schema
        with pq.ParquetWriter(folder / SAMPLES, schema) as writer:
            for split, own in self.splits.items():
                for first in range(own.start, own.stop, ROWS_AT_ONCE):
                    some = slice(first, min(first + ROWS_AT_ONCE, own.stop))
                    items = self.items.take(self.rows[some])
                    absent, sources = (
                        pa.nulls(len(items)),
                        self.sources.select(["source", "sha256"]).take(owners[some]),
                    )
                    values = [
                        pa.repeat(split, len(items)),
                        np.arange(some.start, some.stop) - own.start,
                        sources["source"],
                        self.labels[some],
                        take(classes, self.labels[some]),
                        to_hex(sources["sha256"]),
                        *items.select(REGION).columns,
                        self.sources["source"].take(items["annotation_row"]) if has_boxes else absent,
                        items["object"] if has_boxes else absent,
                        *items.select(PICTURE_SIGNALS).columns,
                        hex_ids(ids[some]),
                    ]
                    samples = pa.table(values, _SCHEMA.names).cast(_SCHEMA)
                    writer.write_table(self._annotated(samples, self.rows[some]))

    def write_stores(self, folder: Path) -> None:
        build = self.build
        for split in (split for split, own in self.splits.items() if self.stores and own.start == own.stop):
            build.tell(f"{build.name}: '{split}' is empty. Add images, or change `splits`.")
        # Small splits go first, while all the packs are in memory.
        by_size = sorted(self.splits, key=lambda split: len(self.rows[self.splits[split]]))
        files = {
            name: item
            for store in self.stores
            for split in by_size
            for name, item in self._files(store, split)
        }
        written = build.compute(_WRITE, list(files.values()))
        for store in self.stores:
            (folder / store.folder_name).mkdir(exist_ok=True)
            if store.format == "zarr":
                for split, own in self.splits.items():
                    size, per_shard = self._size(store), self._per_shard(store, split)
                    create_split(folder / store.name(split), size, per_shard, self.labels[own], self.classes)
            else:
                (folder / store.folder_name / CLASSES_FILE).write_text(
                    json.dumps(self.classes, indent=2) + "\n"
                )
        for name, result in zip(files, written, strict=True):
            if isinstance(result, Failure):
                raise DataFactoryError(f"Writing {name} {result.reason}")
            build.link(result.blobs[0], folder / name)

    def _annotated(self, samples: pa.Table, rows: Rows) -> pa.Table:
        """A box's own column takes the place of its picture's that has the same name."""
        given = annotations_at(self.sources, self._of("source_row", rows)) | annotations_at(self.items, rows)
        return with_annotations(samples, given, self.classes)

    def _of(self, column: str, rows: Rows) -> np.ndarray:
        return self.items[column].to_numpy()[rows]

    def _shapes(self, rows: Rows) -> np.ndarray:
        """The height and width of these samples' regions."""
        left, top, right, bottom = (self._of(name, rows).astype(np.int64) for name in REGION)
        return np.column_stack([bottom - top, right - left])

    def _shuffled(self, rows: Rows) -> Rows:
        """A shuffled sample's place follows from its content and the seed."""
        ranks = np.empty(len(rows), "S16")
        for first in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[first : first + ROWS_AT_ONCE]
            hashes = to_hex(self.sources["sha256"].take(self._of("source_row", some))).to_pylist()
            numbers = self._of("object", some).tolist() if self.config.boxes else [None] * len(some)
            ranks[first : first + len(some)] = [
                cache_key(self.config.seed, *each) for each in zip(hashes, numbers, strict=True)
            ]
        return np.argsort(ranks, kind="stable")

    def _choose_stores(self) -> Sequence[Store]:
        if not len(self.rows):
            return []
        wanted = stores_of(self.config, one_shape=True)
        if (possible := stores_of(self.config, one_shape=False)) == wanted:
            return wanted
        shapes = self._shapes(rows := np.sort(self.rows))
        if not len(odd := np.flatnonzero((shapes != shapes[0]).any(axis=1))):
            return wanted
        pair = zip(
            names(self.sources, self._of("source_row", rows[[0, odd[0]]])), shapes[[0, odd[0]]], strict=True
        )
        examples = " and ".join(f"{name} gives {height}x{width}" for name, (height, width) in pair)
        problem = f"{self.build.name}: a Zarr array has one shape, but {examples}."
        if "tfrecord" not in self.config.formats:
            raise ConfigError(f"{problem} Replace `original` in `sizes`, or add tfrecord to `formats`.")
        self.build.tell(f"{problem} The originals are stored as TFRecords alone.")
        return possible

    def _files(self, store: Store, split: str) -> Iterator[tuple[str, WorkItem]]:
        """The work for each file of pixels, by its path."""
        rows = self.rows[self.splits[split]]
        if store.format != "zarr":
            yield store.name(split), self._item(store, rows, labels=self.labels[self.splits[split]])
            return
        per_shard = self._per_shard(store, split)
        for shard, first in enumerate(range(0, len(rows), per_shard)):
            yield (
                f"{store.name(split)}/{shard_name(shard)}",
                self._item(store, rows[first : first + per_shard], per_shard=per_shard),
            )

    def _item(
        self, store: Store, rows: Rows, labels: np.ndarray | None = None, per_shard: int = 0
    ) -> WorkItem:
        images, regions = self.images.take(self._of("image_row", rows)), self._shapes(rows)
        *before, shapes = (
            np.broadcast_to(size, regions.shape) if size else regions for size in self.sizes[: store.slot + 1]
        )
        offsets = (
            images["offset"].to_numpy()
            + self._of("offset", rows)
            + sum(3 * each.prod(axis=1) for each in before)
        )
        numbers = images["pack"].to_numpy()
        packs = {number: self.packs[number] for number in np.unique(numbers).tolist()}
        part = Part(packs, numbers, offsets, shapes, labels, per_shard, store == self.stores[-1])
        content = [
            offsets_and_bytes(images["key"])[1],
            *(each.tobytes() for each in (self._of("object", rows), labels) if each is not None),
        ]
        size_bytes = 3 * int(shapes.prod(axis=1).sum())
        key = _WRITE.key(store.slot, per_shard, content)
        return WorkItem(key, part, 1e-3 + size_bytes / BYTES_A_SECOND, units=len(rows), disk_bytes=size_bytes)

    def _size(self, store: Store) -> Size:
        """Originals go into Zarr only when they all have one shape."""
        return store.size or Size(*self._shapes(self.rows[:1])[0].tolist())

    def _per_shard(self, store: Store, split: str) -> int:
        height, width = self._size(store)
        return images_per_shard(len(self.rows[self.splits[split]]), 3 * height * width)
