"""The step that finds which videos each source holds, and which of them to align."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from datafactory.catalog.annotations import PREFIX
from datafactory.catalog.columns import equals
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, names
from datafactory.config.sequences import SequencesConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.engine.steps import Output, excerpt
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import some
from datafactory.ingest.class_file import fixed_classes
from datafactory.ingest.globs import Exclusions, absolute
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.ingest.tables.column_types import stack
from datafactory.kinds.common.gathering import failures_of
from datafactory.kinds.sequences import tasks
from datafactory.kinds.sequences.alignment import no_shared_video, shared_videos
from datafactory.kinds.sequences.extraction.footage import footage_table, video_rows
from datafactory.kinds.sequences.extraction.names import possible_ids
from datafactory.kinds.sequences.files import FOLDS, TABLE_SUFFIXES, file_settings, stored_rows, without_path
from datafactory.kinds.sequences.folds import read_folds
from datafactory.kinds.sequences.segments import LABELS, Dropped
from datafactory.kinds.sequences.tasks import Index, IndexTask
from datafactory.kinds.video.surveying import survey_videos
from datafactory.storage.files import sha256_of
from datafactory.urls import public_url

BYTES_PER_SECOND = 1e8
_INDEX = Stage(
    "Reading",
    one_by_one(tasks.index_file),
    Index,
    version=("sequence index", tasks.INDEX_VERSION),
    preparatory=True,
)
_ENTRIES = pa.schema(
    {
        "modality": pa.string(),
        "video_id": pa.string(),
        "source_row": pa.int64(),
        "keys": pa.list_(pa.string()),
        "copy": pa.string(),  # The blob that a table was copied into. A .csd file is read where it is.
        "typical_bytes": pa.int64(),
    }
)
_VIDEOS = pa.schema({"video_id": pa.string(), "fold": pa.string()})
_DROPPED = pa.schema(
    {
        "video_id": pa.string(),
        "modality": pa.string(),
        "row": pa.int32(),
        "reason": pa.string(),
        "reason_code": pa.string(),
    }
)


@dataclass
class _Indexed:
    """The files of one modality, or of the labels."""

    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Rows of `_ENTRIES`, by video."""
    metadata: dict[str, Any] = field(default_factory=dict)
    annotations: list[pa.Table] = field(default_factory=list)
    """Of each table of labels that has other columns."""

    def fault(self, index: Index, source_names: Sequence[str]) -> str | None:
        """Why another file cannot join these."""
        columns = [metadata.get("dimension names") for metadata in (index.metadata, self.metadata)]
        if repeated := next((video for video in index.keys if video in self.entries), None):
            other = source_names[self.entries[repeated]["source_row"]]
            return f"video {repeated} is also in {other}. Keep one of them."
        if all(columns) and columns[0] != columns[1]:
            first = source_names[next(iter(self.entries.values()))["source_row"]]
            return f"its columns are not those of {first}, in the same order"
        return None if index.keys else "it holds no videos"


