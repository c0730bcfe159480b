"""Write a fold's Lance table from a stream of videos."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata
from lance.schema import LanceSchema

from datafactory.kinds.sequences.arrow import record_batch
from datafactory.kinds.sequences.segments import Segments
from datafactory.storage.blobs import Blob, content_name
from datafactory.storage.tables import FILE_VERSION, data_file, overwrite

_BUFFER_BYTES = 1 << 24


def write_rows(draft: Path, videos: Iterable[Segments], schema: pa.Schema) -> None:
    with LanceFileWriter(str(draft), schema, version=FILE_VERSION, data_cache_bytes=_BUFFER_BYTES) as writer:
        for segments in videos:
            writer.write_batch(record_batch(segments, schema))


def commit(table: Path, draft: Path, rows: int, schema: pa.Schema) -> Blob:
    """Make a table of a data file. Named by its content, it is not published again while unchanged."""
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
