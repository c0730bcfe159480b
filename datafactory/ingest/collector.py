"""Collect the rows of a listing in Arrow batches: apply `exclude`, name each source, and drop repeats."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog.columns import equals, mask, update, with_columns
from datafactory.catalog.reasons import Reason
from datafactory.errors import ConfigError
from datafactory.formatting import printable
from datafactory.ingest.globs import Exclusions, posix
from datafactory.ingest.listed import BATCH_ROWS, INODE_MASK, SCHEMA, Listed, Listing, record_batch
from datafactory.ingest.manifests.labels import unify_spellings
from datafactory.ingest.repeats import merge_repeats
from datafactory.ingest.tables.column_types import stack
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.objects import Stat
from datafactory.urls import display_names, public_url, scheme_of


class Collector:
    """`url`, `file` and `bucket_object` make a row, `add` takes rows, and `finish` gives the listing.

    Wherever it is a parameter, `listed` is the entry, a file or a folder, at or under which a path was found.
    """

    def __init__(self, base: str, exclude: Sequence[str], url_names: Mapping[str, str]) -> None:
        self._url_names = url_names
        self._base, self._prefix = base, os.path.join(base, "")
        self._exclusions = Exclusions(exclude, base)
        self.has_exclusions = bool(exclude)
        self._sources, self._skipped = _Rows(), _Rows()
        self.notes: list[str] = []
        self.sidecars: list[str] = []

    @property
    def takes_urls_as_they_are(self) -> bool:
        """Whether `url` only ever masks secrets."""
        return not (self.has_exclusions or self._url_names)

    def add(self, row: Listed) -> None:
        (self._skipped if row.skipped else self._sources).extend((row,))

    def add_all(self, rows: list[Listed]) -> None:
        self._sources.extend([row for row in rows if not row.skipped])
        self._skipped.extend([row for row in rows if row.skipped])

    def add_table(self, rows: pa.Table) -> None:
        """Rows that have `SCHEMA`, and any other columns. Of skipped rows, only the source and the span are kept."""
        if (is_skipped := equals(rows["status"], "skipped")).any():
            skipped = rows.select(SCHEMA.names).filter(is_skipped)
            excluded = np.flatnonzero(equals(skipped["reason_code"], Reason.EXCLUDED.value))
            skipped = update(skipped, excluded, start_seconds=None, end_seconds=None)
            nothing = pa.nulls(len(skipped), pa.string())
            self._skipped.add_table(with_columns(skipped, label=nothing, group=nothing, given_split=nothing))
            rows = rows.filter(~is_skipped)
        self._sources.add_table(rows)

    def lookalike_urls(self) -> dict[str, str]:
        """The `url_names` that tell apart the URLs, if any, that differ only in what their names hide."""
        rows = pa.concat_tables(
            each.select(["source", "url"]) for each in (*self._sources.tables, *self._skipped.tables)
        )
        if not pc.any(pc.not_equal(rows["source"], rows["url"])).as_py():
            return {}
        rows = rows.drop_null()
        counts = rows.group_by("source").aggregate([("url", "count_distinct")])
        alike = counts["source"].filter(pc.greater(counts["url_count_distinct"], 1))
        urls = rows["url"].filter(pc.is_in(rows["source"], alike)).unique().to_pylist()
        return {url: name for url, name in display_names(urls).items() if name != public_url(url)}

    def finish(self) -> Listing:
        sources, skipped = self._sources.merged(self.notes), self._skipped.merged([])
        skipped = skipped.set_column(
            SCHEMA.get_field_index("url"), "url", pa.nulls(len(skipped), pa.string())
        )
        if len(skipped) and not len(sources):
            name, reason = skipped["source"][0], skipped["reason"][0]
            raise ConfigError(f"sources: nothing is left to build. For one, {name} is {reason}.")
        if len(skipped):  # a file that its folder skips may also be named outright
            named = sources["source"].filter(pc.is_in(sources["source"], skipped["source"]))
            has_span = mask(pc.or_(skipped["start_seconds"].is_valid(), skipped["end_seconds"].is_valid()))
            skipped = skipped.filter(has_span | ~mask(pc.is_in(skipped["source"], named)))
        return Listing(
            stack([sources, skipped]), self._exclusions.unmatched(), notes=self.notes, sidecars=self.sidecars
        )

    def name(self, path: str, relative: bool = False) -> str:
        """The display name. It starts at the project for a path inside it, or one that is listed as `relative`."""
        if relative and not path.startswith(self._prefix) and not is_bucket_url(path):
            path = os.path.relpath(path, self._base)
        return printable(posix(path.removeprefix(self._prefix)))

    def excluded(self, path: str, listed: str) -> str | None:
        """Why `exclude` leaves out this path."""
        if not self.has_exclusions:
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
        if self.has_exclusions and (reason := self.excluded(path, listed)):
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
    """Rows in the order in which they came, in Arrow tables."""

    def __init__(self) -> None:
        self._pending: list[Listed] = []
        self._tables = [SCHEMA.empty_table()]

    def extend(self, rows: Iterable[Listed]) -> None:
        self._pending.extend(rows)
        while len(self._pending) >= BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        rows, self._pending = self._pending[:BATCH_ROWS], self._pending[BATCH_ROWS:]
        if rows:
            self._tables.append(pa.Table.from_batches([record_batch(rows)]))

    def add_table(self, rows: pa.Table) -> None:
        self.tables.append(rows)

    @property
    def tables(self) -> list[pa.Table]:
        self._flush()
        return self._tables

    def merged(self, notes: list[str]) -> pa.Table:
        """Each source once, with one spelling for each class. No row can be added after this."""
        table, lengths = stack(self.tables), [len(each) for each in self._tables]
        has_column = {
            name: np.repeat([name in each.column_names for each in self._tables], lengths)
            for name in table.column_names[len(SCHEMA) :]
        }
        del self._tables
        table, spelling_notes = unify_spellings(table)
        table, merging_notes = merge_repeats(table, has_column)
        notes += spelling_notes + merging_notes
        return table
