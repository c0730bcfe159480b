"""Any of Pillow's modes, depths and profiles to the 8-bit sRGB that a viewer shows."""

import io
import re
import struct
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from datafactory.errors import BadInput
from datafactory.media.image.cicp import Cicp

Colour = tuple[int, int, int]

_TIFF_BITS, _TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0
_PNG_BIT_DEPTH = 24  # Its place in the file.
_PNG_KEY_CHUNK = re.compile(rb"\0\0..tRNS", re.DOTALL)  # A length, then the name.


def rescale_colour_key(png: Image.Image, data: bytes) -> None:
    """Bring the colour that stands for transparent to 8 bits, as Pillow does the pixels.

    It is read from the file, since some releases of Pillow scale it at some depths.
    """
    if "transparency" in png.info and png.mode in ("1", "L", "RGB"):
        bits, bands = data[_PNG_BIT_DEPTH], len(png.mode)
        values = struct.unpack_from(f">{bands}H", data, next(_PNG_KEY_CHUNK.finditer(data)).end())
        key = tuple(value >> 8 if bits == 16 else value % 2**bits * 255 // (2**bits - 1) for value in values)
        png.info["transparency"] = key if bands > 1 else key[0]


def to_eight_bits(image: Image.Image) -> Image.Image:
    """The image in a mode that can be resampled: L, LA, RGB, RGBA or CMYK."""
    if image.mode[0] in "IF":
        return _deep_grey(image)
    if image.mode == "LAB":
        lab, srgb = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(lab, srgb, "LAB", "RGB").point(image)
    mode = image.mode if image.mode == "CMYK" else "L" if image.mode[0] in "1L" else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> Image.Image:
    """Scale grey of more than 8 bits, which Pillow's `convert` would clip to white."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    if image.mode == "I" and tags:
        raise BadInput("its signed or 32-bit values have no agreed white; save it with 8 or 16 unsigned bits")
    white = 1 if image.mode == "F" else 2 ** tags.get(_TIFF_BITS, (16,))[0] - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise BadInput(
            f"its values run from {values.min():g} to {values.max():g}, outside black (0) to white "
            f"({white}); save it with 8 or 16 unsigned bits"
        )
    levels = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    grey = Image.fromarray(255 - levels if tags.get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO else levels)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def to_srgb(image: Image.Image, profile: bytes | Cicp | None, background: Colour) -> Image.Image:
    """Apply the ICC profile or colour codes, and lay what is transparent over `background`."""
    alpha = None
    if image.mode.endswith("A"):
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    if isinstance(profile, Cicp):
        image = profile.apply(image)
    elif profile and (transform := _transform(profile, image.mode)):
        image = transform.point(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, background), alpha)


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None when the profile changes nothing, or is one that viewers ignore: broken, or for another mode."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # sRGB comes under many names, each with its own rounding, so it is told by what it does.
    steps = np.arange(0, 256, 17, dtype=np.uint8)
    grid = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(64, 64, 3)
    probe = Image.fromarray(grid).convert(mode)
    change = np.asarray(transform.point(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
