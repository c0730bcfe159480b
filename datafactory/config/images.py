"""The settings of `kind: images`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from datafactory.config.curation import CuratedConfig
from datafactory.config.dataset import SPLIT_NAME, Number, Text, Whole, as_list
from datafactory.config.sources import Sources

MAX_SIDE = 8192
ORIGINAL = "original"

BoxColumn = Literal[
    "path",
    "label",
    "split",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "x_center",
    "y_center",
    "box_width",
    "box_height",
    "image_width",
    "image_height",
]
Level = Annotated[Whole, Field(ge=0, le=255)]
Colour = Annotated[
    tuple[Level, Level, Level],
    BeforeValidator(
        lambda value: [value] * 3 if isinstance(value, int) else value,
        json_schema_input_type=Level | tuple[Level, Level, Level],
    ),
]


def _size(value: Any) -> Any:
    if value == ORIGINAL:
        return value
    if isinstance(value, str) and re.fullmatch(r"[0-9]+x[0-9]+", value):
        raise ValueError(f"'{value}' could be read either way round. Write it as [height, width].")
    sides = value if isinstance(value, list | tuple) else [value, value]
    if len(sides) != 2 or not all(type(side) is int and 1 <= side <= MAX_SIDE for side in sides):
        raise ValueError(
            f"{value!r} is not a size. Give a side from 1 to {MAX_SIDE}, [height, width], or {ORIGINAL}."
        )
    return tuple(sides)


class ImagesConfig(CuratedConfig):
    """Class folders or boxes to Zarr splits and TFRecords."""

    KIND_MODULE = "datafactory.kinds.images.steps"
    WORKER_MODULE = "datafactory.kinds.images.rendering"

    kind: Literal["images"] = "images"
    sources: Sources
    """Files, folders, globs, URLs, a .txt of them, or tables."""
    labels: Annotated[Literal["folders", "none"], BeforeValidator(lambda value: value or "none")] = "folders"
    """`folders` labels each image by its class folder. A manifest's label column wins."""
    boxes: Text | dict[str, Text] | None = None
    """A VOC or YOLO folder, COCO JSON or a table, or one for each split. Each box is a sample."""
    box_columns: dict[BoxColumn, Text] = Field(default={})
    """The headings in a table of boxes, where they are not the usual ones."""
    first_pixel: Literal[0, 1] = 0
    """1 if VOC files or a table count pixels from 1 and include `xmax` and `ymax`, as the VOC challenge does."""
    boxes_drawn: Literal["upright", "stored"] = "upright"
    """Whether boxes were drawn after EXIF rotation or before, for photos whose size cannot tell."""
    sizes: Annotated[
        tuple[
            Annotated[
                tuple[int, int] | Literal["original"],
                BeforeValidator(_size, json_schema_input_type=int | tuple[int, int] | Literal["original"]),
            ],
            ...,
        ],
        BeforeValidator(as_list),
        Field(min_length=1),
        AfterValidator(lambda sizes: tuple(dict.fromkeys(sizes))),
    ] = ((96, 96),)
    """Each is a side, [height, width], or original."""
    fit: Literal["crop", "pad", "stretch"] = "crop"
    """How an image of another shape fills the size: its centre, all of it with borders, or distorted."""
    background: Colour = (255, 255, 255)
    """What shows through transparent pixels: a grey level, or [red, green, blue]."""
    padding: Colour = (0, 0, 0)
    """The colour of the borders that `fit: pad` adds."""
    splits: dict[str, Annotated[Number, Field(gt=0, le=1)]] = Field(default={"train": 0.9, "val": 0.1})
    """The share of each split. The shares add up to 1."""
    shuffle: bool = False
    """Store samples in a seeded random order, for readers that stream, instead of class by class."""
    formats: Annotated[
        tuple[Literal["zarr", "tfrecord"], ...], BeforeValidator(as_list), Field(min_length=1)
    ] = ("zarr",)

    @field_validator("boxes", mode="before")
    @classmethod
    def _one_or_by_split(cls, boxes: Any) -> Any:
        if isinstance(boxes, list | tuple) or boxes in ({}, ""):
            raise ValueError("give one file or folder, or one for each split: {train: a.json, val: b.json}.")
        for name, entry in boxes.items() if isinstance(boxes, dict) else ():
            if not SPLIT_NAME.fullmatch(str(name)):
                raise ValueError(f"'{name}' cannot name a split. Use lower-case letters, digits, _ and -.")
            if not (entry and isinstance(entry, str)):
                raise ValueError(f"give '{name}' the path of one file or folder.")
        return boxes

    @field_validator("formats")
    @classmethod
    def _in_one_order(cls, formats: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(formats), reverse=True))
