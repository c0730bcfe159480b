"""`receipt.json`: how a published version was made, and what it holds."""

import os
from pathlib import Path
from typing import Any

import msgspec

from datafactory.errors import DataFactoryError
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import RECEIPT, root_of

FORMAT = 1


class Check(msgspec.Struct, frozen=True):
    """The result of one audit. `detail` says what was checked, or what is wrong and how to go on."""

    name: str
    passed: bool
    detail: str


class Failed(msgspec.Struct, frozen=True):
    """A source, or a part of one, that could not be used."""

    source: str
    reason: str


class Receipt(msgspec.Struct, kw_only=True):
    datafactory_format: int
    name: str
    kind: str
    version: int
    created: str
    fingerprint: str
    """Equal fingerprints mean equal datasets, so there is nothing to publish."""
    base: str
    """The folder that relative source names start at, as a path from the root. See `base_folder`."""
    config: str = ""
    """The name of the config file in `base`, or else of the lock file. It tells projects in one folder apart."""
    settings: dict[str, Any]
    libraries: dict[str, str]
    counts: dict[str, Any]
    splits: dict[str, dict[str, int]]
    classes: list[str]
    failed: int
    failures: list[Failed]
    checks: list[Check] = []
    outputs: list[str] = []
    tables: dict[str, int] = {}
    """The Lance version under which each table was published."""

    def is_same_version(self, other: "Receipt | None") -> bool:
        """Whether both describe one publish. Equal numbers do not show that: every root counts from 1."""
        return other is not None and all(
            getattr(self, field) == getattr(other, field) for field in ("version", "created", "fingerprint")
        )

    def splits_table(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row of counts for each split."""
        columns = list(dict.fromkeys(name for counts in self.splits.values() for name in counts))
        rows = [[split, *(counts.get(name, 0) for name in columns)] for split, counts in self.splits.items()]
        return ["split", *columns], rows

    def base_folder(self, folder: Path) -> Path:
        """Where relative source names start, given the published or the staged folder."""
        if isinstance(folder, BucketPath):
            return folder.home.base if folder.home else Path.cwd()
        return Path(os.path.normpath(root_of(folder) / self.base))

    def write(self, folder: Path) -> None:
        write_atomically(folder / RECEIPT, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def read_receipt(folder: Path) -> Receipt | None:
    """The folder's receipt, or None when it has none of ours."""
    try:
        fields = msgspec.json.decode((folder / RECEIPT).read_bytes(), type=dict[str, Any])
        if fields.get("datafactory_format", FORMAT) not in range(FORMAT + 1):
            raise DataFactoryError(f"{folder} was written by a newer datafactory. Upgrade to read it.")
        return msgspec.convert(fields, Receipt)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, msgspec.DecodeError):
        return None
