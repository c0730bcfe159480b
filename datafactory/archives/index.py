"""What an archive holds, kept in a file so that it is read again only when it changes.

An index file has copies of annotation files, then the `Index` as MessagePack, then a `_TRAILER`.
"""

import errno
import hashlib
import os
import struct
import tempfile
import threading
import uuid
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import msgspec

from datafactory.archives.members import BLOCK_BYTES, ArchiveError, Member, Span
from datafactory.archives.names import is_archive_name
from datafactory.archives.scanning import Found, Omission, Scan

_VERSION = 1
_TRAILER = struct.Struct("<QII")
"""Where the `Index` begins, `_VERSION`, and the CRC-32 of all before the trailer."""
_ROW = struct.Struct("<qqqBqiI32s")
"""A `Span` with its codec's number, then the container's number, the member's, and its hash."""
_CODECS = ("", "deflate", "bzip2")
_COPIED, _UNREADABLE = -1, -2
_NO_HASH = bytes(32)

Stamp = tuple[int, int, int, int]


class Index(msgspec.Struct):
    """Rows are sorted by folder, and then by name. Paths start below the archive, and go on through nested ones."""

    archive: bytes
    stamp: Stamp
    """The archive's size, modification time, change time and inode."""
    names: bytes
    name_ends: bytes
    rows: bytes
    folders: dict[bytes, tuple[int, int, list[bytes]]]
    """Each one's first row, the row after its last, and its subfolders."""
    containers: list[tuple[Span, ...]]
    problems: dict[int, str]
    """By row, why a member cannot be read."""
    omissions: list[Omission]
    file: bytes = b""
    """Where it is kept."""

    def has_folder(self, path: str) -> bool:
        return os.fsencode(path) in self.folders

    def has(self, path: str) -> bool:
        return self.has_folder(path) or self._search(path) is not None

    def scan(self, folder: str) -> tuple[list[str], list[str]]:
        """The sorted names of its files and of its subfolders."""
        if not self.has_folder(folder):
            raise self._absent(folder)
        first, stop, subfolders = self.folders[os.fsencode(folder)]
        files = sorted(os.fsdecode(self._name(row)) for row in range(first, stop))
        return files, sorted(map(os.fsdecode, subfolders))

    def size_bytes(self, path: str) -> int:
        return _ROW.unpack_from(self.rows, self._row(path) * _ROW.size)[2]

    def sizes_in(self, folder: str, names: Iterable[str]) -> dict[str, int]:
        """Of those of these files that can be read. They should be neighbours in sorted order."""
        first, stop, _ = self.folders[os.fsencode(folder)]
        wanted = {os.fsencode(name): name for name in names}
        start = bisect_left(range(stop), min(wanted, default=b""), first, key=self._name)
        end = bisect_right(range(stop), max(wanted, default=b""), start, key=self._name)
        return {
            name: _ROW.unpack_from(self.rows, row * _ROW.size)[2]
            for row in range(start, end)
            if (name := wanted.get(self._name(row))) and row not in self.problems
        }

    def member(self, path: str) -> Member:
        offset, stored, size, codec, crc, container, number, sha256 = _ROW.unpack_from(
            self.rows, self._row(path) * _ROW.size
        )
        span, archive = Span(offset, stored, size, _CODECS[codec], crc), os.fsdecode(self.archive)
        if container == _COPIED:
            return Member(archive, self.stamp, os.fsdecode(self.file), (span,), number, sha256)
        spans = (*self.containers[container], span)
        return Member(archive, self.stamp, archive, spans, number, None if sha256 == _NO_HASH else sha256)

    def copies_in(self, folder: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        """The name and the content of each file in the folder, with such a suffix, of which the index has a copy."""
        first, stop, _ = self.folders[os.fsencode(folder)]
        with open(self.file, "rb") as file:
            for row in range(first, stop):
                offset, size, _, _, _, container, _, _ = _ROW.unpack_from(self.rows, row * _ROW.size)
                if container == _COPIED and (name := os.fsdecode(self._name(row))).lower().endswith(suffixes):
                    file.seek(offset)
                    yield name, file.read(size)

    def _name(self, row: int) -> bytes:
        start, end = struct.unpack_from("QQ", self.name_ends, 8 * row)
        return self.names[start:end]

    def _search(self, path: str) -> int | None:
        folder, _, name = os.fsencode(path).rpartition(b"/")
        first, stop, _ = self.folders.get(folder, (0, 0, None))
        row = bisect_left(range(stop), name, first, key=self._name)
        return row if row < stop and self._name(row) == name else None

    def _row(self, path: str) -> int:
        if (row := self._search(path)) is None:
            raise self._absent(path)
        if row in self.problems:
            raise ArchiveError(self.problems[row])
        return row

    def _absent(self, path: str) -> OSError:
        for each in self.omissions:
            if not each.name and os.fsencode(f"{path}/").startswith((each.archive + b"/").lstrip(b"/")):
                return ArchiveError(each.reason)
        return FileNotFoundError(
            errno.ENOENT, os.strerror(errno.ENOENT), os.path.join(os.fsdecode(self.archive), path)
        )


_folder: str | None = None
_loaded: dict[str, Index] = {}
_lock = threading.Lock()


def keep_indexes_in(folder: Path) -> None:
    """Say where this process finds and writes index files. Until then, they last only as long as it does."""
    global _folder
    if _folder != str(folder):
        _folder = str(folder)
        _loaded.clear()


def index_of(archive: str, found: os.stat_result) -> Index:
    """`found` is the archive's stat."""
    stamp = _stamp(found)
    if (index := _loaded.get(archive)) and index.stamp == stamp and os.path.exists(index.file):
        return index
    with _lock:
        folder = _folder or _temporary_folder().name
        index = _read(_index_path(folder, archive))
        if not index or index.stamp != stamp:
            if not _is_writable(folder):
                folder = _temporary_folder().name
            index = _write(_index_path(folder, archive), archive, stamp)
        _loaded[archive] = index
    return index


def is_indexed(archive: str) -> bool:
    """Whether `index_of` would not read the archive."""
    stamp = _stamp(os.stat(archive))
    if not ((index := _loaded.get(archive)) and index.stamp == stamp):
        index = _read(_index_path(_folder or _temporary_folder().name, archive))
    if index:
        _loaded[archive] = index
    return bool(index and index.stamp == stamp)


def write_index(archive: str, folder: Path) -> None:
    """For another process to find in the folder."""
    os.makedirs(folder, exist_ok=True)
    _write(_index_path(str(folder), archive), archive, _stamp(os.stat(archive)))


def forget_index(archive: str) -> None:
    if index := _loaded.pop(archive, None):
        Path(os.fsdecode(index.file)).unlink(missing_ok=True)


def stale_indexes(folder: Path) -> list[Path]:
    """The files in a folder of indexes that describe no archive as it is now."""

    def is_current(path: Path) -> bool:
        with suppress(OSError):
            index = _read(str(path))
            return bool(index and path.suffix == ".index" and index.stamp == _stamp(os.stat(index.archive)))
        return False

    return sorted(path for path in folder.glob("*") if not is_current(path))


def _stamp(found: os.stat_result) -> Stamp:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino % 2**63


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="datafactory-")


