"""From an aligned segment to its episodes and frames in the video dataset's Lance table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.formats.frames.schema import EPISODES
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.selection import select_frames
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt

FRAMES, WORDS = "frames.parquet", "words.parquet"
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "dataset": pa.string(),
        "version": pa.int32(),
        "split": pa.string(),
        "episode_idx": pa.int32(),
        "first_step": pa.int32(),
        "first_row": pa.int64(),
        "frames": pa.int32(),
        "seconds": pa.list_(pa.float64()),
        "end_seconds": pa.float64(),
    }
)
_EPISODE_COLUMNS = ["sha256", "start_seconds", "end_seconds", "split", "episode_idx", "first_row", "frames"]
_ROWS_AT_ONCE = 5000
ROUNDING_SECONDS = 1e-5

Segment = tuple[str, str, float, float]
"""Its id, its video's id, its start and its end."""


def write_frames(
    path: Path,
    segments: Iterable[Segment],
    videos: Mapping[str, tuple[str, bytes]],
    folder: Path,
    receipt: Receipt,
) -> None:
    """A row for each episode that a segment overlaps, with the stored frames that are on screen during it.

    `videos` has the hash and the index of each video. `folder` and `receipt` are those of the video dataset.
    """
    rows = _rows(segments, videos, folder, receipt)
    with pq.ParquetWriter(path, _SCHEMA) as writer:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            writer.write_table(
                pa.table([list(column) for column in zip(*batch, strict=True)], schema=_SCHEMA)
            )


def on_screen(seconds: np.ndarray, start_seconds: float, end_seconds: float) -> slice:
    """Of frames at these times: the last that is shown by the start, and those before the end."""
    first, stop = np.searchsorted(seconds, [start_seconds + ROUNDING_SECONDS, end_seconds - ROUNDING_SECONDS])
    return slice(max(int(first) - 1, 0), int(stop))


def _rows(
    segments: Iterable[Segment], videos: Mapping[str, tuple[str, bytes]], folder: Path, receipt: Receipt
) -> Iterator[tuple[Any, ...]]:
    by_content = defaultdict(list)
    for sha256, *episode in parquet_rows(folder / EPISODES, _EPISODE_COLUMNS):
        by_content[sha256].append(episode)
    for video_id, own in groupby(segments, lambda segment: segment[1]):
        sha256, encoded = videos[video_id]
        index, episodes = VideoIndex.from_bytes(encoded), by_content[sha256]
        stored = index.seconds[select_frames(index, receipt.settings["fps"]).positions]
        opens, closes = np.reshape([episode[:2] for episode in episodes], (-1, 2)).T
        for key, _, start, end in own:
            for at in np.flatnonzero((opens < end - ROUNDING_SECONDS) & (closes > start + ROUNDING_SECONDS)):
                _, _, split, number, first_row, frames = episodes[at]
                seconds = stored[np.searchsorted(stored, opens[at] - ROUNDING_SECONDS) :][:frames]
                steps = on_screen(seconds, start, end)
                place = (split, number, steps.start, first_row + steps.start, len(seconds[steps]))
                until = seconds[steps.stop] if steps.stop < frames else closes[at]
                yield key, receipt.name, receipt.version, *place, seconds[steps], until
