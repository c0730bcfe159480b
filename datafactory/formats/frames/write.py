"""Writing a table around data files that exist already, so that no frame is copied."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata

from datafactory.formats.frames.schema import SCHEMA
from datafactory.storage.blobs import Blob, content_name
from datafactory.storage.tables import FILE_VERSION, data_file, overwrite

Columns = dict[str, np.ndarray]


def write(
    path: Path, episodes: pa.Table, files: Iterable[tuple[Blob, int]], link: Callable[[Blob, Path], None]
) -> None:
    """`episodes` are the table's rows of `episodes.parquet`, and each of `files` holds the given number of them."""
    write_around(path, SCHEMA, "frame", episodes, files, link, _rows_of_frames)


def write_around(
    path: Path,
    schema: pa.Schema,
    large: str,
    episodes: pa.Table,
    files: Iterable[tuple[Blob, int]],
    link: Callable[[Blob, Path], None],
    rows_of: Callable[[Columns], Columns],
) -> None:
    """`link` each file of the column `large` into a new table, beside a small file with the other columns."""
    data = path / "data"
    data.mkdir(parents=True)
    field = schema.get_field_index(large)
    small, small_fields = schema.remove(field), [each for each in range(len(schema)) if each != field]
    columns = {name: episodes[name].to_numpy() for name in ("episode_idx", "frames", "h", "w", "label")}
    fragments: list[FragmentMetadata] = []
    first, draft = 0, data / "draft.lance"
    for blob, count in files:
        rows = pa.table(rows_of({name: each[first : first + count] for name, each in columns.items()}), small)
        first += count
        link(blob, data / blob)
        with LanceFileWriter(str(draft), small, version=FILE_VERSION) as writer:
            writer.write_batch(rows)
        name = draft.replace(data / content_name(draft)).name
        both = [data_file(name, small_fields), data_file(blob, [field])]
        fragments.append(FragmentMetadata(len(fragments), both, len(rows)))
    overwrite(path, schema, fragments)


def _rows_of_frames(episodes: Columns) -> Columns:
    """Each episode's values for each of its `frames`, with `step_idx`."""
    frames = episodes["frames"]
    rows = {name: np.repeat(column, frames) for name, column in episodes.items()}
    return rows | {"step_idx": np.arange(frames.sum()) - np.repeat(np.cumsum(frames) - frames, frames)}
