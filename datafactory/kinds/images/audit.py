"""The audits of a staged or published image dataset."""

import hashlib
from collections import defaultdict
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory import formats
from datafactory.catalog.classes import FixedClasses
from datafactory.config.images import ImagesConfig
from datafactory.formats.checks import AuditFailed, audit_disjoint, evenly_spaced, run_check
from datafactory.kinds.images.boxes import yolo
from datafactory.kinds.images.boxes.annotations import Annotations
from datafactory.kinds.images.boxes.files import YOLO, describes_many, format_of
from datafactory.kinds.images.boxes.matching import likeliest_names
from datafactory.kinds.images.boxes.reading import parse_file
from datafactory.kinds.images.rendering import Recipe, read_file, regions_of, render
from datafactory.kinds.images.stores import SAMPLES, Store, published_stores
from datafactory.media.image.decode import Picture
from datafactory.storage.layout import SOURCES
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import Check, Receipt
from datafactory.verify import SourceFiles

Row = dict[str, Any]

_SAMPLED_PER_SPLIT = 16
_SOURCE_BYTES_PER_SPLIT = 12e6  # Large photos are slow to decode, so fewer of them are sampled.
_MEAN_ERROR = 1.0  # Of 255 levels: room for another release of a decoder, and none for another picture.


def audit_dataset(folder: Path, receipt: Receipt) -> list[Check]:
    audit = _Audit(folder, receipt)
    return [
        run_check("counts_match", audit.counts_match),
        run_check("round_trip", audit.round_trip),
        run_check("splits_disjoint", audit.splits_disjoint),
    ]


