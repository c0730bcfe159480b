"""How an audit runs and fails, and the audits that every kind has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np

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


def audit_disjoint(folder: Path, placements: Iterable[tuple[str, str]]) -> str:
    """Given the `(source, split)` of all that is stored, find content or a group that is in two splits."""
    splits_of: dict[str, frozenset[str]] = {}
    shared: dict[frozenset[str], frozenset[str]] = {}  # A million sources have only a few sets between them.
    for source, split in placements:
        splits = splits_of.get(source, frozenset()) | {split}
        splits_of[source] = shared.setdefault(splits, splits)
    first: dict[str, str] = {}
    columns = ["source", "sha256", "group", "duplicate_of"]
    for source, sha256, group, original in parquet_rows(folder / SOURCES, columns):
        keys = filter(None, (sha256, group and f"group:{group}"))
        for other in (
            [*(first.setdefault(key, source) for key in keys), original] if source in splits_of else ()
        ):
            if other not in splits_of:
                continue
            other_split = min(splits_of[other])
            if elsewhere := splits_of[source] - {other_split}:
                raise AuditFailed(
                    f"{other} in '{other_split}' and {source} in '{min(elsewhere)}' "
                    "share content or a group, or are near-duplicates"
                )
    return f"each of {len(splits_of):,} sources is in one split"
