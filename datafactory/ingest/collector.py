"""Collect the rows of a listing in Arrow batches: apply `exclude`, name each source, and drop repeats."""

import os
import stat
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog.reasons import Reason
from datafactory.errors import ConfigError
from datafactory.formatting import printable
from datafactory.ingest.globs import Exclusions, posix
from datafactory.ingest.listed import BATCH_ROWS, INODE_MASK, SCHEMA, Listed, Listing, record_batch
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.objects import Stat
from datafactory.urls import display_names, public_url, scheme_of, url_key

_COMPARED_AT_ONCE = 100_000
_DETAILS = ["label", "given_split", "group"]
_SPAN = ["start_seconds", "end_seconds"]


class Collector:
    """`url`, `file` and `bucket_object` make a row, `add` takes rows, and `finish` gives the listing.

    Wherever it is a parameter, `listed` is the entry, a file or a folder, at or under which a path was found.
    """

    def __init__(self, base: str, exclude: Sequence[str], url_names: Mapping[str, str]) -> None:
        self._url_names = url_names
        self._base, self._prefix = base, os.path.join(base, "")
        self._exclusions = Exclusions(exclude, base)
        self._has_exclusions = bool(exclude)
        self._sources, self._skipped = _Rows(), _Rows()
        self.sidecars: list[str] = []

    def add(self, row: Listed) -> None:
        (self._skipped if row.skipped else self._sources).extend((row,))

    def add_all(self, rows: list[Listed]) -> None:
        self._sources.extend([row for row in rows if not row.skipped])
        self._skipped.extend([row for row in rows if row.skipped])

    def lookalike_urls(self) -> dict[str, str]:
        """The `url_names` that tell apart the URLs, if any, that differ only in what their names hide."""
        rows = pa.concat_tables(
            each.table.select(["source", "url"]) for each in (self._sources, self._skipped)
        )
        if not pc.any(pc.not_equal(rows["source"], rows["url"])).as_py():
            return {}
        rows = rows.drop_null()
        counts = rows.group_by("source").aggregate([("url", "count_distinct")])
        alike = counts["source"].filter(pc.greater(counts["url_count_distinct"], 1))
        urls = rows["url"].filter(pc.is_in(rows["source"], alike)).unique().to_pylist()
        return {url: name for url, name in display_names(urls).items() if name != public_url(url)}

    def finish(self) -> Listing:
        sources, skipped = self._sources.table, self._skipped.table
        skipped = skipped.set_column(
            SCHEMA.get_field_index("url"), "url", pa.nulls(len(skipped), pa.string())
        )
        if len(skipped) and not len(sources):
            name, reason = skipped["source"][0], skipped["reason"][0]
            raise ConfigError(f"sources: nothing is left to build. For one, {name} is {reason}.")
        if len(skipped):  # a file that its folder skips may also be named outright
            named = sources["source"].filter(pc.is_in(sources["source"], skipped["source"]))
            skipped = skipped.filter(pc.invert(pc.is_in(skipped["source"], named)))
        return Listing(
            pa.concat_tables([sources, skipped]), self._exclusions.unmatched(), sidecars=self.sidecars
        )

    def name(self, path: str, relative: bool = False) -> str:
        """The display name. It starts at the project for a path inside it, or one that is listed as `relative`."""
        if relative and not path.startswith(self._prefix) and not is_bucket_url(path):
            path = os.path.relpath(path, self._base)
        return printable(posix(path.removeprefix(self._prefix)))

    def excluded(self, path: str, listed: str) -> str | None:
        """Why `exclude` leaves out this path."""
        if not self._has_exclusions:
            return None
        above = self._base if path.startswith(self._prefix) else os.path.dirname(listed)
        return self._exclusions.reason_for_file(path, posix(path[len(above) :]))

    def url(self, url: str, origin: str) -> Listed:
        url = url.encode(errors="backslashreplace").decode()
        name = self._url_names.get(url) or public_url(url)
        if scheme_of(url) not in ("http", "https"):
            raise ConfigError(
                f"{origin}: cannot fetch {name}. Give a path, or an http://, https://, s3://, gs:// or az:// URL."
            )
        if reason := self._exclusions.reason_for_url(url, name):
            return Listed(name, url=url, problem=reason, skipped=Reason.EXCLUDED)
        return Listed(name, url=url)

    def file(self, name: str, path: str, listed: str, folders: tuple[str, ...] = ()) -> Listed:
        if self._has_exclusions and (reason := self.excluded(path, listed)):
            return Listed(name, problem=reason, skipped=Reason.EXCLUDED)
        try:
            found = archives.stat(path)
        except OSError as error:
            what = "the link's target" if os.path.islink(path) else "the file"
            return Listed(name, path, folders=folders, problem=f"cannot open {what}: {error.strerror}")
        problem = None if stat.S_ISREG(found.st_mode) else "not a regular file"
        inode = found.st_ino & INODE_MASK
        return Listed(
            name, path, None, found.st_size, found.st_mtime_ns, found.st_ctime_ns, inode, folders, problem
        )

    def bucket_object(
        self, url: str, listed: str, found: Stat | None, folders: tuple[str, ...] = ()
    ) -> Listed:
        if reason := self.excluded(url, listed):
            return Listed(url, problem=reason, skipped=Reason.EXCLUDED)
        if found is None:
            return Listed(url, problem="there is no such object")
        return Listed(url, size=found.st_size, folders=folders, etag=found.etag)

    def skipped(self, name: str, path: str, listed: str, code: Reason, reason: str) -> Listed:
        """A row for a path that is left out for this reason, or else by `exclude`."""
        if excluded := self.excluded(path, listed):
            code, reason = Reason.EXCLUDED, excluded
        return Listed(name, problem=reason, skipped=code)


