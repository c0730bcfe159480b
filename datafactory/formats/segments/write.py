"""Write a split's Lance table from a stream of videos."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata
from lance.schema import LanceSchema

from datafactory.formats.csd.entries import decode
from datafactory.storage.blobs import Blob, content_name
from datafactory.storage.tables import FILE_VERSION, data_file, overwrite

_BUFFER_BYTES = 1 << 24

Columns = Mapping[str, list[Any] | np.ndarray | tuple[np.ndarray, np.ndarray]]
"""Some segments: for each column a value for each segment, or the offsets of each one's rows, and those rows."""


def write_rows(draft: Path, videos: Iterable[Columns], schema: pa.Schema) -> None:
    with LanceFileWriter(str(draft), schema, version=FILE_VERSION, data_cache_bytes=_BUFFER_BYTES) as writer:
        for columns in videos:
            arrays = [_column(columns[field.name], field.type) for field in schema]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))


def write(table: Path, draft: Path, rows: int, schema: pa.Schema) -> Blob:
    """Make a table of the data file that `write_rows` wrote.

    The two are apart since the schema holds statistics of the rows. The file is named by its content, so it is not
    published again while unchanged.
    """
    name = content_name(draft)
    (table / "data").mkdir(parents=True)
    draft.rename(table / "data" / name)
    leaves = list(_leaf_ids(LanceSchema.from_pyarrow(schema).fields()))
    overwrite(table, schema, [FragmentMetadata(0, [data_file(name, leaves)], rows)])
    return name


def _leaf_ids(fields: list[Any]) -> Iterator[int]:
    """A data file has a column for each field that has no children."""
    for field in fields:
        yield from _leaf_ids(field.children()) if field.children() else [field.id()]


def _column(values: list[Any] | np.ndarray | tuple[np.ndarray, np.ndarray], kind: pa.DataType) -> pa.Array:
    if isinstance(values, tuple):
        return pa.ListArray.from_arrays(values[0], _rows(values[1], kind.value_type))
    return pa.array(values, kind) if isinstance(values, list) else _rows(values, kind)


def _rows(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    cells = decode(values) if values.dtype.kind == "S" else values.ravel()
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(pa.array(cells, kind.value_type), type=kind)
    if pa.types.is_list(kind):
        return pa.ListArray.from_arrays(
            np.arange(len(values) + 1) * values.shape[1], pa.array(cells, pa.string())
        )
    return pa.array(cells, kind)
