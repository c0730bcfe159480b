"""Which colour matrix a frame uses, and the change to JPEG's: full-range BT.601."""

from functools import cache
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Colorspace

from datafactory.media.hdr import BT2020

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
_FRACTION_BITS = 7  # The most for which the sums below fit 16 bits.
_ONE = 1 << _FRACTION_BITS
_HARMLESS_SHARE = 0.01  # Of pixels beyond black or white: too few to move a channel's mean.


def is_tagged(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _MATRICES


def matrix_of(frame: av.VideoFrame, coded_width: int, coded_height: int) -> Colorspace:
    """The tagged matrix. Players take untagged HD for BT.709, and anything smaller for BT.601."""
    if is_tagged(frame):
        return _MATRICES[frame.colorspace]
    if frame.format.is_rgb or frame.format.has_palette:
        return Colorspace.ITU601
    if frame.color_primaries == BT2020:
        return Colorspace.BT2020
    is_hd = max(coded_width, coded_height) >= 1280 or min(coded_width, coded_height) > 576
    return Colorspace.ITU709 if is_hd else Colorspace.ITU601


class Planes(NamedTuple):
    """A picture in 4:2:0: the two chroma planes have half the size, rounded up."""

    luma: np.ndarray
    blue: np.ndarray
    red: np.ndarray


def to_jpeg_colours(planes: Planes, matrix: Colorspace, is_full_range: bool) -> Planes:
    """New planes in full-range BT.601, computed in 16-bit fixed point and rounded once.

    swscale takes far longer, and its change of range moves neutral chroma to 127.5. Grey is grey under
    every matrix, so chroma never depends on luma, and most of the work is at quarter size.
    """
    gain, offset, weights = _conversion(matrix, is_full_range)
    u, v = (np.subtract(plane, 128, dtype=np.int16, order="C") for plane in (planes.blue, planes.red))
    to_luma, blue, red = (u * of_blue + v * of_red for of_blue, of_red in weights)
    to_luma += offset
    # A JPEG encoder reads whole 2x2 blocks, so an odd size needs its last row or column repeated.
    height, width = planes.luma.shape
    luma = np.empty((height + height % 2, width + width % 2), np.int16)
    luma[:height, :width] = planes.luma
    luma[:height, width:] = planes.luma[:, -1:]
    luma[height:] = luma[height - 1]
    luma *= gain  # It may wrap around; the offset brings it back.
    row_pairs = luma.reshape(len(u), 2, -1)
    row_pairs += (to_luma.view(np.uint16) * np.uint32(0x10001)).view(np.int16)[:, None]  # Each value twice.
    if _is_out_of_range(luma[::8, ::8]).mean() > _HARMLESS_SHARE:
        _clip_as_rgb(luma, blue, red)
    return Planes(_to_bytes(luma)[:height, :width], _to_bytes(blue), _to_bytes(red))


def _is_out_of_range(centred: np.ndarray) -> np.ndarray:
    return np.abs(centred) > 130 * _ONE


def _clip_as_rgb(luma: np.ndarray, blue: np.ndarray, red: np.ndarray) -> None:
    """Cameras record above white. A player clips each of R, G and B there; clipping luma leaves a tint."""
    is_tinted = (np.abs(blue) > _ONE) | (np.abs(red) > _ONE)
    rows, columns = np.divmod(np.flatnonzero(_is_out_of_range(luma[::2, ::2]) & is_tinted), blue.shape[1])
    width = luma.shape[1]
    blocks = 2 * (rows * width + columns) + np.array([[0], [1], [width], [width + 1]])
    y, u, v = (
        part.astype(np.float32) for part in (luma.take(blocks), blue[rows, columns], red[rows, columns])
    )
    from_rgb = _from_rgb(Colorspace.ITU601).astype(np.float32)
    rgb = [
        (y + (u * of_u + v * of_v)).clip(-128 * _ONE, 127 * _ONE) for _, of_u, of_v in np.linalg.inv(from_rgb)
    ]
    y, u, v = (rgb[0] * r + rgb[1] * g + rgb[2] * b for r, g, b in from_rgb)
    luma.reshape(-1)[blocks], blue[rows, columns], red[rows, columns] = y, u.mean(axis=0), v.mean(axis=0)


def _to_bytes(centred: np.ndarray) -> np.ndarray:
    """Round and clip fixed-point values, whose zero stands for 128. Overwrites its argument."""
    centred.clip(np.int16(-128 * _ONE), np.int16(127 * _ONE), out=centred)
    centred += 128 * _ONE + _ONE // 2
    centred >>= _FRACTION_BITS
    return centred.astype(np.uint8)


@cache
def _conversion(matrix: Colorspace, is_full_range: bool) -> tuple[int, int, list[list[int]]]:
    """The gain and offset of luma, and each plane's weights for the two chroma planes."""
    black, luma_span, chroma_span = (0, 255, 255) if is_full_range else (16, 219, 224)
    change = _from_rgb(Colorspace.ITU601) @ np.linalg.inv(_from_rgb(matrix))
    weights = np.rint(change[:, 1:] * 255 / chroma_span * _ONE).astype(int).tolist()
    gain = round(255 / luma_span * _ONE)
    return gain, -black * gain - 128 * _ONE, weights


def _from_rgb(matrix: Colorspace) -> np.ndarray:
    red, blue = _RED_AND_BLUE_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    return np.stack([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
