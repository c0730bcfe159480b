"""Reading one member of an archive from its known place. Workers load this, so it stays light."""

import bz2
import errno
import gzip
import hashlib
import io
import lzma
import os
import shutil
import struct
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple, Self, cast

from datafactory.heartbeat import beat

BLOCK_BYTES = 1 << 20
CUT_SHORT = "the archive is cut short"
_IN_MEMORY_BYTES = 16 << 20
_ZIP_HEADER = struct.Struct("<4s22xHH")


class ArchiveError(OSError):
    """An archive, or one of its members, cannot be read. `strerror` says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.EIO, reason)


class Span(NamedTuple):
    """Some bytes of a file, and how they expand."""

    offset: int
    stored_bytes: int
    size_bytes: int
    """Once expanded, or -1 if only reading tells."""
    codec: str = ""
    crc: int = -1
    """Given for an entry of a zip file, whose `offset` is that of its header."""


class Member(NamedTuple):
    """Where a member is."""

    archive: str
    """The outermost, which is on the disk."""
    stamp: tuple[int, int, int, int]
    """The archive's size, modification time, change time and inode."""
    file: str
    """What `spans` start from: the archive, or its index if that has a copy."""
    spans: tuple[Span, ...]
    """Each lies in what the one before it expands to, and the last is the member."""
    number: int
    """Its place in one pass over the archive."""
    sha256: bytes | None
    """Known if indexing had to read it."""


class MemberPath(str):
    """A member's path, which takes its place in the archive along to a worker."""

    member: Member
    copy: str | None = None
    """A file that has its content for the moment."""
    problem: str | None = None
    """Why no `copy` could be made."""

    def __new__(cls, path: str, member: Member) -> Self:
        self = super().__new__(cls, path)
        self.member = member
        return self

    def __getnewargs__(self) -> Any:
        return str(self), self.member

    def on_disk(self) -> str | None:
        """Its `copy`, for as long as that is there."""
        return self.copy if self.copy and not self.problem and os.path.exists(self.copy) else None

    @property
    def order(self) -> tuple[str, int]:
        return self.member.archive, self.member.number

    @property
    def needs_copy(self) -> bool:
        """Whether each opening would otherwise expand much of the archive."""
        *outer, own = self.member.spans
        return bool(outer) or (bool(own.codec) and own.size_bytes > _IN_MEMORY_BYTES)


class Window(io.RawIOBase):
    """A range of a seekable file, with a position of its own."""

    def __init__(self, file: Any, offset: int, size_bytes: int, owns_file: bool = False) -> None:
        self._file, self._offset, self._size, self._owns_file = file, offset, size_bytes, owns_file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, count: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        count = left if count < 0 else min(count, left)
        self._file.seek(self._offset + self._position)
        data = self._file.read(count) if count else b""
        if len(data) < count:
            raise ArchiveError(CUT_SHORT)
        self._position += count
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def peek(self, count: int) -> bytes:
        data = self.read(count)
        self._position -= len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
        super().close()


class Stream(io.RawIOBase):
    """Bytes that can only be read forwards. They must have the size and the checksum that are given."""

    def __init__(self, read: Callable[[int], bytes], size_bytes: int = -1, crc: int = -1) -> None:
        self._read, self._size, self._wanted_crc = read, size_bytes, crc
        self._position = self._crc = 0
        self._peeked = b""

    def readable(self) -> bool:
        return True

    def read(self, count: int = -1) -> bytes:
        if count < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        data, self._peeked = self._peeked[:count], self._peeked[count:]
        while len(data) < count and (more := self._next(count - len(data))):
            data += more
        return data

    def peek(self, count: int) -> bytes:
        data = self.read(count)
        self._peeked = data + self._peeked
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or offset < self.tell():
            raise ArchiveError("the archive is damaged: its members overlap")
        while offset > self.tell():
            beat()
            if not self.read(min(offset - self.tell(), BLOCK_BYTES)):
                raise ArchiveError(CUT_SHORT)
        return offset

    def tell(self) -> int:
        return self._position - len(self._peeked)

    def _next(self, count: int) -> bytes:
        if self._size >= 0 and not (count := min(count, self._size - self._position)):
            return b""
        try:
            data = self._read(count)
        except EOFError:
            raise ArchiveError(CUT_SHORT) from None
        except (zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise ArchiveError(f"the archive is damaged ({error})") from None
        if not data and self._size >= 0:
            raise ArchiveError(CUT_SHORT)
        self._position += len(data)
        if self._wanted_crc >= 0:
            self._crc = zlib.crc32(data, self._crc)
            if self._position == self._size and self._crc != self._wanted_crc:
                raise ArchiveError("the archive is damaged: a checksum does not match")
        return data


def data_offset(file: Any, span: Span) -> int:
    """Where a span's bytes begin. The file is left there."""
    file.seek(span.offset)
    if span.crc < 0:
        return span.offset
    header = file.read(_ZIP_HEADER.size)
    if len(header) < _ZIP_HEADER.size or not header.startswith(b"PK\3\4"):
        raise ArchiveError("the archive is damaged: a member's header is missing")
    return file.seek(span.offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(header)[1:]))


