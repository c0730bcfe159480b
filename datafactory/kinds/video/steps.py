"""The steps of `kind: video`: raw_videos > episodes > splits > lance_table."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import cast

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import distinct
from datafactory.config import Project
from datafactory.config.sequences import download_needs
from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.steps import Kind, Step
from datafactory.errors import ConfigError
from datafactory.formatting import size
from datafactory.ingest.download.copies import Need
from datafactory.ingest.folder_labels import label_videos, split_by_folders
from datafactory.ingest.gather import gather
from datafactory.ingest.layouts.guard import list_dataset
from datafactory.ingest.listed import Listing
from datafactory.kinds.common.forecast import filter_forecast
from datafactory.kinds.common.gathering import gathering_step
from datafactory.kinds.common.publishing import publishing_step
from datafactory.kinds.common.splitting import curating_step
from datafactory.kinds.video import demo, episodes, starter, tracks
from datafactory.kinds.video.duplicates import find_links, source_hashes
from datafactory.kinds.video.writing import PLACES, write_version
from datafactory.storage.blobs import blob_bytes

_VERSION = 2
"""Raise it when the same episodes give other published files."""
_DECODING = (
    *("storage", "fps", "short_edge", "jpeg_quality", "mp4_crf", "decoder"),
    *("episodes", "episode_frames", "min_episode_frames", "steps", "audio"),
)


def steps(project: Project, name: str) -> list[Step]:
    config = cast(VideoConfig, project.datasets[name])
    needs_audio, captions = download_needs(project.datasets, name)
    need = Need(config.short_edge, needs_audio or bool(config.audio), captions)

    def gather_videos(build: Build, table: pa.Table) -> tuple[pa.Table, pa.Table]:
        if config.decoder == "decord" and not find_spec("decord"):
            raise ConfigError("decord has no build for this machine. Remove `decoder: decord` to use PyAV.")
        videos = len(table) - np.count_nonzero(tracks.is_step_file(table, config))
        labelled = (label_videos if config.labels == "folders" else split_by_folders)(table[:videos])
        table = pa.concat_tables([labelled, table[videos:]], promote_options="default")
        return gather(build, config, table, need, meanwhile=partial(episodes.decode_early, build))

    table = ("A table for each split, audited before it is published.", "lance")
    return [
        gathering_step(
            "raw_videos",
            "The listed videos: found, downloaded and hashed.",
            (config.model_dump(include={"sources"}), config.exclude, config.labels, need),
            partial(listing, project, name),
            gather_videos,
        ),
        Step(
            "episodes",
            f"Frames as {'MP4 files' if config.storage == 'mp4' else 'JPEGs'}, cached by content.",
            episodes.decode_episodes,
            ("raw_videos",),
            (episodes.VERSION, config.model_dump(include=set(_DECODING)), config.splits),
            uses=(*_DECODING, "splits"),
        ),
        curating_step(config, "episodes", find_links, source_hashes, [*PLACES, "frames"], _count),
        publishing_step(
            config,
            {"lance_table": table},
            ("episodes", "splits"),
            (_VERSION, episodes.VERSION),
            write_version,
        ),
    ]


def listing(project: Project, name: str) -> Listing:
    config = cast(VideoConfig, project.datasets[name])
    videos = list_dataset(project, name)
    return tracks.with_step_files(videos, config.steps) if config.steps else videos


def _count(items: pa.Table, rows: np.ndarray) -> dict[str, int]:
    return {
        "sources": len(np.unique(items["source_row"].to_numpy()[rows])),
        "episodes": len(rows),
        "frames": int(items["frames"].to_numpy()[rows].sum(dtype=np.int64)),
    }


def _forecast(build: Build, records: Mapping[str, Record]) -> list[tuple[str, str]]:
    """What all the frames take in each storage, of which the chosen one is sampled already."""
    config, gathered, decoded = build.config, records["raw_videos"], records["episodes"]
    other = config.model_copy(
        update={"storage": "mp4" if config.storage == "jpeg" else "jpeg", "decoder": "pyav"}
    )
    cached = sum(map(blob_bytes, distinct(decoded["items"]["blob"])))
    sizes = {
        config.storage: cached + (build.planned.disk_bytes if build.planned else 0),
        other.storage: episodes.stored_bytes(build, other, gathered["sources"], gathered["files"]),
    }
    both = ", ".join(f"about {size(sizes[each])} as {each}" for each in ("jpeg", "mp4"))
    return [("storage", both)] * all(sizes.values()) + filter_forecast(config.filter, decoded)


KIND = Kind(
    steps,
    listing,
    libraries=("av", "decord", "pillow", "pylance", "simplejpeg", "yt-dlp"),
    forecast=_forecast,
    demos=(demo,),
    starter=starter,
)
