"""Notice a file that is shorter than its own header or index says. FFmpeg would play what is left."""

import io
import struct
from typing import BinaryIO

from av.container import InputContainer

from datafactory.errors import BadInput

_MP4_STARTS = (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free")
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def check_header(file: BinaryIO) -> int:
    """Refuse an empty file or one that ends inside its outer structure, and return its size."""
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise BadInput("is empty")
    head = _read(file, 0, 4096)
    if head[4:8] in _MP4_STARTS:
        _require(_mp4_size(file, size), size)
    elif head.startswith(b"\x1a\x45\xdf\xa3"):
        _require(_matroska_size(head), size)
    elif head.startswith(b"RIFF"):
        _require(_riff_size(file), size)
    elif head.startswith(_ASF_HEADER) and (at := head.find(_ASF_PROPERTIES)) >= 0:
        is_broadcast = head[at + 88] & 1
        _require(0 if is_broadcast else int.from_bytes(head[at + 40 : at + 48], "little"), size)
    return size


def check_index(container: InputContainer, size: int) -> None:
    """Refuse a file whose index points past its end."""
    for stream in container.streams:
        if len(entries := stream.index_entries):
            last = entries[len(entries) - 1]
            _require(last.pos + (last.size if "mov" in container.format.name else 0), size)
    if container.format.name == "flv" and container.metadata.get("filesize", "").isdecimal():
        _require(int(container.metadata["filesize"]), size)


def _require(promised: int, size: int) -> None:
    if promised > size:
        raise BadInput(
            f"is cut short: it has {size:,} bytes of at least {promised:,}; copy or download it again"
        )


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    """Read `count` bytes, with zeros in place of any past the end."""
    file.seek(offset)
    return file.read(count).ljust(count, b"\0")


def _mp4_size(file: BinaryIO, size: int) -> int:
    """Where the last box that holds or lists samples ends. Phones append other data after those."""
    offset = promised = 0
    is_fragmented = False
    while offset < size:
        length, kind, long_length = struct.unpack(">I4sQ", _read(file, offset, 16))
        length = long_length if length == 1 else length
        if is_fragmented and offset + 8 <= size and not kind.strip().isalnum():
            raise BadInput(f"is damaged at byte {offset:,}, and the list of its later frames is lost")
        if length < 8:
            break
        is_fragmented |= kind == b"moof"
        if kind in (b"mdat", b"moov", b"moof"):
            promised = max(promised, offset + length)
        elif kind == b"sidx" and 40 <= length < 1 << 20:
            promised = max(promised, offset + length + _segments_size(_read(file, offset, length)))
        offset += length
    return promised


def _segments_size(box: bytes) -> int:
    """The bytes of the fragments that a segment index lists after itself."""
    table = 40 if box[8] else 32
    count = int.from_bytes(box[table - 2 : table])
    return sum(int.from_bytes(box[at : at + 4]) & 0x7FFFFFFF for at in range(table, table + 12 * count, 12))


def _matroska_size(head: bytes) -> int:
    """Where the segment ends, or 0 for a live recording, which does not say."""
    at = head.find(b"\x18\x53\x80\x67", 0, 256) + 4
    if at < 4 or not head[at]:
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width]) & unknown
    return 0 if length == unknown else at + width + length


def _riff_size(file: BinaryIO) -> int:
    """Where the last RIFF chunk ends. An AVI over 1 GB has several."""
    offset = end = 0
    while True:
        kind, length = struct.unpack("<4sI", _read(file, offset, 8))
        if kind != b"RIFF" or length in (0, 0xFFFFFFFF):
            return end
        end = offset + 8 + length
        offset = end + length % 2
