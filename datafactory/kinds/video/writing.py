"""Staging a version of a video dataset: a table for each split, and `episodes.parquet`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory import formats
from datafactory.catalog.annotations import annotations_at, with_annotations
from datafactory.catalog.columns import to_hex, with_columns
from datafactory.catalog.ids import episode_ids, hex_ids
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.formats.frames.schema import EPISODES, FORMATS
from datafactory.kinds.common.splitting import split_slices, write_filtered
from datafactory.kinds.video.episodes import require_int16_labels
from datafactory.kinds.video.fragments import cover
from datafactory.kinds.video.tracks import write_tracks
from datafactory.media.signals import SIGNALS
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import Receipt

PLACES = ["start_seconds", "end_seconds"]


def write_version(build: Build, folder: Path, receipt: Receipt, decoded: Record, curated: Record) -> pa.Table:
    require_int16_labels(build.name, receipt.classes)
    sources, stored, splits = curated["sources"], curated["stored"], split_slices(curated)
    items = decoded["items"].drop_columns(["thumbnails", "thumbnail_frames"]).take(stored["item_row"])
    owners = sources.select(["split", "source", "label", "sha256"]).take(items["source_row"])
    frames = [items["frames"][rows].to_numpy().astype(np.int64) for rows in splits.values()]
    episodes = pa.table(
        {
            "split": owners["split"],
            "episode_idx": np.concatenate([np.arange(len(each), dtype=np.int32) for each in frames]),
            "source": owners["source"],
            **{name: items[name] for name in (*PLACES, "frames")},
            "first_row": np.concatenate([np.cumsum(each) - each for each in frames]),
            **{name: items[name] for name in ("fps", "h", "w")},
            "label": stored["label"].cast(pa.int16()),
            "class_name": owners["label"],
            "sha256": to_hex(owners["sha256"]),
            **{name: items[name] for name in SIGNALS},
            "id": hex_ids(episode_ids(owners["sha256"], *(items[name].to_numpy() for name in PLACES))),
        }
    )
    if build.config.audio:
        episodes = with_columns(episodes, has_audio=sources["has_audio"].take(items["source_row"]))
    write, crowded = formats.get(FORMATS[build.config.storage]).write, decoded.facts["crowded"]
    places = [
        write(folder / f"{name}.lance", episodes[rows], cover(build, items[rows], crowded), build.link)
        for name, rows in splits.items()
        if rows.stop > rows.start
    ]
    if build.config.storage == "mp4" and places:
        found = pa.concat_tables(places)
        episodes = with_columns(episodes, **{name: found[name] for name in found.column_names})
    write_tracks(build, folder, decoded, {name: items[rows] for name, rows in splits.items()})

    def annotated(some: slice) -> pa.Table:
        return with_annotations(
            episodes[some], annotations_at(sources, items["source_row"][some]), receipt.classes
        )

    with pq.ParquetWriter(folder / EPISODES, annotated(slice(0, 0)).schema) as writer:
        for start in range(0, len(episodes), ROWS_AT_ONCE):
            writer.write_table(annotated(slice(start, start + ROWS_AT_ONCE)))
    write_filtered(folder, decoded, curated, [*PLACES, "reason", *SIGNALS])
    counts = np.bincount(items["source_row"].to_numpy(), minlength=len(sources)).astype(np.int32)
    spans = {name: sources[name] for name in PLACES}
    return with_columns(sources.drop_columns(PLACES), episodes=counts, **spans)
