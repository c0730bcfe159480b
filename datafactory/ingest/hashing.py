"""Hashing each source once. A hash is remembered for as long as the file system says that it is the same file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from datafactory import archives
from datafactory.catalog import columns
from datafactory.catalog.columns import Rows
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import SHA256, fail, is_stored
from datafactory.engine.build import Build
from datafactory.engine.records import forget_records
from datafactory.engine.stages import Failure, SourceFile, Stage, Work, hash_files
from datafactory.ingest.listed import INODE_MASK
from datafactory.storage.cache import Cache, Key
from datafactory.storage.layout import Layout

FILE_COLUMNS = ["path", "bytes", "mtime_ns", "ctime_ns", "inode"]
"""Size and modification time alone do not tell files apart: after unzipping, many share both."""


_HASH = Stage("Hashing", hash_files, bytes, "bytes", (0.25, 2), ("sha256", 2), preparatory=True)


def hash_sources(build: Build, table: pa.Table) -> pa.Table:
    """Add `sha256` to a listing whose stored sources are all local. Those that cannot be read fail."""
    rows, files = np.flatnonzero(is_stored(table)), table.select(FILE_COLUMNS).combine_chunks()
    sizes = files["bytes"].to_numpy()[rows]

    def inputs(positions: Rows) -> list[tuple[str, SourceFile | None]]:
        return [(file.path, file.on_disk()) for file in source_files(files, rows[positions])]

    results = build.compute(_HASH, Work(list(_keys(files, rows)), inputs, 2e-5 + sizes / 1e9, units=sizes))
    failed = {at: each for at, each in enumerate(results.encoded) if isinstance(each, Failure)}
    hashes = pa.array(
        (None if isinstance(each, Failure) else each for each in results), SHA256, size=len(rows)
    )
    places = np.full(len(table), -1)
    places[rows] = np.arange(len(rows))
    table = columns.with_columns(table, sha256=columns.take(hashes, places))
    return fail_rows(table, rows[list(failed)], failed.values(), Reason.UNREADABLE)


def source_files(files: pa.Table, rows: Rows, sha256: columns.Column | None = None) -> list[SourceFile]:
    """The files at these rows of a table with `FILE_COLUMNS`, for a stage that reads them."""
    paths, *stats = (files[name].take(rows).to_numpy().tolist() for name in FILE_COLUMNS)
    hashes = [] if sha256 is None else [sha256.take(rows).to_numpy(zero_copy_only=False).tolist()]
    return list(map(SourceFile, map(archives.located, map(os.fsdecode, paths)), *stats, *hashes))


def fail_rows(sources: pa.Table, rows: Iterable[int], failures: Iterable[Failure], code: Reason) -> pa.Table:
    """Fail sources for what a stage gave. `code` serves where the failure has none."""
    failures = list(failures)
    codes = [str(each.code or code) for each in failures]
    return fail(sources, list(rows), codes, [each.reason for each in failures])


def stat_columns(paths: Iterable[str]) -> dict[str, list[object]]:
    """`FILE_COLUMNS` for files that are known to exist."""
    rows = [_stat_row(path) for path in paths]
    return {name: [row[at] for row in rows] for at, name in enumerate(FILE_COLUMNS)}


def correct_hashes(layout: Layout, hashes: Mapping[str, str]) -> None:
    """Tell the cache the true hashes of files, in case they changed without the file system showing it.

    The next build then hashes such a file again or, if it is a download, fetches it again.
    """
    if not (hashes and layout.cache.exists()):
        return
    paths = {_HASH.key(*_stat_row(path)): path for path in hashes}
    with closing(Cache(layout.cache, layout.state)) as cache:
        known = {key: msgspec.msgpack.decode(record).hex() for key, record, _ in cache.get(list(paths))}
        if not (wrong := [key for key, sha256 in known.items() if sha256 != hashes[paths[key]]]):
            return
        forget_records(layout)
        cache.forget(wrong, ())
    for path in (paths[key] for key in wrong):
        if isinstance(path, archives.MemberPath):
            archives.forget_index(path.member.archive)
        elif Path(path).is_relative_to(layout.downloads):
            os.unlink(path)


def _stat_row(path: str) -> tuple[object, ...]:
    stat = archives.stat(path)
    return os.fsencode(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino & INODE_MASK


def _keys(files: pa.Table, rows: Rows) -> Iterator[Key]:
    for start in range(0, len(rows), columns.BATCH_ROWS):
        some = files.take(rows[start : start + columns.BATCH_ROWS])
        yield from map(_HASH.key, *(column.to_numpy().tolist() for column in some.columns))
