"""Wide-gamut and HDR stills to sRGB. HEIF and AVIF may name their colours by H.273 code instead of by ICC."""

from typing import NamedTuple

import numpy as np
from PIL import Image

_BT2020, _DISPLAY_P3 = 9, 12
_PQ, _HLG = 16, 18
_TO_SRGB_PRIMARIES = {
    _BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
_WHITE_NITS, _PEAK_NITS = 203, 1000


class Cicp(NamedTuple):
    primaries: int
    transfer: int

    def apply(self, image: Image.Image) -> Image.Image:
        light = _light(self.transfer).astype(np.float32)[np.asarray(image.convert("RGB"))]
        if self.primaries in _TO_SRGB_PRIMARIES:
            light = light @ np.array(_TO_SRGB_PRIMARIES[self.primaries], np.float32).T
        if self.transfer in (_PQ, _HLG):  # Reinhard's curve on the largest channel, which keeps hues.
            top = light.max(axis=-1, keepdims=True).clip(0)
            light *= (1 + top * (_WHITE_NITS / _PEAK_NITS) ** 2) / (1 + top)
        light = light.clip(0, 1)
        signal = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
        return Image.fromarray(np.rint(signal * 255).astype(np.uint8))


def cicp_of(image: Image.Image, data: bytes) -> Cicp | None:
    """The codes of an opened file, when they call for a conversion."""
    if nclx := image.info.get("nclx_profile"):
        codes = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    elif image.format == "AVIF" and (at := data.find(b"colrnclx", 0, 2**16)) >= 0:  # Pillow drops this box.
        codes = Cicp(int.from_bytes(data[at + 8 : at + 10]), int.from_bytes(data[at + 10 : at + 12]))
    else:
        return None
    return codes if codes.primaries in _TO_SRGB_PRIMARIES or codes.transfer in (_PQ, _HLG) else None


def _light(transfer: int) -> np.ndarray:
    """Linear light for each 8-bit level, with diffuse white at 1."""
    signal = np.arange(256) / 255
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
        return 10_000 * ratio ** (1 / 0.1593017578125) / _WHITE_NITS
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return _PEAK_NITS * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2 / _WHITE_NITS
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
