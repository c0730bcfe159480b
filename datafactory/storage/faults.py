"""Telling a full or read-only disk from other errors, whichever library met it."""

from pathlib import Path

from datafactory.errors import DataFactoryError

_FAULTS = (
    "No space left on device",
    "Disk quota exceeded",
    "Read-only file system",
    "File too large",
    "disk is full",
)


def storage_fault(error: object) -> str | None:
    return next((fault for fault in _FAULTS if fault in str(error)), None)


def storage_error(root: Path, error: Exception) -> DataFactoryError:
    fault = storage_fault(error)
    advice = "Make room" if fault and fault != "Read-only file system" else "Make it writable"
    return DataFactoryError(
        f"Cannot write under {root}: {fault or error}. {advice} or choose another `root`, then build again. "
        "Finished work is kept, and so is the published version."
    )
