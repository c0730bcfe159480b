"""The columns of a split's table, and the description that its schema carries."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from datafactory.errors import BadInput
from datafactory.formatting import some

FORMAT = 1
_KEY = b"datafactory.sequences"
_PAIRS = pa.list_(pa.list_(pa.float64(), 2))


@dataclass(frozen=True)
class Layout:
    """`shape` is one aligned row's. A modality `in_step` has one for each pivot row, not its own."""

    dtype: str
    shape: tuple[int, ...]
    dimensions: tuple[str, ...]
    in_step: bool

    @property
    def text(self) -> bool:
        return self.dtype == "str"

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def metadata(self, name: str, source: Mapping[str, Any]) -> dict[str, Any]:
        """The source's description and citations, without what identified its file."""
        kept = {key: value for key, value in source.items() if key not in ("uuid", "md5")}
        return {**kept, "root name": name, "dimension names": list(self.dimensions)}


class Statistics(msgspec.Struct, frozen=True):
    """By modality. A vocabulary has its commonest word first. Masked and non-finite values do not count."""

    words: dict[str, list[str]]
    mean: dict[str, list[float]]
    std: dict[str, list[float]]


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """Kept in each table's schema, so that a copy of one table is all that a training job needs."""

    format: int = FORMAT
    pivot: str | None
    modalities: dict[str, Layout]
    label: Layout | None
    classes: list[str]
    statistics: Statistics | None = None
    """Of the training split. Where there is none, it has only the words, of all splits."""

    @classmethod
    def of(cls, schema: pa.Schema, path: object) -> "Description":
        stored = (schema.metadata or {}).get(_KEY)
        if stored is None:
            raise BadInput(f"{path} is not a table of sequences. Build one with `kind: sequences`.")
        if msgspec.json.decode(stored)["format"] > FORMAT:
            raise BadInput(f"{path} was written by a newer datafactory. Upgrade to read it.")
        return msgspec.json.decode(stored, type=cls)

    def schema(self) -> pa.Schema:
        columns = {
            "id": pa.string(),
            "video_id": pa.string(),
            "segment": pa.int32(),
            "start": pa.float64(),
            "end": pa.float64(),
            "intervals": _PAIRS,
        }
        if self.label:
            columns["label"] = _row_type(self.label)
        for name, layout in self.modalities.items():
            columns |= {name: pa.list_(_row_type(layout)), f"{name}_mask": pa.list_(pa.bool_())}
            if not layout.in_step:
                columns |= {f"{name}_intervals": _PAIRS, f"{name}_spans": pa.list_(pa.list_(pa.int32(), 2))}
        return pa.schema(columns, metadata={_KEY: msgspec.json.encode(self)})


def _row_type(layout: Layout) -> pa.DataType:
    if layout.text and layout.width == 1:
        return pa.string()
    if layout.text:
        return pa.list_(pa.string())
    return pa.list_(pa.from_numpy_dtype(layout.dtype), layout.width)


def column_types(description: Description) -> dict[str, str]:
    def kind(layout: Layout, *axes: str) -> str:
        shape = [*axes, *(() if layout.text and layout.width == 1 else map(str, layout.shape))]
        return f"{layout.dtype} ({', '.join(shape)})".removesuffix(" ()")

    columns = {
        "id, video_id": "str",
        "segment": "int32",
        "start, end": "float64",
        "intervals": "float64 (T, 2)",
    }
    if description.label:
        columns["label"] = f"{kind(description.label)}: {some(description.label.dimensions, 8)}"
    for name, layout in description.modalities.items():
        rows = "T" if layout.in_step else "N"
        columns |= {name: kind(layout, rows), f"{name}_mask": f"bool ({rows})"}
        if not layout.in_step:
            columns |= {f"{name}_intervals": "float64 (N, 2)", f"{name}_spans": "int32 (T, 2)"}
    return columns
