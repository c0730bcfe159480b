"""Write a fold's Lance table from a stream of videos."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from lance.fragment import FragmentMetadata, write_fragments

from datafactory.sequences.arrow import record_batch
from datafactory.sequences.segments import Segments
from datafactory.store.blobs import blob_sha256, content_name
from datafactory.store.tables import FILE_VERSION, overwrite

_BUFFER_BYTES = 1 << 24


def write_rows(
    table: Path, videos: Iterator[Segments], schema: pa.Schema, sha256s: dict[str, str]
) -> list[FragmentMetadata]:
    """Write the data files, named by their content so that an unchanged fold is not published again."""
    if (first := next(videos, None)) is None:
        return []
    errors: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from (record_batch(segments, schema) for segments in chain([first], videos))
        except BaseException as error:  # Lance would pass it on as text inside an OSError.
            errors.append(error)

    reader = pa.RecordBatchReader.from_batches(schema.remove_metadata(), batches())
    written = write_fragments(
        reader, table, mode="create", data_storage_version=FILE_VERSION, data_cache_bytes=_BUFFER_BYTES
    )
    if errors:
        raise errors[0]
    fragments = []
    for fragment in written:
        fields = fragment.to_json()
        for file in fields["files"]:
            path = table / "data" / file["path"]
            file["path"] = content_name(path)
            sha256s[str(path.rename(path.with_name(file["path"])))] = blob_sha256(file["path"])
        fragments.append(FragmentMetadata.from_json(json.dumps(fields)))
    return fragments


def commit(table: Path, fragments: list[FragmentMetadata], schema: pa.Schema) -> None:
    overwrite(table, schema, fragments)
