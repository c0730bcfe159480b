"""The step that joins the modalities, and decides which videos are stored and in which split."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.catalog import columns, ledger
from datafactory.catalog.columns import equals, update, with_columns
from datafactory.catalog.history import read_history
from datafactory.catalog.ledger import Ledger, same_splitting
from datafactory.catalog.placement import place_ids
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import SCHEMA, conform, is_stored
from datafactory.dataset import Dataset
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.steps import Output, excerpt
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formats.csd.entries import decode
from datafactory.formatting import some
from datafactory.ingest.class_file import fixed_classes
from datafactory.kinds.common.splitting import history_facts
from datafactory.kinds.sequences.alignment import missing_from
from datafactory.kinds.sequences.extraction.footage import (
    published_splits,
    published_videos,
    version_identity,
    video_rows,
)
from datafactory.kinds.sequences.files import VIDEO
from datafactory.kinds.sequences.modalities import read_tracks
from datafactory.kinds.sequences.published import SEGMENTS
from datafactory.kinds.sequences.segments import LABELS, Dropped
from datafactory.kinds.sequences.selection import dropped_table, read_dropped, unusable_videos
from datafactory.kinds.sequences.tasks import StoredTrack
from datafactory.storage.cache import cache_key
from datafactory.storage.receipt import read_receipt

_VIDEOS = pa.schema({"video_id": pa.string(), "split": pa.string()})


def decide_splits(build: Build, selected: Record, *modalities: Record) -> Output:
    """`videos` has the split of each video that has a track in every modality. See also `publishing_step`."""
    config = build.config
    records = {record.facts["name"]: record for record in modalities}
    tracks = {name: read_tracks(record) for name, record in records.items()}
    sources, videos, dropped, failures = _join(selected, records, tracks, bool(config.upstream))
    if build.planned:
        return Output(tables={"sources": sources})

    published = published_videos(build)
    if config.upstream and not published:
        name = config.upstream
        raise DataFactoryError(f"its splits follow {name}, which is not published. Build {name} first.")
    history = _history(build, videos)
    if published:
        sources, split_of, dropped = _follow(published, sources, videos, dropped)
        videos = list(split_of)
    if config.classes and LABELS in tracks and not all(tracks[LABELS][video].facts.text for video in videos):
        raise ConfigError("`classes` names classes, and these labels are vectors of numbers. Remove it.")
    labels = {video: _label_counts(build, tracks[LABELS][video]) for video in videos if LABELS in tracks}
    classes = history.number(
        {word for counts in labels.values() for word in counts}, fixed_classes(build.project, config)
    )
    if published:
        names, pins = published.splits, Ledger(classes=classes)
    else:
        units = tracks[LABELS if config.labels else config.pivot]
        weights = {video: max(units[video].facts.rows, 1) for video in videos}
        strata = {video: counts.most_common(1)[0][0] for video, counts in labels.items() if counts}
        folds = dict(zip(*selected["videos"].to_pydict().values(), strict=True)) if config.folds else None
        split_of = place_ids(history, weights, strata, config.splits, config.seed, folds)
        names = selected.facts["folds"] if config.folds else list(config.splits)
        pins = history.updated(pa.table({"source": videos, "split": list(split_of.values())}), classes)

    notes = {name: records[name].facts["notes"] for name in records if name in config.extracted}
    stored = pa.table([videos, list(split_of.values())], schema=_VIDEOS)
    shapes = [
        [
            (track.facts.length, name in (config.pivot, LABELS) and track.intervals_sha256)
            for track in map(own.__getitem__, videos)
        ]
        for name, own in tracks.items()
    ]
    sizes = Counter(split_of.values())
    return Output(
        tables={
            "sources": _as_published(sources, notes),
            "videos": stored,
            "dropped": dropped_table(dropped),
            "ledger": pins.table,
        },
        facts={
            **history_facts(build, pins),
            "counts": {},
            "splits": {name: {} for name in names},
            "failures": failures,
            "rows": cache_key(columns.digest(stored), shapes, classes).hex(),
            "code": {
                name: content
                for record in modalities
                for name, content in (record.facts["functions"] | record.facts["models"]).items()
            },
            "upstream": version_identity(published),
            "content": [
                names,
                version_identity(published),
                *(columns.digest(record["tracks"].select(["cache_key"])) for record in modalities),
                *([columns.digest(selected["annotations"])] if "annotations" in selected else []),
            ],
        },
        local=("history",),
        notes=[*_notes_told(notes, split_of), *history.renumbered(classes)],
        shown={
            "dagster/row_count": len(videos),
            "splits": excerpt(pa.table({"split": names, "videos": [sizes[name] for name in names]})),
            "left out": excerpt(dropped_table(dropped).drop_columns("row")),
        },
    )


def _join(
    selected: Record,
    records: Mapping[str, Record],
    tracks: Mapping[str, Mapping[str, StoredTrack]],
    has_footage: bool,
) -> tuple[pa.Table, list[str], list[Dropped], list[tuple[str, str]]]:
    """The sources, the videos that every modality has, the others, and each video's failure with its source.

    The first modality that leaves a source out gives the reason.
    """
    sources, dropped = selected["sources"], read_dropped(selected)
    for record in records.values():
        left_out = record["left_out"]
        left_out = left_out.filter(is_stored(sources)[left_out["source_row"].to_numpy()])
        verdicts = {name: left_out[name] for name in ("status", "reason_code", "reason")}
        sources = update(sources, left_out["source_row"].to_numpy(), **verdicts)
    unusable = unusable_videos(sources, video_rows(sources)) if has_footage else {}
    faults = defaultdict(list)
    for name, record in records.items():
        for fault in record["faults"].to_pylist():
            faults[fault["video_id"]].append((name, fault))

    videos, failures, remarks = [], [], dict[int, tuple[str, str]]()
    for video in selected["videos"]["video_id"].to_pylist():
        if video in unusable:
            dropped.append(unusable[video])
        elif video in faults:
            for name, fault in faults[video]:
                row, code, reason = fault["source_row"], fault["reason_code"], fault["reason"]
                remarks.setdefault(row, (code, f"video {video}: {reason}"))
                failures.append((sources["source"][row].as_py(), f"video {video}: {reason}"))
                dropped.append(Dropped(video, name, None, f"the video failed: {reason}", code))
        elif lacking := next((name for name, own in tracks.items() if video not in own), None):
            dropped.append(missing_from(lacking, video))
        else:
            videos.append(video)
    remarks = {row: each for row, each in remarks.items() if not sources["reason"][row].is_valid}
    codes, reasons = ([each[at] for each in remarks.values()] for at in (0, 1))
    return update(sources, list(remarks), reason_code=codes, reason=reasons), videos, dropped, failures


def _history(build: Build, videos: Sequence[str]) -> Ledger:
    """The published segments add what a ledger lacks: it may be lost, and release 0.2.0 kept no folds in it.

    They also hold when `folds` takes the place of `splits`, which is no request to deal afresh.
    """
    units = conform(pa.table({"source": pa.array(videos, pa.string())}), ledger.SCHEMA)
    history, folder = read_history(build.project, build.name, units, build.locked), build.publisher.folder
    receipt = None if build.locked or build.config.upstream else read_receipt(folder)
    if not receipt or receipt.kind != build.config.kind:
        return history
    settings = receipt.settings | ({"splits": build.config.splits} if build.config.folds else {})
    if same_splitting(settings, build.config):
        with suppress(OSError, pa.ArrowInvalid):
            listed = pq.ParquetFile(folder / SEGMENTS).read(["video_id", "split"], use_threads=False)
            splits = dict(zip(*listed.to_pydict().values(), strict=True))
            table = pa.table({"source": list(splits), "split": list(splits.values())})
            return history.merged(Ledger(conform(table, ledger.SCHEMA)))
    return history


def _follow(
    published: Dataset, sources: pa.Table, videos: Sequence[str], dropped: Sequence[Dropped]
) -> tuple[pa.Table, dict[str, str], list[Dropped]]:
    """Give the videos the splits that they have in the video dataset, and skip the sources of all others."""
    receipt, splits, footage = published.receipt, published_splits(published, sources), video_rows(sources)
    split_of = {video: split for video in videos if (split := splits[footage[video][0]])}
    reason = f"the video is not in version {receipt.version} of {receipt.name}, which is out of date"
    late = [
        Dropped(video, None, None, reason, Reason.LEFT_OUT_UPSTREAM)
        for video in videos
        if video not in split_of
    ]
    why, ids = {each.video_id: each for each in (*dropped, *late)}, sources["video_id"].to_pylist()
    rows = np.flatnonzero(is_stored(sources) & equals(sources["roles"], VIDEO)).tolist()
    kept, others = ([row for row in rows if (ids[row] in split_of) == side] for side in (True, False))
    codes, reasons = ([getattr(why[ids[row]], name) for row in others] for name in ("reason_code", "reason"))
    sources = update(sources, kept, split=[splits[row] for row in kept])
    return (
        update(sources, others, status="skipped", reason_code=codes, reason=reasons),
        split_of,
        [*dropped, *late],
    )


def _label_counts(build: Build, labels: StoredTrack) -> Counter[str]:
    """How often a video has each class, when the labels are text."""
    if not labels.facts.text:
        return Counter()
    track = labels.load(build.blobs)
    return Counter(decode(track.features[track.mask]))


def _as_published(sources: pa.Table, notes: Mapping[str, Mapping[str, str]]) -> pa.Table:
    """`notes` has, for each extracted modality, what the user should know about some videos."""
    used_as = pc.replace_substring(pc.replace_substring_regex(sources["roles"], "[()]", ""), ",", ", ")
    table = with_columns(conform(sources, SCHEMA), used_as=used_as)
    if not notes:
        return table
    ids = pc.if_else(pc.equal(sources["roles"], VIDEO), sources["video_id"], None).to_pylist()
    joined = [
        "; ".join(f"{name}: {own[video]}" for name, own in notes.items() if video in own) for video in ids
    ]
    return with_columns(
        table, video_id=sources["video_id"], note=pa.array([each or None for each in joined], pa.string())
    )


def _notes_told(notes: Mapping[str, Mapping[str, str]], stored: Mapping[str, str]) -> list[str]:
    videos = defaultdict(list)
    for name, own in notes.items():
        for video in filter(stored.__contains__, own):
            videos[f"{name}: {own[video]}"].append(video)
    return [f"{some(own)}: {note}." for note, own in videos.items()]
