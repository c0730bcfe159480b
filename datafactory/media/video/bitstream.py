"""What the first bytes of a compressed frame say about it, without decoding it."""

from collections.abc import Callable, Iterator

KEY = 1
"""Decoding can start here."""
DISPOSABLE = 2
"""No other frame is predicted from it, so it need not be decoded unless it is wanted."""
HIDDEN = 4
"""It is decoded, and never shown."""
BROKEN = 8
"""Its bytes are damaged, or packets before it are lost."""
LEADING = 16
"""It follows a keyframe in the file, but is shown before it and predicted from earlier ones."""

_START_CODE = b"\0\0\1"
_SLICE_HOLE = bytes(32)  # H.264 and HEVC forbid even three zeros in a row.
_SECTOR_HOLE = bytes(512)  # VP8 and VP9 allow zeros, but not even a flat picture gives this many.


class Inspector:
    """Gives the flags of each packet of one track, in file order."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self.parameter_sets = b""
        """The H.264 or HEVC parameter sets in the last packet."""
        self.layers = 1
        """How many HEVC temporal layers were seen so far."""
        self._length_bytes = self._vp9_signature = 0
        at = {"h264": 4, "hevc": 21}.get(codec)
        if at and extradata and len(extradata) > at and not extradata.startswith((_START_CODE, b"\0\0\0\1")):
            self._length_bytes = (extradata[at] & 3) + 1
        readers: dict[str, Callable[[bytes, bool], int]] = {
            "h264": self._h264,
            "hevc": self._hevc,
            "vp8": _vp8,
            "vp9": self._vp9,
            "av1": _av1,
            "mpeg1video": _mpeg2,
            "mpeg2video": _mpeg2,
        }
        self.knows_codec = codec in readers
        self._read = readers.get(codec, lambda data, marked_key: KEY * marked_key)

    def flags(self, data: bytes, marked_key: bool) -> int:
        """`marked_key` is the container's word, which is believed only if the bytes agree."""
        self.parameter_sets = b""
        try:
            return self._read(data, marked_key)
        except (IndexError, ValueError):
            return BROKEN

    def _units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The start and end of each NAL unit."""
        if not self._length_bytes:
            start = data.index(_START_CODE) + 3
            while (end := data.find(_START_CODE, start)) >= 0:
                yield start, end
                start = end + 3
            yield start, len(data)
            return
        end = 0
        while end + self._length_bytes < len(data):
            start = end + self._length_bytes
            end = start + int.from_bytes(data[end:start])
            if end > len(data):
                raise ValueError("a NAL unit runs past its packet")
            if end > start:
                yield start, end
            elif not data[start:].strip(b"\0"):
                return

    def _h264(self, data: bytes, marked_key: bool) -> int:
        slices, intra, needed, kind = 0, True, False, 0
        for start, end in self._units(data):
            kind = data[start] & 31
            if kind in (1, 5):
                if _has_hole(data, _SLICE_HOLE, start, end):
                    return BROKEN
                if not slices and kind == 1:
                    intra = marked_key and _is_intra_slice(data[start + 1 : start + 9])
                slices += 1
                needed |= data[start] > 31
            elif kind in (7, 8):
                self.parameter_sets += data[start:end]
            elif kind in (10, 11):
                needed = True
        if not slices:
            return HIDDEN if self.parameter_sets or kind in (6, 9, 10, 11, 12) else BROKEN
        return KEY * intra if needed or self.parameter_sets else DISPOSABLE

    def _hevc(self, data: bytes, marked_key: bool) -> int:
        flags, needed, seen = None, False, False
        for start, end in self._units(data):
            kind, layer = data[start] >> 1, data[start + 1] & 7
            if kind > 63 or not layer:
                return BROKEN
            seen = True
            if kind < 32:
                if _has_hole(data, _SLICE_HOLE, start, end):
                    return BROKEN
                self.layers = max(self.layers, layer)
                if flags is None:
                    is_unreferenced = kind < 16 and kind % 2 == 0 and layer == self.layers
                    flags = KEY if 16 <= kind <= 21 else DISPOSABLE * is_unreferenced
            elif kind <= 34:
                self.parameter_sets += data[start:end]
            needed |= kind in (32, 33, 34, 36, 37)
        if flags is None:
            return HIDDEN if seen else BROKEN
        return flags & ~DISPOSABLE if needed else flags

    def _vp9(self, data: bytes, marked_key: bool) -> int:
        if marked_key and data[0] >> 6 == 2:
            self._vp9_signature = data[0] >> 4  # The frame marker and the profile.
        if data[0] >> 4 != self._vp9_signature or _has_hole(data, _SECTOR_HOLE):
            return BROKEN if self._vp9_signature or data[0] >> 6 != 2 else 0
        bits = data[0] << 1 if data[0] & 0x30 == 0x30 else data[0]  # Profile 3 has one more bit first.
        index_bytes = 2 + ((data[-1] & 7) + 1) * ((data[-1] >> 3 & 3) + 1)
        is_superframe = data[-1] >> 5 == 6 and len(data) > index_bytes and data[-index_bytes] == data[-1]
        if bits & 8:  # It shows an earlier frame again, which takes a byte or two.
            return 0 if is_superframe or len(data) < 16 else BROKEN
        return KEY * (not bits & 4) | HIDDEN * (not bits & 2 and not is_superframe)


def _has_hole(data: bytes, zeros: bytes, start: int = 0, end: int | None = None) -> bool:
    """Whether these zeros, which a decoder would take for a picture, are followed by more data."""
    at = data.find(zeros, start, end)
    return at >= 0 and bool(data[at:end].strip(b"\0"))


def _is_intra_slice(header: bytes) -> bool:
    """Read slice_type, the second Exp-Golomb number of an H.264 slice header."""
    bits = f"{int.from_bytes(header):0{8 * len(header)}b}"
    bits = bits[2 * bits.index("1") + 1 :]
    return (int(bits[: 2 * bits.index("1") + 1], 2) - 1) % 5 in (2, 4)


def _vp8(data: bytes, marked_key: bool) -> int:
    tag = int.from_bytes(data[:3], "little")
    is_key = not tag & 1
    if tag >> 5 > len(data) or (is_key and data[3:6] != b"\x9d\x01\x2a") or _has_hole(data, _SECTOR_HOLE):
        return BROKEN
    return KEY * is_key | HIDDEN * (not tag & 16)


def _av1(data: bytes, marked_key: bool) -> int:
    is_unit_header = not data[0] & 0x81 and data[0] >> 3 in (1, 2, 3, 5, 6, 15)
    return KEY * marked_key if is_unit_header else BROKEN


def _mpeg2(data: bytes, marked_key: bool) -> int:
    picture = data.find(_START_CODE + b"\0")
    if picture < 0:
        return HIDDEN if data.startswith(_START_CODE) else BROKEN
    kind = data[picture + 5] >> 3 & 7
    return {1: KEY * marked_key, 2: 0, 3: DISPOSABLE}.get(kind, BROKEN)
