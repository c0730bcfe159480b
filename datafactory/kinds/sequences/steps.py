"""The steps of `kind: sequences`: _sources > _videos > one for each modality and the labels > _splits > aligned.

A modality's name starts with a letter, so the names that start with `_` cannot be taken.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import pyarrow as pa

from datafactory.catalog.columns import equals
from datafactory.catalog.reasons import Reason
from datafactory.config import Project
from datafactory.config.extraction import Words
from datafactory.config.sequences import SequencesConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.steps import Kind, Output, Step
from datafactory.ingest.listed import Listing
from datafactory.kinds.common.gathering import gathering_step
from datafactory.kinds.common.publishing import publishing_step
from datafactory.kinds.common.splitting import READS_HISTORY
from datafactory.kinds.sequences import demo, starter, tasks
from datafactory.kinds.sequences.extraction import demo as extraction_demo
from datafactory.kinds.sequences.extraction import footage, stages
from datafactory.kinds.sequences.files import VIDEO, file_settings, gather_files, list_files
from datafactory.kinds.sequences.modalities import (
    align_modality,
    function_hashes,
    models_are_unchanged,
    read_tracks,
    words_name,
)
from datafactory.kinds.sequences.output import write_version
from datafactory.kinds.sequences.segments import LABELS
from datafactory.kinds.sequences.selection import select_videos, sequence_names
from datafactory.kinds.sequences.splitting import decide_splits
from datafactory.kinds.video import episodes
from datafactory.storage.blobs import blob_bytes

_VERSION = 2
"""Raise it when the same tracks give other published files."""
_SOURCES, _VIDEOS, _SPLITS = "_sources", "_videos", "_splits"
_WRITTEN_BYTES_PER_SECOND = 2e8


def steps(project: Project, name: str) -> list[Step]:
    config = cast(SequencesConfig, project.datasets[name])
    videos, reference = config.upstream, config.pivot or LABELS
    table = ((videos, "lance_table"),) if videos else ()
    decoding = videos and (
        episodes.VERSION,
        project.datasets[videos].model_dump(
            include={"fps", "short_edge", "episodes", "episode_frames", "min_episode_frames"}
        ),
    )
    names = sorted(
        sequence_names(config),
        key=lambda each: (each != reference, not isinstance(config.modalities.get(each), Words)),
    )
    aligned = (
        "Segments with every modality in step, audited before they are published.",
        "lance" if "lance" in config.formats else "csd",
    )
    return [
        _gathering_step(project, name),
        Step(
            _VIDEOS,
            "The videos that every modality has, less those that are excluded or in no fold.",
            select_videos,
            (_SOURCES,),
            (
                _VERSION,
                tasks.INDEX_VERSION,
                names,
                _dump(config, "modalities", "labels", "exclude"),
                decoding,
            ),
        ),
        *(_modality_step(config, each, decoding) for each in names),
        Step(
            _SPLITS,
            "The videos that are stored, and the split of each.",
            decide_splits,
            (_VIDEOS, *names),
            (_VERSION, list(config.splits.items()), config.seed),
            uses=("splits", "seed"),
            reads={f"the published version of {videos}": footage.follows_published, **READS_HISTORY},
            upstream=table,
        ),
        replace(
            publishing_step(
                config, {"aligned": aligned}, (_VIDEOS, *names, _SPLITS), _VERSION, write_version
            ),
            upstream=table,
        ),
    ]


def listing(project: Project, name: str) -> Listing:
    """It names no unmatched `exclude` patterns, since one may match a video's id."""
    config, files = cast(SequencesConfig, project.datasets[name]), list_files(project, name)
    return Listing(
        pa.concat_tables([files, footage.list_footage(project, config)]) if config.upstream else files
    )


def _dump(config: SequencesConfig, *keys: str) -> object:
    return config.model_dump(mode="json", include=set(keys))


