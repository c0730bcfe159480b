"""Published versions, and how a reader stays on one of them."""

import filecmp
import os
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from datafactory.errors import BadInput, ConfigError
from datafactory.storage.bucket.path import BucketPath, locate
from datafactory.storage.files import DAMAGED_MTIME_NS, is_clutter, walk_files
from datafactory.storage.layout import FILES, RECEIPT, STATE, Layout
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.remote.layout import Claims, Places, published_of

if sys.platform != "win32":
    import fcntl

PENDING = ".pending"
_SMALL_BYTES = 2**20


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
    ours, was copied here or away, or was edited, is read where it is. Without a receipt, `version` means the
    table's Lance version.
    """
    path = locate(path)
    found = owner(path)
    if found is None:
        return path, version
    folder, receipt = found
    inside, kept = (
        path.relative_to(folder),
        Layout(folder.parent).versions(folder.name) / str(receipt.version),
    )
    is_local, is_kept = not isinstance(folder, BucketPath), receipt.is_same_version(read_receipt(kept))
    if version is not None and version != receipt.version:
        kept = version_folder(folder, version)
        if is_local and not is_kept:
            raise ConfigError(
                f"{folder} was copied in from elsewhere, so the kept version {version} is of another dataset. "
                f"To read that anyway, open {kept / inside}."
            )
        if not (kept / inside).exists():
            raise ConfigError(f"Version {version} of {folder} has no {inside}.")
    elif not (is_kept and (kept / inside).exists() and path.exists()) or _copied_from_bucket(folder, receipt):
        return path, receipt.tables.get(inside.as_posix()) if version else None
    elif version is None and _has_changed(folder, receipt, kept, inside):
        return path, None
    is_old = version not in (None, receipt.version)
    if is_local and inside.suffix in (".lance", ".zarr") and (is_old or _is_written_to(kept, inside)):
        _refuse_damaged(kept, inside)
    return kept / inside, None


def is_pending(version: Path) -> bool:
    """Whether a kept version's publishing was interrupted, or is under way."""
    if isinstance(version, BucketPath):
        claims = Claims.read(published_of(version))
        return claims is not None and str(claims.unexposed) == version.name
    return (version / PENDING).exists()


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


def _has_changed(folder: Path, receipt: Receipt, kept: Path, inside: Path) -> bool:
    """Whether someone has edited or replaced what is at the published path, so that the kept copy differs."""
    outputs = [name for name in receipt.outputs if Path(name).is_relative_to(inside)]
    if any(_changed_by_others(folder / name) for name in outputs if name in receipt.tables):
        return True
    try:
        if isinstance(folder, BucketPath):
            differs = _differs_in_bucket(folder, kept, outputs)
        else:
            times_kept = _stamp(folder / FILES) == _stamp(kept / FILES)
            differs = any(_differs(folder / name, kept / name, times_kept) for name in outputs)
    except (OSError, ValueError):  # The kept copy serves in place of what is missing.
        return False
    # A build changes the outputs before the receipt.
    is_building = differs and any(map(is_pending, kept_versions(folder).values()))
    return differs and not is_building and receipt.is_same_version(read_receipt(folder))


def _differs_in_bucket(folder: Path, kept: Path, outputs: list[str]) -> bool:
    from datafactory.storage.remote.edits import BucketChanges  # It loads Lance and Arrow.

    others = [name for name in outputs if not name.endswith(".lance")]
    return any(_differs(folder / name, kept / name, False) for name in outputs if name not in others) or (
        bool(others) and any(map(BucketChanges(folder, [kept]).is_edited, others))
    )


def _differs(output: Path, kept: Path, times_kept: bool) -> bool:
    """After a copy that gave every file a new time, only small files are compared byte by byte."""
    if output.suffix == ".lance":
        from datafactory.storage.tables import data_files, open_table  # Readers of Zarr stores need no Lance.

        return data_files(open_table(output)) != data_files(open_table(kept))
    names = [name for name, _ in walk_files(output) if not is_clutter(name)] if output.is_dir() else [""]
    for one, other in ((os.path.normpath(f"{output}/{name}"), kept / name) for name in names):
        if not other.exists():
            return True
        (size, mtime_ns), (kept_size, kept_mtime_ns) = _stamp(one), _stamp(other)
        compare = mtime_ns != kept_mtime_ns and (times_kept or size < _SMALL_BYTES)
        if size != kept_size or (compare and not filecmp.cmp(one, other, shallow=False)):
            return True
    return False


def _is_written_to(kept: Path, inside: Path) -> bool:
    """A quick test that spares most loaders the inventory, and so the import of Arrow."""
    with suppress(OSError):
        listed_ns = _stamp(kept / FILES)[1]
        files = walk_files(kept / inside / ("data" if inside.suffix == ".lance" else ""))
        return any(stat.st_mtime_ns > listed_ns or stat.st_mtime_ns == DAMAGED_MTIME_NS for _, stat in files)
    return False


def _refuse_damaged(kept: Path, inside: Path) -> None:
    """Hash the files that have been written to. If that seems true of all, a copy has lost their times."""
    from datafactory.storage.inventory import damaged_rows, rows_or_none

    rows, prefix = rows_or_none(kept) or [], f"{inside.as_posix()}/"
    if any((kept / name).exists() and _stamp(kept / name)[1] == mtime_ns for name, _, mtime_ns, _ in rows):
        for name, problem in damaged_rows(
            kept, (row for row in rows if row[0].startswith(prefix)), False, {}
        ):
            raise BadInput(
                f"{kept / name} is damaged: it {problem}. Run `datafactory verify`, then `datafactory build`, "
                "to repair it."
            )


def _stamp(path: str | Path) -> tuple[int, int]:
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns


def _changed_by_others(table: Path) -> bool:
    from datafactory.storage.tables import changed_by_others  # Readers of Zarr stores need no Lance.

    return changed_by_others(table)