def expand(file: Any, span: Span) -> Stream:
    """What a span of the file holds. Nothing else may read the file meanwhile."""
    data_offset(file, span)
    if not span.codec:
        return Stream(file.read, span.size_bytes, span.crc)
    return Stream(_decompressor(Stream(file.read, span.stored_bytes), span.codec), span.size_bytes, span.crc)


def _decompressor(stored: Any, codec: str) -> Callable[[int], bytes]:
    if codec == "zstd":
        import pyarrow as pa

        return pa.CompressedInputStream(pa.PythonFile(stored, "r"), "zstd").read
    if codec != "deflate":
        modules: dict[str, Any] = {"gzip": gzip, "bzip2": bz2, "xz": lzma}
        return modules[codec].open(stored).read1
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def inflate(count: int) -> bytes:
        while not inflater.eof:
            more = inflater.unconsumed_tail or stored.read(1 << 16)
            if (data := inflater.decompress(more, count)) or not more:
                return data
        return b""

    return inflate


class Reader:
    """Reads members one after another. It keeps its place in a compressed archive, and starts again only to go back."""

    def __init__(self) -> None:
        self._identity: tuple[object, ...] = ()
        self._files: list[Any] = []
        """The file on the disk, and then what each of `_spans` expands to."""
        self._spans: list[Span] = []

    @contextmanager
    def reading(self, member: Member) -> Iterator[Stream]:
        if len(member.spans) == 1:
            with open(member.file, "rb") as file:
                yield expand(file, member.spans[0])
            return
        try:
            yield expand(self._container(member), member.spans[-1])
        except BaseException:
            self.close()
            raise

    def _container(self, member: Member) -> Stream:
        if self._identity != (member.file, member.stamp):
            self.close()
            self._files = [open(member.file, "rb")]  # noqa: SIM115 (`close` closes it)
            self._identity = member.file, member.stamp
        depth = min(len(self._spans), len(member.spans) - 1)
        while depth and (
            tuple(self._spans[:depth]) != member.spans[:depth]
            or self._files[depth].tell() > member.spans[depth].offset
        ):
            depth -= 1
        del self._files[depth + 1 :], self._spans[depth:]
        for span in member.spans[depth:-1]:
            self._files.append(expand(self._files[-1], span))
            self._spans.append(span)
        return self._files[-1]

    def close(self) -> None:
        if self._files:
            self._files[0].close()
        self._identity, self._files, self._spans = (), [], []

    __del__ = close


_threads = threading.local()


def thread_reader() -> Reader:
    return vars(_threads).setdefault("reader", Reader())


def open_member(path: MemberPath) -> BinaryIO:
    """A seekable file. A member that is stored as it is, is read in place."""
    if path.problem:
        raise ArchiveError(path.problem)
    if copied := path.on_disk():
        return open(copied, "rb")
    member, span = path.member, path.member.spans[-1]
    if len(member.spans) == 1 and not span.codec:
        with open(member.file, "rb") as file:
            offset = data_offset(file, span)
        window = Window(open(member.file, "rb"), offset, span.size_bytes, owns_file=True)  # noqa: SIM115
        return io.BufferedReader(window)
    if span.size_bytes <= _IN_MEMORY_BYTES:
        return io.BytesIO(_content(member))
    copy = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115 (the caller closes it)
    with thread_reader().reading(member) as stream:
        shutil.copyfileobj(stream, copy, BLOCK_BYTES)
    copy.seek(0)
    return copy


def member_sha256(path: MemberPath) -> bytes:
    """Of what the archive holds now. The checksum of a zip file's entry is tested on the way."""
    with thread_reader().reading(path.member) as stream:
        return stream_sha256(stream)


def stream_sha256(stream: Stream, copy: BinaryIO | None = None) -> bytes:
    digest = hashlib.sha256()
    while block := stream.read(BLOCK_BYTES):
        beat()
        digest.update(block)
        if copy:
            copy.write(block)
    return digest.digest()


@lru_cache(1)
def _content(member: Member) -> bytes:
    """The latest is kept, since a video is opened several times in a row."""
    with thread_reader().reading(member) as stream:
        return stream.read()
