"""What an error from a disk means, whichever library met it."""

import os
from pathlib import Path

from datafactory.errors import DataFactoryError

_FULL = ("No space left on device", "Disk quota exceeded", "File too large", "disk is full")
_READ_ONLY = ("Read-only file system", "readonly database")
_KEPT = "Finished work is kept, and so is the published version."


def storage_fault(error: object) -> str | None:
    """The words in an error which say that a disk is full or read-only."""
    return next((fault for fault in (*_FULL, *_READ_ONLY) if fault in str(error)), None)


def storage_error(root: Path, error: Exception) -> DataFactoryError:
    """The message for an `OSError` or a database error that stopped a build.

    Such an error does not say whether it met a read or a write, so it is called a write only when it must be one.
    """
    name = getattr(error, "filename", None)
    path = Path(os.path.abspath(os.fsdecode(name))) if isinstance(name, str | bytes | Path) else None
    cause = storage_fault(error) or getattr(error, "strerror", None) or str(error)
    if not (storage_fault(error) or _is_failed_write(error, path, root)):
        place = f"Cannot access {path}" if path else "A file operation failed"
        return DataFactoryError(f"{place}: {cause}. Check that file and its disk, then build again. {_KEPT}")
    advice = "Make room" if cause in _FULL else "Make it writable"
    if path and not (path.is_relative_to(root) or root.is_relative_to(path)):
        return DataFactoryError(f"Cannot write {path}: {cause}. {advice}, then build again. {_KEPT}")
    return DataFactoryError(
        f"Cannot write under {root}: {cause}. {advice} or choose another `root`, then build again. {_KEPT}"
    )


def _is_failed_write(error: Exception, path: Path | None, root: Path) -> bool:
    """The root cannot be written at all, or a file that may be read was denied."""
    if path is None or path.is_relative_to(root) or root.is_relative_to(path):
        nearest = _nearest(root)
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            return True
    if path is None or not isinstance(error, PermissionError):
        return False
    nearest = _nearest(path)
    return os.access(nearest, os.R_OK | (os.X_OK if nearest.is_dir() else 0))


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))
