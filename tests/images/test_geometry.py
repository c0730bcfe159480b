import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from datafactory.media.image.geometry import Rect, Size, fit_to, to_stored, to_upright
from tests.images.pictures import encode

sizes = st.builds(Size, st.integers(1, 3000), st.integers(1, 3000))


def span(length):
    return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.integers(1, 8), span(13), span(7))
def test_a_rectangle_moves_as_pillow_moves_its_pixels(orientation, across, down):
    rect, stored = Rect(across[0], down[0], across[1], down[1]), Size(7, 13)
    mask = np.zeros(stored, np.uint8)
    mask[slice(*down), slice(*across)] = 255
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encode(mask, "PNG", orientation))))
    assert to_upright(rect, stored, orientation) == upright.getbbox()
    assert to_stored(Rect(*upright.getbbox()), stored.turned(orientation), orientation) == rect


@given(sizes, sizes, st.sampled_from(["crop", "pad"]))
def test_crop_and_pad_keep_the_aspect_ratio_to_within_a_pixel(source, size, fit):
    cut = fit_to(Rect.whole(source), size, fit)
    inner, bounds, shape = (cut.source.size, source, size) if fit == "crop" else (cut.scaled, size, source)
    assert cut.canvas == size
    assert 1 <= inner.height <= bounds.height and 1 <= inner.width <= bounds.width
    assert inner.height == bounds.height or inner.width == bounds.width
    assert abs(inner.height * shape.width - inner.width * shape.height) <= max(shape)
