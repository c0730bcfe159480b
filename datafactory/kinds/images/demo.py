"""Sample images: a folder for each of three shapes, in random places and colours."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CONFIG = """\
  shapes:
    kind: images
    sources: [shapes/]
    sizes: [32, 64]
    splits: {train: 0.8, val: 0.2}
    formats: [zarr, tfrecord]
"""
_CLASSES = ("cross", "ring", "triangle")
_IMAGES_PER_CLASS, _WIDTH, _HEIGHT = 100, 128, 96


def make_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name in _CLASSES:
        (folder / "shapes" / name).mkdir(parents=True, exist_ok=True)
        for number in range(_IMAGES_PER_CLASS):
            _picture(name, random).save(folder / "shapes" / name / f"{number:03d}.jpg", quality=90)


def _picture(name: str, random: np.random.Generator) -> Image.Image:
    patches = random.integers(20, 110, (3, 4, 3), np.uint8)
    picture = Image.fromarray(patches).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)
    colour = tuple(random.permutation([255, 220, int(random.integers(90, 255))]).tolist())
    x, y = (np.array([_WIDTH, _HEIGHT]) / 2 + random.uniform(-14, 14, 2)).tolist()
    radius, pen = random.uniform(20, 32), ImageDraw.Draw(picture)
    if name == "cross":
        pen.line([(x - radius, y), (x + radius, y)], colour, width=9)
        pen.line([(x, y - radius), (x, y + radius)], colour, width=9)
    elif name == "ring":
        pen.circle((x, y), radius, outline=colour, width=7)
    else:
        pen.regular_polygon((x, y, radius), 3, rotation=random.uniform(0, 120), fill=colour)
    return picture