class _Audit:
    def __init__(self, folder: Path, receipt: Receipt) -> None:
        self.folder, self.receipt = folder, receipt
        self.config = ImagesConfig.model_validate(receipt.settings)
        self.files = SourceFiles(folder, receipt.base_folder(folder))
        self._annotations: dict[str, Annotations | None] = {}

    @cached_property
    def samples(self) -> pa.Table:
        return pq.ParquetFile(self.folder / SAMPLES).read(["split", "index", "label"], use_threads=False)

    @cached_property
    def stored(self) -> dict[str, dict[Store, Any]]:
        """The `formats.Reader` of each split in each store."""
        stores = published_stores(self.folder, self.config)
        return {
            split: {
                store: formats.get(store.format).open(self.folder / store.name(split)) for store in stores
            }
            for split in self.receipt.splits
        }

    def counts_match(self) -> str:
        if not len(self.samples):
            raise AuditFailed(f"no image is left to store; {SOURCES} would give each one's reason")
        for split, stored in self.stored.items():
            rows = self.samples.select(["index", "label"]).take(self._rows(split))
            counted = self.receipt.splits[split]["samples"]
            if not np.array_equal(rows["index"], np.arange(counted)):
                raise AuditFailed(f"{SAMPLES} does not list the {counted:,} samples of '{split}' in order")
            for store, data in stored.items():
                if len(data) != counted:
                    raise AuditFailed(f"{store.name(split)} has {len(data):,} samples instead of {counted:,}")
                if store.format == "zarr" and not np.array_equal(data.split.labels, rows["label"]):
                    raise AuditFailed(f"the labels in {store.name(split)} are not those in {SAMPLES}")
                if store.format == "zarr" and data.split.classes != self.receipt.classes:
                    raise AuditFailed(f"the classes of {store.name(split)} are not those in the receipt")
        counts = (f"{counts['samples']:,} in {split}" for split, counts in self.receipt.splits.items())
        return f"{', '.join(counts)}, at every size and in every format"

    def round_trip(self) -> str:
        mean_bytes = pc.mean(pq.ParquetFile(self.folder / SOURCES).read(["bytes"])["bytes"]).as_py() or 1
        most = min(max(int(_SOURCE_BYTES_PER_SPLIT / mean_bytes), 3), _SAMPLED_PER_SPLIT)
        chosen = [
            self._sample(rows[at])
            for rows in map(self._rows, self.stored)
            for at in evenly_spaced(len(rows), most)
        ]
        chosen.sort(key=lambda sample: self.files.reading_order(sample["source"]))
        sources = self._sources({sample[column] for sample in chosen for column in ("source", "annotation")})
        compared = sum(self._compare(sample, sources) for sample in chosen)
        if chosen and not compared and not self.receipt.outputs:  # Not yet published: they were just read.
            raise AuditFailed("none of the sampled sources is still there to compare with; build again")
        absent = len(chosen) - compared
        return f"{compared} samples match their sources in pixels and label at every size" + (
            f"; the sources of {absent} more are gone or changed" if absent else ""
        )

    def splits_disjoint(self) -> str:
        return audit_disjoint(self.folder, SAMPLES)

    def _sample(self, row: int) -> Row:
        with pq.ParquetFile(self.folder / SAMPLES) as file:
            group = 0
            while row >= (count := file.metadata.row_group(group).num_rows):
                row, group = row - count, group + 1
            return file.read_row_group(group, use_threads=False).slice(row, 1).to_pylist()[0]

    def _rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(pc.equal(self.samples["split"], split))

    def _compare(self, sample: Row, sources: dict[str, list[Row]]) -> bool:
        """Check one sample in every store. False when its source is no longer there to compare with."""
        expected, class_names = self._from_source(sample, sources)
        for store, data in self.stored[sample["split"]].items():
            pixels, label = data.read(sample), data.label(sample)
            place = f"{store.name(sample['split'])}, sample {sample['index']}"
            name = None if label == -1 else self.receipt.classes[label]
            if label != sample["label"] or name not in class_names:
                raise AuditFailed(f"{place} has the label {label} ({name}), but {sample['source']} does not")
            if expected and not _alike(pixels, expected[store.slot]):
                raise AuditFailed(f"{place} differs from its source, {sample['source']}")
        return bool(expected)

    def _from_source(
        self, sample: Row, sources: dict[str, list[Row]]
    ) -> tuple[list[np.ndarray], list[str | None]]:
        """The sample at each size, decoded afresh, and the class names that its source allows."""
        rows = [row for row in sources[sample["source"]] if row["sha256"] == sample["sha256"]]
        if not rows:
            raise AuditFailed(f"{SOURCES} does not list {sample['source']} with the hash in {SAMPLES}")
        _, data = self._content(rows[0])
        boxes, class_names, number = None, [row["label"] for row in rows], 0
        if file := sample["annotation"]:
            if file not in self._annotations:
                self._annotations[file] = self._read_boxes(sources[file][0])
            if (annotations := self._annotations[file]) is None:
                return [], [sample["class_name"]]
            image, number = _described(annotations, sample), sample["object"] - 1
            boxes = annotations.drawn(image)
            class_names = self._classes_of(
                annotations.boxes["class_name"][annotations.starts[image] + number].as_py()
            )
        if data is None:
            return [], class_names
        recipe = Recipe.of(self.config)
        picture = Picture(data)
        regions = regions_of(picture, boxes, recipe)
        if number + 1 not in regions:
            raise AuditFailed(f"object {number + 1} of {file} has no area inside {sample['source']}")
        first = list(regions).index(number + 1) * len(recipe.sizes)
        images = islice(render(picture, regions.values(), recipe), first, first + len(recipe.sizes))
        return [planes.transpose(1, 2, 0) for planes in images], class_names

    def _sources(self, names: set[str | None]) -> dict[str, list[Row]]:
        """The rows of `sources.parquet` with these names. A manifest may list one file under two labels."""
        found, wanted = defaultdict(list), pa.array(names, pa.string())
        with pq.ParquetFile(self.folder / SOURCES) as file:
            for batch in file.iter_batches(ROWS_AT_ONCE, use_threads=False):
                for row in batch.filter(pc.is_in(batch["source"], wanted)).to_pylist():
                    found[row["source"]].append(row)
        return found

    def _classes_of(self, label: str) -> list[str | None]:
        """The classes that a box's label may stand for. The codes in a file of `classes` are not published."""
        if self.config.classes is None:
            return [label]
        name = FixedClasses(tuple(self.receipt.classes)).name_of(label)
        is_code = isinstance(self.config.classes, str) and (
            name is None or (label.isdecimal() and name != label)
        )
        return [*self.receipt.classes] if is_code else [name]

    def _read_boxes(self, source: Row) -> Annotations | None:
        """An annotation file, read afresh. None if it, or a file that names its classes, is gone or changed."""
        path, data = self._content(source)
        metadata = self._yolo_metadata if format_of(source["source"]) == YOLO else []
        if data is None or metadata is None:
            return None
        return parse_file(source["source"], path, data, self.config, metadata)

    @cached_property
    def _yolo_metadata(self) -> list[yolo.Metadata] | None:
        listed = pq.ParquetFile(self.folder / SOURCES).read(["source", "status"], use_threads=False)
        stored = listed["source"].filter(pc.equal(listed["status"], "stored")).to_pylist()
        found = []
        for name, rows in self._sources({name for name in stored if yolo.is_metadata(name)}).items():
            if (data := self._content(rows[0])[1]) is None:
                return None
            found.append(yolo.parse_metadata(name, data))
        return list(filter(None, found))

    def _content(self, source: Row) -> tuple[str, bytes | None]:
        """A source's path and bytes, if it is still what was built from."""
        for path in self.files.candidates(source["source"], source["url"], source["bytes"]):
            if hashlib.sha256(data := read_file(path)).hexdigest() == source["sha256"]:
                return path, data
        return "", None


def _described(annotations: Annotations, sample: Row) -> int:
    """The row of `annotations.images` that a sample was cut by."""
    file, images = sample["annotation"], annotations.images
    rows = likeliest_names(images["name"], sample["source"]) if describes_many(file) else [0]
    rows = [row for row in rows if images["boxes"][row].as_py() >= sample["object"]]
    if not rows:
        raise AuditFailed(f"{file} has no object {sample['object']} for {sample['source']}")
    return max(rows, key=lambda row: images["split"][row].as_py() == sample["split"])


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.abs(one.astype(np.int16) - other).mean() <= _MEAN_ERROR
