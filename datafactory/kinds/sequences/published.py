"""How a published dataset of sequences is read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from datafactory.dataset import Dataset
from datafactory.errors import ConfigError
from datafactory.formats import Item
from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

DESCRIPTION, SEGMENTS, DROPPED, TIMELINE = (
    "sequences.json",
    "segments.parquet",
    "dropped.parquet",
    "timeline.png",
)
CHECKS = {
    "rows_in_step": "There are segments, and in each, every modality has one row for each pivot row.",
    "splits_disjoint": "No video is in two splits, here or with the video dataset that it comes from.",
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.kinds.sequences.audit import audit_dataset

    return audit_dataset(folder, receipt)


def items(dataset: Dataset) -> pa.Table:
    return dataset.table(SEGMENTS)


def read(dataset: Dataset, item: Item, size: str | None) -> dict[str, Any]:
    """A sample of `SequenceDataset`, with NumPy arrays."""
    name = f"{item['split']}.lance"
    if name not in dataset.receipt.outputs:
        raise ConfigError(
            f"{dataset.name} has no Lance tables to read a segment from. Add lance to its `formats` and "
            f"build, or open the files in {dataset.path / 'csd'} with `datafactory.sequences.read_csd`."
        )
    return dataset.reader("segments", name).read(item)


def contents(dataset: Dataset) -> "Contents":
    from datafactory.kinds.sequences.preview import AlignedSegments

    return AlignedSegments(dataset)
