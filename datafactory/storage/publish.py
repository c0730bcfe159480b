"""Making an audited folder the published version.

The staged folder is first renamed to its version number. From that moment the version exists, and
`_finish` exposes it: that can be repeated, so the next build completes a publish that was killed. While the
outputs change, readers see a snapshot of the old folder, so they never get a new `train` beside an old `val`.
Where the file system cannot do that, each output changes in one step, and the receipt changes last.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from datafactory.errors import ConfigError
from datafactory.formatting import some
from datafactory.storage import ownership, tables
from datafactory.storage.edits import Changes, edited_error, has_refs
from datafactory.storage.files import exchange, flush, is_clutter, link_or_copy, remove, replace, walk_files
from datafactory.storage.history import keeps_splits
from datafactory.storage.inventory import Hashes, damaged_files
from datafactory.storage.layout import FILES, RECEIPT, Layout
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.repair import damage_in, new_aside_folder, repair_versions
from datafactory.storage.versions import PENDING, is_held, is_pending, kept_versions


class Publisher:
    """Publishes one dataset for the project whose config is `config`. The caller holds that dataset's lock."""

    def __init__(self, layout: Layout, name: str, config: Path, tell: Callable[[str], None]) -> None:
        self.folder = layout.published(name)
        self._layout, self._name, self._config, self._tell = layout, name, config, tell
        self._scratch = layout.scratch(name) / "publishing"
        self._hashes: Hashes = {}
        real = self.folder.resolve()
        self._real, self._hidden = real, real.with_name(f".{real.name}.publishing")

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
        if self._is_damaged(receipt):
            return False
        arguments = self._config, self.folder, receipt
        if not (ownership.is_owner(*arguments) or ownership.other_owner(*arguments)):
            self._sign(receipt)
            receipt.write(self.folder)
            kept = self._layout.versions(self._name) / str(receipt.version)
            if receipt.is_same_version(read_receipt(kept)) and not is_held(kept):  # A hold locks that file.
                receipt.write(kept)
        self._repair_versions()
        return True

    def claim(self) -> None:
        """Complete an interrupted publish, and refuse a folder that is not ours or that a user has edited."""
        for version in filter(is_pending, kept_versions(self.folder).values()):
            self._refuse_foreign(self._known_outputs())
            self._finish(version)
        if not self.folder.exists():
            return
        if not (known := self._last_known()):
            if not self.folder.is_dir() or not all(is_clutter(each.name) for each in self.folder.iterdir()):
                raise not_ours(self.folder)
            return
        ownership.refuse_other_config(self._config, self.folder, known)
        self._refuse_foreign(outputs := self._known_outputs())
        # The build reads the splits from these, and takes the kept copy of one that is missing.
        for name in self._save_written_to([output for output in outputs if output.endswith(".parquet")]):
            remove(self.folder / name)

    def prepare(self, staged: Path) -> None:
        """Adapt the staged files to where they go, before they are audited. A folder takes them as they are."""

    def publish(self, staged: Path, receipt: Receipt) -> Receipt:
        receipt.outputs = sorted(output for output in outputs_in(staged) if output != RECEIPT)
        if self.folder.exists() and (known := self._last_known()):
            ownership.refuse_takeover(self._config, self.folder, known, staged, receipt)
        old = self._known_outputs()
        self._refuse_foreign({*old, *receipt.outputs})
        self._refuse_losing_refs(old, receipt.outputs)
        if (current := self.current()) is None or self._is_damaged(current):
            self._save_written_to(old)
        self._sign(receipt)
        receipt.write(staged)
        (staged / PENDING).touch()
        versions = self._layout.versions(self._name)
        versions.mkdir(parents=True, exist_ok=True)
        receipt = self._finish(staged.rename(versions / str(receipt.version)))
        self._repair_versions()
        return receipt

    def _sign(self, receipt: Receipt) -> None:
        receipt.base = os.path.relpath(self._config.parent, self._layout.root)
        receipt.config = ownership.config_name(self._config)

    def _finish(self, version: Path) -> Receipt:
        receipt = read_receipt(version)
        assert receipt is not None
        remove(self._scratch)
        self._scratch.mkdir(parents=True)
        folder = self._hidden if self._hidden.exists() else self._real
        drafts = self._draft(version, receipt.outputs, folder)
        retired = self._known_outputs().difference(receipt.outputs)
        with self._out_of_sight(folder, version) as folder:
            for output in retired:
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

    def _last_known(self) -> Receipt | None:
        """The published receipt or, if that was deleted or damaged, the newest kept copy."""
        folders = [self.folder, *reversed(kept_versions(self.folder).values())]
        return next(filter(None, map(read_receipt, folders)), None)

    def _latest_versions(self) -> list[Path]:
        """The kept versions whose files the folder may hold: the last that was finished, and any since."""
        kept = list(kept_versions(self.folder).values())
        return kept[-1 - sum(map(is_pending, kept)) :]

    def _changes(self) -> Changes:
        return Changes(self.folder, self._latest_versions(), self._hashes)

    def _known_outputs(self) -> set[str]:
        """What we may have published here. Several records count, since any one may be lost or stale."""
        receipts = filter(None, map(read_receipt, [self.folder, *self._latest_versions()]))
        return self._changes().outputs().union(*(receipt.outputs for receipt in receipts))

    def _refuse_foreign(self, outputs: Collection[str]) -> None:
        known, changes = self._known_outputs(), self._changes()
        present = sorted(output for output in outputs if os.path.lexists(self.folder / output))
        for output in present:
            if output not in known:
                raise not_ours(self.folder / output)
        if edited := list(filter(changes.is_edited, present)):
            raise edited_error(self.folder, edited)

    def _refuse_losing_refs(self, old: Collection[str], new: Collection[str]) -> None:
        """A table is deleted with its tags and branches when its split is dropped or it no longer opens."""
        tagged = sorted(output for output in old if has_refs(self.folder / output))
        if lost := [each for each in tagged if each not in new or not tables.is_table(self.folder / each)]:
            raise edited_error(self.folder, lost, "has Lance tags or branches that this build would delete")

    def _save_written_to(self, outputs: Collection[str]) -> list[str]:
        """Keep the damaged files that something has written to, in case that was an edit after all."""
        if names := self._changes().written_to(outputs):
            self._mark_damage()
            saved = new_aside_folder(self._layout, self._name)
            for name in names:
                (saved / name).parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(self.folder / name, saved / name)
            self._tell(
                f"Repairing {some(names)} in {self.folder}. "
                f"What was there is in {saved} until `datafactory gc`."
            )
        return names

    def _is_damaged(self, receipt: Receipt) -> bool:
        """Loaders read the kept copy of the current version, so that counts too."""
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

    def _mark_damage(self) -> None:
        if self._layout.versions(self._name).exists():
            self._layout.damage_mark(self._name).touch()

    def _repair_versions(self) -> None:
        """Checking every file of every version takes long, so it waits for a sign of damage."""
        if self._layout.damage_mark(self._name).exists():
            for message in repair_versions(self._layout, self._name):
                self._tell(message)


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


def outputs_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """What is replaced as a whole: files, Lance tables and Zarr stores."""
    for entry in folder.iterdir():
        if entry.is_dir() and entry.suffix not in (".lance", ".zarr"):
            yield from outputs_in(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def not_ours(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} holds something that datafactory did not write, so it is left untouched. "
        "Move it away, rename the dataset, or choose another `root`."
    )
