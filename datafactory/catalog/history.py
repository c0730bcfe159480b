"""Where a dataset's earlier splits and class numbers come from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import Mask, find_keys, find_values, mask, prefixes, update
from datafactory.catalog.ledger import Ledger, published_digest
from datafactory.catalog.lock_file import LockFile
from datafactory.catalog.locked import pinned_entry
from datafactory.config import Project
from datafactory.storage.layout import published_folder
from datafactory.storage.ownership import other_owner
from datafactory.storage.receipt import read_receipt
from datafactory.storage.versions import kept_versions


def read_history(project: Project, name: str, units: pa.Table, locked: bool = False) -> Ledger:
    """The published ledger, with what the lock file adds to it. A locked build takes only the lock file's.

    `units` is a table of `source` and `sha256`. Those that are new take their splits from datasets that have left
    the config, since this may be one of them under a new name. A first build takes all that such a dataset knew,
    and its class numbers too if it held mostly these units.
    """
    config, folder = project.datasets[name], published_folder(project, name)
    with LockFile(project) as lock:
        if locked:
            pinned_entry(lock, name)
            return lock.ledger(name, config)
        own = _ledger_of(project, name, folder, lock)
        history = own or Ledger()
        for other in _departed(project, name, lock):
            earlier = _ledger_of(project, name, folder.parent / other, lock)
            if not earlier or not (shared := _is_among(earlier.table, units)).any():
                continue
            if own:
                earlier = Ledger(
                    _without_groups_of(
                        earlier.table.filter(shared & ~_is_among(earlier.table, own.table)), own.table
                    )
                )
            history = history.merged(earlier if shared.mean() >= 0.5 else Ledger(earlier.table))
        return Ledger(history.table, history.classes, is_inherited=not own)


def history_digests(project: Project, name: str, locked: bool = False) -> list[str]:
    """Equal for as long as `read_history` has the same to read. It reads no rows."""
    with LockFile(project) as lock:
        entry = lock.entries.get(name)
    pinned = entry and (entry.ledger_digest or entry.fingerprint)
    published = (
        None
        if locked
        else next(filter(None, map(published_digest, _versions(published_folder(project, name)))), None)
    )
    return sorted({each for each in (pinned, published) if each})


def _ledger_of(project: Project, name: str, folder: Path, lock: LockFile) -> Ledger | None:
    """Of the dataset published in `folder`, as it applies to the dataset `name`."""
    config, entry = project.datasets[name], lock.entries.get(folder.name)
    found = ((each, Ledger.read(each, config)) for each in _versions(folder))
    home, published = next((pair for pair in found if pair[1]), (folder, None))
    if published and entry and published_digest(home) == (entry.ledger_digest or entry.fingerprint):
        return published
    if (
        home != folder or not published
    ):  # The latest ledger is lost, and an older one lacks the latest sources.
        recovered = Ledger.recover(folder, config)
        published = recovered.merged(published) if recovered and published else recovered or published
    if entry is None:
        return published
    return (published or Ledger()).merged(lock.ledger(folder.name, config))


def _versions(folder: Path) -> Iterator[Path]:
    yield folder
    yield from reversed(kept_versions(folder).values())


def _departed(project: Project, name: str, lock: LockFile) -> list[str]:
    """The datasets of this one's kind that were once built, and that no config lists now."""
    kind, root = project.datasets[name].kind, published_folder(project, name).parent
    names = {each for each, entry in lock.entries.items() if entry.settings.get("kind") == kind}
    for folder in root.iterdir() if root.is_dir() else ():
        receipt = None if folder.name in project.datasets else read_receipt(folder)
        if receipt and receipt.kind == kind and not other_owner(project.file, folder, receipt):
            names.add(folder.name)
    return sorted(names.difference(project.datasets))


def _is_among(rows: pa.Table, others: pa.Table) -> Mask:
    """By content or by name."""
    by_content = find_keys(prefixes(rows["sha256"]), prefixes(others["sha256"])) >= 0
    return (by_content & mask(rows["sha256"].is_valid())) | (
        find_values(rows["source"], others["source"]) >= 0
    )


def _without_groups_of(rows: pa.Table, others: pa.Table) -> pa.Table:
    return update(rows, np.flatnonzero(find_values(rows["group"], others["group"]) >= 0), group=None)
