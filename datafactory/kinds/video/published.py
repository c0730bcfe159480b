"""How published video are read. See `datafactory.dataset.KindReader`."""

from pathlib import Path
from typing import TYPE_CHECKING

from datafactory.formats.checks import SPLITS_DISJOINT
from datafactory.storage.receipt import Check, Receipt

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

CHECKS = {
    "multiple_episodes": "There are at least two episodes, and no split is empty.",
    "six_column_schema": "The columns have the right names, order and types.",
    "rows_in_order": "Episodes and steps run from 0 with no gap, and rows are in that order.",
    "frames_decode": "Sampled JPEGs open, and match `h` and `w`.",
    "splits_disjoint": SPLITS_DISJOINT,
}


def audit(folder: Path, receipt: Receipt) -> list[Check]:
    from datafactory.formats.frames.audit import audit_dataset

    return audit_dataset(folder, list(receipt.splits))


def contents(folder: Path, receipt: Receipt) -> "Contents":
    from datafactory.kinds.video.preview import Episodes

    return Episodes(folder, receipt)
