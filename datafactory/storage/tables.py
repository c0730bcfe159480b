"""Lance tables: the file format that we write, and committing a staged table over a published one."""

import os
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import lance
import pyarrow as pa
from lance.fragment import DataFile, FragmentMetadata
from lance.schema import LanceSchema

from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blob, blob_bytes
from datafactory.storage.bucket.client import connect
from datafactory.storage.bucket.errors import BucketError, diagnose, quoted
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import link_or_copy
from datafactory.storage.remote.layout import data_home

_FILE_FORMAT = (2, 1)
FILE_VERSION = "2.1"
"""Pass this as `data_storage_version`. pylance 6 reads it."""

_COMMIT_MESSAGE = "Published by datafactory"

# Lance warns at every fork. A forked worker never touches its parent's handle here: it opens its own.
warnings.filterwarnings("ignore", message="lance is not fork-safe")


def open_table(table: Path, version: int | None = None) -> lance.LanceDataset:
    """A table in a folder or in a bucket. There, a kept version is its own manifest over the published data."""
    if not isinstance(table, BucketPath):
        return lance.dataset(table, version=version)
    with _explained(table):
        dataset = lance.dataset(version=version, **_address(table))
    return dataset if data_home(table) == table else reopener(table, dataset)().open()


def reopener(table: Path, dataset: lance.LanceDataset, **settings: Any) -> Callable[[], Any]:
    """A function that pickles, and that opens this same version in any process, to `take` rows from.

    It holds the manifest itself: a table that is deleted and rebuilt reuses its version numbers.
    """
    settings |= {"version": dataset.version, "serialized_manifest": _read_manifest(table, dataset)}
    return partial(BucketTable if isinstance(table, BucketPath) else lance.LanceDataset, table, **settings)


class BucketTable:
    """One version of a table in a bucket. It is opened again whenever temporary credentials are renewed."""

    def __init__(self, table: BucketPath, **settings: Any) -> None:
        self._table, self._settings = data_home(table), settings
        self._opened: tuple[dict[str, Any], lance.LanceDataset] | None = None

    def open(self) -> lance.LanceDataset:
        address = _address(self._table)
        if self._opened is None or self._opened[0] != address:
            with _explained(self._table):
                self._opened = address, lance.LanceDataset(**address, **self._settings)
        return self._opened[1]

    def take(self, rows: list[int], columns: list[str]) -> pa.Table:
        dataset = self.open()
        with _explained(self._table):
            return dataset.take(rows, columns)


def latest_version(table: Path) -> int | None:
    """The table's current Lance version, or None when it cannot be opened. An outage raises `BucketError`."""
    try:
        return open_table(table).version
    except (ValueError, OSError) as error:
        if isinstance(table, BucketPath) and (table / "_versions").is_dir():
            raise BucketError(str(error)) from None
        return None


def is_table(path: Path) -> bool:
    return (path / "_versions").is_dir() and latest_version(path) is not None


def changed_by_others(table: Path) -> bool:
    """Whether the table's current version was committed by another program."""
    if latest_version(table) is None:
        return False
    dataset = open_table(table)
    transaction = dataset.read_transaction(dataset.version)
    return transaction is None or _COMMIT_MESSAGE not in (transaction.transaction_properties or {}).values()


def add_data_files(staged: Path, table: Path, scratch: Path) -> None:
    """Give `table` the staged table's data files. Readers see none of them until `commit`."""
    (table / "data").mkdir(parents=True, exist_ok=True)
    draft = scratch / "data-file"
    for file in (staged / "data").glob("*"):
        target = table / "data" / file.name
        if not target.exists() or _stamp(target) != _stamp(file):
            link_or_copy(file, draft)
            os.replace(draft, target)


def commit(staged: Path, table: Path) -> int:
    """Make the staged table's content the current version of `table`, and return that version."""
    new = open_table(staged)
    if latest_version(table) is not None:
        current = open_table(table)
        if data_files(current) == data_files(new) and current.schema.equals(new.schema, check_metadata=True):
            return current.version
    return overwrite(table, new.lance_schema, [each.metadata for each in new.get_fragments()])


def overwrite(table: Path, schema: pa.Schema | LanceSchema, fragments: list[FragmentMetadata]) -> int:
    """Commit a version that consists of these fragments, whose files are in place, and return its number."""
    operation = lance.LanceOperation.Overwrite(schema, fragments)
    if isinstance(table, BucketPath):
        uri, options = _address(table).values()
        with _explained(table, BucketError):
            return lance.LanceDataset.commit(
                uri, operation, commit_message=_COMMIT_MESSAGE, storage_options=options
            ).version
    # The caller holds the dataset's lock. Lance's own guard needs hard links, which some file systems lack.
    return lance.LanceDataset.commit(
        table, operation, commit_message=_COMMIT_MESSAGE, commit_lock=lambda _: nullcontext()
    ).version


def data_file(name: Blob, fields: list[int]) -> DataFile:
    """The manifest's entry for a file that is named by its content, and has a column for each of these fields."""
    return DataFile(name, fields, list(range(len(fields))), *_FILE_FORMAT, file_size_bytes=blob_bytes(name))


def data_files(dataset: lance.LanceDataset) -> list[str]:
    return [file["path"] for each in dataset.get_fragments() for file in each.metadata.to_json()["files"]]


def _read_manifest(table: Path, dataset: lance.LanceDataset) -> bytes:
    """The protobuf message in this version's manifest file, which Lance's table format specifies.

    The file is named in one of two ways, and ends with the message's position (8 bytes) and 8 bytes more. The
    message follows its 4-byte length.
    """
    names = [
        f"_versions/{number}.manifest" for number in (f"{2**64 - 1 - dataset.version:020}", dataset.version)
    ]
    if isinstance(table, BucketPath):  # `dataset` may have the address of its data instead.
        try:
            content = (table / names[0]).read_bytes()
        except FileNotFoundError:
            content = (table / names[1]).read_bytes()
    else:
        files = dataset.new_file_session()
        name = next(filter(files.contains, names), names[0])
        content = files.read_range(name, 0, files.size(name))
    (position,) = struct.unpack_from("<Q", content, len(content) - 16)
    (length,) = struct.unpack_from("<I", content, position)
    return content[position + 4 : position + 4 + length]


def _address(table: BucketPath) -> dict[str, Any]:
    uri = table.bucket + quote(str(table.key))
    return {"uri": uri, "storage_options": connect(table.bucket).lance_options()}


@contextmanager
def _explained(table: BucketPath, otherwise: type[Exception] = OSError) -> Iterator[None]:
    """Word a failed request as any other. Lance's remaining errors lose their secrets."""
    try:
        yield
    except (OSError, ValueError) as error:
        found = diagnose(str(table), error)
        raise (
            found if isinstance(found, DataFactoryError) else otherwise(f"{table}: {quoted(error)}")
        ) from None


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
