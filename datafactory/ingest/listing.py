"""Turn the config's `sources` into a table with a row for each file, URL or manifest row."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datafactory import archives
from datafactory.config.sources import TableSource
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import printable
from datafactory.ingest.archived.listing import (
    archive_of,
    index_entries,
    numbered_range,
    reads_archives,
    refuse_remote_archive,
    refuse_unreadable_archive,
)
from datafactory.ingest.archived.webdataset import with_sample_columns
from datafactory.ingest.collector import Collector
from datafactory.ingest.folder_listing import FolderListing
from datafactory.ingest.folders import folder_id, folder_ids
from datafactory.ingest.globs import Glob, absolute, has_wildcard
from datafactory.ingest.listed import BATCH_ROWS, Listing
from datafactory.ingest.manifests.files import Start
from datafactory.ingest.manifests.listing import Manifests
from datafactory.ingest.objects import Lookups, walk_objects
from datafactory.ingest.own_output import is_dataset
from datafactory.ingest.spelling import address_of, respell
from datafactory.media.suffixes import LIST_SUFFIXES, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate
from datafactory.text import open_text
from datafactory.urls import public_url, scheme_of

_COMMON_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".jpg", ".png"})


def list_sources(
    entries: Sequence[str | TableSource],
    *,
    base: Path,
    suffixes: frozenset[str],
    exclude: Sequence[str] = (),
    skip_dirs: Sequence[Path] = (),
    dataset_names: Collection[str] = (),
) -> Listing:
    """List files, folders, globs, URLs, `.txt` lists and tables, relative to `base`.

    `suffixes` (such as `.mp4`) picks the files in folders, and `skip_dirs` are never entered. Nor is any dataset
    that datafactory published, and its previews are passed over: see `own_output` for `dataset_names`.
    Raises `ConfigError` for an entry that is missing, unreadable or empty.
    """
    start = os.path.abspath(base)
    if reads_archives(suffixes):
        index_entries((entry for entry in entries if isinstance(entry, str)), start)

    def collect(url_names: dict[str, str]) -> Collector:
        found = Collector(start, exclude, url_names)
        lister = _Lister(entries, start, suffixes, found, skip_dirs, dataset_names)
        for entry in entries:
            if isinstance(entry, TableSource):
                lister.manifests.add(entry)
            else:
                lister.add(entry, _Origin("sources", Start(start, True)))
        return found

    found = collect({})
    if url_names := found.lookalike_urls():  # `exclude` may use these names, so it is applied afresh
        found = collect(url_names)
    return with_sample_columns(found.finish())


class _Origin(NamedTuple):
    """Where an entry is written: the config or a list."""

    label: str
    """For messages."""
    start: Start


class _Lister:
    def __init__(
        self,
        entries: Sequence[str | TableSource],
        base: str,
        suffixes: frozenset[str],
        found: Collector,
        skip_dirs: Sequence[Path],
        dataset_names: Collection[str],
    ) -> None:
        self._folder_listing = partial(FolderListing, found, suffixes, dataset_names, self._add_named_file)
        self._base, self._suffixes, self._found = base, suffixes, found
        self._closed = folder_ids(path for path in skip_dirs if not is_bucket_url(path))
        self._closed_prefixes = tuple(f"{path}/" for path in skip_dirs if is_bucket_url(path))
        self._lookups = Lookups()
        self._lists_read: set[str] = set()
        self.manifests = Manifests(entries, base, suffixes, found, self._lookups, self._closed)

    def add(self, entry: str, origin: _Origin) -> None:
        if not entry.strip() or "\0" in entry:
            raise ConfigError(f"{origin.label}: {entry!r} is not a path or a URL. Correct or remove it.")
        refuse_remote_archive(address_of(entry, origin.start.folder) or entry, origin.label)
        if url := address_of(entry, origin.start.folder):
            self._add_objects(url, origin.label)
            return
        if scheme_of(entry):
            self._found.add(self._found.url(entry.strip(), origin.label))
            return
        path, relative = absolute(entry, origin.start.folder), origin.start.is_relative(entry)
        if not reads_archives(self._suffixes) and (archive := archive_of(path)):
            raise ConfigError(
                f"{origin.label}: these files are not read from archives. Unpack {printable(archive)}."
            )
        if archives.is_dir(path):
            self._add_folder(path, None, f"{origin.label}: the folder {printable(path)}", relative)
        elif archives.exists(path):
            self._add_named_file(path, relative)
        elif has_wildcard(entry) and archives.is_dir((glob := Glob(entry, origin.start.folder)).folder):
            self._add_folder(glob.folder, glob, f"{origin.label}: the pattern {printable(path)}", relative)
        elif (shards := numbered_range(entry)) is not None:
            for shard in shards:
                self.add(shard, origin)
        else:
            refuse_unreadable_archive(path, origin.label)
            raise ConfigError(
                f"{origin.label}: {public_url(printable(path))} does not exist. "
                "Correct the path, or connect its drive."
            )

    def _add_objects(self, url: str, origin: str) -> None:
        """An object, a prefix or a glob."""
        if self._lookups.get(url):
            self._add_named_file(url)
            return
        folder, glob = url.rstrip("/"), None
        if has_wildcard(url) and not locate(folder).is_dir():
            glob = Glob(url, self._base)
            folder = glob.folder
        if f"{folder}/".startswith(self._closed_prefixes):
            raise ConfigError(
                f"{origin}: {url} is where datasets are written. Give `root` a prefix of its own."
            )
        files = self._folder_listing(folder, glob)
        if not files.add_objects(walk_objects(folder, self._closed_prefixes)):
            raise ConfigError(
                f"{origin}: {url} has no source files (such as {_examples(files.suffixes)}). "
                "Correct it. Archives in a bucket are not read: copy those to a disk."
            )

    def _add_named_file(self, path: str, relative: bool = False) -> None:
        suffix = split_suffix(path)[1]
        if suffix not in LIST_SUFFIXES or suffix in self._suffixes:
            self._found.add(
                self._found.bucket_object(path, path, self._lookups.get(path))
                if is_bucket_url(path)
                else self._found.file(self._found.name(path, relative), path, path)
            )
        elif (real := os.path.realpath(path)) not in self._lists_read:
            self._lists_read.add(real)
            origin = _Origin(
                printable(path),
                Start(os.path.dirname(path), not os.path.isabs(self._found.name(path, relative))),
            )
            try:
                if not self.manifests.add_bare(path, origin.start):
                    self._add_list(path, origin)
            except BadInput as error:
                raise ConfigError(str(error)) from None

    def _add_folder(self, folder: str, glob: Glob | None, subject: str, relative: bool) -> None:
        if os.access(folder, os.R_OK) and folder_id(folder) in self._closed:
            raise ConfigError(f"{subject} is where datasets are written. Give `root` a folder of its own.")
        files = self._folder_listing(folder, glob, relative)
        if not files.add_files(self._closed):
            if is_dataset(folder, archives.scan(folder)[0]):
                raise ConfigError(f"{subject} is a dataset that datafactory wrote. List its sources instead.")
            raise ConfigError(
                f"{subject} has no source files (such as {_examples(files.suffixes)}). "
                "Correct the path, or connect its drive."
            )

    def _add_list(self, path: str, origin: _Origin) -> None:
        start, is_empty = origin.start.folder, True
        with open_text(locate(path)) as file:
            entries = (
                (number, line)
                for number, line in enumerate(map(str.strip, file), 1)
                if line
                and (not line.startswith("#") or (line != "#" and archives.exists(absolute(line, start))))
            )
            while batch := list(islice(entries, BATCH_ROWS)):
                is_empty = False
                self._lookups.prefetch(address_of(line, start) or "" for _, line in batch)
                for number, line in batch:
                    if len(line) > 1 and line[0] == line[-1] == '"':  # as Windows' "Copy as path" writes it
                        line = line[1:-1]
                    entry = line.split(" #")[0].rstrip() if scheme_of(line) else respell(line, start)
                    self.add(entry, origin._replace(label=f"{origin.label}, line {number}"))
        if is_empty:
            raise ConfigError(f"{origin.label} lists no sources. Write a path or a URL on each line.")


def _examples(suffixes: frozenset[str]) -> str:
    return ", ".join(sorted(suffixes & _COMMON_SUFFIXES or suffixes))
