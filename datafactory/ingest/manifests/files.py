"""From a manifest's paths and URLs to rows of a listing. Each folder is read once, and each file looked at once."""

import os
import re
import stat
from array import array
from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog.columns import Column, equals, find_values, mask, update, whole
from datafactory.errors import BadInput
from datafactory.formatting import printable, some
from datafactory.ingest.archived.listing import ArchiveListing
from datafactory.ingest.collector import Collector
from datafactory.ingest.folders import Choice, Folder, FolderId, walk
from datafactory.ingest.globs import absolute
from datafactory.ingest.listed import BATCH_ROWS, INODE_MASK, SCHEMA, Listed, Listing
from datafactory.ingest.objects import Lookups, walk_objects
from datafactory.ingest.spelling import address_of, respell
from datafactory.ingest.tables.column_types import NO_TEXT
from datafactory.ingest.tables.reshaping import fill_template
from datafactory.ingest.tables.table import Table
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.urls import MAY_HOLD_SECRETS, scheme_of

_WILDCARD_FOLDERS = re.compile(r"(|.*?/)((?:\*\*?/)+)(.*)", re.DOTALL)
_STAT_COLUMNS = ("bytes", "mtime_ns", "ctime_ns", "inode")
_stat_fields = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino", "st_mode")


class Start(NamedTuple):
    """Where relative paths begin."""

    folder: str
    moves_with_project: bool

    def is_relative(self, written: str) -> bool:
        """Whether the path is reached from the project by relative paths alone."""
        return self.moves_with_project and not os.path.isabs(os.path.expanduser(written))


def files_under(
    folder: str,
    depth: int | None,
    closed: frozenset[FolderId] = frozenset(),
    packed: ArchiveListing | None = None,
) -> Iterator[str]:
    """The paths from a folder or a bucket's prefix to its files, through at most `depth` folders.

    `packed` chooses the archives that count as folders.
    """

    def choose(inner: Folder, names: list[str]) -> Choice:
        may_descend = depth is None or len(inner.parts) < depth
        return Choice(names, False, list(packed.to_enter(inner, names, ())) if packed and may_descend else ())

    if is_bucket_url(folder):
        for address, folders, _ in walk_objects(folder, ()):
            if depth is None or len(folders) <= depth:
                yield address[len(folder) + 1 :]
    elif archives.is_dir(folder):
        for inner, names in walk(
            folder,
            closed,
            lambda each: depth is None or len(each.parts) <= depth,
            choose,
        ):
            prefix = "".join(f"{part}/" for part in inner.parts)
            yield from (prefix + name for name in names if not name.startswith("._"))


def _folders_and_names(paths: Column) -> tuple[pa.Array, pa.Array]:
    """Each path's folder with its last slash, which may be empty, and the rest."""
    pairs = whole(
        pc.split_pattern(pc.binary_join_element_wise("/", paths, ""), "/", max_splits=1, reverse=True)
    )
    folders = pc.binary_join_element_wise(pc.list_element(pairs, 0), "", "/")
    return pc.utf8_slice_codeunits(folders, 1), pc.list_element(pairs, 1)


