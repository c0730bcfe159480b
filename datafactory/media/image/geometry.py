"""Rectangles: how they move under an EXIF orientation, and how one is fitted to an output size."""

from typing import Literal, NamedTuple

Fit = Literal["crop", "pad", "stretch"]


class Size(NamedTuple):
    height: int
    width: int

    def turned(self, orientation: int) -> "Size":
        """The size after (or before) an EXIF orientation is applied."""
        return Size(self.width, self.height) if orientation >= 5 else self


class Rect(NamedTuple):
    """Whole pixels, from `left` and `top` up to but not including `right` and `bottom`."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def whole(cls, size: Size) -> "Rect":
        return cls(0, 0, size.width, size.height)

    @property
    def size(self) -> Size:
        return Size(self.bottom - self.top, self.right - self.left)

    def centre(self, size: Size) -> "Rect":
        """The middle part of this rectangle that has the given size."""
        left = self.left + (self.size.width - size.width) // 2
        top = self.top + (self.size.height - size.height) // 2
        return Rect(left, top, left + size.width, top + size.height)


def to_upright(rect: Rect, stored: Size, orientation: int) -> Rect:
    """Where a rectangle of the stored pixels lies in the picture that a viewer shows."""
    left, top, right, bottom = rect
    if orientation in (2, 3, 7, 8):
        left, right = stored.width - right, stored.width - left
    if orientation in (3, 4, 6, 7):
        top, bottom = stored.height - bottom, stored.height - top
    return Rect(top, left, bottom, right) if orientation >= 5 else Rect(left, top, right, bottom)


def to_stored(rect: Rect, upright: Size, orientation: int) -> Rect:
    """The inverse of `to_upright`. Only the two quarter turns are not their own inverses."""
    return to_upright(rect, upright, {6: 8, 8: 6}.get(orientation, orientation))


class Cut(NamedTuple):
    """One output: `source` is scaled to `scaled`, which lies in the middle of `canvas`."""

    source: Rect
    scaled: Size
    canvas: Size

    @property
    def shrinkage(self) -> float:
        """Source pixels for each output pixel, along the axis that has fewest."""
        have = self.source.size
        return min(have.height / self.scaled.height, have.width / self.scaled.width)


def fit_to(region: Rect, size: Size | None, fit: Fit) -> Cut:
    """Plan how a region becomes an output of `size`. With no size, it stays as it is."""
    if size is None or size == region.size:
        return Cut(region, region.size, region.size)
    if fit == "crop":
        return Cut(region.centre(_largest_inside(region.size, shape=size)), size, size)
    if fit == "pad":
        return Cut(region, _largest_inside(size, shape=region.size), size)
    return Cut(region, size, size)


def _largest_inside(bounds: Size, shape: Size) -> Size:
    scale = min(bounds.height / shape.height, bounds.width / shape.width)
    return Size(max(1, round(shape.height * scale)), max(1, round(shape.width * scale)))
