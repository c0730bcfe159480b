"""How an audit runs and fails, and the audits that every kind has."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.columns import Rows, distinct, find_values, hex_prefixes, numbered, whole
from datafactory.catalog.reasons import Reason
from datafactory.formatting import some
from datafactory.storage.bucket.errors import without_secrets
from datafactory.storage.layout import SOURCES
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Check, Receipt

NO_FAILURES = "Nothing failed, or no more than `max_failed` allows."
SPLITS_DISJOINT = "No source's content, no group and no set of near-duplicates is in two splits."
CLASSES_IN_TRAIN = "Filtering and dropping copies have emptied no class in the training split."
SAMPLED = 64
"""How many pictures of a split an audit decodes."""

_CAUSES = {
    Reason.FILTERED: "loosen `filter`",
    Reason.NEAR_DUPLICATE: "set `duplicates` to group, or to ignore if these are different recordings",
    Reason.IDENTICAL: "remove the identical copies that have another label",
    Reason.WOULD_LEAK: "remove the held-out copies, or set `duplicates: ignore` if they only look alike",
}


class AuditFailed(Exception):
    """Raised by an audit, with what is wrong."""


@dataclass(frozen=True)
class Foreign:
    """Data that has no receipt, as `inspect` and `verify` show it."""

    facts: dict[str, Any]
    schema: dict[str, str]
    audit: Callable[[], list[Check]]


def run_check(name: str, audit: Callable[[], str]) -> Check:
    """Run an audit that returns what it found in order. Data that cannot be read fails it too."""
    try:
        return Check(name, True, audit())
    except AuditFailed as error:
        return Check(name, False, str(error))
    except (OSError, ValueError, KeyError, IndexError) as error:
        return Check(name, False, f"the data cannot be read: {shorten(without_secrets(error), 300)}")


def evenly_spaced(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def no_failures(receipt: Receipt) -> Check:
    allowed = receipt.settings["max_failed"]
    if receipt.failed <= allowed:
        detail = (
            f"{receipt.failed} failed and left out; max_failed is {allowed}"
            if receipt.failed
            else "nothing failed"
        )
        return Check("no_failures", True, detail)
    named = some([f"{each.source}: {each.reason}" for each in receipt.failures], separator="; ")
    return Check("no_failures", False, f"{named}. {no_failures_advice(receipt)}")


def no_failures_advice(receipt: Receipt) -> str:
    return (
        f"{receipt.failed:,} failed, and max_failed is {receipt.settings['max_failed']}. Fix or remove what failed, "
        f"list it under `exclude`, or set `max_failed: {receipt.failed}` to publish the rest."
    )


def classes_in_train(folder: Path, receipt: Receipt) -> Check:
    """Fails for the classes that the build has recorded as emptied, and says what emptied them."""

    def audit() -> str:
        emptied = receipt.counts.get("emptied_classes")
        if not emptied:
            return "no class was emptied by filtering or by dropping copies"
        names, examples = set(emptied), dict[str, str]()
        columns = ["source", "label", "reason_code", "reason"]
        for source, label, code, reason in parquet_rows(folder / SOURCES, columns):
            if label in names and code in _CAUSES:
                examples.setdefault(code, f"{source}: {reason}")
        such_as = f" ({'; '.join(examples.values())})" if examples else ""
        # A box has a class of its own, which its source's row does not show.
        remedies = [remedy for code, remedy in _CAUSES.items() if code in examples or not examples]
        raise AuditFailed(
            f"nothing is left to train on for {some([repr(name) for name in emptied], 10)}, since every item "
            f"was filtered out or dropped as a copy{such_as}. To go on, {'; or '.join(remedies)}; or add "
            "sources of that class; or list its sources under `exclude`."
        )

    return run_check("classes_in_train", audit)


def audit_disjoint(folder: Path, items_file: str) -> str:
    """From the `source` and `split` of each stored item, find content, a group or near-duplicates in two splits."""
    sources, items = (pq.ParquetFile(folder / name) for name in (SOURCES, items_file))
    names = whole(sources.read(["source"], use_threads=False)["source"])
    placed = items.read(["source", "split"], use_threads=False)
    splits = distinct(placed["split"])
    rows, numbers = find_values(placed["source"], names), numbered(placed["split"], splits)
    for row in np.flatnonzero(rows < 0)[:1]:
        raise AuditFailed(f"{SOURCES} does not list {placed['source'][row]}")
    del placed
    split_of = np.full(len(names) + 1, -1)  # At the first row of each name, and last for no row.
    split_of[rows] = numbers

    def require_same(one: Rows, other: Rows, other_splits: np.ndarray) -> None:
        for at in np.flatnonzero((split_of[one] != other_splits) & (split_of[one] >= 0))[:1]:
            raise AuditFailed(
                f"{names[one[at]]} in '{splits[split_of[one[at]]]}' and {names[other[at]]} in "
                f"'{splits[other_splits[at]]}' share content or a group, or are near-duplicates"
            )

    require_same(rows, rows, numbers)
    firsts = find_values(names, names)
    stored = np.flatnonzero(split_of[firsts] >= 0)
    for column in ("sha256", "group", "duplicate_of"):
        values = sources.read([column], use_threads=False)[column]
        if column == "sha256":
            values = pa.array(content := hex_prefixes(values), mask=content == 0)
        values = values if len(stored) == len(names) else values.take(stored)
        if column == "duplicate_of":
            partners = find_values(values, names)
        else:
            partners = np.append(firsts[stored], -1)[find_values(values, values)]
        require_same(partners, firsts[stored], split_of[firsts[stored]])
        pa.default_memory_pool().release_unused()
    return f"each of {np.count_nonzero(split_of >= 0):,} sources is in one split"
