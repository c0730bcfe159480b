"""COCO JSON. Segmentations, which are most of such a file, are passed over without being decoded."""

import codecs
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Raw

from datafactory.errors import BadInput
from datafactory.ingest.tables.column_types import as_text, stack
from datafactory.kinds.images.boxes.annotations import CORNERS, Annotations
from datafactory.kinds.images.boxes.geometry import enclosing

_Id = int | str
_Side = Annotated[float, Meta(ge=0, lt=2**31 - 1)] | None
_NOT_ATTRIBUTES = frozenset({"image_id", "bbox", "segmentation", "keypoints", "attributes"})
_DECODED_AT_ONCE = 16_384
_NULL = Raw(b"null")


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has no `file_name`.
    height: _Side = None
    width: _Side = None


class _Category(msgspec.Struct):
    id: _Id
    name: _Id


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[Raw] = []  # Test sets have none.


def parse(data: bytes, file: str, row: int) -> Annotations:
    """Read the file whose name is `file`, and whose row in `sources` is `row`."""
    try:
        start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
        content = msgspec.json.decode(memoryview(data)[start:], type=_File, strict=False)
        places = _by_id("images", content.images, range(len(content.images)))
        classes = _by_id(
            "categories", content.categories, [str(each.name).strip() for each in content.categories]
        )
        failed: list[tuple[str, str]] = []
        parts = [
            _boxes(
                content.annotations[first : first + _DECODED_AT_ONCE], first, places, classes, file, failed
            )
            for first in range(0, max(len(content.annotations), 1), _DECODED_AT_ONCE)
        ]
    except msgspec.ValidationError as error:
        raise BadInput(
            f"it is not COCO JSON, which has lists of `images`, `categories` and `annotations`: {error}"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"the JSON cannot be read: {error}") from None
    images = {
        "annotation_row": row,
        "name": [each.file_name or each.coco_url or "" for each in content.images],
        "height": [round(each.height or 0) for each in content.images],
        "width": [round(each.width or 0) for each in content.images],
    }
    del content
    boxes = stack([boxes for boxes, _ in parts])
    attributes = stack([attributes for _, attributes in parts])
    return Annotations.of(
        images,
        boxes["image"].to_numpy(),
        boxes["class_name"],
        np.column_stack([boxes[name].to_numpy() for name in CORNERS]),
        dict(zip(attributes.column_names, attributes.columns, strict=True)),
        failed=failed,
    )


def _by_id(key: str, entries: Sequence[_Image | _Category], values: Sequence[Any]) -> dict[str, Any]:
    """Ids are compared as text, since some tools write 7 in one list and "7" in another."""
    found: dict[str, Any] = {}
    for entry, value in zip(entries, values, strict=True):
        if found.setdefault(str(entry.id), value) != value:
            raise BadInput(f"two of its `{key}` have the id {entry.id}; give each its own")
    return found


def _boxes(
    encoded: list[Raw],
    first: int,
    places: dict[str, int],
    classes: dict[str, str],
    file: str,
    failed: list[tuple[str, str]],
) -> tuple[pa.Table, pa.Table]:
    """The `image`, `class_name` and corners of some annotations, and their attributes. Bad ones go to `failed`."""
    entries = list(map(msgspec.json.Decoder(dict[str, Raw]).decode, encoded))

    def column(key: str) -> list[Any]:
        return msgspec.json.decode(msgspec.json.encode([entry.get(key, _NULL) for entry in entries]))

    keys = dict.fromkeys(key for own in dict.fromkeys(map(tuple, entries)) for key in own)
    attributes = {key: column(key) for key in ("category_id", *keys) if key not in _NOT_ATTRIBUTES}
    if "attributes" in keys:  # CVAT's
        nested = [each if isinstance(each, dict) else {} for each in column("attributes")]
        for key in dict.fromkeys(key for each in nested for key in each):
            attributes.setdefault(key, [each.get(key) for each in nested])
    image_ids, bboxes = column("image_id"), column("bbox")
    images = [places.get(str(each)) for each in image_ids]
    names = [classes.get(str(each)) for each in attributes["category_id"]]
    corners = _corners(bboxes)
    is_box = np.isfinite(corners).all(axis=1)
    for at, degrees in enumerate(attributes.get("rotation", ())):
        if degrees and type(degrees) in (int, float) and is_box[at]:
            corners[at] = enclosing(tuple(corners[at]), degrees % 360)
    usable = is_box & np.array([a is not None and bool(b) for a, b in zip(images, names, strict=True)], bool)
    for at in np.flatnonzero(~usable).tolist():
        if images[at] is None:
            fault = f"its image_id, {image_ids[at]!r:.40}, is not among `images`"
        elif not names[at]:
            fault = f"its category_id, {attributes['category_id'][at]!r:.40}, has no name in `categories`"
        else:
            fault = f"its bbox, {bboxes[at]!r:.80}, is not [x, y, width, height]"
        failed.append((f"{file}, annotation {first + at + 1}", fault))
    boxes = {"image": pa.array(images, pa.int32()), "class_name": pa.array(names, pa.string())}
    keep = pa.array(usable, pa.bool_())
    return (
        pa.table(boxes | dict(zip(CORNERS, corners.T, strict=True))).filter(keep),
        pa.table({key: _array(values) for key, values in attributes.items()}).filter(keep),
    )


def _corners(bboxes: list[Any]) -> np.ndarray:
    """NaN for what is not four numbers."""
    four = tuple[float, float, float, float]
    try:
        boxes = msgspec.convert(bboxes, list[four], strict=False)
    except msgspec.ValidationError:
        if len(bboxes) == 1:
            return np.full((1, 4), np.nan)
        return np.concatenate([_corners([each]) for each in bboxes])
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners


def _array(values: list[Any]) -> pa.Array:
    """Numbers, truth values or texts keep their type. Lists, objects and mixtures become JSON text."""
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types in ({bool}, {str}):
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowInvalid):  # a number of more than 64 bits
            pass
    return as_text(values)
