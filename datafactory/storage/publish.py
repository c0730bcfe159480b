"""Making an audited folder the published version, in a folder or in a bucket.

Publishing has two steps. The staged files are first kept under their version number, and from that moment the
version exists. Then it is exposed, which can be repeated, so the next build completes a publish that was cut
off. `Publisher` has the rules of what may be replaced, and a `Storage` moves the files.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path

from datafactory.errors import ConfigError
from datafactory.storage import ownership, tables
from datafactory.storage.edits import Changes, edited_error, has_refs
from datafactory.storage.files import is_clutter
from datafactory.storage.layout import RECEIPT, Layout
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.versions import kept_versions


class Storage(ABC):
    """Where one dataset is published, and where its versions are kept."""

    folder: Path
    layout: Layout
    """Of the root, or of a bucket's working folder."""
    is_writable = True
    """False for a bucket whose lease we do not hold."""

    def claimed_outputs(self) -> set[str] | None:
        """The outputs that were recorded as ours before they were written, if there is such a record."""
        return None

    @abstractmethod
    def pending_versions(self) -> list[Path]:
        """The kept versions that have not been exposed to the end."""

    @abstractmethod
    def changes(self, versions: list[Path]) -> Changes:
        """How what is published differs from its own inventory and from those of `versions`."""

    @abstractmethod
    def is_damaged(self, receipt: Receipt) -> bool:
        """Whether the published version has lost or changed a file. Loaders read its kept copy, so that counts."""

    @abstractmethod
    def prepare(self, staged: Path) -> None:
        """Adapt the staged files to where they go."""

    @abstractmethod
    def withdraw_damaged(self, names: list[str]) -> None:
        """Take these damaged files out of the published dataset."""

    @abstractmethod
    def keep(self, staged: Path, receipt: Receipt, old: set[str], changes: Changes) -> Path:
        """Make the staged folder a kept version, which is pending. `old` has the outputs that it replaces."""

    @abstractmethod
    def expose(self, version: Path, old: set[str]) -> Receipt:
        """Make a pending version the published one, and remove those of the `old` outputs that it lacks."""

    @abstractmethod
    def rewrite_receipt(self, receipt: Receipt) -> None:
        """Replace the receipt of the published version, and that of its kept copy."""

    @abstractmethod
    def repair_versions(self) -> None:
        """After a sign of damage, repair the kept versions, or withdraw those that cannot be."""


