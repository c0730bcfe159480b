"""Published versions, and how a reader stays on one of them."""

import os
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from datafactory.errors import ConfigError
from datafactory.storage.bucket.path import BucketPath, locate
from datafactory.storage.layout import RECEIPT, STATE, Layout
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.remote.layout import Places

if sys.platform != "win32":
    import fcntl


def kept_versions(folder: Path) -> dict[int, Path]:
    """The versions that are kept of the dataset published in `folder`, oldest first."""
    home = Layout(folder.parent).versions(folder.name)
    if isinstance(folder, BucketPath):
        return {number: home / str(number) for number in Places(folder).kept_numbers()}
    numbers = sorted(int(entry.name) for entry in home.glob("[0-9]*") if entry.name.isdigit())
    return {number: home / str(number) for number in numbers}


def outdated(numbers: Iterable[int], current: int, keep: int) -> list[int]:
    """Those before the newest `keep` published versions."""
    older = [number for number in numbers if number < current]
    return older[: max(len(older) - keep + 1, 0)]


def version_folder(folder: Path, version: int) -> Path:
    kept = kept_versions(folder)
    if version not in kept:
        raise ConfigError(f"{folder} has no version {version}. Kept: {', '.join(map(str, kept)) or 'none'}.")
    return kept[version]


def owner(path: Path) -> tuple[Path, Receipt] | None:
    """The published dataset that `path` is, or lies in."""
    for folder in (path, *path.parents[:2]):
        if receipt := read_receipt(folder):
            return folder, receipt
    return None


def pin(path: str | os.PathLike[str], version: int | None = None) -> tuple[Path, int | None]:
    """Where to read `path` so that later builds do not change it, and the Lance version to ask for there.

    `version` is one that `datafactory inspect` lists; the default is the current one. Data that is not
    ours, or was copied away, is read where it is, and `version` then means the table's Lance version.
    """
    path = locate(path)
    found = owner(path)
    if found is None:
        return path, version
    folder, receipt = found
    inside = path.relative_to(folder)
    if version is not None and version != receipt.version:
        kept = version_folder(folder, version) / inside
        if not kept.exists():
            raise ConfigError(f"Version {version} of {folder} has no {inside}.")
        return kept, None
    kept = Layout(folder.parent).versions(folder.name) / str(receipt.version) / inside
    published_as = receipt.tables.get(inside.as_posix())
    if not (kept.exists() and path.exists()) or _copied_from_bucket(folder, receipt):
        return path, published_as if version else None
    if version is None and published_as and _changed_by_others(path):
        return path, None
    return kept, None


class Hold:
    """While this lives, `gc` leaves alone the kept version that a pinned path lies in. A copy holds it too."""

    def __init__(self, pinned: Path) -> None:
        self._pinned = pinned
        if (
            sys.platform != "win32"
            and isinstance(pinned, Path)
            and STATE in pinned.parts
            and (found := owner(pinned))
        ):
            with suppress(OSError):  # Some network file systems have no locks.
                descriptor = os.open(found[0] / RECEIPT, os.O_RDONLY)
                weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Hold, (self._pinned,)


def is_held(version: Path) -> bool:
    """Whether any process has a `Hold` on this kept version."""
    if sys.platform == "win32":
        return False
    try:
        with open(version / RECEIPT, "rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _copied_from_bucket(folder: Path, receipt: Receipt) -> bool:
    """There, the tables of a kept version have no data files of their own."""
    kept = Layout(folder.parent).versions(folder.name) / str(receipt.version)
    return not isinstance(folder, BucketPath) and any(
        (folder / table / "data").exists() and not (kept / table / "data").exists()
        for table in receipt.tables
    )


def _changed_by_others(table: Path) -> bool:
    from datafactory.storage.tables import changed_by_others  # Readers of Zarr stores need no Lance.

    return changed_by_others(table)
