"""HDR and wide-gamut pictures as a standard BT.709 display shows them.

The curves are those of ITU-R BT.2100, and the highlights roll off as in BT.2390. The mapping is the same
for every frame, so brightness never pumps and a frame does not depend on its neighbours.
"""

from functools import cache

import av
import numpy as np

LEVELS = 4096
"""Input comes as 12-bit RGB."""

_PQ, _HLG = 16, 18
_WHITE_NITS, _PEAK_NITS = 203.0, 1000.0
_GAMMA = 2.4
_STRIP_PIXELS = 16384  # Small enough for the intermediate arrays to stay in the processor's cache.
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020 = 9
# Linear light to BT.709 primaries, from BT.2020 and Display P3.
_TO_BT709 = {
    _BT2020: [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]],
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
}
_UNTAGGED = 2
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128


def needs_mapping(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG) or frame.color_primaries in _TO_BT709


def to_standard(planes: list[np.ndarray], transfer: int, primaries: int) -> np.ndarray:
    """12-bit red, green and blue planes to (H, W, 3) bytes."""
    height, width = planes[0].shape
    primaries = _BT2020 if primaries == _UNTAGGED else primaries
    gamut = np.array(_TO_BT709.get(primaries, np.eye(3)), np.float32)
    result = np.empty((height, width, 3), np.uint8)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        light = _to_linear(transfer).take(
            np.stack([plane[top : top + rows] for plane in planes]), mode="clip"
        )
        if transfer == _HLG:
            light *= _mix(_BT2020_LUMINANCE, light) ** np.float32(0.2)
        light = np.stack([_mix(weights, light) for weights in gamut])
        if transfer in (_PQ, _HLG):
            brightest = np.sqrt(light.max(axis=0).clip(0, 16)) * ((LEVELS - 1) / 4)
            light *= _gains().take(brightest.astype(np.intp))
        codes = light.clip(0, 1, out=light) ** np.float32(1 / _GAMMA) * 255 + 0.5
        for channel in range(3):
            result[top : top + rows, :, channel] = codes[channel]
    return result


def _mix(weights: np.ndarray, light: np.ndarray) -> np.ndarray:
    """A weighted sum of the channels. A matrix product would start BLAS threads."""
    return weights[0] * light[0] + weights[1] * light[1] + weights[2] * light[2]


@cache
def _to_linear(transfer: int) -> np.ndarray:
    """Light for each code: 1 is the HDR peak, or white for standard range."""
    signal = np.linspace(0, 1, LEVELS)
    if transfer == _PQ:
        light = _pq_to_nits(signal) / _PEAK_NITS
    elif transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)


@cache
def _gains() -> np.ndarray:
    """What to multiply a pixel by, listed by the square root of its brightest channel from 0 to 4."""
    light = ((np.arange(LEVELS) + 0.5) * 4 / (LEVELS - 1)) ** 2
    peak = _nits_to_pq(np.array(_PEAK_NITS))
    signal = np.minimum(_nits_to_pq(light * _PEAK_NITS) / peak, 1)
    white = _nits_to_pq(np.array(_WHITE_NITS)) / peak
    knee = 2 * white - 1  # Lower than in BT.2390: phones put much of a picture above reference white.
    t = (signal - knee) / (1 - knee)
    spline = (
        (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 - 2 * t) * t**2 * white
    )
    return (_pq_to_nits(np.where(signal < knee, signal, spline) * peak) / _WHITE_NITS / light).astype(
        np.float32
    )


def _pq_to_nits(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / _M2)
    return 10000 * (np.maximum(power - _C1, 0) / (_C2 - _C3 * power)) ** (1 / _M1)


def _nits_to_pq(nits: np.ndarray) -> np.ndarray:
    power = (nits / 10000) ** _M1
    return ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2