class Publisher:
    """Publishes one dataset for the project whose config is `config`. The caller holds that dataset's lock."""

    def __init__(self, storage: Storage, config: Path) -> None:
        self.folder, self._storage, self._config = storage.folder, storage, config

    def current(self) -> Receipt | None:
        return read_receipt(self.folder)

    def next_version(self) -> int:
        current = self.current()
        return max([current.version if current else 0, *kept_versions(self.folder)]) + 1

    def is_intact(self, receipt: Receipt) -> bool:
        """Whether everything that the receipt describes is still there.

        Ask this when the project would publish the same again. If it is intact, the build ends here, so the
        old versions are repaired now, and a project that has moved is recorded at its new place.
        """
        if self._storage.is_damaged(receipt):
            return False
        if self._storage.is_writable:
            arguments = self._config, self.folder, receipt
            if not (ownership.is_owner(*arguments) or ownership.other_owner(*arguments)):
                self._sign(receipt)
                self._storage.rewrite_receipt(receipt)
            self._storage.repair_versions()
        return True

    def claim(self) -> None:
        """Complete an interrupted publish, and refuse a folder that is not ours or that a user has edited."""
        for version in self._storage.pending_versions() if self._storage.is_writable else ():
            old = self._refuse_foreign()[0]
            self._storage.expose(version, old)
        if not (known := self.refuse_unknown_folder()):
            return
        ownership.refuse_other_config(self._config, self.folder, known)
        old, changes = self._refuse_foreign()
        # The build reads the splits from these, and takes the kept copy of one that is missing.
        damaged = changes.written_to(output for output in old if output.endswith(".parquet"))
        if damaged and self._storage.is_writable:
            self._storage.withdraw_damaged(damaged)

    def refuse_unknown_folder(self) -> Receipt | None:
        """Raise if the folder has content and nothing shows it to be ours. Returns its last known receipt."""
        if not self.folder.exists():
            return None
        if known := self._last_known():
            return known
        is_empty = self.folder.is_dir() and all(is_clutter(each.name) for each in self.folder.iterdir())
        # In this order, since a first build elsewhere may begin meanwhile, and claims before it writes.
        if not is_empty and self._storage.claimed_outputs() is None:
            raise not_ours(self.folder)
        return None

    def prepare(self, staged: Path) -> None:
        """Adapt the staged files to where they go, before they are audited."""
        self._storage.prepare(staged)

    def publish(self, staged: Path, receipt: Receipt) -> Receipt:
        receipt.outputs = outputs_of(staged)
        if self.folder.exists() and (known := self._last_known()):
            ownership.refuse_takeover(self._config, self.folder, known, staged, receipt)
        old, changes = self._refuse_foreign(receipt.outputs)
        self._refuse_losing_refs(old, receipt.outputs)
        self._sign(receipt)
        receipt = self._storage.expose(self._storage.keep(staged, receipt, old, changes), old)
        self._storage.repair_versions()
        return receipt

    def _sign(self, receipt: Receipt) -> None:
        receipt.base = os.path.relpath(self._config.parent, self._storage.layout.root)
        receipt.config = self._config.name

    def _last_known(self) -> Receipt | None:
        """The published receipt or, if that was deleted or damaged, the newest kept copy."""
        kept = () if (current := self.current()) else reversed(kept_versions(self.folder).values())
        return current or next(filter(None, map(read_receipt, kept)), None)

    def _refuse_foreign(self, new: Collection[str] = ()) -> tuple[set[str], Changes]:
        """Raise if one of our outputs was edited, or a `new` one is taken. Returns ours, and their changes.

        Several records tell which outputs are ours, since any one may be lost or stale: those of the published
        folder, of the last version that was exposed, and of any since.
        """
        latest = list(kept_versions(self.folder).values())[-1 - len(self._storage.pending_versions()) :]
        changes, receipts = self._storage.changes(latest), map(read_receipt, [self.folder, *latest])
        ours = changes.outputs().union(
            self._storage.claimed_outputs() or (), *(receipt.outputs for receipt in receipts if receipt)
        )
        paths = {output: self.folder / output for output in sorted({*ours, *new})}
        present = [output for output, path in paths.items() if path.exists() or path.is_symlink()]
        for output in present:
            if output not in ours:
                raise not_ours(paths[output])
        if edited := list(filter(changes.is_edited, present)):
            raise edited_error(self.folder, edited)
        return ours, changes

    def _refuse_losing_refs(self, old: Collection[str], new: Collection[str]) -> None:
        """A table is deleted with its tags and branches when its split is dropped or it no longer opens."""
        tagged = sorted(each for each in old if each.endswith(".lance") and has_refs(self.folder / each))
        if lost := [each for each in tagged if each not in new or not tables.is_table(self.folder / each)]:
            raise edited_error(self.folder, lost, "has Lance tags or branches that this build would delete")


def not_ours(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} holds something that datafactory did not write, so it is left untouched. "
        "Move it away, rename the dataset, or choose another `root`."
    )


def outputs_of(staged: Path) -> list[str]:
    """What the receipt of this folder lists as its outputs."""
    return sorted(output for output in _outputs_in(staged) if output != RECEIPT)


def _outputs_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """What is replaced as a whole: files, Lance tables and Zarr stores."""
    for entry in folder.iterdir():
        if entry.is_dir() and entry.suffix not in (".lance", ".zarr"):
            yield from _outputs_in(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name
