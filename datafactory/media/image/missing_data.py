"""Find picture data that is missing from a file which decoders accept, filling the gap with grey or black.

Uncompressed pixels that were overwritten with zeros cannot be told from black ones.
"""

import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image, ImageFile, TiffImagePlugin

from datafactory.errors import BadInput

_SOS, _EOI = 0xDA, 0xD9
_SEQUENTIAL, _PROGRESSIVE, _HUFFMAN = {0xC0, 0xC1, 0xC9}, {0xC2, 0xCA}, {0xC0, 0xC1, 0xC2}
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_FILLER = b"".join(bytes(range(165 + at, 0, -7)) + bytes([0xFF, 0xD0 + at]) for at in range(8)) + b"\x55" * 64
"""Entropy-coded nonsense, with each restart marker."""

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_SECTOR = bytes(512)


def incomplete(detail: str) -> BadInput:
    return BadInput(f"the image is truncated or damaged: {detail}")


def load_whole(image: ImageFile.ImageFile, data: bytes) -> None:
    """Load the pixels of an image that is not a JPEG, and require that the file has them all."""
    if image.format == "PNG":
        _load_png(image, data)
        return
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _require_strips(image, data)
    elif image.format == "JPEG2000":
        _require_tiles(data)
    image.load()
    if (
        image.format in ("WEBP", "AVIF", "HEIF")
        and data.endswith(_SECTOR)
        and _zeros_replace_data(image, data)
    ):
        raise incomplete("its data ends in zeros, as an unfinished copy does")


def require_jpeg_scans(data: bytes) -> None:
    """A JPEG that comes in several scans, as a progressive one does, must have every coefficient of every colour."""
    wanted: dict[int, int] = {}  # for each component, a bit for each coefficient
    components, is_progressive = b"", False
    for marker, start, end in _jpeg_segments(data):
        if marker in _SEQUENTIAL or marker in _PROGRESSIVE:
            components, is_progressive = data[start + 6 : end : 3], marker in _PROGRESSIVE
        elif marker == _SOS:
            scanned = data[start + 1 : end - 3 : 2]
            if not is_progressive and len(scanned) >= len(components):
                return
            wanted = wanted or dict.fromkeys(components, 2**64 - 1)
            first, last, bits = data[end - 3 : end] if is_progressive else (0, 63, 0)
            for component in scanned if bits & 15 == 0 else ():  # or else a later scan refines them
                wanted[component] = wanted.get(component, 0) & ~((2 << last) - (1 << first))
            if not any(wanted.values()):
                return
    if wanted:
        raise incomplete("its last scans are missing")