class _Rows:
    """Rows in Arrow batches, with a hash of each one's source and span to find the few that may be repeats."""

    def __init__(self) -> None:
        self._pending: list[Listed] = []
        self._batches: list[pa.RecordBatch] = []
        self._hashes = array("q")

    def extend(self, rows: Iterable[Listed]) -> None:
        self._pending.extend(rows)
        while len(self._pending) >= BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        rows, self._pending = self._pending[:BATCH_ROWS], self._pending[BATCH_ROWS:]
        if rows:
            self._batches.append(record_batch(rows))
            self._hashes.extend(
                [
                    hash((url_key(row.url) if row.url else row.path or row.name, row.start, row.end))
                    for row in rows
                ]
            )

    @cached_property
    def table(self) -> pa.Table:
        """Each source once. No row can be added after this."""
        self._flush()
        table, hashes = pa.Table.from_batches(self._batches, SCHEMA), np.frombuffer(self._hashes, np.int64)
        del self._batches, self._hashes
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        return _merge_repeats(table, hashes, np.isin(hashes, repeated)) if len(repeated) else table


def _merge_repeats(table: pa.Table, hashes: np.ndarray, suspect: np.ndarray) -> pa.Table:
    """Keep each source once, in its first place. Only `suspect` rows are compared, a share at a time."""
    keep, details_from, folder_from = np.ones(len(table), bool), np.arange(len(table)), np.arange(len(table))
    count = np.count_nonzero(suspect) // _COMPARED_AT_ONCE + 1
    shares = np.where(suspect, hashes % count, -1).astype(np.int16)
    for share in range(count):
        if len(places := np.flatnonzero(chosen := shares == share)):
            rows = table.select(["source", "path", "url", "folder", *_SPAN, *_DETAILS]).filter(chosen)
            keep[places], details, folder = _compare(rows)
            details_from[places], folder_from[places] = places[details], places[folder]
    taken = dict.fromkeys(_DETAILS, details_from[keep]) | {"folder": folder_from[keep]}
    columns = [
        table[name].take(taken[name]) if name in taken else table[name].filter(keep) for name in SCHEMA.names
    ]
    return pa.table(columns, schema=SCHEMA)


def _compare(rows: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: whether it stays, the row whose details it takes, and the row whose folder it takes.

    What a manifest says of a file replaces a plain mention of it. Rows that give one file different labels, splits
    or groups all stay.
    """
    url_keys = pa.array([url and url_key(url) for url in rows["url"].to_pylist()], pa.binary())
    key = pc.coalesce(rows["path"], url_keys, rows["source"].cast(pa.binary()))
    same_source = _group_numbers([key, *rows.select(_SPAN).columns])
    same_details = _group_numbers([pa.array(same_source), *rows.select(_DETAILS).columns])
    detailed = np.any([pc.is_valid(rows[column]).to_numpy() for column in _SPAN + _DETAILS], axis=0)

    own = np.arange(len(rows))
    is_first = _first_of_group(same_source, np.ones(len(rows), bool)) == own
    first_detailed = _first_of_group(same_source, detailed)
    first_in_folder = _first_of_group(same_source, pc.is_valid(rows["folder"]).to_numpy())
    says_more = detailed & (_first_of_group(same_details, detailed) == own) & (first_detailed != own)
    return (
        is_first | says_more,
        np.where(is_first, first_detailed, own),
        np.where(is_first, first_in_folder, own),
    )


def _group_numbers(columns: list[pa.ChunkedArray | pa.Array]) -> np.ndarray:
    """A number for each row, counted from 0, that is equal for rows that are equal in every column."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values = pc.unique(column)
        numbers = np.unique(
            numbers * len(values) + pc.index_in(column, values).to_numpy(), return_inverse=True
        )[1]
    return numbers


def _first_of_group(groups: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """For each row, the first eligible row of its group, or itself if there is none."""
    own = np.arange(len(groups))
    first = np.full(len(groups), len(groups))
    np.minimum.at(first, groups[eligible], own[eligible])
    return np.where(first[groups] < len(groups), first[groups], own)