class Finder:
    """Finds the files and URLs that rows name. `found` names and excludes them."""

    def __init__(
        self, found: Collector, suffixes: frozenset[str], lookups: Lookups, closed: frozenset[FolderId]
    ) -> None:
        self._found, self._suffixes, self._lookups, self._closed = found, suffixes, lookups, closed

    def rows(self, table: Table, locations: Column, start: Start, template: str = "") -> pa.Table:
        """A row of a listing for each row of the table. `locations` are their paths and URLs, from `template`."""
        encoded = whole(locations).dictionary_encode()
        written, numbers = encoded.dictionary, encoded.indices.to_numpy()
        if len(written) < len(numbers):  # Values are numbered in the order in which they first occur.
            table = table.take(np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)))
        if "*" in template:
            paths, reasons = self._match(table, template, start)
            rows = self._distinct_rows(table, pc.coalesce(paths, written), start)
            unclear = mask(reasons.is_valid()) & equals(rows["status"], "failed")
            rows = update(rows, np.flatnonzero(unclear), reason=reasons.filter(unclear))
        else:
            rows = self._distinct_rows(table, written, start)
        return rows if len(written) == len(numbers) else rows.take(numbers)

    def _match(self, table: Table, template: str, start: Start) -> tuple[pa.Array, pa.Array]:
        """For a template with wildcards, each row's path or null, and why it has none if there are several."""
        any_suffix = template.endswith(".*")
        fixed = template.removesuffix(".*")
        parts = _WILDCARD_FOLDERS.fullmatch(fixed)
        head, wildcards, tail = parts.groups() if parts else ("", "", fixed)
        if "*" in head + tail:
            raise BadInput(
                f"path: in {template!r}, * can stand for a suffix, or for whole folders in one place."
            )
        heads, tails = (whole(fill_template(table, each)) for each in (head, tail))
        if not wildcards:
            heads, tails = _folders_and_names(tails)
        wanted = pc.binary_join_element_wise(heads, _composed(tails), "\0")
        depths = sorted(pc.unique(pc.count_substring(tails, "/")).drop_null().to_pylist())
        skipped = None if "**" in wildcards else wildcards.count("/")
        keys, paths = self._index(
            pc.unique(heads).drop_null().to_pylist(), start, skipped, depths, any_suffix
        )
        encoded = keys.dictionary_encode()
        numbers = encoded.indices.to_numpy()
        counts = np.append(np.bincount(numbers), 0)
        matches = find_values(wanted, encoded.dictionary)
        path_of = np.zeros(len(counts), np.intp)
        path_of[numbers] = np.arange(len(numbers))
        several: dict[int, list[str]] = {}
        for at in np.flatnonzero(counts[numbers] > 1).tolist():
            several.setdefault(numbers[at], []).append(paths[at].as_py())
        reasons = pa.array(
            [f"could be {some(names, 3, ' or ')}. Remove all but one" for names in several.values()],
            pa.string(),
        )
        return (
            paths.take(pa.array(path_of[matches], mask=counts[matches] != 1)),
            reasons.take(pc.index_in(pa.array(matches), pa.array(list(several), pa.int64()))),
        )

    def _index(
        self, heads: list[str], start: Start, skipped: int | None, depths: list[int], any_suffix: bool
    ) -> tuple[pa.Array, pa.Array]:
        """What a row must hold to match each file under these folders, and the file's path."""
        pieces = [pa.table({name: pa.array([], pa.string()) for name in ("head", "file")})]
        for head in heads:
            folder = address_of(head or ".", start.folder) or absolute(
                respell(head, start.folder), start.folder
            )
            depth = None if skipped is None else skipped + max(depths, default=0)
            folder = folder.rstrip("/") or "/"
            packed = ArchiveListing(self._found, self._suffixes, folder, None, False, self._closed)
            files = pa.array(map(printable, files_under(folder, depth, self._closed, packed)), pa.string())
            pieces.append(pa.table({"head": pa.repeat(head, len(files)), "file": files}))
        table = pa.concat_tables(pieces)
        stems = table["file"]
        if any_suffix:
            halves = pc.split_pattern(
                pc.binary_join_element_wise(".", stems, ""), ".", max_splits=1, reverse=True
            )
            usable = pc.is_in(
                pc.ascii_lower(pc.list_element(halves, 1)), pa.array(each[1:] for each in self._suffixes)
            )
            table, stems = (
                table.filter(usable),
                pc.utf8_slice_codeunits(pc.list_element(halves.filter(usable), 0), 1),
            )
        stems = _composed(stems)
        keys, paths, levels = [], [], pc.count_substring(stems, "/").to_numpy()
        for depth in depths:
            fits = levels >= depth if skipped is None else levels == skipped + depth
            tails = stems.filter(fits)
            if skipped != 0:
                tails = pc.struct_field(
                    pc.extract_regex(tails, rf"(?:^|/)(?P<tail>(?:[^/]*/){{{depth}}}[^/]*)$"), [0]
                )
            heads_here = table["head"].filter(fits)
            keys += pc.binary_join_element_wise(heads_here, tails, "\0").chunks
            paths += pc.binary_join_element_wise(heads_here, table["file"].filter(fits), "").chunks
        return whole(pa.chunked_array(keys, pa.string())), whole(pa.chunked_array(paths, pa.string()))

    def _distinct_rows(self, table: Table, written: pa.Array, start: Start) -> pa.Table:
        batches = []
        for first in range(0, len(written), 4 * BATCH_ROWS):
            some_written = written[first : first + 4 * BATCH_ROWS]
            rows, is_done = self._ordinary(some_written, start)
            if len(rest := np.flatnonzero(~is_done)):
                texts = some_written.take(rest).to_pylist()
                self._lookups.prefetch(address_of(text, start.folder) or "" for text in texts)
                places = (table.where(first + at) for at in rest.tolist())
                listed = Listing.of(map(self._row, texts, repeat(start), places)).table
                rows = update(rows, rest, **{name: listed[name] for name in SCHEMA.names})
            batches.append(rows)
        return pa.concat_tables(batches)

    def _row(self, written: str, start: Start, origin: str) -> Listed:
        found, folder = self._found, start.folder
        if address := address_of(written, folder):
            listed = folder if address.startswith(folder) else address
            return found.bucket_object(address, listed, self._lookups.get(address))
        if scheme_of(written):
            return found.url(written, origin)
        path = absolute(respell(written, folder), folder)
        row = found.file(
            found.name(path, start.is_relative(written)), path, folder if path.startswith(folder) else path
        )
        if row.problem or os.access(path, os.R_OK) or not os.path.exists(path):
            return row
        return msgspec.structs.replace(row, problem="cannot open the file: Permission denied")

    def _ordinary(self, written: pa.Array, start: Start) -> tuple[pa.Table, np.ndarray]:
        """What `_row` gives, on whole columns, and the rows that this is right for: most files and URLs."""
        count, found = len(written), self._found
        is_url = mask(pc.match_substring(written, "://"))
        is_done = np.zeros(count, bool)
        columns: dict[str, Any] = {"source": written, "status": pa.repeat("stored", count)}
        stats = np.zeros((count, len(_STAT_COLUMNS) + 1), np.int64)
        if is_url.any() and found.takes_urls_as_they_are:
            is_done = mask(pc.match_substring_regex(written, "^https?://"))
            is_done &= ~mask(pc.match_substring_regex(written, MAY_HOLD_SECRETS))
            columns["url"] = pc.if_else(is_done, written, NO_TEXT)
        if not is_url.all() and not is_bucket_url(start.folder):
            folders, names = _folders_and_names(pc.if_else(is_url, "", written))
            encoded = folders.dictionary_encode()
            prefixes, shown = [], []
            for folder in encoded.dictionary.to_pylist():
                path = absolute(f"{folder}_", start.folder)
                prefixes.append(os.fsencode(path[:-1]))
                shown.append(found.name(path, start.is_relative(folder))[:-1])
            paths = pc.binary_join_element_wise(
                pa.array(prefixes).take(encoded.indices), names.cast(pa.binary()), b""
            )
            stats = _stat_all(pc.if_else(is_url, b"", paths).to_pylist())
            is_file = (stats[:, -1] & 0o170000 == stat.S_IFREG) & ~mask(pc.starts_with(written, "~"))
            for at in np.flatnonzero(is_file & (stats[:, -1] & 0o444 != 0o444)).tolist():
                is_file[at] = os.access(paths[at].as_py(), os.R_OK)
            if found.has_exclusions:
                for at, path in enumerate(map(os.fsdecode, paths.to_pylist())):
                    if is_file[at] and found.excluded(
                        path, start.folder if path.startswith(start.folder) else path
                    ):
                        is_file[at] = False
            named = pc.binary_join_element_wise(pa.array(shown).take(encoded.indices), names, "")
            columns["source"] = pc.if_else(is_file, named, written)
            columns["path"] = pc.if_else(is_file, paths, pa.scalar(None, pa.binary()))
            is_done |= is_file
        columns |= {name: np.ascontiguousarray(stats[:, at]) for at, name in enumerate(_STAT_COLUMNS)}
        arrays = [
            columns[each.name] if each.name in columns else pa.nulls(count, each.type) for each in SCHEMA
        ]
        return pa.table(arrays, schema=SCHEMA), is_done


def _composed(texts: Column) -> Any:
    """One spelling for accents, which macOS writes in two parts."""
    return (
        texts if pc.all(pc.string_is_ascii(texts), min_count=0).as_py() else pc.utf8_normalize(texts, "NFC")
    )


def _stat_all(paths: list[bytes]) -> np.ndarray:
    """`_STAT_COLUMNS` and the mode of each path, or zeros."""
    values = array("q")
    for path in paths:
        try:
            size, modified, changed, inode, mode = _stat_fields(os.stat(path))
            values.fromlist([size, modified, changed, inode & INODE_MASK, mode])
        except (OSError, OverflowError):
            values.fromlist([0] * 5)
    return np.frombuffer(values, np.int64).reshape(-1, 5)
