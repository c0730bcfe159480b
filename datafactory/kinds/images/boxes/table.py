"""Tables with a row for each box, such as Roboflow's `_annotations.csv` and those of TensorFlow's tutorials."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.config.dataset import SPLIT_NAME
from datafactory.config.sources import TableFormat
from datafactory.errors import BadInput
from datafactory.formatting import some
from datafactory.ingest.tables.delimited import find_header
from datafactory.ingest.tables.headers import Wanted, plain
from datafactory.ingest.tables.reading import Table, read_table
from datafactory.kinds.images.boxes.annotations import CORNERS, Annotations
from datafactory.text import open_text

_HEADINGS = {
    "path": ("file_name", "file_path", "image_path", "image_name", "image", "file", "img", "image_id"),
    "label": (
        "class",
        "class_name",
        "label_name",
        "category",
        "category_name",
        "labels",
        "class_id",
        "category_id",
    ),
    "xmin": ("x1", "left", "bbox_x1", "bbox_x", "bbox_left"),
    "ymin": ("y1", "top", "bbox_y1", "bbox_y", "bbox_top"),
    "xmax": ("x2", "right", "bbox_x2"),
    "ymax": ("y2", "bottom", "bbox_y2"),
    "x_center": ("center_x", "x_centre", "cx", "xc"),
    "y_center": ("center_y", "y_centre", "cy", "yc"),
    "box_width": ("bbox_width", "bbox_w"),
    "box_height": ("bbox_height", "bbox_h"),
    "image_width": ("img_width",),
    "image_height": ("img_height",),
    "split": ("subset",),
    "width": ("w",),  # These two are the image's beside corners, and otherwise the box's.
    "height": ("h",),
}
_BY_CORNER, _BY_CENTRE = (
    ["xmin", "ymin", "box_width", "box_height"],
    ["x_center", "y_center", "box_width", "box_height"],
)
_ONLY_CLASS = "object"
_RETINANET_ROW = re.compile(r"[^,]+\.\w+(,(-?[\d.]+)?){4},[^,]*")


def has_boxes(path: Path) -> bool:
    """Whether a CSV or TSV file has the columns of a box."""
    if _is_retinanet(path):
        return True
    headings = find_header(path, Wanted({}, _HEADINGS)).cells
    found = Wanted({}, _HEADINGS).locate(headings).keys()
    return (
        {"xmin", "ymin"} <= found or {"x_center", "y_center"} <= found or {*"xywh"} <= {*map(plain, headings)}
    )


def _is_retinanet(path: Path) -> bool:
    """Whether it is Roboflow's export for RetinaNet, which has corners between a name and a class, and no header."""
    if path.name != "_annotations.csv":
        return False
    with open_text(path) as file:
        return bool(_RETINANET_ROW.fullmatch(next(filter(None, map(str.strip, file)), "")))


