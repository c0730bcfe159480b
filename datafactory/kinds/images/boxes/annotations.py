"""The Arrow tables that every format of annotations is read into."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from datafactory.catalog.annotations import PREFIX
from datafactory.catalog.columns import BATCH_ROWS, Column, with_columns
from datafactory.ingest.tables.column_types import stack, typed
from datafactory.kinds.images.boxes.geometry import Annotation, Drawn
from datafactory.media.image.geometry import Size

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
IMAGES = pa.schema(
    {
        "annotation_row": pa.int32(),  # The annotation file's row in `sources`.
        "name": pa.string(),  # What that file calls the image.
        "folder": pa.string(),  # VOC's <folder>.
        "height": pa.int32(),  # The size that the boxes were drawn on, or 0.
        "width": pa.int32(),
        "is_relative": pa.bool_(),  # Whether its corners are fractions of the sides, and not pixels.
        "split": pa.string(),
        "boxes": pa.int64(),  # How many it has.
    }
)


@dataclass(frozen=True)
class Annotations:
    images: pa.Table
    """A row for each image that a file describes, with or without boxes. It has the schema `IMAGES`."""
    boxes: pa.Table
    """A row for each box, image by image: `class_name`, `CORNERS` as floats, and `input_<attribute>`.

    Pixels count from 0, and a box does not include its `xmax` and `ymax`.
    """
    failed: list[tuple[str, str]] = field(default_factory=list)
    """The place and the fault of each box that could not be read."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        images: Mapping[str, Any],
        image_of_box: ArrayLike,
        class_names: Column,
        corners: np.ndarray,
        attributes: Mapping[str, Column],
        **rest: Any,
    ) -> "Annotations":
        """From columns of `IMAGES`, of which all but `name` may be single values or absent, and boxes in any order."""
        count, owners = len(images["name"]), np.asarray(image_of_box, np.intp)
        given = {"folder": "", "height": 0, "width": 0, "is_relative": False, **images}
        given["boxes"] = np.bincount(owners, minlength=count)
        described = [
            given[each.name]
            if isinstance(given.get(each.name), list | np.ndarray | Column)
            else pa.repeat(pa.scalar(given.get(each.name), each.type), count)
            for each in IMAGES
        ]
        ordered = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        boxes = {"class_name": class_names, **dict(zip(CORNERS, ordered.T, strict=True))}
        boxes |= {PREFIX + name: values for name, values in attributes.items()}
        return cls(
            pa.table(described, schema=IMAGES),
            pa.table(boxes).take(np.argsort(owners, kind="stable")),
            **rest,
        )

    @classmethod
    def of_files(
        cls, files: Iterable[tuple[int, Annotation]], is_relative: bool, first_pixel: int = 0
    ) -> "Annotations":
        """From files that describe one image each, with their rows in `sources`."""
        parts: list[Annotations] = []
        rest = iter(files)
        while (batch := list(islice(rest, BATCH_ROWS // 16))) or not parts:
            boxes = [box for _, each in batch for box in each.boxes]
            sizes = [each.size or Size(0, 0) for _, each in batch]
            images = {
                "annotation_row": [row for row, _ in batch],
                "name": [each.filename for _, each in batch],
                "folder": [each.folder for _, each in batch],
                "height": [size.height for size in sizes],
                "width": [size.width for size in sizes],
                "is_relative": is_relative,
            }
            attributes = {
                key: pa.array([box.attributes.get(key) for box in boxes], pa.string())
                for key in dict.fromkeys(key for box in boxes for key in box.attributes)
            }
            owners = [at for at, (_, each) in enumerate(batch) for _ in each.boxes]
            corners = np.array([box.corners for box in boxes], np.float64).reshape(-1, 4)
            corners[:, :2] -= first_pixel
            names = pa.array([box.name for box in boxes], pa.string())
            parts.append(cls.of(images, owners, names, corners, attributes))
        joined = cls.join(parts)
        attributes = {name: typed(joined.boxes[name]) for name in joined.attributes}
        return cls(joined.images, with_columns(joined.boxes, **attributes))

    @classmethod
    def join(cls, parts: Sequence["Annotations"]) -> "Annotations":
        return cls(
            pa.concat_tables(part.images for part in parts),
            stack([part.boxes for part in parts]),
            [each for part in parts for each in part.failed],
            list(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.boxes.column_names if name.startswith(PREFIX)]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each image's first row in `boxes`, and then the number of boxes."""
        return np.concatenate([[0], np.cumsum(self.images["boxes"].to_numpy())])

    @cached_property
    def corners(self) -> np.ndarray:
        return np.column_stack([self.boxes[name].to_numpy() for name in CORNERS])

    @cached_property
    def _frames(self) -> np.ndarray:
        return np.column_stack([self.images[name].to_numpy() for name in ("height", "width", "is_relative")])

    def areas(self, images: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The pixels in all the boxes of these rows of `images`, given a guess at those in each whole picture."""
        sides = (self.corners[:, 2:] - self.corners[:, :2]).clip(max=2**16)
        totals = np.diff(np.concatenate([[0], np.cumsum(sides.prod(axis=1))])[self.starts])[images]
        return np.where(self._frames[images, 2], totals * pixels, totals)

    def drawn(self, image: int) -> Drawn:
        """The boxes of a row of `images`, as a worker needs them."""
        height, width, is_relative = self._frames[image].tolist()
        corners = self.corners[self.starts[image] : self.starts[image + 1]]
        if not is_relative:
            corners = np.floor(corners + 0.5).clip(-(2**31), 2**31).astype(np.int64)
        return Drawn(
            Size(height, width) if min(height, width) > 0 else None, corners.tolist(), bool(is_relative)
        )
