"""64-bit perceptual hashes, by which a picture is recognised after its file is gone. They cannot be viewed."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_FREQUENCIES = 8
_BLANK_LEVELS = 0.05


def perceptual_hashes(thumbnails: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """For each square grey picture, which of its lowest frequencies are above their median.

    Re-encoding and resizing change a few bits. A flat picture has the hash 0, which matches nothing.
    """
    cosines = _cosines(thumbnails.shape[1])
    spectrum = (cosines @ thumbnails.astype(np.float32) @ cosines.T).reshape(-1, _FREQUENCIES**2)
    spectrum[:, 0] = 0
    bits = spectrum > np.median(spectrum, axis=1, keepdims=True)
    bits &= np.abs(spectrum).max(axis=1, keepdims=True) > _BLANK_LEVELS
    return np.packbits(bits, axis=1).view("<u8").ravel()


@cache
def _cosines(side: int) -> NDArray[np.float32]:
    return (np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(side) + 0.5) / side) / side).astype(
        "f4"
    )
