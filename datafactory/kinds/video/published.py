"""How a published video dataset is read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from datafactory.catalog.ids import episode_ids, hex_ids, sha256_bytes
from datafactory.dataset import Dataset
from datafactory.formats import Item
from datafactory.formats.checks import CLASSES_IN_TRAIN, SPLITS_DISJOINT, classes_in_train
from datafactory.formats.frames.schema import EPISODES, FORMATS
from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

CHECKS = {
    "multiple_episodes": "There are at least two episodes, and no split is empty.",
    "six_column_schema": "The columns have the right names, order and types.",
    "rows_in_order": "Episodes and steps run from 0 with no gap, and rows are in that order.",
    "frames_decode": "Sampled JPEGs or MP4 files open, and match `h` and `w`.",
    "splits_disjoint": SPLITS_DISJOINT,
    "classes_in_train": CLASSES_IN_TRAIN,
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.formats.frames.audit import audit_dataset

    return [
        *audit_dataset(folder, list(receipt.splits), stored_as(receipt)),
        classes_in_train(folder, receipt),
    ]


def items(dataset: Dataset) -> pa.Table:
    table = dataset.table(EPISODES)
    if "id" in table.column_names:  # Release 0.2.0 did not store it.
        return table
    ids = episode_ids(sha256_bytes(table["sha256"]), table["start_seconds"], table["end_seconds"])
    return table.append_column("id", hex_ids(ids))


def read(dataset: Dataset, item: Item, size: str | None) -> np.ndarray:
    return reader(dataset, item["split"]).read(item)


def stored_as(receipt: Receipt) -> str:
    """The setting `storage`, which release 0.2.0 did not have."""
    return receipt.settings.get("storage", "jpeg")


def reader(dataset: Dataset, split: str) -> Any:
    """It has `read(item)` and `frames(item, steps)`."""
    return dataset.reader(FORMATS[stored_as(dataset.receipt)], f"{split}.lance")


def contents(dataset: Dataset) -> "Contents":
    from datafactory.kinds.video.preview import Episodes

    return Episodes(dataset)
