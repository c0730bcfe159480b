"""JPEGs decoded into memory that the caller owns. Bad data raises `ValueError`."""

import struct

import numpy as np
import simplejpeg

BASELINE_COLOUR_HEADER = b"\xff\xc0\x00\x11\x08"  # The height and the width follow.
CHROMA_CONTEXT_ROWS = 2
DATA_LEFT_AT_THE_END = "extraneous bytes before marker 0xd9"


def decode_into(jpeg: memoryview, pixels: np.ndarray, rows_needed: int | None = None) -> None:
    """Fill (H, W, 3) `pixels`, or at least its top `rows_needed` rows."""
    height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
    if (height, width) != pixels.shape[:2]:
        raise ValueError(f"it is {height}x{width}, and h and w say {pixels.shape[0]}x{pixels.shape[1]}")
    rows = height if rows_needed is None else rows_needed + CHROMA_CONTEXT_ROWS
    if rows >= height or not _decode_top(jpeg, pixels, rows):
        simplejpeg.decode_jpeg(jpeg, colorspace="RGB", buffer=pixels)


def _decode_top(jpeg: memoryview, pixels: np.ndarray, rows: int) -> bool:
    """Rows are coded from the top, so a header that claims fewer gives the same pixels for less work."""
    shortened = bytearray(jpeg)
    header = shortened.find(BASELINE_COLOUR_HEADER + struct.pack(">HH", *pixels.shape[:2]))
    if header < 0:
        return False
    struct.pack_into(">H", shortened, header + len(BASELINE_COLOUR_HEADER), rows)
    try:
        simplejpeg.decode_jpeg(shortened, colorspace="RGB", buffer=pixels)
    except ValueError as error:
        # libjpeg reports its first complaint, and makes this one after the last row is written.
        return DATA_LEFT_AT_THE_END in str(error)
    return True
