"""Which archives a listing enters, and the rows for what they hold that cannot be read."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, takewhile

from datafactory import archives
from datafactory.archives.names import ARCHIVE_IN_PATH
from datafactory.archives.scanning import Omission
from datafactory.catalog.reasons import Reason
from datafactory.errors import ConfigError
from datafactory.formatting import printable
from datafactory.ingest.archived.indexing import index_ahead
from datafactory.ingest.collector import Collector
from datafactory.ingest.folders import Folder, FolderId, holds_file
from datafactory.ingest.globs import Glob, absolute
from datafactory.ingest.listed import Listed
from datafactory.ingest.own_output import is_dataset, is_preview
from datafactory.media.suffixes import IMAGE_SUFFIXES, is_hidden, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.urls import file_name, public_url, scheme_of

_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")


def reads_archives(suffixes: Collection[str]) -> bool:
    """Not in a search for computational sequences alone, whose readers need files on a disk."""
    return ".csd" not in suffixes or not IMAGE_SUFFIXES.isdisjoint(suffixes)


def archive_of(path: str) -> str | None:
    """The archive on the disk that a path is, or leads into."""
    return next(
        filter(os.path.isfile, (path[: match.end()] for match in ARCHIVE_IN_PATH.finditer(path))), None
    )


def numbered_range(entry: str) -> Iterator[str] | None:
    """The shards that WebDataset's `train-{0000..0146}.tar` stands for."""
    if not (match := _RANGE.search(entry)) or int(match[1]) > int(match[2]):
        return None
    numbers = range(int(match[1]), int(match[2]) + 1)
    return (f"{entry[: match.start()]}{number:0{len(match[1])}}{entry[match.end() :]}" for number in numbers)


def index_entries(entries: Iterable[str], start: str) -> None:
    """Index the archives that these entries name, all at once."""
    named = (
        takewhile(bool, (archive_of(absolute(each, start)) for each in numbered_range(entry) or [entry]))
        for entry in entries
        if not scheme_of(entry)
    )
    index_ahead(dict.fromkeys(filter(None, chain.from_iterable(named))))


def refuse_remote_archive(entry: str, origin: str) -> None:
    if scheme_of(entry) and archives.is_archive_name(entry if is_bucket_url(entry) else file_name(entry)):
        raise ConfigError(
            f"{origin}: {public_url(entry)} is an archive, and those are read only from a disk. "
            "Download it, and list the file."
        )


def refuse_unreadable_archive(path: str, origin: str) -> None:
    """Say why a path is not found, if its archive is to blame."""
    try:
        archives.stat(path)
    except OSError as error:
        if not isinstance(error, FileNotFoundError) and (archive := archive_of(path)):
            raise ConfigError(f"{origin}: cannot read {printable(archive)}: {error.strerror}.") from None


class ArchiveListing:
    """The archives under one listed folder or glob.

    An archive beside loose sources is most often the download that they were unpacked from, so it is not entered
    unless the glob names it. "Beside" is anywhere under the listed folder, or in the archive that holds it.
    """

    def __init__(
        self,
        found: Collector,
        suffixes: frozenset[str],
        top: str,
        glob: Glob | None,
        relative: bool,
        closed: frozenset[FolderId],
    ) -> None:
        self._found, self._suffixes, self._top, self._glob = found, suffixes, top, glob
        self._relative, self._closed = relative, closed
        self._entered: dict[str, None] = {}
        self._has_loose: dict[str, bool] = {}

    def to_enter(self, folder: Folder, names: list[str], unfinished: Collection[str]) -> dict[str, None]:
        """Those of a folder's files that are to be walked as folders."""
        chosen: dict[str, None] = {}
        for name in filter(archives.is_archive_name, names):
            path = os.path.join(folder.path, name)
            if is_hidden(name) or name in unfinished or not self._is_wanted(folder, name):
                continue
            if not self._found.excluded(path, self._top) and archives.is_file(path):
                chosen[name] = self._entered[path] = None
        index_ahead(filter(os.path.isfile, (os.path.join(folder.path, name) for name in chosen)))
        return chosen

    def rows_in(self, folder: Folder, names: list[str], shown: str) -> dict[str, Listed]:
        """If the folder is in an archive, the rows of its readable files, as `Collector.file` would make them singly."""
        if not (inside := archives.find(folder.path)):
            return {}
        index, folders, rows = inside[0], tuple(map(printable, folder.parts)), {}
        for name, size_bytes in index.sizes_in(inside[1], names).items():
            if not self._found.excluded(path := f"{folder.path}{os.sep}{name}", self._top):
                rows[name] = Listed(
                    shown + printable(name), path, None, size_bytes, *index.stamp[1:], folders
                )
        return rows

    def omitted(self) -> list[Listed]:
        """After the walk, a row for each damaged archive, and for each source that has no usable name."""
        above = (self._top[: match.end()] for match in ARCHIVE_IN_PATH.finditer(self._top))
        rows = []
        for archive in chain(filter(archives.is_file, above), self._entered):
            if inside := archives.find(archive):
                own = (each for each in inside[0].omissions if os.fsdecode(each.archive) == inside[1])
                rows += [row for each in own if (row := self._row(archive, each))]
        return rows

    def _row(self, archive: str, omission: Omission) -> Listed | None:
        shown, written = self._found.name(archive, self._relative), os.fsdecode(omission.name)
        if not written:
            if reason := self._found.excluded(archive, min(archive, self._top, key=len)):
                return Listed(shown, problem=reason, skipped=Reason.EXCLUDED)
            return Listed(shown, problem=printable(omission.reason))
        path, name = f"{archive}/{written}", f"{shown}/{printable(written)}".replace("\0", "\\0")
        is_source = split_suffix(written)[1] in self._suffixes or archives.is_archive_name(written)
        if not (is_source and path.startswith(os.path.join(self._top, ""))):
            return None
        if not omission.is_fault:
            return Listed(f"{name} (replaced)", problem=omission.reason, skipped=Reason.LISTED_ALREADY)
        if reason := self._found.excluded(path, self._top):
            return Listed(name, problem=reason, skipped=Reason.EXCLUDED)
        return Listed(name, problem=omission.reason)

    def _is_wanted(self, folder: Folder, name: str) -> bool:
        if self._glob and not self._glob.may_enter(len(folder.parts), name):
            return False
        scope = self._scope(folder)
        if (
            self._glob
            and (is_asked := self._glob.asks_for(name)) is not None
            and (is_asked or not scope.parts)
        ):
            return is_asked
        if scope.path not in self._has_loose:
            self._has_loose[scope.path] = holds_file(
                scope.path, self._closed, lambda inner, names: self._has_source(scope, inner, names)
            )
        return not self._has_loose[scope.path]

    def _scope(self, folder: Folder) -> Folder:
        """The innermost archive that was entered on the way to the folder, or else the listed folder."""
        while folder.parts and folder.path not in self._entered:
            folder = Folder(os.path.dirname(folder.path), folder.parts[:-1])
        return folder

    def _has_source(self, scope: Folder, folder: Folder, names: list[str]) -> bool | None:
        if is_dataset(folder.path, names):
            return None
        below = "".join(f"{part}/" for part in (*scope.parts, *folder.parts))
        paths = (
            os.path.join(folder.path, name)
            for name in names
            if split_suffix(name)[1] in self._suffixes
            and name[0] != "."
            and (not self._glob or self._glob.matches(below + name))
        )
        return any(not (os.path.isfile(path) and is_preview(path, os.path.getsize(path))) for path in paths)