def with_longer_scans(data: bytes) -> bytes | None:
    """The JPEG with nonsense after each scan. It decodes as before unless a scan ends before the picture does.

    None for arithmetic coding, where a whole scan may also leave out its last bytes.
    """
    pieces, done, in_scan, is_huffman = [], 0, False, False
    for marker, start, _ in _jpeg_segments(data):
        if in_scan:
            pieces += [data[done : start - 4].rstrip(b"\xff"), _FILLER]
            done = start - 4
        in_scan, is_huffman = marker == _SOS, is_huffman or marker in _HUFFMAN
    return b"".join([*pieces, data[done:]]) if is_huffman else None


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker of the first picture, with where its content starts and ends."""
    end = 2
    while found := _SEGMENT.search(data, end):
        at = found.end()
        end = at + int.from_bytes(data[at : at + 2])
        yield data[at - 1], at + 2, end
        if data[at - 1] == _EOI:
            return


def _load_png(image: ImageFile.ImageFile, data: bytes) -> None:
    """Pillow stops without a word where the compressed stream does. Counting its bytes takes nearly as long as
    decoding, so that is done only if a value put into the last pixels beforehand is still there afterwards.
    """
    corners = [(image.width - 1, row) for row in range(max(0, image.height - 2), image.height)]
    image.load_prepare()
    for corner in corners:
        image.im.putpixel(corner, 0x5B if len(image.getbands()) == 1 else 0x5B3D17)
    before = [image.im.getpixel(corner) for corner in corners]
    image.load()
    if any(image.im.getpixel(corner) == value for corner, value in zip(corners, before, strict=True)):
        width, height, depth, colour_type, interlaced = struct.unpack_from(">IIBBxxB", data, 16)
        missing = 0
        for left, top, across, down in _ADAM7 if interlaced else ((0, 0, 1, 1),):
            if columns := len(range(left, width, across)):
                row_bytes = 1 + math.ceil(columns * depth * _PNG_CHANNELS[colour_type] / 8)
                missing += row_bytes * len(range(top, height, down))
        at, stream = 8, zlib.decompressobj()
        while missing and at + 8 <= len(data):
            size, kind = struct.unpack_from(">I4s", data, at)
            if kind == b"IDAT":
                missing -= len(stream.decompress(data[at + 8 : at + 8 + size], missing))
            at += size + 12
        if missing:
            raise incomplete("its data ends before the last row")


def _require_strips(image: TiffImagePlugin.TiffImageFile, data: bytes) -> None:
    tags, compression = image.tag_v2, image.info.get("compression")
    offsets = tags.get(TiffImagePlugin.STRIPOFFSETS) or tags.get(TiffImagePlugin.TILEOFFSETS, ())
    sizes = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags.get(TiffImagePlugin.TILEBYTECOUNTS, ())
    strips = [(start, start + size) for start, size in zip(offsets, sizes, strict=False)]
    if compression == "raw":
        boxes = [tile.extents for tile in image.tile if tile.extents]
        area = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
        whole = all(offsets) and area >= image.width * image.height
    elif compression == "jpeg":
        whole = all(data.rfind(b"\xff\xd9", start, end) >= 0 for start, end in strips)
    else:  # A deflated strip ends with its checksum, which libtiff does not read.
        whole = "deflate" not in str(compression) or not any(
            data[end - 8 : end] == bytes(8) for _, end in strips
        )
    if not whole:
        raise incomplete("some of its strips or tiles are missing or cut short")


def _require_tiles(data: bytes) -> None:
    start = data.index(b"\xff\x4f\xff\x51") + 2
    right, bottom, _, _, across, down, left, top = struct.unpack_from(">8I", data, start + 6)
    at, tiles = start, set()
    while len(header := data[at : at + 10]) == 10 and not header.startswith(b"\xff\xd9"):
        marker, size, tile, tile_bytes = struct.unpack(">HHHI", header)
        if marker == 0xFF90:
            tiles.add(tile)
        at += (tile_bytes or len(data)) if marker == 0xFF90 else size + 2
    if len(tiles) < math.ceil((right - left) / across) * math.ceil((bottom - top) / down):
        raise incomplete("some of its tiles are missing")


def _zeros_replace_data(image: ImageFile.ImageFile, data: bytes) -> bool:
    """Whether the zeros at the end of a file stand where picture data was to be written."""
    zeros = len(data) - len(data.rstrip(b"\0"))
    if image.format == "WEBP":
        # A flat picture can end in zeros too, but then the decoder needs them all.
        at, cut = 12, len(_SECTOR) // 2
        while (end := at + 8 + (size := int.from_bytes(data[at + 4 : at + 8], "little"))) < len(data) - zeros:
            at = end + size % 2
        if data[at : at + 3] != b"VP8" or end < len(data) - 1:
            return False
        shorter = bytearray(data[:-cut])
        shorter[4:8], shorter[at + 4 : at + 8] = (
            struct.pack("<I", len(shorter) - 8),
            struct.pack("<I", size - cut),
        )
        return _pixels(shorter, image.format) is not None
    # AV1 and HEVC never end in zeros, but padding may, and then other bytes in its place change nothing.
    at = 0
    while 8 <= (size := int.from_bytes(data[at : at + 4])) < len(data) - zeros - at:
        at += size
    altered = data[:-zeros] + b"\x55" * zeros
    return data[at + 4 : at + 8] == b"mdat" and _pixels(altered, image.format) != image.tobytes()


def _pixels(data: bytes | bytearray, image_format: str | None) -> bytes | None:
    with suppress(OSError, ValueError, RuntimeError, EOFError, SyntaxError):
        return Image.open(io.BytesIO(data), formats=[str(image_format)]).tobytes()
    return None
