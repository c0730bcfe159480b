"""Images and annotations that the tests make."""

import io

import numpy as np
from PIL import Image

from datafactory.media.image.decode import Picture
from datafactory.media.image.geometry import Rect, Size, fit_to


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def smooth(height, width, seed=0):
    """A picture that survives JPEG, and differs from each of its turns and mirror images."""
    return np.asarray(Image.fromarray(noise(4, 5, seed)).resize((width, height), Image.Resampling.BICUBIC))


def encode(image, kind="PNG", orientation=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif[274] = orientation
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(data) if isinstance(data, np.ndarray) else data)
    return path


def shown(data, size=None, fit="crop", **colours):
    picture = Picture(data)
    cut = fit_to(Rect.whole(picture.size), size and Size(*size), fit)
    return next(picture.render([cut], **colours)).transpose(1, 2, 0)


def difference(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).mean()


def voc(filename, size, *boxes, folder="images"):
    """An XML as labelImg writes it. `size` is (height, width); a box is (name, xmin, ymin, xmax, ymax)."""
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for name, a, b, c, d in boxes
    )
    return (
        f"<annotation><folder>{folder}</folder><filename>{filename}</filename>"
        f"<path>C:\\Users\\someone\\{filename}</path>"
        f"<size><width>{size[1]}</width><height>{size[0]}</height></size>{objects}</annotation>"
    ).encode()
