"""`files.parquet`: the size and hash of every published file, so that damage can be found."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import flush, sha256_of, sha256_of_each, walk_files
from datafactory.storage.layout import FILES, RECEIPT
from datafactory.storage.remote.inventory import damaged_objects

_SCHEMA = pa.schema({"path": pa.string(), "bytes": pa.int64(), "mtime_ns": pa.int64(), "sha256": pa.string()})


def write_inventory(folder: Path, known_sha256: Mapping[str, str]) -> None:
    """List the files of a staged folder. Those not in `known_sha256` are new: they are hashed and flushed."""
    rows = []
    for name, stat in sorted(walk_files(folder)):
        if name in (RECEIPT, FILES) or (".lance/" in name and ".lance/data/" not in name):
            continue  # A table's manifests differ between its published and its kept copy.
        path = os.path.join(folder, name)
        if path not in known_sha256:
            flush(path)
        sha256 = known_sha256.get(path) or sha256_of(path)
        rows.append({"path": name, "bytes": stat.st_size, "mtime_ns": stat.st_mtime_ns, "sha256": sha256})
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), folder / FILES)
    flush(folder / FILES)


def read_inventory(folder: Path) -> list[tuple[str, int, int, str]]:
    return list(zip(*pq.ParquetFile(folder / FILES).read().to_pydict().values(), strict=True))


def damaged_files(folder: Path, deep: bool = False) -> Iterator[tuple[str, str]]:
    """Each published file that differs from the inventory, and how.

    Files are hashed when their modification time has changed, or always when `deep`.
    """
    try:
        inventory = read_inventory(folder)
    except (OSError, pa.ArrowInvalid):
        yield FILES, "is missing or unreadable"
        return
    if isinstance(folder, BucketPath):
        yield from damaged_objects(folder, inventory, deep)
        return
    suspects: dict[str, int] = {}
    for name, size, mtime_ns, _ in inventory:
        path = os.path.join(folder, name)
        try:
            stat = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            yield name, "is missing"
            continue
        if stat.st_size != size:
            yield name, f"has {stat.st_size:,} bytes instead of {size:,}"
        elif deep or stat.st_mtime_ns != mtime_ns:
            suspects[path] = size
    hashes = sha256_of_each(suspects)
    for name, _, _, sha256 in inventory:
        if hashes.get(os.path.join(folder, name), sha256) != sha256:
            yield name, "has changed content"
