"""One pass over an archive and the archives in it, which finds every member and enforces the limits."""

import os
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from datafactory.archives.members import (
    BLOCK_BYTES,
    CUT_SHORT,
    ArchiveError,
    Span,
    Window,
    data_offset,
    expand,
    stream_sha256,
)
from datafactory.archives.names import inner_path, is_archive_name
from datafactory.heartbeat import beat

MOST_LEVELS = 3
FREE_BYTES, MOST_TIMES = 1 << 30, 200
"""An archive may expand to the first, plus its own size times the second."""
SAMPLE_SUFFIXES = (".cls", ".txt", ".json")
"""The members that describe a WebDataset sample."""

_ANNOTATIONS: tuple[str, ...] = (
    *SAMPLE_SUFFIXES,
    ".jsonl",
    ".csv",
    ".tsv",
    ".parquet",
    ".xml",
    ".yaml",
    ".yml",
    ".names",
)
_ANNOTATIONS += (".srt", ".vtt", ".json3", ".textgrid")
_HEADER_BYTES = 1 << 20
_MEMBER_BYTES = 4096  # What even an empty file counts for.
_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_ZIP_CODECS = {zipfile.ZIP_STORED: "", zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bzip2"}
_ZIP_METHODS = {9: "Deflate64", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_LINK, _SPECIAL = "it is a link in an archive, which is not followed", "it is not a regular file"


class Found(NamedTuple):
    """A member that can be read."""

    container: tuple[Span, ...] | None
    """The compressed spans that it lies in. None if `span` is of its copy in the index."""
    span: Span
    number: int
    sha256: bytes | None


class Omission(NamedTuple):
    """What an archive has that no path leads to."""

    archive: bytes
    """The path of a nested archive, or empty for the outermost."""
    name: bytes
    """As it is written there, or empty for whatever the archive holds beyond the members that were found."""
    reason: str
    is_fault: bool = True


class _Place(NamedTuple):
    """Where an archive lies in the outermost one."""

    path: str
    container: tuple[Span, ...]
    offset: int
    level: int


class _TooLarge(Exception):
    pass


class Scan:
    """Reads `archive` when it is made. Annotation files that would be slow to come back to are written to `copies`."""

    def __init__(self, archive: str, size_bytes: int, copies: BinaryIO, temporary_folder: str) -> None:
        self.members: dict[str, Found | str] = {}
        """By path, each file, or why it cannot be read."""
        self.omissions: list[Omission] = []
        self._copies, self._temporary_folder = copies, temporary_folder
        self._allowed_bytes, self._count = FREE_BYTES + MOST_TIMES * size_bytes, 0
        with open(archive, "rb") as file:
            try:
                self._archive(Window(file, 0, size_bytes), size_bytes, archive, _Place("", (), 0, 1))
            except _TooLarge:
                reason = (
                    f"it expands past the limit of {FREE_BYTES >> 30} GiB plus {MOST_TIMES} times its size"
                )
                self.members, self.omissions = {}, [Omission(b"", b"", reason)]

    def _archive(self, file: Any, size_bytes: int, name: str, place: _Place) -> None:
        known = len(self.members)
        try:
            if place.level > MOST_LEVELS:
                raise ArchiveError(f"it is past the limit of {MOST_LEVELS} archives inside one another")
            head = file.peek(tarfile.BLOCKSIZE)
            codec = next((codec for magic, codec in _COMPRESSIONS.items() if head.startswith(magic)), None)
            if head[257:262] == b"ustar":
                self._tar(file, size_bytes, place)
            elif codec:
                span = Span(0, size_bytes, -1, codec)
                container = (*place.container, span._replace(offset=place.offset))
                self._tar(expand(file, span), None, place._replace(container=container, offset=0))
            elif head.startswith(b"PK") or name.lower().endswith(".zip"):
                self._zip(file, size_bytes, place)
            else:
                self._tar(file, size_bytes, place)
        except ArchiveError as error:
            # Only a checksum at the end of a compressed stream shows that some byte before it was wrong.
            while error.strerror != CUT_SHORT and len(self.members) > known:
                self.members.popitem()
            self.omissions.append(Omission(os.fsencode(place.path), b"", str(error.strerror)))

    def _tar(self, file: Any, size_bytes: int | None, place: _Place) -> None:
        for info in self._tar_headers(file):
            if info.isdir():
                self._charge(0)
                continue
            self._charge(info.size)
            if info.isreg() and size_bytes is not None and info.offset_data + info.size > size_bytes:
                raise ArchiveError(CUT_SHORT)
            if not (path := self._path(info.name, place)):
                continue
            if info.islnk():
                self.members[path] = self._linked(info.linkname, place)
            elif info.issparse():
                self.members[path] = "it is a sparse file in an archive, which is not read"
            elif not info.isreg():
                self.members[path] = _LINK if info.issym() else _SPECIAL
            else:
                is_sample = path.lower().endswith(SAMPLE_SUFFIXES)
                self._file(file, path, Span(info.offset_data, info.size, info.size), place, is_sample)

    def _tar_headers(self, file: Any) -> Iterator[tarfile.TarInfo]:
        """Also those of tars that were joined end to end. `tarfile` alone takes a damaged header for the end."""
        headers = _Headers(file)
        while True:
            is_first = file.tell() == 0
            try:
                with tarfile.TarFile(fileobj=headers) as tar:  # type: ignore[arg-type]
                    while info := tar.next():
                        tar.members.clear()  # type: ignore[attr-defined]
                        if info.size < 0:
                            raise ValueError
                        is_first = False
                        yield info
                is_end = headers.last == bytes(tarfile.BLOCKSIZE)
            except (tarfile.TarError, ValueError, IndexError, RecursionError):
                is_end = False
            if not is_end:
                if is_first:
                    raise ArchiveError("it is not a zip or tar file")
                raise ArchiveError(
                    "the archive is damaged: a header is not valid" if file.peek(1) else CUT_SHORT
                )
            while (block := file.peek(1 << 16)) and (zeros := len(block) - len(block.lstrip(b"\0"))):
                self._charge(len(file.read(zeros)))
            if not block:
                return

    def _linked(self, target: str, place: _Place) -> Found | str:
        """A hard link is how tar writes a file's second name."""
        try:
            return self.members[f"{place.path}/{inner_path(target)}".lstrip("/")]
        except (KeyError, ValueError):
            return _LINK

    def _zip(self, file: Any, size_bytes: int, place: _Place) -> None:
        if file.seekable():
            self._zip_entries(file, size_bytes, place)
            return
        with tempfile.TemporaryFile(dir=self._temporary_folder) as copy:  # Its directory is at its end.
            while block := file.read(BLOCK_BYTES):
                copy.write(block)
            self._zip_entries(Window(copy, 0, size_bytes), size_bytes, place)

    def _zip_entries(self, file: Any, size_bytes: int, place: _Place) -> None:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ArchiveError(f"it is not a whole zip file ({error})") from None
        for entry in entries:
            self._charge(max(entry.file_size, entry.compress_size))
        for entry in entries:
            written = _zip_name(entry)
            if written.endswith("/") or not (path := self._path(written, place)):
                continue
            if problem := _zip_problem(entry, size_bytes):
                self.members[path] = problem
                continue
            codec = _ZIP_CODECS[entry.compress_type]
            span = Span(entry.header_offset, entry.compress_size, entry.file_size, codec, entry.CRC)
            try:
                self._file(file, path, span, place, is_sample=False)
            except ArchiveError as error:
                self.members[path] = str(error.strerror)

    def _path(self, written: str, place: _Place) -> str | None:
        """A member's path from the outermost archive. Of those with one name the last counts, as in unpacking."""
        try:
            path = f"{place.path}/{inner_path(written)}".lstrip("/")
        except ValueError as error:
            self.omissions.append(Omission(os.fsencode(place.path), os.fsencode(written), str(error)))
            return None
        if self.members.pop(path, None):
            reason = "a later member of the archive has the same name"
            self.omissions.append(Omission(os.fsencode(place.path), os.fsencode(written), reason, False))
            for inner in (
                [each for each in self.members if each.startswith(f"{path}/")]
                if is_archive_name(path)
                else ()
            ):
                del self.members[inner]
        return path

    def _file(self, file: Any, path: str, span: Span, place: _Place, is_sample: bool) -> None:
        """`span` is within `file`, the archive at `place`."""
        self._count += 1
        found = Found(place.container, span._replace(offset=place.offset + span.offset), self._count, None)
        if is_archive_name(path):
            self._nested(file, path, span, place)
        elif is_sample or (place.container and path.lower().endswith(_ANNOTATIONS)):
            copy = Span(self._copies.tell(), span.size_bytes, span.size_bytes)
            found = Found(None, copy, self._count, stream_sha256(expand(file, span), self._copies))
        elif place.container:
            found = found._replace(sha256=stream_sha256(expand(file, span)))
        self.members[path] = found

    def _nested(self, file: Any, path: str, span: Span, place: _Place) -> None:
        if span.codec:
            container = (*place.container, span._replace(offset=place.offset + span.offset))
            inner: Any = expand(file, span)
            self._archive(inner, span.size_bytes, path, _Place(path, container, 0, place.level + 1))
            return
        offset = data_offset(file, span)
        plain = Span(offset, span.size_bytes, span.size_bytes)
        inner = Window(file, offset, span.size_bytes) if file.seekable() else expand(file, plain)
        self._archive(
            inner,
            span.size_bytes,
            path,
            _Place(path, place.container, place.offset + offset, place.level + 1),
        )

    def _charge(self, size_bytes: int) -> None:
        beat()
        self._allowed_bytes -= max(size_bytes, _MEMBER_BYTES)
        if self._allowed_bytes < 0:
            raise _TooLarge


class _Headers:
    """What `tarfile` reads through. It would take in a header of any stated size."""

    def __init__(self, file: Any) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.last = b""

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _HEADER_BYTES:
            raise ArchiveError(f"a member's header is past the limit of {_HEADER_BYTES >> 20} MiB")
        self.last = self._file.read(count)
        return self.last


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """A name that is not marked as UTF-8 keeps its bytes, as it would on the disk: macOS does not mark its own."""
    name = entry.orig_filename
    if not entry.flag_bits & _UTF8_NAME:
        name = os.fsdecode(name.encode("cp437"))
    return name.replace("\\", "/")


def _zip_problem(entry: zipfile.ZipInfo, archive_bytes: int) -> str | None:
    mode, method = entry.external_attr >> 16, entry.compress_type
    if entry.flag_bits & _ENCRYPTED:
        return "it is encrypted; unpack the archive with its password"
    if stat.S_ISLNK(mode):
        return _LINK
    if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
        return _SPECIAL
    if method not in _ZIP_CODECS:
        name = _ZIP_METHODS.get(method, f"method {method}")
        return f"it is compressed with {name}, which is not read; unpack the archive"
    if not 0 <= entry.header_offset <= archive_bytes - entry.compress_size or (
        method == zipfile.ZIP_STORED and entry.compress_size != entry.file_size
    ):
        return "the archive is damaged, or is one part of a split zip file"
    return None
