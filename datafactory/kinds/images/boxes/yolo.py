"""YOLO's label files, and the files that name their classes and splits. Workers import this."""

import math
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from datafactory.errors import BadInput
from datafactory.kinds.images.boxes.geometry import Annotation, Box, Corners
from datafactory.kinds.images.rendering import read_file
from datafactory.storage.blobs import Blobs

_TOLERANCE = 0.01  # Ultralytics accepts coordinates this far outside 0 to 1.
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")


class Metadata(NamedTuple):
    """What a `data.yaml` says. A file of class names has only `names`."""

    file: str
    names: dict[str, str]
    """By class number. Without any, the numbers are the names."""
    keypoint_values: int = 0
    """How many numbers follow the box in each row of a pose dataset."""
    splits: Mapping[str, list[str]] = {}
    """Each split's folders and lists of images."""


def read(payload: tuple[str, int], _: Blobs) -> Annotation:
    return parse(read_file(payload[0]), payload[1])


def parse(data: bytes, keypoint_values: int = 0) -> Annotation:
    """Read one label file. Corners are fractions of the picture's sides, and names are class numbers."""
    boxes = []
    for line, text in enumerate(text_lines(data), 1):
        if not (cells := text.split()):
            continue
        try:
            number, *values = map(float, cells)
        except ValueError:
            number, values = math.nan, []
        if not (number >= 0 and number.is_integer() and all(map(math.isfinite, values))):
            raise BadInput(f"line {line} is not a class number and coordinates, such as: 0 0.5 0.5 0.2 0.1")
        boxes.append(Box(str(int(number)), _corners(values, keypoint_values, line), {}))
    return Annotation("", "", None, tuple(boxes))


def _corners(values: list[float], keypoint_values: int, line: int) -> Corners:
    if len(values) in (4, 4 + keypoint_values):
        x, y, width, height = values[:4]
    elif len(values) >= 6 and len(values) % 2 == 0 and not keypoint_values:  # a polygon, or an oriented box
        xs, ys = values[::2], values[1::2]
        x, y, width, height = (
            (min(xs) + max(xs)) / 2,
            (min(ys) + max(ys)) / 2,
            max(xs) - min(xs),
            max(ys) - min(ys),
        )
    else:
        raise BadInput(
            f"line {line} has {len(values)} numbers after the class; a box has 4, a polygon has 3 or more pairs, "
            "and keypoints must fit `kpt_shape` in data.yaml"
        )
    if min(x, y) < -_TOLERANCE or min(width, height) < 0 or max(x, y, width, height) > 1 + _TOLERANCE:
        raise BadInput(
            f"line {line} has coordinates outside 0 to 1; divide them by the image's width and height"
        )
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def named(annotation: Annotation, metadata: Metadata | None) -> Annotation:
    """The annotation with class names in place of numbers, which become the attribute `class_id`."""
    if not (metadata and metadata.names):
        return annotation
    for box in annotation.boxes:
        if not metadata.names.get(box.name):
            raise BadInput(f"it has the class {box.name}, which {metadata.file} does not name")
    return annotation._replace(
        boxes=tuple(
            Box(metadata.names[box.name], box.corners, {"class_id": box.name}) for box in annotation.boxes
        )
    )


def parse_metadata(file: str, data: bytes) -> Metadata | None:
    """Read a `data.yaml`, or a file with a class name on each line. None for YAML about something else."""
    lines = text_lines(data)
    if not is_yaml(file):
        return Metadata(
            file, {str(number): line.strip() for number, line in enumerate(lines) if line.strip()}
        )
    import yaml

    try:
        content = yaml.load(
            "\n".join(lines), yaml.BaseLoader
        )  # Every value stays text, also a class named `no`.
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"the YAML cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or not {"names", "nc"} & content.keys():
        return None
    names = content.get("names") or {}
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise BadInput("`names` must be a list of class names, or a map from class numbers to names")
    shape = _texts(content, "kpt_shape")
    if not all(each.isdecimal() and len(each) < 6 for each in shape) or len(shape) not in (0, 2):
        raise BadInput("`kpt_shape` must be two whole numbers, such as [17, 3]")
    splits = {key: paths for key in _SPLIT_KEYS if (paths := _texts(content, key))}
    names = {number: name.strip() for number, name in names.items()}
    return Metadata(file, names, math.prod(map(int, shape)) if shape else 0, splits)


def _texts(content: dict[str, object], key: str) -> list[str]:
    values = found if isinstance(found := content.get(key, []), list) else [found]
    if not all(isinstance(value, str) for value in values):
        raise BadInput(f"`{key}` must be a text or a list")
    return [str(value) for value in values if value not in ("", "null", "~")]


def metadata_for(folder: str, candidates: list[Metadata]) -> Metadata | None:
    """The one that is nearest to a folder of label files. Equally near ones must agree, unless one is YAML."""

    def nearness(each: Metadata) -> tuple[bool, bool, bool, int]:
        parent = PurePosixPath(each.file).parent
        is_above = PurePosixPath(folder).is_relative_to(parent)
        return bool(each.names), is_above, is_yaml(each.file), len(parent.parts) * is_above

    most = max(map(nearness, candidates), default=None)
    best = [each for each in candidates if nearness(each) == most]
    for other in best[1:]:
        if other.names != best[0].names:
            raise BadInput(
                f"{best[0].file} and {other.file} name the classes of {folder} differently. "
                "Add the wrong one to `exclude`."
            )
    return best[0] if best else None


def is_metadata(file: str) -> bool:
    name = PurePosixPath(file).name.lower()
    return is_yaml(name) or name.endswith((".names", ".labels")) or name in ("classes.txt", "labels.txt")


def image_folders(label_folders: tuple[str, ...]) -> tuple[str, ...]:
    """Where the images of a folder of labels are: in it, or under `images` in place of the last `labels`."""
    if "labels" not in label_folders:
        return label_folders
    at = len(label_folders) - 1 - label_folders[::-1].index("labels")
    return (*label_folders[:at], "images", *label_folders[at + 1 :])


def text_lines(data: bytes) -> list[str]:
    try:
        return data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise BadInput("it is not UTF-8 text; save it as UTF-8") from None


def is_yaml(file: str) -> bool:
    return file.lower().endswith((".yaml", ".yml"))
