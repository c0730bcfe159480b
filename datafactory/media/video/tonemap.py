"""HDR and wide-gamut pictures as a standard BT.709 display shows them.

The curves are those of ITU-R BT.2100, and the highlights roll off as in BT.2390. The mapping is the same
for every frame, so brightness never pumps and a frame does not depend on its neighbours.
"""

from functools import cache

import av
import numpy as np

from datafactory.media.hdr import (
    BT2020,
    HLG,
    HLG_SYSTEM_GAMMA,
    PEAK_NITS,
    PQ,
    TO_BT709,
    WHITE_NITS,
    hlg_to_scene_light,
    is_beyond_standard,
    nits_to_pq,
    pq_to_nits,
)

LEVELS = 4096
"""Input comes as 12-bit RGB."""

_GAMMA = 2.4
_STRIP_PIXELS = 16384  # Small enough for the intermediate arrays to stay in the processor's cache.
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_UNTAGGED = 2


def needs_mapping(frame: av.VideoFrame) -> bool:
    return is_beyond_standard(frame.color_primaries, frame.color_trc)


def to_standard(planes: list[np.ndarray], transfer: int, primaries: int) -> np.ndarray:
    """12-bit red, green and blue planes to (H, W, 3) bytes."""
    height, width = planes[0].shape
    primaries = BT2020 if primaries == _UNTAGGED else primaries
    gamut = np.array(TO_BT709.get(primaries, np.eye(3)), np.float32)
    result = np.empty((height, width, 3), np.uint8)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        light = _to_linear(transfer).take(
            np.stack([plane[top : top + rows] for plane in planes]), mode="clip"
        )
        if transfer == HLG:
            light *= _mix(_BT2020_LUMINANCE, light) ** np.float32(HLG_SYSTEM_GAMMA - 1)
        light = np.stack([_mix(weights, light) for weights in gamut])
        if transfer in (PQ, HLG):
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
    if transfer == PQ:
        light = pq_to_nits(signal) / PEAK_NITS
    elif transfer == HLG:
        light = hlg_to_scene_light(signal)
    else:
        light = signal**_GAMMA
    return light.astype(np.float32)


@cache
def _gains() -> np.ndarray:
    """What to multiply a pixel by, listed by the square root of its brightest channel from 0 to 4."""
    light = ((np.arange(LEVELS) + 0.5) * 4 / (LEVELS - 1)) ** 2
    peak = nits_to_pq(np.array(PEAK_NITS))
    signal = np.minimum(nits_to_pq(light * PEAK_NITS) / peak, 1)
    white = nits_to_pq(np.array(WHITE_NITS)) / peak
    knee = 2 * white - 1  # Lower than in BT.2390: phones put much of a picture above reference white.
    t = (signal - knee) / (1 - knee)
    spline = (
        (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 - 2 * t) * t**2 * white
    )
    return (pq_to_nits(np.where(signal < knee, signal, spline) * peak) / WHITE_NITS / light).astype(
        np.float32
    )
