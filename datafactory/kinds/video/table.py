"""Staging the six-column Lance tables and `episodes.parquet`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import FragmentMetadata

from datafactory.engine.build import Build
from datafactory.engine.source import Source
from datafactory.formats.frames.schema import SCHEMA
from datafactory.kinds.video.episodes import Episode, Surveyed
from datafactory.kinds.video.fragments import Run
from datafactory.kinds.video.measured import signals
from datafactory.storage.blobs import content_name
from datafactory.storage.tables import FILE_VERSION, data_file, overwrite

_FRAME_FIELD = SCHEMA.get_field_index("frame")
_SMALL_FIELDS = [field for field in range(len(SCHEMA)) if field != _FRAME_FIELD]
_SMALL_SCHEMA = SCHEMA.remove(_FRAME_FIELD)


def episodes_table(splits: Mapping[str, Sequence[Episode]], labels: Mapping[str, int]) -> pa.Table:
    """A row for each episode, which traces it to its source and to its rows in the split's table."""
    episodes = [episode for members in splits.values() for episode in members]
    sources = [episode.video.source for episode in episodes]
    surveys = [episode.video.survey for episode in episodes]
    frames = [np.array([episode.rows.frames for episode in members], np.int64) for members in splits.values()]
    columns = {
        "split": ([source.split for source in sources], pa.string()),
        "episode_idx": (np.concatenate([np.arange(len(each)) for each in frames]), pa.int32()),
        "source": ([source.name for source in sources], pa.string()),
        "start_seconds": ([episode.span_seconds[0] for episode in episodes], pa.float64()),
        "end_seconds": ([episode.span_seconds[1] for episode in episodes], pa.float64()),
        "frames": (np.concatenate(frames), pa.int32()),
        "first_row": (np.concatenate([np.cumsum(each) - each for each in frames]), pa.int64()),
        "fps": ([survey.stored_rate for survey in surveys], pa.float64()),
        "h": ([survey.height for survey in surveys], pa.int16()),
        "w": ([survey.width for survey in surveys], pa.int16()),
        "label": ([labels.get(source.label or "", -1) for source in sources], pa.int16()),
        "class_name": ([source.label for source in sources], pa.string()),
        "sha256": ([source.sha256 for source in sources], pa.string()),
    }
    arrays = {name: pa.array(values, kind) for name, (values, kind) in columns.items()}
    return pa.table(arrays | signals(episodes))


def source_columns(
    sources: Sequence[Source], videos: Sequence[Surveyed], stored: Sequence[Episode]
) -> dict[str, pa.Array]:
    """What `sources.parquet` says of videos alone."""
    surveys = {id(video.source): video.survey for video in videos}
    found = [surveys.get(id(source)) for source in sources]
    episodes = Counter(id(episode.video.source) for episode in stored)
    measured = {
        "rate": pa.float64(),
        "stride": pa.int32(),
        "stored_rate": pa.float64(),
        "codec": pa.string(),
    }
    return {
        **{
            name: pa.array([getattr(each, name, None) for each in found], kind)
            for name, kind in measured.items()
        },
        "episodes": pa.array([episodes[id(source)] for source in sources], pa.int32()),
        "start_seconds": pa.array([source.start for source in sources], pa.float64()),
        "end_seconds": pa.array([source.end for source in sources], pa.float64()),
    }


def write_table(build: Build, path: Path, runs: Iterable[Run], episodes: pa.Table) -> None:
    """Link each frame file into a new table, beside a small file with the other five columns."""
    data = path / "data"
    data.mkdir(parents=True)
    columns = {name: episodes[name].to_numpy() for name in ("episode_idx", "frames", "h", "w", "label")}
    fragments: list[FragmentMetadata] = []
    first = 0
    for run in runs:
        own = {name: column[first : first + len(run.episodes)] for name, column in columns.items()}
        first += len(run.episodes)
        build.link(run.blob, data / run.blob)
        files = [
            data_file(_write_small_columns(data, own), _SMALL_FIELDS),
            data_file(run.blob, [_FRAME_FIELD]),
        ]
        fragments.append(FragmentMetadata(len(fragments), files, run.rows))
    overwrite(path, SCHEMA, fragments)


def _write_small_columns(folder: Path, episodes: dict[str, np.ndarray]) -> str:
    frames = episodes.pop("frames")
    rows = {name: np.repeat(column, frames) for name, column in episodes.items()}
    rows["step_idx"] = np.arange(frames.sum()) - np.repeat(np.cumsum(frames) - frames, frames)
    draft = folder / "draft.lance"
    with LanceFileWriter(str(draft), _SMALL_SCHEMA, version=FILE_VERSION) as writer:
        writer.write_batch(pa.table(rows, _SMALL_SCHEMA))
    return draft.replace(folder / content_name(draft)).name
