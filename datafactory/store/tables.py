"""Lance tables: the file format that we write, and committing a staged table over a published one."""

import os
from contextlib import nullcontext
from pathlib import Path

import lance
import pyarrow as pa
from lance.fragment import FragmentMetadata
from lance.schema import LanceSchema

from datafactory.store.files import link_or_copy

FILE_FORMAT = (2, 1)
FILE_VERSION = "2.1"
"""Pass this as `data_storage_version`. pylance 6 reads it."""

_COMMIT_MESSAGE = "Published by datafactory"


def latest_version(table: Path) -> int | None:
    """The table's current Lance version, or None when it cannot be opened."""
    try:
        return lance.dataset(table).version
    except (ValueError, OSError):
        return None


def changed_by_others(table: Path) -> bool:
    """Whether the table's current version was committed by another program."""
    if latest_version(table) is None:
        return False
    dataset = lance.dataset(table)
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
    new = lance.dataset(staged)
    if latest_version(table) is not None:
        current = lance.dataset(table)
        if _data_files(current) == _data_files(new) and current.schema.equals(
            new.schema, check_metadata=True
        ):
            return current.version
    return overwrite(table, new.lance_schema, [each.metadata for each in new.get_fragments()])


def overwrite(table: Path, schema: pa.Schema | LanceSchema, fragments: list[FragmentMetadata]) -> int:
    """Commit a version that consists of these fragments, whose files are in place, and return its number."""
    operation = lance.LanceOperation.Overwrite(schema, fragments)
    # The caller holds the dataset's lock. Lance's own guard needs hard links, which some file systems lack.
    return lance.LanceDataset.commit(
        table, operation, commit_message=_COMMIT_MESSAGE, commit_lock=lambda _: nullcontext()
    ).version


def _data_files(dataset: lance.LanceDataset) -> list[str]:
    return [file["path"] for each in dataset.get_fragments() for file in each.metadata.to_json()["files"]]


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
