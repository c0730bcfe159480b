"""Whether the sources of a published version still hold the same bytes."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from datafactory import archives
from datafactory.archives.members import MemberPath, member_sha256
from datafactory.errors import ConfigError
from datafactory.formats.checks import AuditFailed, run_check
from datafactory.formatting import some
from datafactory.ingest.hashing import correct_hashes
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.errors import BucketError
from datafactory.storage.bucket.transfers import Copies
from datafactory.storage.files import sha256_of_each, walk_files
from datafactory.storage.layout import SOURCES, Layout, downloads_of
from datafactory.storage.receipt import Check
from datafactory.storage.threads import concurrently

_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


def sources_intact(folder: Path, base: Path) -> Check:
    return run_check("sources_intact", lambda: _hash_sources(folder, base))


class SourceFiles:
    """Where the sources of a staged or published folder may be now. Their stored names are not quite paths."""

    def __init__(self, folder: Path, base: Path) -> None:
        self._downloads, self._base = downloads_of(folder), base
        archives.keep_indexes_in(Layout(self._downloads.parents[1]).archives)

    def candidates(self, name: str, url: str | None, size_bytes: int) -> list[str]:
        """A download goes by its size, since the stored URL lacks its secrets."""
        if url and is_bucket_url(url):
            return self._copy_of(url)
        if url:
            return self._downloads_by_size[size_bytes]
        unescaped = _ESCAPED_BYTE.sub(lambda byte: os.fsdecode(bytes.fromhex(byte[1])), name)
        paths = [os.path.normpath(os.path.join(self._base, each)) for each in {name, unescaped}]
        return [archives.located(path) for path in paths if archives.is_file(path)]

    def reading_order(self, name: str) -> tuple[str, int]:
        """A key to sort sources by, so that reading them takes one pass over each archive."""
        return min(map(archives.reading_order, self.candidates(name, None, 0)), default=("", 0))

    def _copy_of(self, url: str) -> list[str]:
        """Whoever may read a dataset need not be allowed to read its sources."""
        copies = Copies(self._downloads)
        with suppress(BucketError, ConfigError):
            if not copies.last(url) and (stat := objects.head(url)):
                copies.fetch(url, stat.etag, stat.st_size)
        return [str(copy)] if (copy := copies.last(url)) else []

    @cached_property
    def _downloads_by_size(self) -> dict[int, list[str]]:
        by_size = defaultdict(list)
        for name, stat in walk_files(self._downloads) if self._downloads.exists() else ():
            by_size[stat.st_size].append(os.path.join(self._downloads, name))
        return by_size


def _hash_object(url: str) -> str | None:
    try:
        return objects.sha256(url)
    except FileNotFoundError:
        return None


def _hash_member(path: MemberPath) -> str:
    try:
        return member_sha256(path).hex()
    except archives.ArchiveError:
        return "damaged"


def _hash_sources(folder: Path, base: Path) -> str:
    files = SourceFiles(folder, base)
    columns = pq.ParquetFile(folder / SOURCES).read(["source", "url", "bytes", "sha256"]).to_pydict()
    hashed = [row for row in dict.fromkeys(zip(*columns.values(), strict=True)) if row[3]]
    urls = list({url for _, url, _, _ in hashed if is_bucket_url(url)})
    in_buckets = dict(zip(urls, concurrently(_hash_object, urls), strict=True))
    copies = [[] if url in in_buckets else files.candidates(name, url, size) for name, url, size, _ in hashed]
    sizes = {path: row[2] for row, paths in zip(hashed, copies, strict=True) for path in paths}
    members = sorted((path for path in sizes if isinstance(path, MemberPath)), key=archives.reading_order)
    on_disk = sha256_of_each({path: size for path, size in sizes.items() if not isinstance(path, MemberPath)})
    on_disk.update(zip(members, map(_hash_member, members), strict=True))
    correct_hashes(Layout(downloads_of(folder).parents[1]), on_disk)
    problems = []
    for (name, url, _, sha256), paths in zip(hashed, copies, strict=True):
        if sha256 not in (found := [in_buckets.get(url), *map(on_disk.get, paths)]):
            problems.append(f"{name} has {'changed' if any(found) else 'vanished'}")
    if problems:
        raise AuditFailed(some(problems, 20))
    return f"{len(hashed):,} sources have their recorded hash"
