"""How a published image dataset is read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from datafactory.catalog.ids import hex_ids, sample_ids, sha256_bytes
from datafactory.dataset import Dataset
from datafactory.errors import ConfigError
from datafactory.formats import Item
from datafactory.formats.checks import CLASSES_IN_TRAIN, SPLITS_DISJOINT, classes_in_train
from datafactory.kinds.images.stores import SAMPLES, listed_stores
from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

CHECKS = {
    "counts_match": "Every size and format holds the samples and labels that `samples.parquet` lists.",
    "round_trip": "Sampled stored images and labels match their sources, decoded afresh.",
    "splits_disjoint": SPLITS_DISJOINT,
    "classes_in_train": CLASSES_IN_TRAIN,
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.kinds.images.audit import audit_dataset

    return [*audit_dataset(folder, receipt), classes_in_train(folder, receipt)]


def items(dataset: Dataset) -> pa.Table:
    table = dataset.table(SAMPLES)
    if "id" in table.column_names:  # Release 0.2.0 did not store it.
        return table
    regions = None
    if dataset.receipt.settings["boxes"]:
        regions = np.column_stack([table[name] for name in ("xmin", "ymin", "xmax", "ymax")])
    return table.append_column("id", hex_ids(sample_ids(sha256_bytes(table["sha256"]), regions)))


def read(dataset: Dataset, item: Item, size: str | None) -> np.ndarray:
    stores = listed_stores(dataset.receipt)
    for store in stores:
        if size in (None, store.folder_name):
            return dataset.reader(store.format, store.name(item["split"])).read(item)
    sizes = ", ".join(dict.fromkeys(repr(store.folder_name) for store in stores))
    raise ConfigError(f"{dataset.name} is not stored at the size {size!r}. Choose from {sizes}.")


def contents(dataset: Dataset) -> "Contents":
    from datafactory.kinds.images.preview import Samples

    return Samples(dataset)
