"""Making an audited folder the published version.

The staged folder is first renamed to its version number. From that moment the version exists, and
`finish` exposes it: it can be repeated, so the next build completes a publish that was killed. Each
output changes in one step, and the receipt changes last. When sources change their split, a new `train`
beside an old `val` would leak, so a twin of the whole folder is updated and the two are exchanged.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from datafactory.errors import ConfigError
from datafactory.storage import tables
from datafactory.storage.files import exchange, link_or_copy, remove, replace, walk_files
from datafactory.storage.history import keeps_splits
from datafactory.storage.inventory import damaged_files, read_inventory
from datafactory.storage.layout import RECEIPT, Layout
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.versions import kept_versions

_PENDING = ".pending"


class Publisher:
    """Publishes one dataset. The caller holds that dataset's lock."""

    def __init__(self, layout: Layout, name: str) -> None:
        self.folder = layout.published(name)
        self._versions = layout.versions(name)
        self._scratch = layout.scratch(name) / "publishing"

    def current(self) -> Receipt | None:
        return read_receipt(self.folder)

    def next_version(self) -> int:
        current = self.current()
        return max([current.version if current else 0, *kept_versions(self.folder)]) + 1

    def is_intact(self, receipt: Receipt) -> bool:
        """Whether everything that the receipt describes is still there."""
        versions = {name: tables.latest_version(self.folder / name) for name in receipt.tables}
        return versions == receipt.tables and not any(damaged_files(self.folder))

    def claim(self) -> None:
        """Complete an interrupted publish, and refuse a folder that we did not make."""
        for version in filter(is_pending, kept_versions(self.folder).values()):
            self._finish(version)
        if self._last_known() is None and self.folder.exists():
            if not self.folder.is_dir() or any(
                not each.name.startswith(".") for each in self.folder.iterdir()
            ):
                raise not_ours(self.folder)
        elif receipt := self.current():
            self._refuse_foreign(receipt.outputs)

    def prepare(self, staged: Path) -> None:
        """Adapt the staged files to where they go, before they are audited. A folder takes them as they are."""

    def publish(self, staged: Path, receipt: Receipt) -> Receipt:
        receipt.outputs = sorted(output for output in outputs_in(staged) if output != RECEIPT)
        self._refuse_foreign(receipt.outputs)
        receipt.write(staged)
        (staged / _PENDING).touch()
        self._versions.mkdir(parents=True, exist_ok=True)
        return self._finish(staged.rename(self._versions / str(receipt.version)))

    def _finish(self, version: Path) -> Receipt:
        receipt, previous = read_receipt(version), self.current()
        assert receipt is not None
        remove(self._scratch)
        self._scratch.mkdir(parents=True)
        twin = self._twin(previous) if previous and not keeps_splits(self.folder, version) else None
        if twin:
            self._update(version, receipt, twin)
        if not (twin and exchange(twin, self.folder)):
            self._update(version, receipt, self.folder)
        (version / _PENDING).unlink()
        return receipt

    def _twin(self, current: Receipt) -> Path | None:
        """Hard links to all that is published. None without links, or if the user may be at work in a subfolder."""
        others = set(outputs_in(self.folder)).difference(current.outputs)
        if self.folder.is_symlink() or any("/" in name for name in others):
            return None
        try:
            return Path(
                shutil.copytree(self.folder, self._scratch / "twin", symlinks=True, copy_function=os.link)
            )
        except OSError:
            return None

    def _update(self, version: Path, receipt: Receipt, folder: Path) -> None:
        previous = read_receipt(folder)
        # First all that takes time or space, so that the outputs then change within moments of each other.
        drafts: dict[str, Path] = {}
        for number, output in enumerate(receipt.outputs):
            new, target, draft = version / output, folder / output, self._scratch / str(number)
            if output.endswith(".lance") and tables.latest_version(target) is not None:
                tables.add_data_files(new, target, self._scratch)
                continue
            if output.endswith(".lance"):
                tables.add_data_files(new, draft, self._scratch)
            elif new.is_dir():
                shutil.copytree(new, draft, copy_function=link_or_copy)
            else:
                link_or_copy(new, draft)
            drafts[output] = draft

        for output in set(previous.outputs if previous else ()) - set(receipt.outputs):
            self._retire(folder / output)
        for output in receipt.outputs:
            target = folder / output
            if output.endswith(".lance"):
                receipt.tables[output] = tables.commit(version / output, drafts.get(output, target))
            if output in drafts:
                target.parent.mkdir(parents=True, exist_ok=True)
                replace(drafts[output], target)
        receipt.write(version)
        receipt.write(folder)

    def _retire(self, output: Path) -> None:
        if output.exists():
            remove(output.rename(self._scratch / "retired"))
        with suppress(OSError):
            output.parent.rmdir()  # Only an emptied subfolder goes: the dataset's own holds the receipt.

    def _last_known(self) -> Receipt | None:
        """The published receipt or, if that was deleted or damaged, the newest kept copy."""
        folders = [self.folder, *reversed(kept_versions(self.folder).values())]
        return next(filter(None, map(read_receipt, folders)), None)

    def _refuse_foreign(self, outputs: list[str]) -> None:
        known = self._last_known()
        for output in outputs:
            path = self.folder / output
            if (path.exists() or path.is_symlink()) and not (
                known and output in known.outputs and self._is_ours(path)
            ):
                raise not_ours(path)

    def _is_ours(self, output: Path) -> bool:
        if output.suffix == ".lance":
            return not tables.changed_by_others(output)
        if not output.is_dir():
            return True
        with suppress(OSError, ValueError):
            listed = {row[0] for row in read_inventory(self.folder)}
            found = walk_files(output, output.relative_to(self.folder).as_posix() + "/")
            return all(name in listed for name, _ in found if "/." not in name)
        return True


def is_pending(version: Path) -> bool:
    """Whether a kept version's publishing was interrupted."""
    return (version / _PENDING).exists()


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
