"""`files.parquet`: the size and hash of every published file, so that damage can be found."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.formatting import some
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import (
    flush,
    is_clutter,
    sha256_of,
    sha256_of_each,
    walk_files,
    write_atomically,
)
from datafactory.storage.layout import FILES, RECEIPT
from datafactory.storage.receipt import Receipt
from datafactory.storage.remote.inventory import damaged_objects

Row = tuple[str, int, int, str]
"""A file's relative path, size in bytes, modification time in nanoseconds, and SHA-256."""
Hashes = dict[tuple[object, ...], str]
"""The hashes computed so far, by inode or address, size and time."""

_SCHEMA = pa.schema({"path": pa.string(), "bytes": pa.int64(), "mtime_ns": pa.int64(), "sha256": pa.string()})


def write_inventory(folder: Path, known_sha256: Mapping[str, str]) -> None:
    """List the files of a staged folder. Those not in `known_sha256` are new: they are hashed and flushed."""
    rows = []
    for name, stat in sorted(walk_files(folder)):
        if name in (RECEIPT, FILES) or is_clutter(name) or (".lance/" in name and ".lance/data/" not in name):
            continue  # A table's manifests differ between its published and its kept copy.
        path = os.path.join(folder, name)
        if path not in known_sha256:
            flush(path)
        sha256 = known_sha256.get(path) or sha256_of(path)
        rows.append({"path": name, "bytes": stat.st_size, "mtime_ns": stat.st_mtime_ns, "sha256": sha256})
    content = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), content)
    write_atomically(folder / FILES, content.getvalue().to_pybytes())


def read_inventory(folder: Path) -> list[Row]:
    return list(zip(*pq.ParquetFile(folder / FILES).read(_SCHEMA.names).to_pydict().values(), strict=True))


def rows_or_none(folder: Path) -> list[Row] | None:
    """The inventory, or None when it is missing or unreadable."""
    try:
        return read_inventory(folder)
    except (OSError, ValueError, pa.ArrowException):
        return None


def missing_outputs(folder: Path, receipt: Receipt) -> str | None:
    """A phrase that names the published files, tables and stores that are gone as a whole, if any."""
    missing = [output for output in receipt.outputs if not (folder / output).exists()]
    return f"{some(missing)} {'is' if len(missing) == 1 else 'are'} missing" if missing else None


def output_of(name: str) -> str:
    """The file, table or store that a file of the inventory is part of."""
    found = re.match(r".*?\.(lance|zarr)(?=/)", name)
    return found[0] if found else name


def content_hash(path: Path, hashes: Hashes) -> str:
    if (file := _identity(path.stat())) not in hashes:
        hashes[file] = sha256_of(path)
    return hashes[file]


def _identity(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def damaged_files(
    folder: Path, deep: bool = False, hashes: Hashes | None = None
) -> Iterator[tuple[str, str]]:
    """Each published file that differs from the inventory, and how.

    Files are hashed when their modification time has changed, or always when `deep`. Pass the same `hashes`
    for folders that share files, and each is read once.
    """
    inventory = rows_or_none(folder)
    if inventory is None:
        yield FILES, "is missing or unreadable"
    elif isinstance(folder, BucketPath):
        yield from damaged_objects(folder, inventory, deep, {} if hashes is None else hashes)
    else:
        yield from damaged_rows(folder, inventory, deep, {} if hashes is None else hashes)


def damaged_rows(folder: Path, rows: Iterable[Row], deep: bool, hashes: Hashes) -> Iterator[tuple[str, str]]:
    """`damaged_files`, for some rows of a local folder's inventory."""
    suspects = []
    for name, size, mtime_ns, sha256 in rows:
        try:
            stat = os.stat(os.path.join(folder, name))
        except (FileNotFoundError, NotADirectoryError):
            yield name, "is missing"
            continue
        if stat.st_size != size:
            yield name, f"has {stat.st_size:,} bytes instead of {size:,}"
        elif deep or stat.st_mtime_ns != mtime_ns:
            suspects.append((name, size, sha256, _identity(stat)))
    new = {os.path.join(folder, name): (size, file) for name, size, _, file in suspects if file not in hashes}
    found = sha256_of_each({path: size for path, (size, _) in new.items()})
    hashes.update((file, found[path]) for path, (_, file) in new.items())
    yield from ((name, "has changed content") for name, _, sha256, file in suspects if hashes[file] != sha256)
