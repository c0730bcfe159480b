"""Pascal VOC XML, as the challenge, labelImg, CVAT and Roboflow write it. Workers import this."""

import math
from pathlib import PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from datafactory.errors import BadInput
from datafactory.kinds.images.boxes.geometry import Annotation, Box, enclosing
from datafactory.kinds.images.rendering import read_file
from datafactory.media.image.geometry import Size
from datafactory.storage.blobs import Blobs

_MAX_SIDE = 2**31 - 1


def read(path: str, _: Blobs) -> Annotation:
    return parse(read_file(path))


def parse(data: bytes) -> Annotation:
    """Read one XML file. Entities are refused."""
    try:
        root = ElementTree.fromstring(data)
    except DefusedXmlException as error:
        raise BadInput("the XML declares entities, which are refused; remove its DOCTYPE") from error
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"the XML cannot be read: {error}") from error
    if root.tag != "annotation":
        raise BadInput(f"not a Pascal VOC file: its root is <{root.tag}>, not <annotation>")
    sides = [
        min(math.floor(_number(text, tag, "<size>") + 0.5), _MAX_SIDE)
        for tag in ("size/height", "size/width")
        if (text := _text(root, tag))
    ]
    return Annotation(
        filename=PureWindowsPath(_text(root, "filename") or _text(root, "path")).name,
        folder=PureWindowsPath(_text(root, "folder")).name,
        size=Size(*sides) if len(sides) == 2 and min(sides) > 0 else None,  # labelImg at times writes 0x0.
        boxes=tuple(_box(node, f"object {n}") for n, node in enumerate(root.findall("object"), start=1)),
    )


def _box(node: Element, place: str) -> Box:
    if not (name := _text(node, "name")):
        raise BadInput(f"{place} has no <name>")
    left, top, right, bottom = (
        _number(_text(node, f"bndbox/{tag}"), f"bndbox/{tag}", place)
        for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    corners = left, top, right, bottom
    named = [(each.tag, (each.text or "").strip()) for each in node if each.tag != "name" and not len(each)]
    named += [(_text(each, "name"), _text(each, "value")) for each in node.findall("attributes/attribute")]
    attributes = {key: value for key, value in named if key and value}
    # CVAT writes a rotated box as it was before the rotation.
    if degrees := _number(attributes.get("rotation", "0"), "rotation", place):
        corners = enclosing(corners, degrees)
    return Box(name, corners, attributes)


def _text(node: Element, path: str) -> str:
    return (node.findtext(path) or "").strip()


def _number(text: str, tag: str, place: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise BadInput(f"{place} has {text!r} for {tag}, which must be a number such as 12 or 12.5")
