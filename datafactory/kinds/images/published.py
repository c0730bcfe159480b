"""How published images are read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING

from datafactory.formats.checks import SPLITS_DISJOINT
from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

CHECKS = {
    "counts_match": "Every size and format holds the samples and labels that `samples.parquet` lists.",
    "round_trip": "Sampled stored images and labels match their sources, decoded afresh.",
    "splits_disjoint": SPLITS_DISJOINT,
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.kinds.images.audit import audit_dataset

    return audit_dataset(folder, receipt)


def contents(folder: Path, receipt: Receipt) -> "Contents":
    from datafactory.kinds.images.preview import Samples

    return Samples(folder, receipt)