def read(path: Path, row: int, chosen: Mapping[Any, str], first_pixel: int) -> Annotations:
    """Read the table whose row in `sources` is `row`. `chosen` is `box_columns`."""
    usual = {role: names for role, names in _HEADINGS.items() if role not in chosen}
    optional = {role: names for role, names in usual.items() if role not in chosen.values()}
    header = TableFormat(header=("path", *CORNERS, "label")) if _is_retinanet(path) else TableFormat()
    table = read_table(path, dict.fromkeys(chosen.values(), ()), optional, form=header)
    found = {role: role for role in usual if role in table and role not in chosen.values()} | dict(chosen)
    form = _form(table, found)
    corners = np.column_stack([table.numbers(found[role]) for role in form])
    labels = table.strings(found["label"]) if "label" in found else pa.repeat(_ONLY_CLASS, len(table))
    is_box = ~np.isnan(corners).all(axis=1)  # A row without coordinates is an image without boxes.
    for role, values in zip(form, corners.T, strict=True):
        table.refuse(
            found[role], is_box & ~np.isfinite(values), "is no coordinate. Fill it in, or remove the row"
        )
    if "label" in found:
        table.refuse(
            found["label"], is_box & columns.equals(labels, ""), "is empty. Fill it in, or remove the row"
        )
        table.refuse(
            found["label"],
            pc.match_substring_regex(labels, "[[:cntrl:]]"),
            "holds a control character. Remove it",
        )
    # No dataset has all of its boxes within two pixels of a corner.
    is_relative = bool(is_box.any() and np.abs(corners[is_box]).max() < 2 and (corners[is_box] % 1).any())
    if form == _BY_CENTRE:
        corners[:, :2] -= corners[:, 2:] / 2
    if not is_relative:
        corners[:, :2] -= first_pixel
    if form != CORNERS:
        corners[:, 2:] += corners[:, :2]
    elif "image_width" not in found and _are_image_sizes(table, found, corners[is_box], is_box):
        found |= {"image_width": found["width"], "image_height": found["height"]}

    names, splits = table.strings(found["path"], required=True), _splits(table, found)
    keys = columns.whole(pc.binary_join_element_wise(names, splits.fill_null(""), "\0")).dictionary_encode()
    owners = keys.indices.to_numpy()
    firsts = np.unique(owners, return_index=True)[1]
    images = {"annotation_row": row, "name": names.take(firsts), "split": splits.take(firsts)}
    used = ["path", "label", *form, "split"]
    if "image_width" in found and "image_height" in found:
        used += ["image_width", "image_height"]
        for side in ("width", "height"):
            pixels = np.rint(np.nan_to_num(table.numbers(heading := found[f"image_{side}"]))).clip(
                0, 2**31 - 1
            )
            table.refuse(
                heading, pixels != pixels[firsts][owners], "differs from that in the image's first row"
            )
            images[side] = pixels[firsts].astype(np.int32)
    roles = {found[role]: role for role in used if role in found}
    others = {
        table.headings[name]: table.typed(name).filter(is_box) for name in table.columns if name not in roles
    }
    said = [
        f"{table.headings[name]} as {role}" for name, role in roles.items() if table.headings[name] != role
    ]
    said += [f"no classes, so each box is an '{_ONLY_CLASS}'"] * ("label" not in found)
    unit = "fractions of the image" if is_relative else "pixels"
    return Annotations.of(
        images | {"is_relative": is_relative},
        owners[is_box],
        labels.filter(is_box),
        corners[is_box],
        others,
        notes=[f"the table of boxes has {', '.join([*said, f'coordinates as {unit}'])}"],
    )


def _form(table: Table, found: dict[str, str]) -> list[str]:
    """The four roles that place a box. Adds those of its size to `found`, if they go by `width` and `height`."""
    headings = some(list(table.headings.values()), 12)
    if not {*CORNERS} <= found.keys() and "box_width" not in found and {"width", "height"} <= found.keys():
        found |= {"box_width": found["width"], "box_height": found["height"]}
    form = next((each for each in (CORNERS, _BY_CORNER, _BY_CENTRE) if {*each} <= found.keys()), None)
    if form is None or {"x3", "y3"} <= {*map(plain, table.others)}:
        raise BadInput(
            f"{table.path}: its columns ({headings}) do not say where a box is. A table needs a header such as "
            "filename,class,xmin,ymin,xmax,ymax. For other names, set `box_columns`. If x and y are the top left "
            "corner:\n  box_columns: {xmin: x, ymin: y, box_width: w, box_height: h}\nIf they are the centre:\n"
            "  box_columns: {x_center: x, y_center: y, box_width: w, box_height: h}"
        )
    for role, meaning in (("path", "image"), ("label", "class")):
        if role not in found and (role == "path" or table.others):
            raise BadInput(
                f"{table.path}: which of its columns ({headings}) names a box's {meaning}? Say so in the config:\n"
                f"  box_columns: {{{role}: COLUMN}}"
            )
    return form


def _are_image_sizes(table: Table, found: Mapping[str, str], corners: np.ndarray, is_box: np.ndarray) -> bool:
    """Whether the table has `width` and `height`, and they are not just those of each box."""
    if not {"width", "height"} <= found.keys():
        return False
    sizes = np.column_stack([table.numbers(found[side])[is_box] for side in ("width", "height")])
    return not np.allclose(sizes, np.abs(corners[:, 2:] - corners[:, :2]), atol=1)


def _splits(table: Table, found: Mapping[str, str]) -> pa.Array | pa.ChunkedArray:
    if "split" not in found:
        return pa.nulls(len(table), pa.string())
    names = pc.utf8_lower(table.strings(found["split"]))
    is_wrong = ~columns.mask(pc.match_substring_regex(names, f"^({SPLIT_NAME.pattern})?$"))
    table.refuse(found["split"], is_wrong, "cannot name a split. Use letters, digits, _ and -")
    return pc.if_else(pc.equal(names, ""), None, names)
