"""The table that listing a dataset's sources gives: a row for each file, URL or manifest row."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from datafactory.catalog.reasons import Reason

BATCH_ROWS = 16384
INODE_MASK = 2**63 - 1
"""Some file systems use all 64 bits of an inode number. The `inode` column holds `st_ino & INODE_MASK`."""

SCHEMA = pa.schema(
    {
        "source": pa.string(),  # the display name, and the only one of these three that is fit to publish
        "path": pa.binary(),  # absolute; null for URLs, bucket objects and skipped rows
        "url": pa.string(),  # with its secrets
        "etag": pa.string(),  # for an object in a bucket, whose address is `source`
        "bytes": pa.int64(),  # these four are 0 when unknown
        "mtime_ns": pa.int64(),
        "ctime_ns": pa.int64(),
        "inode": pa.int64(),
        "status": pa.string(),  # stored, skipped or failed
        "reason_code": pa.string(),
        "reason": pa.string(),
        "label": pa.string(),
        "group": pa.string(),
        "given_split": pa.string(),
        "start_seconds": pa.float64(),
        "end_seconds": pa.float64(),
        "folder": pa.string(),  # `Listed.folders`, joined by slashes; null if there are none
    }
)


class Listed(msgspec.Struct, frozen=True, gc=False):
    """One row of a listing. Only `name` is fit to show or store: `url` may hold secrets, and `path` any bytes."""

    name: str
    path: str | None = None
    url: str | None = None
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0
    folders: tuple[str, ...] = ()
    """The folders between the listed folder, or a glob's fixed prefix, and the file."""
    problem: str | None = None
    """Why this source fails or, with `skipped`, why it is left out."""
    skipped: Reason | None = None
    label: str | None = None
    start: float | None = None
    end: float | None = None
    split: str | None = None
    group: str | None = None
    etag: str | None = None
    """Set for an object in a bucket, whose address is its `name`."""


@dataclass(frozen=True)
class Listing:
    table: pa.Table
    """Has `SCHEMA`. The sources come in the order listed, and then the files that were skipped."""
    unmatched: list[str] = field(default_factory=list)
    """The `exclude` patterns that matched nothing, without their secrets."""
    notes: list[str] = field(default_factory=list)
    """Sentences that say which columns of the tables were used as what."""
    sidecars: list[str] = field(default_factory=list)
    """The names of files in the listed folders that may be annotations. Of hundreds in one folder, only the first."""

    @classmethod
    def of(cls, rows: Iterable[Listed]) -> "Listing":
        """A listing of exactly these rows."""
        batches, rest = [], iter(rows)
        while batch := list(islice(rest, BATCH_ROWS)):
            batches.append(record_batch(batch))
        return cls(pa.Table.from_batches(batches, SCHEMA))

    @cached_property
    def rows(self) -> list[Listed]:
        """The table as Python objects, for listings that are known to be small."""
        return [
            Listed(
                row["source"],
                row["path"] and os.fsdecode(row["path"]),
                row["url"],
                row["bytes"],
                row["mtime_ns"],
                row["ctime_ns"],
                row["inode"],
                tuple(row["folder"].split("/")) if row["folder"] else (),
                row["reason"],
                Reason(row["reason_code"]) if row["status"] == "skipped" else None,
                row["label"],
                row["start_seconds"],
                row["end_seconds"],
                row["given_split"],
                row["group"],
                row["etag"],
            )
            for batch in self.table.to_batches(BATCH_ROWS)
            for row in batch.to_pylist()
        ]

    @cached_property
    def sources(self) -> list[Listed]:
        """The `rows` that are not skipped."""
        return [row for row in self.rows if not row.skipped]


def record_batch(rows: Sequence[Listed]) -> pa.RecordBatch:
    """From 1 to `BATCH_ROWS` rows, as a piece of a listing's table."""
    columns: dict[str, list[Any]] = {
        "source": [row.name for row in rows],
        "path": _encoded([row.path for row in rows]),
        "url": [row.url for row in rows],
        "etag": [row.etag for row in rows],
        "bytes": [row.size for row in rows],
        "mtime_ns": [row.mtime_ns for row in rows],
        "ctime_ns": [row.ctime_ns for row in rows],
        "inode": [row.inode for row in rows],
        "status": ["skipped" if row.skipped else "failed" if row.problem else "stored" for row in rows],
        "reason_code": [row.problem and (row.skipped or Reason.UNREADABLE).value for row in rows],
        "reason": [row.problem for row in rows],
        "label": [row.label for row in rows],
        "group": [row.group for row in rows],
        "given_split": [row.split for row in rows],
        "start_seconds": [row.start for row in rows],
        "end_seconds": [row.end for row in rows],
        "folder": ["/".join(row.folders) or None for row in rows],
    }
    return pa.record_batch([_array(columns[each.name], each.type) for each in SCHEMA], schema=SCHEMA)


def _encoded(paths: list[str | None]) -> list[str | bytes | None]:
    return [path if path is None or path.isascii() else os.fsencode(path) for path in paths]


def _array(values: list[Any], dtype: pa.DataType) -> pa.Array:
    if values[0] in (None, "stored") and values.count(values[0]) == len(values):
        return _repeated(values[0], dtype)[: len(values)]
    try:
        return pa.array(values, dtype)
    except OverflowError:  # a date before 1678, which is how Windows writes "unknown"
        return pa.array([value if abs(value) < 2**63 else 0 for value in values], dtype)


@cache
def _repeated(value: str | None, dtype: pa.DataType) -> pa.Array:
    """Most columns are empty or constant in most listings, so batches share one buffer for them."""
    return pa.repeat(pa.scalar(value, dtype), BATCH_ROWS)
