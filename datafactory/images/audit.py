"""The audits of a staged or published image dataset."""

import hashlib
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config.images import ImagesConfig
from datafactory.images.decode import Picture
from datafactory.images.rendering import Recipe, read_file, render
from datafactory.images.samples import SAMPLES, Store, published_stores
from datafactory.images.stored import StoredSplit, spread
from datafactory.images.voc import parse
from datafactory.pipeline.checks import AuditFailed, audit_disjoint, run_check
from datafactory.store.layout import SOURCES, Layout
from datafactory.store.parquet import parquet_rows
from datafactory.store.receipt import Check, Receipt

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

    @cached_property
    def samples(self) -> pa.Table:
        return pq.ParquetFile(self.folder / SAMPLES).read(["split", "index", "label"], use_threads=False)

    @cached_property
    def stored(self) -> dict[str, dict[Store, StoredSplit]]:
        stores = published_stores(self.folder, self.config)
        return {
            split: {store: StoredSplit(self.folder / store.name(split)) for store in stores}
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
                if data.zarr is not None and not np.array_equal(data.zarr.labels, rows["label"]):
                    raise AuditFailed(f"the labels in {store.name(split)} are not those in {SAMPLES}")
                if data.zarr is not None and data.zarr.classes != self.receipt.classes:
                    raise AuditFailed(f"the classes of {store.name(split)} are not those in the receipt")
        counts = (f"{counts['samples']:,} in {split}" for split, counts in self.receipt.splits.items())
        return f"{', '.join(counts)}, at every size and in every format"

    def round_trip(self) -> str:
        sources = pq.ParquetFile(self.folder / SOURCES).read(["source", "bytes", "label"], use_threads=False)
        affordable = int(_SOURCE_BYTES_PER_SPLIT / (pc.mean(sources["bytes"]).as_py() or 1))
        sampled = compared = local = 0
        for split in self.stored:
            rows = self._rows(split)
            for position in spread(len(rows), min(max(affordable, 3), _SAMPLED_PER_SPLIT)):
                sample = self._sample(rows[position])
                labels = sources["label"].filter(pc.equal(sources["source"], sample["source"])).to_pylist()
                sampled += 1
                local += "://" not in sample["source"]
                compared += self._compare(sample, labels)
        if local and not compared and not self.receipt.outputs:  # Not yet published: they were just read.
            raise AuditFailed("none of the sampled sources is still there to compare with; build again")
        absent = (
            f"; the sources of {sampled - compared} more are gone or changed" if compared < sampled else ""
        )
        return f"{compared} samples match their sources in pixels and label at every size{absent}"

    def splits_disjoint(self) -> str:
        return audit_disjoint(self.folder, parquet_rows(self.folder / SAMPLES, ["source", "split"]))

    def _sample(self, row: int) -> dict[str, Any]:
        with pq.ParquetFile(self.folder / SAMPLES) as file:
            group = 0
            while row >= (count := file.metadata.row_group(group).num_rows):
                row, group = row - count, group + 1
            return file.read_row_group(group, use_threads=False).slice(row, 1).to_pylist()[0]

    def _rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(pc.equal(self.samples["split"], split))

    def _compare(self, sample: dict[str, Any], source_labels: list[str | None]) -> bool:
        """Check one sample in every store. False when its source is no longer there to compare with."""
        expected, class_names = self._from_source(sample, source_labels)
        for store, data in self.stored[sample["split"]].items():
            ((pixels, label),) = data.read([sample["index"]])
            place = f"{store.name(sample['split'])}, sample {sample['index']}"
            name = None if label == -1 else self.receipt.classes[label]
            if label != sample["label"] or name not in class_names:
                raise AuditFailed(f"{place} has the label {label} ({name}), but {sample['source']} does not")
            if expected and not _alike(pixels, expected[store.slot]):
                raise AuditFailed(f"{place} differs from its source, {sample['source']}")
        return bool(expected)

    def _from_source(
        self, sample: dict[str, Any], source_labels: list[str | None]
    ) -> tuple[list[np.ndarray], list[str | None]]:
        """The sample at each size, decoded afresh, and the class names that its source allows."""
        data = self._content(sample["source"], sample["sha256"])
        annotation, class_names, number = None, source_labels, 0
        if sample["annotation"]:
            xml = self._content(sample["annotation"], self._sha256(sample["annotation"]))
            if xml is None:
                return [], [sample["class_name"]]
            annotation, number = parse(xml), sample["object"] - 1
            class_names = [annotation.boxes[number].name]
        if data is None:
            return [], class_names
        recipe = Recipe.of(self.config)
        regions, images = render(Picture(data), annotation, recipe)
        first = sum(map(bool, regions[:number])) * len(recipe.sizes)
        return [np.asarray(image) for image in islice(images, first, first + len(recipe.sizes))], class_names

    def _sha256(self, name: str) -> str:
        return pq.read_table(self.folder / SOURCES, filters=[("source", "=", name)])["sha256"][0].as_py()

    def _content(self, name: str, sha256: str) -> bytes | None:
        """A source's bytes, if it is still what was built from."""
        paths: list[str | Path | None] = [self.receipt.base_folder(self.folder) / name]
        if "://" in name:
            from datafactory.sources.downloads import already_downloaded  # Slow to import.

            folders = (Layout(root).downloads for root in self.folder.absolute().parents)
            downloads = next(filter(Path.is_dir, folders), None)
            found = already_downloaded(name, downloads, short_edge=None) if downloads else None
            paths = [each.path for each in found or ()]
        for path in paths:
            if (
                path
                and Path(path).is_file()
                and hashlib.sha256(data := read_file(path)).hexdigest() == sha256
            ):
                return data
        return None


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.abs(one.astype(np.int16) - other).mean() <= _MEAN_ERROR
