"""Decode an image file once, no larger than its outputs need, and render each as a viewer shows it."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
import pillow_heif
import simplejpeg
from numpy.typing import NDArray
from PIL import AvifImagePlugin, Image, PngImagePlugin, UnidentifiedImageError

from datafactory.errors import BadInput
from datafactory.media.image.cicp import Cicp, cicp_of
from datafactory.media.image.colour import Colour, rescale_colour_key, to_eight_bits, to_srgb
from datafactory.media.image.geometry import Cut, Rect, Size, to_stored
from datafactory.media.image.missing_data import incomplete, load_whole, require_jpeg_scans, with_longer_scans

Planes = NDArray[np.uint8]
"""Contiguous (3, H, W)."""

MAX_PIXELS = 250_000_000  # Above the 200 megapixels of the largest phone sensors.
MAX_PNG_METADATA_BYTES = 256 * 2**20  # Photoshop's edit history alone can pass 100 MB.
WHITE, BLACK = (255, 255, 255), (0, 0, 0)

# A file's content, not its name, picks among these. Pillow's other plugins may start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "DIB", "TIFF", "PPM", "JPEG2000", "TGA")
# libjpeg's own reduction is a box filter. Its aliasing stays faint while a proper filter has at least
# this factor left to do.
_FILTERED_SHRINKAGE = 3
# libjpeg only warns of these, and Pillow then returns a picture that is partly grey or garbled.
_JPEG_DATA_LOST = re.compile("[Pp]remature end of|bad Huffman|bad arithmetic|instead of RST")
_JPEG_PADDED_END = "before marker 0xd9"
_JPEG = ("JPEG", "MPO")
_SMALL_BYTES = 100_000
_METADATA = (b"Exif\0", b"Orientation", b"ICC_PROFILE")  # The second is XMP's.
_PLAIN_MODES = {"YCbCr": "RGB", "Gray": "L"}
_EXIF_ORIENTATION = 274
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
AvifImagePlugin.DEFAULT_MAX_THREADS = 1


class Picture:
    """The first frame of an image file. Bad content raises `BadInput`.

    `size` is the upright size, and `orientation` the EXIF turn that leads there from the stored pixels.
    """

    def __init__(self, data: bytes) -> None:
        if not data:
            raise BadInput("the file is empty")
        self._data = data
        self._plain = _plain_jpeg(data)
        self.orientation = 1 if self._plain else _orientation(self._image)
        self._stored_size = self._plain[0] if self._plain else Size(self._image.height, self._image.width)
        self.size = self._stored_size.turned(self.orientation)

    @cached_property
    def _image(self) -> Image.Image:
        with _decoding():
            image = Image.open(io.BytesIO(self._data), formats=_FORMATS)
            if image.format not in _JPEG:
                # A PNG's EXIF may follow its pixels, and a TIFF turns itself as it loads.
                load_whole(image, self._data)
            if image.format == "PNG":
                rescale_colour_key(image, self._data)
            return image

    def render(
        self, cuts: Sequence[Cut], background: Colour = WHITE, padding: Colour = BLACK
    ) -> Iterator[Planes]:
        """The upright sRGB pixels of each cut. Call it once: it is what decodes a JPEG."""
        spare = min((cut.shrinkage for cut in cuts), default=math.inf) / _FILTERED_SHRINKAGE
        reduction = next((factor for factor in (8, 4, 2) if factor <= spare), 1)
        with _decoding():
            is_jpeg = self._plain or self._image.format in _JPEG
            decoded, reduction = self._decode_jpeg(reduction) if is_jpeg else (to_eight_bits(self._image), 1)
        profile = None if self._plain else self._profile()
        untouched = Cut(Rect.whole(self.size), self.size, self.size)
        for cut in cuts:
            if isinstance(decoded, np.ndarray):
                if cut == untouched and not profile and self.orientation == 1:
                    yield np.ascontiguousarray(decoded.transpose(2, 0, 1))
                    continue
                decoded = Image.frombytes("RGB", decoded.shape[1::-1], decoded.data)
            source = to_stored(cut.source, self.size, self.orientation)
            image = _resample(decoded, source, reduction, cut.scaled.turned(self.orientation))
            image = to_srgb(image, profile, background)
            if self.orientation != 1:
                image = image.transpose(_TURNS[self.orientation])
            if cut.scaled != cut.canvas:
                canvas = Image.new("RGB", (cut.canvas.width, cut.canvas.height), padding)
                canvas.paste(image, Rect.whole(cut.canvas).centre(cut.scaled))
                image = canvas
            planes = b"".join([image.tobytes("raw", plane) for plane in "RGB"])
            yield np.frombuffer(planes, np.uint8).reshape(3, *cut.canvas)

    def _profile(self) -> bytes | Cicp | None:
        icc = self._image.info.get("icc_profile")
        return icc if icc and isinstance(icc, bytes) else cicp_of(self._image, self._data)

    def _decode_jpeg(self, reduction: int) -> tuple[Image.Image | np.ndarray, int]:
        """The stored pixels, as an array when they are RGB, with the factor by which each side was reduced."""
        (height, width), mode = self._stored_size, self._plain[1] if self._plain else self._image.mode
        require_jpeg_scans(self._data)
        try:
            pixels = simplejpeg.decode_jpeg(
                self._data,
                colorspace={"L": "GRAY"}.get(mode, mode),
                min_height=math.ceil(height / reduction),
                min_width=math.ceil(width / reduction),
            )
        except ValueError as error:
            if _JPEG_DATA_LOST.search(str(error)):
                raise
            # Pillow reads past warnings, such as padding between markers, and knows rare subsamplings.
            size = (max(1, width // reduction), max(1, height // reduction))
            drafted = self._image.draft(None, size)
            self._image.load()
            # libjpeg tells only its first warning, which may hide that the data ends early.
            if _JPEG_PADDED_END not in str(error) and (longer := with_longer_scans(self._data)):
                other = Image.open(io.BytesIO(longer), formats=["JPEG"])
                other.draft(None, size)
                if other.tobytes() != self._image.tobytes():
                    raise incomplete("its data ends before the last row") from None
            return self._image, round(width / drafted[1][2]) if drafted else 1
        if mode == "RGB":
            return pixels, reduction
        layout = "CMYK;I" if mode == "CMYK" else mode  # JPEG holds ink inverted.
        return Image.frombuffer(mode, pixels.shape[1::-1], pixels, "raw", layout, 0, 1), reduction


def _plain_jpeg(data: bytes) -> tuple[Size, str] | None:
    """The size and mode of a JPEG with no orientation and no profile. Pillow takes as long to open a small one
    as libjpeg takes to decode it.
    """
    if (
        not data.startswith(b"\xff\xd8")
        or len(data) > _SMALL_BYTES
        or any(mark in data for mark in _METADATA)
    ):
        return None
    with suppress(ValueError):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in _PLAIN_MODES and 0 < height * width <= MAX_PIXELS:
            return Size(height, width), _PLAIN_MODES[colours]
    return None


def _resample(pixels: Image.Image, source: Rect, reduction: int, size: Size) -> Image.Image:
    """Scale a part of the full-size picture with antialiasing. Nothing around that part bleeds in."""
    left, top, right, bottom = (edge / reduction for edge in source)
    x, y = int(left), int(top)
    cover = (x, y, math.ceil(right), math.ceil(bottom))
    if cover != (0, 0, *pixels.size):
        with _decoding():
            pixels = pixels.crop(cover)
    if source.size == size:
        return pixels
    part = (left - x, top - y, right - x, bottom - y)
    return pixels.resize((size.width, size.height), Image.Resampling.BICUBIC, part, reducing_gap=3)


def _orientation(image: Image.Image) -> int:
    try:
        with warnings.catch_warnings(action="ignore"):
            orientation = image.getexif().get(_EXIF_ORIENTATION)
    except Exception:  # Viewers show a picture whose EXIF is broken as it is stored.
        return 1
    return int(orientation) if orientation in _TURNS else 1


@contextmanager
def _decoding() -> Iterator[None]:
    """Put our limits in place of Pillow's, and turn what decoders raise into `BadInput`."""
    pillow_limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # It refuses at twice this.
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = MAX_PNG_METADATA_BYTES
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (BadInput, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise BadInput(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadInput("not an image in a known format, or its header is truncated or damaged") from error
    except Exception as error:
        if "MAX_TEXT_" in str(error):
            raise BadInput(
                f"its metadata is past the limit of {MAX_PNG_METADATA_BYTES >> 20} MiB; save it without"
            ) from error
        raise incomplete(str(error).strip()) from error
    finally:
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY = pillow_limits