def _gathering_step(project: Project, name: str) -> Step:
    """Which videos and captions are sources depends on what the video dataset has published."""
    config = cast(SequencesConfig, project.datasets[name])
    videos = config.upstream

    def gather(build: Build, table: pa.Table) -> tuple[pa.Table, pa.Table]:
        is_video = equals(table["roles"], VIDEO)
        gathered = gather_files(build, table.filter(~is_video & ~equals(table["roles"], footage.CANDIDATE)))
        return footage.add_footage(build, table.filter(is_video), *gathered) if videos else gathered

    def run(build: Build) -> Output:
        published = footage.published_videos(build)
        theirs, output = footage.published_sources(published) if published else [], step.function(build)
        output.facts["upstream"] = footage.version_identity(published)
        output.facts["excluded"] = [
            row["source"] for row in theirs if row.get("reason_code") == Reason.EXCLUDED
        ]
        output.local = (*output.local, "upstream")
        return output

    def is_current(build: Build, record: Record) -> bool:
        return footage.follows_published(build, record) and step.is_current(build, record)

    settings = (
        _VERSION,
        _dump(config, "modalities", "labels", "folds", "recipe", "mirror", "exclude"),
        list(file_settings(config)),
        videos and (project.datasets[videos].settings(), footage.download_need(project, videos)),
    )
    description = (
        "The listed files, and any videos and captions to extract from: found, downloaded and hashed."
    )
    step = gathering_step(_SOURCES, description, settings, partial(listing, project, name), gather)
    upstream = ((videos, "raw_videos"), (videos, "lance_table")) if videos else ()
    return replace(step, function=run, is_current=is_current, upstream=upstream)


def _modality_step(config: SequencesConfig, name: str, decoding: object) -> Step:
    reference, extracted = config.pivot or LABELS, config.extracted.get(name)
    earlier = [] if name == reference else [reference, words_name(config, name)]
    if name == LABELS:
        description = "The labelled segments of each video."
    elif name == config.pivot:
        description = "The pivot: other modalities are put on its rows."
    elif config.reducers(name):
        description = f"One row for each row of `{reference}`, cached by content."
    else:
        description = "A modality that keeps its own rows, cached by content."
    settings = (
        (_VERSION, tasks.TRACK_VERSION, stages.VERSION),
        (
            name not in (LABELS, config.pivot) and config.reducers(name),
            _dump(config, "pivot", "non_finite", "tolerance_seconds"),
        ),
        extracted and (extracted.model_dump(mode="json"), decoding),
    )
    return Step(
        name,
        f"Extracted from the videos of `{extracted.dataset}`. {description}" if extracted else description,
        partial(align_modality, name),
        (_SOURCES, _VIDEOS, *dict.fromkeys(filter(None, earlier))),
        settings,
        uses=("pivot", "collapse", "non_finite", "tolerance_seconds"),
        code=partial(function_hashes, name),
        reads={"a model": models_are_unchanged},
        upstream=((extracted.dataset, "raw_videos"),) if extracted else (),
    )


def _forecast(build: Build, records: Mapping[str, Record]) -> list[tuple[str, str]]:
    """Each format is written whole, unless the splits are recorded already and so nothing has changed."""
    if build.planned and (
        records[_SPLITS].folder.is_relative_to(build.scratch) or not build.publisher.current()
    ):
        tracks = (
            track for name in sequence_names(build.config) for track in read_tracks(records[name]).values()
        )
        cached_bytes = sum(map(blob_bytes, {blob for track in tracks for blob in track.blobs}))
        build.planned.add_copies(cached_bytes, len(build.config.formats), _WRITTEN_BYTES_PER_SECOND)
    return []


KIND = Kind(
    steps,
    listing,
    libraries=(
        "av",
        "deflate",
        "h5py",
        "kaldi-native-fbank",
        "pillow",
        "praat-parselmouth",
        "pylance",
        "transformers",
    ),
    forecast=_forecast,
    demos=(demo, extraction_demo),
    starter=starter,
)
