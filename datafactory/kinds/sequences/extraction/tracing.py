"""What ties a segment to the video dataset that it was extracted from: writing, reading and auditing it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg

from datafactory.catalog.columns import equals
from datafactory.config import Project
from datafactory.config.video import frames_a_second
from datafactory.dataset import Dataset, Split
from datafactory.errors import ConfigError
from datafactory.formats.checks import AuditFailed
from datafactory.formats.frames.schema import EPISODES, SCHEMA, storage_of
from datafactory.formatting import some
from datafactory.kinds.video.published import reader
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.selection import select_frames
from datafactory.report.contents import Details
from datafactory.storage.layout import SOURCES, published_folder, root_of
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.tables import open_table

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
    published: Dataset,
) -> None:
    """A row for each episode that a segment overlaps, with the stored frames that are on screen during it.

    `videos` has the hash and the index of each video. `published` is the video dataset.
    """
    rows = _rows(segments, videos, published)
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
    segments: Iterable[Segment], videos: Mapping[str, tuple[str, bytes]], published: Dataset
) -> Iterator[tuple[Any, ...]]:
    receipt, by_content = published.receipt, defaultdict(list)
    for sha256, *episode in parquet_rows(published.path / EPISODES, _EPISODE_COLUMNS):
        by_content[sha256].append(episode)
    for video_id, own in groupby(segments, lambda segment: segment[1]):
        sha256, encoded = videos[video_id]
        index, episodes = VideoIndex.from_bytes(encoded), by_content[sha256]
        stored = index.seconds[select_frames(index, frames_a_second(receipt.settings["fps"])).positions]
        opens, closes = np.reshape([episode[:2] for episode in episodes], (-1, 2)).T
        for key, _, start, end in own:
            for at in np.flatnonzero((opens < end - ROUNDING_SECONDS) & (closes > start + ROUNDING_SECONDS)):
                _, _, split, number, first_row, frames = episodes[at]
                seconds = stored[np.searchsorted(stored, opens[at] - ROUNDING_SECONDS) :][:frames]
                steps = on_screen(seconds, start, end)
                place = (split, number, steps.start, first_row + steps.start, len(seconds[steps]))
                until = seconds[steps.stop] if steps.stop < frames else closes[at]
                yield key, receipt.name, receipt.version, *place, seconds[steps], until


def read_frames(
    dataset: str | os.PathLike[str],
    segment_id: str,
    start_seconds: float = -np.inf,
    end_seconds: float = np.inf,
    *,
    version: int | None = None,
) -> pa.Table:
    """A segment's rows of the video dataset's Lance table, with their time as `seconds`.

    `dataset` is the published folder of the sequences. Give a word's start and end for that word's frames.
    The frames come from the version of the video dataset that this one was built on. Those of MP4
    files are decoded, and given as JPEGs in the same six columns.
    """
    pinned = Split(dataset, version)
    folder = pinned.path
    if not (folder / FRAMES).exists():
        raise ConfigError(f"{dataset} has no {FRAMES}. Name a dataset whose modalities come `from` videos.")
    runs = pq.read_table(
        os.fspath(folder / FRAMES), filters=[("id", "=", segment_id)], partitioning=None
    ).to_pylist()
    if not runs:
        raise ConfigError(
            f"No stored frame belongs to {segment_id!r}. The ids that have some are in {FRAMES}."
        )
    rows: dict[float, int] = {}  # by time, since stretches of one file may overlap
    for run in runs:
        if run["end_seconds"] > start_seconds + ROUNDING_SECONDS:
            steps = on_screen(np.array(run["seconds"]), start_seconds, end_seconds)
            rows |= {run["seconds"][step]: run["first_row"] + step for step in range(steps.start, steps.stop)}
    seconds = sorted(rows)
    frames = Split(root_of(folder) / runs[0]["dataset"] / f"{runs[0]['split']}.lance", runs[0]["version"])
    table = open_table(frames.path, frames.lance_version)
    if storage_of(table.schema) == "mp4" and frames.dataset:
        found = _as_jpeg_rows(frames.dataset, runs[0]["split"], [rows[each] for each in seconds])
    else:
        found = table.take([rows[each] for each in seconds]) if rows else table.schema.empty_table()
    return found.append_column("seconds", pa.array(seconds, pa.float64()))


def _as_jpeg_rows(videos: Dataset, split: str, rows: list[int]) -> pa.Table:
    episodes = videos.items.filter(equals(videos.items["split"], split))
    firsts, found = episodes["first_row"].to_numpy(), []
    for number, own in groupby(rows, lambda row: int(firsts.searchsorted(row, "right")) - 1):
        (item,) = episodes.slice(number, 1).to_pylist()
        steps = [row - item["first_row"] for row in own]
        for step, frame in zip(steps, reader(videos, split).frames(item, steps), strict=True):
            found.append(
                item | {"step_idx": step, "frame": simplejpeg.encode_jpeg(np.ascontiguousarray(frame), 95)}
            )
    return pa.Table.from_pylist(found, SCHEMA)


def versions_pointed_into(project: Project) -> set[tuple[str, int]]:
    """The name and number of each version of a video dataset whose frames a published dataset refers to."""
    listings = (
        published_folder(project, name) / FRAMES for name, each in project.datasets.items() if each.upstream
    )
    return {
        row
        for path in listings
        if path.is_file()
        for row in islice(parquet_rows(path, ["dataset", "version"]), 1)
    }


def audit_follows(folder: Path, receipt: Receipt, splits: Mapping[str, str]) -> str:
    """Compare each video's split with the one it has in the video dataset that is published now."""
    modalities = receipt.settings["modalities"].values()
    name = next((each["from"] for each in modalities if "from" in each), None)
    if name is None or read_receipt(videos := root_of(folder) / name) is None:
        return ""
    theirs = {sha256: split for sha256, split in parquet_rows(videos / SOURCES, ["sha256", "split"]) if split}
    for video, sha256, role in parquet_rows(folder / SOURCES, ["video_id", "sha256", "used_as"]):
        if role == "video" and video in splits and theirs.get(sha256, splits[video]) != splits[video]:
            raise AuditFailed(
                f"video {video} is in '{splits[video]}' here, but in '{theirs[sha256]}' in {name}. "
                f"`datafactory build {receipt.name}` makes them agree."
            )
    return f", the same as in {name}"


def details(folder: Path) -> Details:
    """Where the words came from, and the notes on videos."""
    tables: Details = {}
    if (folder / WORDS).exists():
        keys = ["modality", "origin"]
        words = pq.ParquetFile(folder / WORDS).read([*keys, "video_id", "estimated"])
        measures = [("video_id", "count_distinct"), ("estimated", "count"), ("estimated", "sum")]
        rows = sorted(tuple(row.values()) for row in words.group_by(keys).aggregate(measures).to_pylist())
        tables["Words"] = (["modality", "from", "videos", "words", "with estimated times"], rows)
    if (folder / FRAMES).exists():
        noted = defaultdict(list)
        for video, note, status in parquet_rows(folder / SOURCES, ["video_id", "note", "status"]):
            if note and status == "stored":
                noted[note].append(video)
        if noted:
            tables["Notes"] = (
                ["note", "videos", "which"],
                [(note, len(ids), some(ids)) for note, ids in noted.items()],
            )
    return tables
