"""Pascal VOC annotations: read them, and place their boxes on the upright picture."""

import math
from pathlib import PureWindowsPath
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from datafactory.errors import BadInput
from datafactory.media.image.geometry import Rect, Size, to_upright

Frame = Literal["upright", "stored"]


class Box(NamedTuple):
    name: str
    rect: Rect


class Annotation(NamedTuple):
    filename: str
    folder: str
    size: Size | None
    boxes: tuple[Box, ...]


def parse(data: bytes) -> Annotation:
    """Read one XML file. Coordinates are rounded to whole pixels; entities are refused."""
    try:
        root = ElementTree.fromstring(data)
    except DefusedXmlException as error:
        raise BadInput("the XML declares entities, which are refused; remove its DOCTYPE") from error
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"the XML cannot be read: {error}") from error
    if root.tag != "annotation":
        raise BadInput(f"not a Pascal VOC file: its root is <{root.tag}>, not <annotation>")
    sides = [_pixels(root, tag, "<size>") for tag in ("size/height", "size/width") if _text(root, tag)]
    return Annotation(
        filename=PureWindowsPath(_text(root, "filename") or _text(root, "path")).name,
        folder=PureWindowsPath(_text(root, "folder")).name,
        size=Size(*sides) if len(sides) == 2 and min(sides) > 0 else None,  # labelImg at times writes 0x0.
        boxes=tuple(_box(node, f"object {n}") for n, node in enumerate(root.findall("object"), start=1)),
    )


def _box(node: Element, place: str) -> Box:
    if not (name := _text(node, "name")):
        raise BadInput(f"{place} has no <name>")
    left, right = sorted(_pixels(node, f"bndbox/{tag}", place) for tag in ("xmin", "xmax"))
    top, bottom = sorted(_pixels(node, f"bndbox/{tag}", place) for tag in ("ymin", "ymax"))
    return Box(name, Rect(left, top, right, bottom))


def _text(node: Element, path: str) -> str:
    return (node.findtext(path) or "").strip()


def _pixels(node: Element, path: str, place: str) -> int:
    text = _text(node, path)
    try:
        return max(-(2**31), min(math.floor(float(text) + 0.5), 2**31))
    except (ValueError, OverflowError):
        raise BadInput(
            f"{place} has {text!r} for {path}, which must be a number such as 12 or 12.5"
        ) from None


def place(
    rects: list[Rect], drawn_on: Size | None, upright: Size, orientation: int, assume: Frame
) -> list[Rect | None]:
    """Each box on the upright picture, clamped at its edges, or None when no area is left.

    The size that the XML gives tells whether boxes were drawn before or after EXIF rotation. Where it
    cannot (a half turn, a mirror, a square photo, no size), `assume` decides.
    """
    stored = upright.turned(orientation)
    if drawn_on not in (None, upright, stored):
        assert drawn_on
        raise BadInput(
            f"the boxes were drawn on {drawn_on.width}x{drawn_on.height} pixels, but the image has "
            f"{upright.width}x{upright.height}; use the image that was annotated, or correct the XML's <size>"
        )
    before_rotation = assume == "stored" if drawn_on is None or stored == upright else drawn_on == stored
    placed: list[Rect | None] = []
    for rect in rects:
        left, top, right, bottom = to_upright(rect, stored, orientation) if before_rotation else rect
        inside = Rect(max(left, 0), max(top, 0), min(right, upright.width), min(bottom, upright.height))
        placed.append(inside if min(inside.size) > 0 else None)
    return placed
