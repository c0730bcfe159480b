"""Reading what ties a published dataset to the videos that it was extracted from."""

import os
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import datafactory
from datafactory.config import Project
from datafactory.dataset import Split
from datafactory.errors import ConfigError
from datafactory.formats.checks import AuditFailed
from datafactory.formatting import some
from datafactory.kinds.sequences.extraction.tracing import FRAMES, ROUNDING_SECONDS, WORDS, on_screen
from datafactory.report.contents import Details
from datafactory.storage.layout import SOURCES, published_folder, root_of
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.tables import open_table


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
    The frames come from the version of the video dataset that this one was built on.
    """
    folder = datafactory.open(dataset, version).path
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
    split = Split(root_of(folder) / runs[0]["dataset"] / f"{runs[0]['split']}.lance", runs[0]["version"])
    table = open_table(split.path, split.lance_version)
    found = table.take([rows[each] for each in seconds]) if rows else table.schema.empty_table()
    return found.append_column("seconds", pa.array(seconds, pa.float64()))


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
