"""The columns of a fold's table, and segments as Arrow rows."""

import msgspec
import numpy as np
import pyarrow as pa

from datafactory.errors import BadInput
from datafactory.kinds.sequences.entries import decode
from datafactory.kinds.sequences.layout import Layout
from datafactory.kinds.sequences.segments import Segments
from datafactory.kinds.sequences.statistics import Statistics

FORMAT = 1
_KEY = b"datafactory.sequences"
_PAIRS = pa.list_(pa.list_(pa.float64(), 2))


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """Kept in each table's schema, so that a copy of one table is all that a training job needs."""

    format: int = FORMAT
    pivot: str | None
    modalities: dict[str, Layout]
    label: Layout | None
    classes: list[str]
    statistics: Statistics | None = None
    """None when there is no training fold."""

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


def record_batch(segments: Segments, schema: pa.Schema) -> pa.RecordBatch:
    count, steps = len(segments.intervals), segments.steps.offsets
    plain = {
        "id": segments.ids,
        "video_id": [segments.video_id] * count,
        "segment": [None] * count if segments.numbers is None else segments.numbers,
        "start": segments.intervals[:, 0],
        "end": segments.intervals[:, 1],
    }
    ragged = {"intervals": (steps, segments.steps.intervals)}
    for name, rows in segments.modalities.items():
        ragged |= {name: (rows.offsets, rows.features), f"{name}_mask": (rows.offsets, rows.mask)}
        if rows.spans is not None:
            ragged |= {
                f"{name}_intervals": (rows.offsets, rows.intervals),
                f"{name}_spans": (steps, rows.spans),
            }

    columns = {name: pa.array(values, schema.field(name).type) for name, values in plain.items()}
    if segments.labels is not None:
        columns["label"] = _rows(segments.labels, schema.field("label").type)
    for name, (offsets, values) in ragged.items():
        columns[name] = pa.ListArray.from_arrays(offsets, _rows(values, schema.field(name).type.value_type))
    return pa.RecordBatch.from_pydict(columns, schema)


def _rows(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    cells = decode(values) if values.dtype.kind == "S" else values.ravel()
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(pa.array(cells, kind.value_type), type=kind)
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(
            np.arange(len(values) + 1) * values.shape[1], pa.array(cells, pa.string())
        )
    return pa.array(cells, kind)
