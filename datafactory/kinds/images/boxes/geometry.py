"""Boxes as annotation files give them, and where they lie on the upright picture. Workers import this."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from datafactory.errors import BadInput
from datafactory.media.image.geometry import Rect, Size, to_upright

Frame = Literal["upright", "stored"]
Corners = tuple[float, float, float, float]
"""xmin, ymin, xmax, ymax."""


class Box(NamedTuple):
    name: str
    corners: Corners
    attributes: dict[str, str]


class Annotation(NamedTuple):
    """The content of a file that describes one image."""

    filename: str
    folder: str
    size: Size | None
    boxes: tuple[Box, ...]


class Drawn(NamedTuple):
    """All that decides an image's crops. It has no class names, so that renaming a class decodes nothing."""

    size: Size | None
    """Of the picture that the boxes were drawn on, if the annotation says."""
    corners: Sequence[Sequence[float]]
    is_relative: bool = False
    """Whether the corners are fractions of the picture's sides. Otherwise they are whole pixels."""


def enclosing(corners: Corners, degrees: float) -> Corners:
    """The smallest upright box around one that is rotated about its centre."""
    left, top, right, bottom = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = abs(right - left), abs(bottom - top)
    x, half_width = (left + right) / 2, round(width * cos + height * sin, 6) / 2
    y, half_height = (top + bottom) / 2, round(width * sin + height * cos, 6) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


def place(drawn: Drawn, upright: Size, orientation: int, assume: Frame) -> list[Rect | None]:
    """Each box on the upright picture, clamped at its edges, or None when no area is left.

    The size that the annotation gives tells whether boxes were drawn before or after EXIF rotation. Where it
    cannot (a half turn, a mirror, a square photo, no size), `assume` decides.
    """
    stored, size = upright.turned(orientation), drawn.size
    if size is not None and size not in (upright, stored):
        raise BadInput(
            f"the boxes were drawn on {size.width}x{size.height} pixels, but the image has "
            f"{upright.width}x{upright.height}; use the image that was annotated, or correct the annotation's size"
        )
    before_rotation = assume == "stored" if size is None or stored == upright else size == stored
    height, width = (stored if before_rotation else upright) if drawn.is_relative else (1, 1)
    placed: list[Rect | None] = []
    for corners in drawn.corners:
        rect = Rect(
            *(math.floor(at * side + 0.5) for at, side in zip(corners, (width, height) * 2, strict=True))
        )
        left, top, right, bottom = to_upright(rect, stored, orientation) if before_rotation else rect
        inside = Rect(max(left, 0), max(top, 0), min(right, upright.width), min(bottom, upright.height))
        placed.append(inside if min(inside.size) > 0 else None)
    return placed