def select_videos(build: Build, gathered: Record) -> Output:
    """`videos` are those that every sequence has and that are wanted, and `dropped` has the others.

    `entries` says where in the files each one's rows are, and `footage` describes those to extract from.
    `annotations` has the other columns of a table of labels, by the segments' `id`, if there are any.
    """
    config, sources, files = build.config, gathered["sources"], gathered["files"]
    footage, surveys, work = {}, dict[int, Any](), None
    if config.upstream:
        sources, surveys, work = _survey(build, sources, files)
        footage = video_rows(sources)
    aliases = _aliases(sources, footage)
    excluded = {each for name in gathered.facts["excluded"] for each in possible_ids(name)}.difference(
        footage
    )
    excluded.update(video for video, own in aliases.items() if not set(own).isdisjoint(config.exclude))
    not_copied = (*config.exclude, *map(glob.escape, sorted(excluded)))
    sources, indexed = _index_files(build, sources, files, not_copied)
    sources, folds = _read_folds(build.config, sources, files)

    ids: dict[str, Collection[str]] = {
        name: indexed[name].entries if name in indexed else footage for name in sequence_names(config)
    }
    _refuse_ambiguous(sources, indexed, aliases, config.exclude)
    shared, dropped = shared_videos(ids)
    unusable, wanted = unusable_videos(sources, footage), []
    for video in shared:
        if pattern := _exclusion(config.exclude, video, aliases.get(video, ())):
            dropped.append(Dropped(video, None, None, f"the video is excluded by {pattern}", Reason.EXCLUDED))
        elif video in unusable:
            dropped.append(unusable[video])
        elif folds is not None and video not in folds:
            dropped.append(Dropped(video, None, None, "the video is in no fold", Reason.NO_FOLD))
        else:
            wanted.append(video)
    known = set().union(*ids.values())
    reason = "the video is in a fold, but in no sequence"
    dropped += [
        Dropped(each, None, None, reason, Reason.MISSING_MODALITY)
        for each in sorted(set(folds or ()) - known)
    ]

    failures, notes = failures_of(sources), []
    if not (build.planned or len(failures)):
        if not (shared if config.upstream else wanted):
            notes.append(no_shared_video(ids if folds is None else {**ids, "the folds file": folds}))
        if unmatched := list(_unmatched(build, sources, {video: aliases.get(video, ()) for video in known})):
            notes.append(f"`exclude` has patterns that match nothing: {some(unmatched, 10)}")
    entries = [own.entries[video] for own in indexed.values() for video in wanted]
    metadata = {name: [msgspec.msgpack.encode(own.metadata)] for name, own in indexed.items()}
    annotations, used_as = _label_columns(sources, indexed.get(LABELS, _Indexed()))
    return Output(
        tables={
            "sources": sources,
            "videos": pa.table([wanted, [(folds or {}).get(video) for video in wanted]], schema=_VIDEOS),
            "entries": pa.Table.from_pylist(entries, _ENTRIES),
            "metadata": pa.table(metadata),
            "dropped": dropped_table(dropped),
        }
        | ({} if annotations is None else {"annotations": annotations})
        | ({"footage": footage_table(sources, surveys, wanted)} if config.upstream else {}),
        facts={"folds": None if folds is None else list(dict.fromkeys(folds.values())), "columns": used_as},
        blobs={entry["copy"] for entry in entries} - {None},
        notes=[*used_as, *notes],
        shown={
            "dagster/row_count": len(wanted),
            "left out": excerpt(dropped_table(dropped).drop_columns("row")),
        }
        | ({"columns": excerpt(pa.table({"used as": used_as}))} if used_as else {})
        | ({"failures": excerpt(failures)} if len(failures) else {}),
        work=work,
        has_failures=bool(len(failures)),
    )


def sequence_names(config: SequencesConfig) -> list[str]:
    return [*config.modalities, *([LABELS] if config.labels else [])]


def unusable_videos(sources: pa.Table, footage: Mapping[str, list[int]]) -> dict[str, Dropped]:
    """The videos of which no source is stored. `footage` is as `video_rows` gives it."""
    stored = is_stored(sources)
    firsts = {video: rows[0] for video, rows in footage.items() if not stored[rows].any()}
    rows = sources.select(["status", "reason", "reason_code"]).take(np.array(list(firsts.values()), np.intp))
    verbs = {"failed": "failed", "skipped": "was skipped"}
    return {
        video: Dropped(
            video, None, None, f"the video {verbs[row['status']]}: {row['reason']}", row["reason_code"]
        )
        for video, row in zip(firsts, rows.to_pylist(), strict=True)
    }


def dropped_table(dropped: Iterable[Dropped]) -> pa.Table:
    return pa.Table.from_pylist(list(map(vars, dropped)), _DROPPED)


def read_dropped(record: Record) -> list[Dropped]:
    return [Dropped(**row) for row in record["dropped"].to_pylist()]


def _label_columns(sources: pa.Table, labels: _Indexed) -> tuple[pa.Table | None, list[str]]:
    """The annotations in the tables of labels, and a sentence that says which columns are what."""
    first = next((each for each in labels.entries.values() if each["copy"]), None)
    if first is None:
        return None, []
    annotations = stack(labels.annotations) if labels.annotations else None
    kept = [] if annotations is None else [name.removeprefix(PREFIX) for name in annotations.column_names[1:]]
    (file,) = names(sources, [first["source_row"]])
    note = f"{file}: the label is in {some(labels.metadata['dimension names'], 10)}."
    return annotations, [note + f" Kept as columns: {some(kept, 10)}." * bool(kept)]


def _aliases(sources: pa.Table, footage: Mapping[str, list[int]]) -> dict[str, list[str]]:
    """The ids that each video can have, the shortest first. Which it has depends on the other videos' names."""
    firsts = names(sources, [rows[0] for rows in footage.values()])
    return dict(zip(footage, map(possible_ids, firsts), strict=True))


def _exclusion(patterns: Iterable[str], video: str, aliases: Collection[str]) -> str | None:
    """An id in `exclude` still holds after a namesake has come or gone, and so changed the video's id."""
    return next((each for each in patterns if each in aliases or fnmatchcase(video, each)), None)


