"""Which colour matrix a frame uses, and the change to JPEG's: full-range BT.601."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import Colorspace

# By the codes of ITU-T H.273.
_MATRICES = {
    1: Colorspace.ITU709,
    4: Colorspace.FCC,
    5: Colorspace.ITU601,
    6: Colorspace.ITU601,
    7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020,
    10: Colorspace.BT2020,
}
_RED_AND_BLUE_WEIGHTS = {
    Colorspace.ITU601: (0.299, 0.114),
    Colorspace.ITU709: (0.2126, 0.0722),
    Colorspace.FCC: (0.30, 0.11),
    Colorspace.SMPTE240M: (0.212, 0.087),
    Colorspace.BT2020: (0.2627, 0.0593),
}
_BT2020_PRIMARIES = 9
_FRACTION_BITS = 9  # The most for which the sums below fit 16 bits.


def matrix_of(frame: av.VideoFrame, coded_width: int, coded_height: int) -> Colorspace:
    """The tagged matrix. Players take untagged HD for BT.709, and anything smaller for BT.601."""
    if frame.colorspace in _MATRICES:
        return _MATRICES[frame.colorspace]
    if frame.format.is_rgb or frame.format.has_palette:
        return Colorspace.ITU601
    if frame.color_primaries == _BT2020_PRIMARIES:
        return Colorspace.BT2020
    is_hd = max(coded_width, coded_height) >= 1280 or min(coded_width, coded_height) > 576
    return Colorspace.ITU709 if is_hd else Colorspace.ITU601


def to_bt601(luma: np.ndarray, blue: np.ndarray, red: np.ndarray, matrix: Colorspace) -> None:
    """Change full-range 4:2:0 planes in place. `luma` is contiguous and twice the size of the others.

    Grey is grey under every matrix, so each plane changes by a small multiple of the two chroma planes.
    """
    if matrix == Colorspace.ITU601:
        return
    u, v = blue.astype(np.int16), red.astype(np.int16)
    u -= 128
    v -= 128
    half = 1 << _FRACTION_BITS - 1
    luma_change, blue_change, red_change = (
        (u * of_blue + v * of_red + half) >> _FRACTION_BITS for of_blue, of_red in _changes(matrix)
    )
    for plane, change in ((blue, blue_change), (red, red_change)):
        change += plane
        plane[:] = change.clip(np.int16(0), np.int16(255), out=change)
    # A saturating add in bytes, with each chroma sample's change spread over its 2x2 pixels.
    lowest = _doubled(np.maximum(-luma_change, 0))
    highest = ~_doubled(np.maximum(luma_change, 0))
    row_pairs = luma.reshape(len(blue), 2, -1)
    np.maximum(row_pairs, lowest, out=row_pairs)
    np.minimum(row_pairs, highest, out=row_pairs)
    row_pairs += ~highest - lowest


def _doubled(values: np.ndarray) -> np.ndarray:
    """(H, W) 16-bit values under 256 as (H, 1, 2 W) bytes, each value twice."""
    return (values.view(np.uint16) * 257).view(np.uint8)[:, None]


@cache
def _changes(matrix: Colorspace) -> list[list[int]]:
    conversion = _from_rgb(Colorspace.ITU601) @ np.linalg.inv(_from_rgb(matrix))
    return np.rint((conversion - np.eye(3))[:, 1:] * 2**_FRACTION_BITS).astype(int).tolist()


def _from_rgb(matrix: Colorspace) -> np.ndarray:
    red, blue = _RED_AND_BLUE_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    return np.stack([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
