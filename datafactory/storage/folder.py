"""A dataset's storage in a folder.

The staged folder is renamed to its version number, and its files are linked into the published folder. While
the outputs change, readers see a snapshot of the old folder, so they never get a new `train` beside an old
`val`. Where the file system cannot do that, each output changes in one step, and the receipt changes last.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from datafactory.formatting import some
from datafactory.storage import tables
from datafactory.storage.edits import Changes
from datafactory.storage.files import exchange, flush, link_or_copy, remove, replace, walk_files
from datafactory.storage.history import keeps_splits
from datafactory.storage.inventory import Hashes, damaged_files
from datafactory.storage.layout import FILES, Layout
from datafactory.storage.publish import Storage
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.repair import damage_in, new_aside_folder, repair_versions
from datafactory.storage.versions import PENDING, is_held, is_pending, kept_versions


class FolderStorage(Storage):
    def __init__(self, layout: Layout, name: str, tell: Callable[[str], None]) -> None:
        self.folder, self.layout = layout.published(name), layout
        self._name, self._tell = name, tell
        self._scratch = layout.scratch(name) / "publishing"
        self._hashes: Hashes = {}
        real = self.folder.resolve()
        self._real, self._hidden = real, real.with_name(f".{real.name}.publishing")

    def pending_versions(self) -> list[Path]:
        return list(filter(is_pending, kept_versions(self.folder).values()))

    def changes(self, versions: list[Path]) -> Changes:
        return Changes(self.folder, versions, self._hashes)

    def is_damaged(self, receipt: Receipt) -> bool:
        kept = kept_versions(self.folder).get(receipt.version)
        is_ours = kept is not None and receipt.is_same_version(read_receipt(kept) or receipt)
        damaged = (
            {name: tables.latest_version(self.folder / name) for name in receipt.tables} != receipt.tables
            or any(damaged_files(self.folder, hashes=self._hashes))
            or (kept is not None and is_ours and bool(damage_in(kept, hashes=self._hashes)))
        )
        if damaged:
            self._mark_damage()
        return damaged

    def prepare(self, staged: Path) -> None:
        """A folder takes them as they are."""

    def withdraw_damaged(self, names: list[str]) -> None:
        self._save(names)
        for name in names:
            remove(self.folder / name)

    def keep(self, staged: Path, receipt: Receipt, old: set[str], changes: Changes) -> Path:
        if (current := read_receipt(self.folder)) is None or self.is_damaged(current):
            self._save(changes.written_to(old))
        receipt.write(staged)
        (staged / PENDING).touch()
        versions = self.layout.versions(self._name)
        versions.mkdir(parents=True, exist_ok=True)
        return staged.rename(versions / str(receipt.version))

    def expose(self, version: Path, old: set[str]) -> Receipt:
        receipt = read_receipt(version)
        assert receipt is not None
        remove(self._scratch)
        self._scratch.mkdir(parents=True)
        folder = self._hidden if self._hidden.exists() else self._real
        drafts = self._draft(version, receipt.outputs, folder)
        with self._out_of_sight(folder, version) as folder:
            for output in old.difference(receipt.outputs):
                self._retire(folder, output)
            for output in receipt.outputs:
                target = folder / output
                if output.endswith(".lance"):
                    receipt.tables[output] = tables.commit(version / output, drafts.get(output, target))
                if output in drafts:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    replace(drafts[output], target)
            receipt.write(version)
            receipt.write(folder)
        (version / PENDING).unlink()
        return receipt

    def rewrite_receipt(self, receipt: Receipt) -> None:
        receipt.write(self.folder)
        kept = self.layout.versions(self._name) / str(receipt.version)
        if receipt.is_same_version(read_receipt(kept)) and not is_held(kept):  # A hold locks that file.
            receipt.write(kept)

    def repair_versions(self) -> None:
        if self.layout.damage_mark(self._name).exists():
            for message in repair_versions(self.layout, self._name):
                self._tell(message)

    def _draft(self, version: Path, outputs: list[str], folder: Path) -> dict[str, Path]:
        """Do all that takes time or space. Returns each output's new copy, but for tables that are there."""
        drafts: dict[str, Path] = {}
        for number, output in enumerate(outputs):
            new, target, draft = version / output, folder / output, self._scratch / str(number)
            if output.endswith(".lance") and tables.latest_version(target) is not None:
                tables.add_data_files(new, target, self._scratch)
                continue
            if output.endswith(".lance"):
                tables.add_data_files(new, draft, self._scratch)
            elif new.is_dir():
                shutil.copytree(new, draft, copy_function=_link_unless_editable)
            else:
                _link_unless_editable(new, draft)
            drafts[output] = draft
        return drafts

    @contextmanager
    def _out_of_sight(self, folder: Path, version: Path) -> Iterator[Path]:
        """Where to change the published folder. It is the same folder throughout, for whoever works in it."""
        stand_in = self._scratch / "snapshot"
        if folder == self._hidden or not folder.exists():
            yield folder
        elif (linked := _snapshot(folder, stand_in)) is not None and exchange(stand_in, folder):
            yield stand_in
            if not exchange(stand_in, folder):
                raise OSError(f"{folder} could not be exchanged")
            for name, stat in list(walk_files(stand_in)):
                if linked.get(name) != stat.st_ino:  # A user saved this meanwhile.
                    os.renames(stand_in / name, folder / name)
        else:
            # No dataset for a moment is better than splits that overlap.
            yield folder if keeps_splits(folder, version) else folder.rename(self._hidden)
        if self._hidden.exists():
            self._hidden.rename(self._real)

    def _retire(self, folder: Path, output: str) -> None:
        path = folder / output
        if path.exists():
            remove(path.rename(self._scratch / "retired"))
        with suppress(OSError):
            if path.parent != folder:
                path.parent.rmdir()  # Only if that has emptied it.

    def _save(self, names: list[str]) -> None:
        """Keep the damaged files that something has written to, in case that was an edit after all."""
        if names:
            self._mark_damage()
            saved = new_aside_folder(self.layout, self._name)
            for name in names:
                (saved / name).parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(self.folder / name, saved / name)
            self._tell(
                f"Repairing {some(names)} in {self.folder}. "
                f"What was there is in {saved} until `datafactory gc`."
            )

    def _mark_damage(self) -> None:
        if self.layout.versions(self._name).exists():
            self.layout.damage_mark(self._name).touch()


def _link_unless_editable(source: str | Path, target: str | Path) -> None:
    """Tools rewrite Parquet and JSON in place, which through a hard link would change the kept version."""
    if str(source).endswith((".parquet", ".json")) and os.path.basename(source) != FILES:
        shutil.copy2(source, target)
        flush(target)
    else:
        link_or_copy(source, target)


def _snapshot(folder: Path, target: Path) -> dict[str, int] | None:
    """Make hard links to all of a folder, and return the inode of each. None if the file system cannot."""
    try:
        shutil.copytree(folder, target, symlinks=True, copy_function=os.link)
    except OSError:
        return None
    return {name: stat.st_ino for name, stat in walk_files(target)}
