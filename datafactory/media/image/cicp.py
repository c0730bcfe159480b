"""Wide-gamut and HDR stills to sRGB. HEIF and AVIF may name their colours by H.273 code instead of by ICC."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from datafactory.media.hdr import (
    HLG,
    HLG_SYSTEM_GAMMA,
    PEAK_NITS,
    PQ,
    TO_BT709,
    WHITE_NITS,
    hlg_to_scene_light,
    is_beyond_standard,
    pq_to_nits,
)


class Cicp(NamedTuple):
    primaries: int
    transfer: int

    def apply(self, image: Image.Image) -> Image.Image:
        light = _light(self.transfer).astype(np.float32)[np.asarray(image.convert("RGB"))]
        if self.primaries in TO_BT709:
            light = light @ np.array(TO_BT709[self.primaries], np.float32).T
        if self.transfer in (PQ, HLG):  # Reinhard's curve on the largest channel, which keeps hues.
            top = light.max(axis=-1, keepdims=True).clip(0)
            light *= (1 + top * (WHITE_NITS / PEAK_NITS) ** 2) / (1 + top)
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
    return codes if is_beyond_standard(*codes) else None


def _light(transfer: int) -> np.ndarray:
    """Linear light for each 8-bit level, with diffuse white at 1."""
    signal = np.arange(256) / 255
    if transfer == PQ:
        return pq_to_nits(signal) / WHITE_NITS
    if transfer == HLG:
        return PEAK_NITS * hlg_to_scene_light(signal) ** HLG_SYSTEM_GAMMA / WHITE_NITS
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