def _refuse_ambiguous(
    sources: pa.Table,
    indexed: Mapping[str, _Indexed],
    aliases: Mapping[str, list[str]],
    exclude: Sequence[str],
) -> None:
    """Stop when a file refers to a video by a name that several have, since its rows would be lost."""
    namesakes = defaultdict(list)
    for video, own in aliases.items():
        if own[0] not in aliases:
            namesakes[own[0]].append(video)
    for each in indexed.values():
        for name, videos in namesakes.items():
            if name in each.entries and not _exclusion(exclude, name, ()):
                (file,) = names(sources, [each.entries[name]["source_row"]])
                raise ConfigError(
                    f"{file} has rows for the video '{name}', and several videos have that file name. "
                    f"Use their ids there ({some(videos)}), or rename one of the videos."
                )


def _survey(build: Build, sources: pa.Table, files: pa.Table) -> tuple[pa.Table, dict[int, Any], np.ndarray]:
    """`survey_videos` for the rows that are videos, which lie together."""
    rows = [row for own in video_rows(sources).values() for row in own]
    first, count = min(rows, default=0), len(rows)
    config: Any = build.project.datasets[build.config.upstream]
    videos, surveys, work = survey_videos(
        build, config, sources.slice(first, count), files.slice(first, count)
    )
    sources = pa.concat_tables([sources[:first], videos, sources[first + count :]])
    return sources, {first + row: each for row, each in surveys.items()}, np.pad(work, (first, 0))


def _index_files(
    build: Build, sources: pa.Table, files: pa.Table, not_copied: tuple[str, ...]
) -> tuple[pa.Table, dict[str, _Indexed]]:
    """A file that cannot be read fails, and holds no videos."""
    config, settings = build.config, file_settings(build.config)
    indexed = {name: _Indexed() for name in sequence_names(config) if name not in config.extracted}
    wanted: list[tuple[str, int, SourceFile]] = []
    items = []
    for name in indexed:
        rows, how, is_labels = stored_rows(sources, name), settings[name].table_settings(), name == LABELS
        classes = fixed_classes(build.project, config) if is_labels else None
        for row, file in zip(rows.tolist(), source_files(files, rows, sources["sha256"]), strict=True):
            suffix = Path(file.path).suffix.lower()
            is_table = suffix in TABLE_SUFFIXES
            task = IndexTask(file.path, is_table, how, not_copied if is_table else (), is_labels, classes)
            key = _INDEX.key((file.sha256 or b"").hex(), suffix, how, task.exclude, is_labels, classes)
            size = file.size_bytes if is_table else 0
            wanted.append((name, row, file))
            items.append(WorkItem(key, task, 0.1 + size / BYTES_PER_SECOND, file, disk_bytes=size * 4))

    failed, source_names = {}, sources["source"].to_pylist()
    for (name, row, file), index in zip(wanted, build.compute(_INDEX, items), strict=True):
        own = indexed[name]
        if isinstance(index, Failure):
            failed[row] = Failure(without_path(index.reason, file.path, source_names[row]), index.code)
        elif fault := own.fault(index, source_names):
            failed[row] = Failure(fault, Reason.BAD_ROWS)
        else:
            place = {"modality": name, "source_row": row, "copy": next(iter(index.blobs), None)}
            place["typical_bytes"] = file.size_bytes // len(index.keys)
            own.entries |= {
                video: place | {"video_id": video, "keys": keys} for video, keys in index.keys.items()
            }
            own.metadata = own.metadata or index.metadata
            own.annotations += [
                pa.ipc.open_file(str(build.blobs.path(each))).read_all() for each in index.blobs[1:]
            ]
    return fail_rows(sources, failed, failed.values(), Reason.UNREADABLE), indexed


def _read_folds(
    config: SequencesConfig, sources: pa.Table, files: pa.Table
) -> tuple[pa.Table, dict[str, str] | None]:
    if config.folds is None or not len(rows := stored_rows(sources, FOLDS)):
        return sources, None if config.folds is None else {}
    (file,) = source_files(files, rows, sources["sha256"])
    try:
        folds = read_folds(file.path)
    except BadInput as error:
        reason = without_path(str(error), file.path, *names(sources, rows))
        return fail(sources, rows, Reason.UNREADABLE, reason), {}
    if bytes.fromhex(sha256_of(file.path)) != file.sha256:
        return fail(sources, rows, Reason.CHANGED, "changed during the build; build again"), {}
    return sources, folds


def _unmatched(build: Build, sources: pa.Table, videos: Mapping[str, Collection[str]]) -> Iterator[str]:
    """The patterns of `exclude` that match neither a video's id nor a file."""
    base = str(build.project.base)
    files = sources["source"].filter(equals(sources["reason_code"], Reason.EXCLUDED)).to_pylist()
    for pattern in build.config.exclude:
        own = Exclusions([pattern], base)
        if not (
            any(_exclusion([pattern], *video) for video in videos.items())
            or any(
                own.reason_for_file(absolute(name, base), name) or own.reason_for_url(name) for name in files
            )
        ):
            yield repr(public_url(pattern))
