"""Lance tables: the file format that we write, and committing a staged table over a published one."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from lance.fragment import DataFile, FragmentMetadata
from lance.schema import LanceSchema

from datafactory.storage.blobs import Blob, blob_bytes
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import link_or_copy
from datafactory.storage.remote.tables import PinnedTable, lance_address, open_remote, remote_version

_FILE_FORMAT = (2, 1)
FILE_VERSION = "2.1"
"""Pass this as `data_storage_version`. pylance 6 reads it."""

_COMMIT_MESSAGE = "Published by datafactory"


def open_table(table: Path, version: int | None = None) -> lance.LanceDataset:
    """A table in a folder or in a bucket."""
    if isinstance(table, BucketPath):
        return open_remote(table, version)
    return lance.dataset(table, version=version)


def reopener(table: Path, dataset: lance.LanceDataset, **settings: Any) -> Callable[[], Any]:
    """A function that pickles, and that opens this same version in any process, to `take` rows from.

    It holds the manifest itself: a table that is deleted and rebuilt reuses its version numbers.
    """
    settings |= {"version": dataset.version, "serialized_manifest": dataset._ds.serialized_manifest()}
    return partial(PinnedTable if isinstance(table, BucketPath) else lance.LanceDataset, table, **settings)


def latest_version(table: Path) -> int | None:
    """The table's current Lance version, or None when it cannot be opened."""
    if isinstance(table, BucketPath):
        return remote_version(table)
    try:
        return open_table(table).version
    except (ValueError, OSError):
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
        uri, options = lance_address(table)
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


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
