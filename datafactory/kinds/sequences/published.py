"""How published sequences are read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING

from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

CHECKS = {
    "rows_in_step": "There are segments, and in each, every modality has one row for each pivot row.",
    "splits_disjoint": "No video is in two splits, here or with the video dataset that it comes from.",
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.kinds.sequences.audit import audit_dataset

    return audit_dataset(folder, receipt)


def contents(folder: Path, receipt: Receipt) -> "Contents":
    from datafactory.kinds.sequences.preview import AlignedSegments

    return AlignedSegments(folder, receipt)
