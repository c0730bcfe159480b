"""How a dataset's sources differ from those that its first step last found."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.archives.members import MemberPath, member_sha256
from datafactory.catalog import columns
from datafactory.catalog.columns import Column, Mask, Rows
from datafactory.engine.records import Record
from datafactory.storage.files import sha256_of

LISTED = "listed"
"""The table in the first step's record that holds its `snapshot`."""

_NOT_COMPARED = ("path", "url", "reason", "folder")  # They follow from the others, or hold secrets.
_FILE_IDENTITY = ("mtime_ns", "ctime_ns", "inode")
# A file that was only touched or copied is told from a changed one by its hash, while that stays quick.
_MOST_HASHED_BYTES, _BYTES_PER_OPEN = 256e6, 50e3


@dataclass(frozen=True)
class SourceChanges:
    """The names of the sources that differ. A file that has several rows is named once."""

    new: pa.Array
    changed: pa.Array
    """In content, or in what a table says of them."""
    gone: pa.Array
    is_reordered: bool
    skips_others: bool
    """Whether the skipped files differ. A version lists them, so that makes a new one too."""

    def __bool__(self) -> bool:
        return any(map(len, self.names().values())) or self.is_reordered or self.skips_others

    def names(self) -> dict[str, pa.Array]:
        return {"new": self.new, "changed": self.changed, "gone": self.gone}


def snapshot(listing: pa.Table) -> pa.Table:
    """The columns of a listing that later ones are compared with."""
    empty = [name for name in listing.column_names if listing[name].null_count == len(listing) > 0]
    return listing.drop_columns([*{*_NOT_COMPARED, *empty}])


def source_changes(listing: pa.Table, record: Record | None) -> SourceChanges:
    """Compare a listing with the first step's record. Without a record, every source is new."""
    now, skipped_now = _by_status(listing)
    before, skipped_before = _by_status(record[LISTED] if record else listing[:0])
    matches = _matches(now["source"], before["source"])
    rows = np.flatnonzero(matches >= 0)
    differs, is_touched = np.zeros(len(now), bool), np.zeros(len(now), bool)
    for name in {*now.column_names, *before.column_names}.difference(_NOT_COMPARED, ["source"]):
        pair = _values(now, name, rows), _values(before, name, matches[rows])
        (is_touched if name in _FILE_IDENTITY else differs)[rows] |= ~_same(*pair)
    if record:
        differs[_with_other_content(now, np.flatnonzero(is_touched & ~differs), record["sources"])] = True

    is_unmatched = np.ones(len(before), bool)
    is_unmatched[matches[rows]] = False
    added, removed = now["source"].filter(matches < 0), before["source"].filter(is_unmatched)
    was_listed, is_listed = (
        columns.find_values(names, table["source"]) >= 0 for names, table in ((added, before), (removed, now))
    )
    changed = (now["source"].filter(differs), added.filter(was_listed), removed.filter(is_listed))
    return SourceChanges(
        new=pc.unique(added.filter(~was_listed)),
        changed=pc.unique(pa.concat_arrays([columns.whole(each) for each in changed])),
        gone=pc.unique(removed.filter(~is_listed)),
        is_reordered=bool((np.diff(matches[rows]) < 0).any()),
        skips_others=not skipped_now.equals(skipped_before),
    )


def _by_status(table: pa.Table) -> tuple[pa.Table, pa.Table]:
    is_skipped = columns.equals(table["status"], "skipped")
    return table.filter(~is_skipped), table.select(["source", "bytes"]).filter(is_skipped)


def _matches(names: Column, earlier: Column) -> Rows:
    """For each name, the row of `earlier` that has it, or -1. The nth row of a name matches its nth."""

    def keys(firsts: Rows) -> np.ndarray:
        order, repeats = np.argsort(firsts, kind="stable"), np.empty(len(firsts), np.int64)
        repeats[order] = np.arange(len(firsts)) - np.searchsorted(firsts[order], firsts[order])
        return (firsts.astype(np.int64) << 32) + repeats

    if names.equals(earlier):
        return np.arange(len(names))
    return columns.find_keys(*(keys(columns.find_values(each, earlier)) for each in (names, earlier)))


def _values(table: pa.Table, name: str, rows: Rows) -> Column:
    return table[name].take(rows) if name in table.column_names else pa.nulls(len(rows))


def _same(one: Column, other: Column) -> Mask:
    """Row by row, for columns of any types."""
    if one.type != other.type:
        return columns.mask(one.is_null()) & columns.mask(other.is_null())
    if one.equals(other):
        return np.ones(len(one), bool)
    if not (pa.types.is_nested(one.type) or pa.types.is_floating(one.type)):
        return columns.same_values(one, other)
    if pa.types.is_floating(one.type):
        return columns.same_values(one, other) | columns.mask(pc.and_(one.is_nan(), other.is_nan()))
    # Arrow compares lists only as whole columns.
    batches = pa.table({"one": one, "other": other}).to_batches(columns.BATCH_ROWS)
    pairs = (pair for batch in batches for pair in zip(*batch.to_pydict().values(), strict=True))
    return np.fromiter((repr(first) == repr(second) for first, second in pairs), bool, len(one))


def _with_other_content(listing: pa.Table, rows: Rows, sources: pa.Table) -> Rows:
    """Those of `rows` that are not shown to hold the bytes that `sources` has the hash of."""
    touched = listing.select(["source", "path", "bytes"]).take(rows)
    firsts = columns.find_values(touched["source"], touched["source"])
    distinct = np.unique(firsts)
    files = touched.take(distinct)
    if (files["bytes"].to_numpy() + _BYTES_PER_OPEN).sum() > _MOST_HASHED_BYTES:
        return rows
    hashes = columns.take(sources["sha256"], columns.find_values(files["source"], sources["source"]))
    is_same = np.zeros(len(rows), bool)
    is_same[distinct] = list(
        map(_holds, *(each.to_pylist() for each in (files["path"], files["bytes"], hashes)))
    )
    return rows[~is_same[firsts]]


def _holds(path: bytes | None, size_bytes: int, sha256: bytes | None) -> bool:
    try:
        if (
            not path
            or not sha256
            or archives.stat(file := archives.located(os.fsdecode(path))).st_size != size_bytes
        ):
            return False
        if isinstance(file, MemberPath):
            return (file.member.sha256 or member_sha256(file)) == sha256
        return sha256_of(file) == sha256.hex()
    except OSError:
        return False
