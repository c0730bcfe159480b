"""The curves and primaries of HDR and wide-gamut pictures (ITU-R BT.2100), by their H.273 codes."""

import numpy as np

PQ, HLG = 16, 18
BT2020, DISPLAY_P3 = 9, 12
WHITE_NITS, PEAK_NITS = 203.0, 1000.0
HLG_SYSTEM_GAMMA = 1.2

TO_BT709 = {
    BT2020: [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]],
    DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
}
"""Linear light in these primaries to those of BT.709 and sRGB."""

_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128


def is_beyond_standard(primaries: int, transfer: int) -> bool:
    return transfer in (PQ, HLG) or primaries in TO_BT709


def pq_to_nits(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / _M2)
    return 10000 * (np.maximum(power - _C1, 0) / (_C2 - _C3 * power)) ** (1 / _M1)


def nits_to_pq(nits: np.ndarray) -> np.ndarray:
    power = (nits / 10000) ** _M1
    return ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2


def hlg_to_scene_light(signal: np.ndarray) -> np.ndarray:
    """From 0 to 1, before the display's system gamma."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)
