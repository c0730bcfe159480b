"""Look for holes in MPEG transport and program streams, which FFmpeg often skips without a sign."""

from typing import BinaryIO, NamedTuple

_SYNC = b"G"
_CELL_BYTES = (188, 192, 204)
_CELLS_AT_ONCE = 8192
_PROGRAM_END, _PACK = 0xB9, 0xBA


class Framing(NamedTuple):
    has_holes: bool
    ends_mid_cell: bool


def check_framing(file: BinaryIO, format_name: str) -> Framing:
    """Other formats have nothing to check."""
    if format_name == "mpegts":
        return _transport_framing(file)
    return Framing(has_holes=format_name == "mpeg" and _program_has_holes(file), ends_mid_cell=False)


def _program_has_holes(file: BinaryIO) -> bool:
    """A program stream is a chain of units, each with a start code and a length."""
    offset = 0
    while True:
        file.seek(offset)
        head = file.read(14)
        if len(head) < 14:
            return False
        if not head.startswith(b"\0\0\1") or head[3] < _PROGRAM_END:
            return True
        if head[3] == _PACK:
            offset += 14 + (head[13] & 7) if head[4] >> 6 == 1 else 12
        else:
            offset += 4 if head[3] == _PROGRAM_END else 6 + int.from_bytes(head[4:6])


def _transport_framing(file: BinaryIO) -> Framing:
    """A transport stream is cells of one size, each with a sync byte at the same place."""
    file.seek(0)
    head = file.read(16 * max(_CELL_BYTES))
    for cell in _CELL_BYTES:
        for start in range(cell):
            if not head[start::cell].strip(_SYNC):
                file.seek(start)
                has_holes, size = False, 0
                while data := file.read(cell * _CELLS_AT_ONCE):
                    has_holes |= bool(data[::cell].strip(_SYNC))
                    size += len(data)
                return Framing(has_holes, size % cell not in (0, 188))
    return Framing(has_holes=True, ends_mid_cell=False)
