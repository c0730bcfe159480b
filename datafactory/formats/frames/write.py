"""Writing a frame table around frame files that exist already, so that no frame is copied."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata

from datafactory.formats.frames.schema import SCHEMA
from datafactory.storage.blobs import Blob, content_name
from datafactory.storage.tables import FILE_VERSION, data_file, overwrite

_FRAME_FIELD = SCHEMA.get_field_index("frame")
_SMALL_FIELDS = [field for field in range(len(SCHEMA)) if field != _FRAME_FIELD]
_SMALL_SCHEMA = SCHEMA.remove(_FRAME_FIELD)


def write(
    path: Path, episodes: pa.Table, files: Iterable[tuple[Blob, int]], link: Callable[[Blob, Path], None]
) -> None:
    """`link` each frame file into a new table, beside a small file with the other five columns.

    `episodes` are the table's rows of `episodes.parquet`, and each of `files` holds the given number of them.
    """
    data = path / "data"
    data.mkdir(parents=True)
    columns = {name: episodes[name].to_numpy() for name in ("episode_idx", "frames", "h", "w", "label")}
    fragments: list[FragmentMetadata] = []
    first = 0
    for blob, count in files:
        own = {name: column[first : first + count] for name, column in columns.items()}
        first, rows = first + count, int(own["frames"].sum())
        link(blob, data / blob)
        both = [data_file(_write_small_columns(data, own), _SMALL_FIELDS), data_file(blob, [_FRAME_FIELD])]
        fragments.append(FragmentMetadata(len(fragments), both, rows))
    overwrite(path, SCHEMA, fragments)


def _write_small_columns(folder: Path, episodes: dict[str, np.ndarray]) -> str:
    frames = episodes.pop("frames")
    rows = {name: np.repeat(column, frames) for name, column in episodes.items()}
    rows["step_idx"] = np.arange(frames.sum()) - np.repeat(np.cumsum(frames) - frames, frames)
    draft = folder / "draft.lance"
    with LanceFileWriter(str(draft), _SMALL_SCHEMA, version=FILE_VERSION) as writer:
        writer.write_batch(pa.table(rows, _SMALL_SCHEMA))
    return draft.replace(folder / content_name(draft)).name
