"""Where a dataset's earlier splits and class numbers come from."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from datafactory.catalog.columns import find_keys, find_values, mask, prefixes
from datafactory.catalog.ledger import Ledger, published_digest
from datafactory.catalog.lock_file import LockFile
from datafactory.catalog.locked import pinned_entry
from datafactory.config import Project
from datafactory.storage.layout import published_folder
from datafactory.storage.receipt import read_receipt
from datafactory.storage.versions import kept_versions


def read_history(project: Project, name: str, units: pa.Table, locked: bool = False) -> Ledger:
    """The published ledger, with what the lock file adds to it. A locked build takes only the lock file's.

    A dataset that has neither takes the ledgers of those that have left the config and held some of its `units`,
    a table of `source` and `sha256`. One that held mostly these is its earlier name, and gives its classes too.
    """
    config, folder = project.datasets[name], published_folder(project, name)
    with LockFile(project) as lock:
        if locked:
            pinned_entry(lock, name)
            return lock.ledger(name, config)
        if own := _ledger_of(project, name, folder, lock):
            return own
        inherited = Ledger()
        for other in _departed(project, name, lock):
            if not (earlier := _ledger_of(project, name, folder.parent / other, lock)):
                continue
            held = earlier.table
            by_content = find_keys(prefixes(held["sha256"]), prefixes(units["sha256"])) >= 0
            shared = (by_content & mask(held["sha256"].is_valid())) | (
                find_values(held["source"], units["source"]) >= 0
            )
            if shared.any():
                inherited = inherited.merged(earlier if shared.mean() >= 0.5 else Ledger(held))
        return inherited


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
    """The datasets of this one's kind that were once built, and are not in the config."""
    kind, root = project.datasets[name].kind, published_folder(project, name).parent
    names = {each for each, entry in lock.entries.items() if entry.settings.get("kind") == kind}
    for folder in root.iterdir() if root.is_dir() else ():
        if folder.name not in project.datasets and (receipt := read_receipt(folder)) and receipt.kind == kind:
            names.add(folder.name)
    return sorted(names.difference(project.datasets))