def _is_writable(folder: str) -> bool:
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.access(folder, os.W_OK)


def _index_path(folder: str, archive: str) -> str:
    return os.path.join(folder, f"{hashlib.sha256(os.fsencode(archive)).hexdigest()[:32]}.index")


def _read(path: str) -> Index | None:
    """None if the file is absent or damaged."""
    with suppress(OSError, ValueError, struct.error), open(path, "rb") as file:
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        start, version, crc = _TRAILER.unpack(file.read())
        if version == _VERSION and start < end and crc == _checksum(file, end):
            file.seek(start)
            index = msgspec.msgpack.decode(file.read(end - start), type=Index)
            index.file = os.fsencode(path)
            return index
    return None


def _write(path: str, archive: str, stamp: Stamp) -> Index:
    draft = Path(f"{path}.{uuid.uuid4().hex}")
    try:
        with open(draft, "xb+") as file:
            index = _from_scan(Scan(archive, stamp[0], file, str(draft.parent)), archive, stamp)
            start = file.tell()
            end = start + file.write(msgspec.msgpack.encode(index))
            file.write(_TRAILER.pack(start, _VERSION, _checksum(file, end)))
        if _stamp(os.stat(archive))[:2] != stamp[:2]:
            raise ArchiveError("the archive is still being written")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    index.file = os.fsencode(path)
    return index


def _checksum(file: BinaryIO, end: int) -> int:
    crc = file.seek(0)
    for at in range(0, end, BLOCK_BYTES):
        crc = zlib.crc32(file.read(min(BLOCK_BYTES, end - at)), crc)
    return crc


def _from_scan(scan: Scan, archive: str, stamp: Stamp) -> Index:
    by_folder: dict[bytes, list[tuple[bytes, Found | str]]] = {b"": []}
    while scan.members:
        path, found = scan.members.popitem()
        folder, _, name = os.fsencode(path).rpartition(b"/")
        by_folder.setdefault(folder, []).append((name, found))
        if is_archive_name(path) and isinstance(found, Found):
            by_folder.setdefault(os.fsencode(path), [])
    names: list[bytes] = []
    rows, problems, containers = bytearray(), {}, dict[tuple[Span, ...], int]()
    folders: dict[bytes, tuple[int, int, list[bytes]]] = {}
    for folder in sorted(by_folder):
        _add_folder(folders, folder, len(names), len(names) + len(by_folder[folder]))
        for name, found in sorted(by_folder.pop(folder), key=lambda each: each[0]):
            if isinstance(found, str):
                problems[len(names)] = found
                rows += _ROW.pack(0, 0, 0, 0, 0, _UNREADABLE, 0, b"")
            else:
                container, span, number, sha256 = found
                place = _COPIED if container is None else containers.setdefault(container, len(containers))
                rows += _ROW.pack(
                    *span[:3], _CODECS.index(span.codec), span.crc, place, number, sha256 or b""
                )
            names.append(name)
    ends = array("Q", accumulate(map(len, names), initial=0)).tobytes()
    index = Index(
        os.fsencode(archive),
        stamp,
        b"".join(names),
        ends,
        bytes(rows),
        folders,
        list(containers),
        problems,
        scan.omissions,
    )
    for folder in folders:  # A nested archive is among its folder's files.
        parent, _, name = folder.rpartition(b"/")
        if folder and not (is_archive_name(path := os.fsdecode(folder)) and index._search(path) is not None):
            folders[parent][2].append(name)
    return index


def _add_folder(
    folders: dict[bytes, tuple[int, int, list[bytes]]], folder: bytes, first: int, stop: int
) -> None:
    """With those above it, which an archive need not list."""
    folders[folder] = first, stop, []
    while folder and (folder := folder.rpartition(b"/")[0]) not in folders:
        folders[folder] = 0, 0, []
