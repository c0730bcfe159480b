"""The `steps` and `audio` of a video dataset: finding their files, computing them, and publishing their tables."""

import json
import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lance.file import LanceFileWriter

from datafactory import archives
from datafactory.catalog import columns
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, names
from datafactory.catalog.splits import is_training
from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.formats.frames.schema import STEP_STATISTICS
from datafactory.formats.segments.write import write
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.ingest.listed import INODE_MASK, Listed, Listing
from datafactory.kinds.video import per_frame
from datafactory.kinds.video.per_frame import PerFrame
from datafactory.kinds.video.survey import Cut, Survey
from datafactory.media import video as decoding
from datafactory.storage.blobs import Blob
from datafactory.storage.bucket import objects
from datafactory.storage.tables import FILE_VERSION

Videos = Mapping[int, tuple[SourceFile, Cut, Survey]]
"""By row of the sources."""
Track = dict[int, list[PerFrame]]
"""For each video's row, the parts that cover its selected frames."""

_VERSION = (per_frame.VERSION, decoding.VERSION)
_STEPS = Stage(
    "Reading steps", one_by_one(per_frame.steps), PerFrame, version=("steps", *_VERSION), preparatory=True
)
_SOUND = Stage(
    "Decoding sound", one_by_one(per_frame.sound), PerFrame, "frames", version=("sound", *_VERSION)
)
_SOUND_SECONDS = 300
_BUFFER_BYTES = 1 << 24


def with_step_files(listing: Listing, template: str) -> Listing:
    """With a last row for each video's table that exists, so that it is hashed, pinned and watched as videos are."""
    videos, rows = listing.table.filter(is_stored(listing.table)), {}
    for source, path, etag in zip(
        *videos.select(["source", "path", "etag"]).to_pydict().values(), strict=True
    ):
        name = _beside(source, template)
        if path and archives.is_file(path := _beside(os.fsdecode(path), template)):
            found = archives.stat(path)
            stamp = found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino & INODE_MASK
            rows[name] = Listed(name, path, None, *stamp)
        elif etag and (stat := objects.head(name)):
            rows[name] = Listed(name, size=stat.st_size, etag=stat.etag)
    table = pa.concat_tables([listing.table, Listing.of(rows.values()).table], promote_options="default")
    return replace(listing, table=table)


def is_step_file(sources: pa.Table, config: VideoConfig) -> columns.Mask:
    if not config.steps:
        return np.zeros(len(sources), bool)
    return columns.mask(pc.ends_with(sources["source"], posixpath.splitext(config.steps)[1])) & is_stored(
        sources
    )


def read_steps(build: Build, sources: pa.Table, files: pa.Table, videos: Videos) -> tuple[pa.Table, Track]:
    """A video fails if its table is missing, does not cover it, or has other columns than most."""
    wanted = [_beside(name, build.config.steps) for name in names(sources, list(videos))]
    usable = np.flatnonzero(is_step_file(sources, build.config))
    tables = dict(zip(names(sources, usable), source_files(files, usable, sources["sha256"]), strict=True))
    results: dict[int, PerFrame | Failure] = {}
    work: dict[int, WorkItem] = {}
    for (row, (file, cut, found)), name in zip(videos.items(), wanted, strict=True):
        if table := tables.get(name):
            key = _STEPS.key(table.sha256, posixpath.splitext(name)[1], *_selection(file, cut))
            work[row] = WorkItem(
                key, (table.path, name, found.index, cut), 0.01 + table.size_bytes / 5e7, table
            )
        else:
            results[row] = Failure(f"it has no readable {name}, which `steps` names")
    results |= zip(work, build.compute(_STEPS, list(work.values())), strict=True)
    shapes = {row: _shape(each) for row, each in sorted(results.items()) if isinstance(each, PerFrame)}
    usual = Counter(shapes.values()).most_common(1)[0][0] if shapes else None
    odd = {
        row: f"its steps have {own}, and those of most videos {usual}"
        for row, own in shapes.items()
        if own != usual
    }
    failed = {row: each for row, each in results.items() if isinstance(each, Failure)}
    sources = fail_rows(sources, failed, failed.values(), Reason.BAD_ANNOTATION)
    track = {row: [each] for row, each in results.items() if isinstance(each, PerFrame) and row not in odd}
    return fail(sources, list(odd), Reason.BAD_ANNOTATION, list(odd.values())), track


def decode_sound(build: Build, sources: pa.Table, videos: Videos) -> tuple[pa.Table, Track]:
    """Adds `has_audio` to the sources. A video with no sound track gets silence."""
    rate, work = build.config.audio, []
    for row, (file, cut, found) in videos.items():
        step = max(int(_SOUND_SECONDS * found.stored_rate), 1)
        for first in range(0, found.frames, step):
            frames = min(step, found.frames - first)
            job, seconds = (
                (file.path, found.index, cut, first, first + frames, rate),
                frames / (found.stored_rate or 1),
            )
            key = _SOUND.key(*_selection(file, cut), first, frames, rate)
            work.append(
                (row, WorkItem(key, job, 0.01 + seconds / 300, file, frames, int(4 * rate * seconds)))
            )
    track: Track = {}
    failed: dict[int, Failure] = {}
    for (row, _), each in zip(work, build.compute(_SOUND, [item for _, item in work]), strict=True):
        if isinstance(each, Failure):
            failed.setdefault(row, each)
        else:
            track.setdefault(row, []).append(each)
    heard = [bool(track[row][0].widths) if row in track else None for row in range(len(sources))]
    sources = columns.with_columns(sources, has_audio=pa.array(heard, pa.bool_()))
    if build.planned:  # Its frames still have to be counted.
        failed = {row: each for row, each in failed.items() if each.code != Reason.NOT_COMPUTED}
    return fail_rows(sources, failed, failed.values(), Reason.UNDECODABLE), track


def as_table(track: Track) -> pa.Table:
    """For the step's record."""
    blobs = pa.array([[each.blob for each in own] for own in track.values()], pa.list_(pa.string()))
    return pa.table({"source_row": pa.array(list(track), pa.int32()), "blobs": blobs})


def write_tracks(build: Build, folder: Path, decoded: Record, splits: Mapping[str, pa.Table]) -> None:
    """`<track>/<split>.lance`, with a row for each stored frame. `splits` has each one's stored `items`."""
    for name in (each for each in ("steps", "audio") if each in decoded):
        parts = dict(zip(*decoded[name].to_pydict().values(), strict=True))
        for split, items in ((split, items) for split, items in splits.items() if len(items)):
            _write_table(folder / name / f"{split}.lance", _episode_rows(build, parts, items), build)
        trained = [
            items for split, items in splits.items() if is_training(split, build.config.splits) and len(items)
        ]
        if name == "steps" and trained:
            statistics = _statistics(rows for items in trained for rows in _episode_rows(build, parts, items))
            (folder / STEP_STATISTICS).write_text(json.dumps(statistics, indent=2) + "\n")


def _episode_rows(build: Build, parts: Mapping[int, list[Blob]], items: pa.Table) -> Iterator[pa.Table]:
    current, table = None, None
    places = items.select(["source_row", "first_frame", "frames"]).to_pydict().values()
    for number, (row, first, frames) in enumerate(zip(*places, strict=True)):
        if table is None or row != current:
            mapped = (pa.memory_map(str(build.blobs.path(blob))) for blob in parts[row])
            current, table = row, pa.concat_tables(pa.ipc.open_file(each).read_all() for each in mapped)
        own = table.slice(first, frames).add_column(
            0, "step_idx", pa.array(np.arange(frames, dtype=np.int32))
        )
        yield own.add_column(0, "episode_idx", pa.array(np.full(frames, number, np.int32)))


def _write_table(path: Path, episodes: Iterator[pa.Table], build: Build) -> None:
    draft, first = build.blobs.draft(".lance"), next(episodes)
    rows = len(first)
    with LanceFileWriter(
        str(draft), first.schema, version=FILE_VERSION, data_cache_bytes=_BUFFER_BYTES
    ) as writer:
        writer.write_batch(first)
        for each in episodes:
            writer.write_batch(each)
            rows += len(each)
    write(path, draft, rows, first.schema)


def _statistics(episodes: Iterator[pa.Table]) -> dict[str, dict[str, list[float | None]]]:
    """Each column's mean and standard deviation, without the numbers that are missing."""
    sums: dict[str, np.ndarray] = {}
    origins: dict[
        str, np.ndarray
    ] = {}  # Squares of large numbers would lose the small differences between them.
    for table in episodes:
        for name in (field.name for field in table.schema if pa.types.is_fixed_size_list(field.type)):
            values = pc.list_flatten(table[name]).to_numpy().reshape(len(table), -1)
            is_known = np.isfinite(values)
            values = np.where(
                is_known, values - origins.setdefault(name, np.where(is_known, values, 0)[0]), 0
            )
            sums[name] = sums.get(name, 0) + np.stack(
                [is_known.sum(0), values.sum(0), np.square(values).sum(0)]
            )
    found = {}
    for name, (count, total, squares) in sums.items():
        mean, mean_square = total / count.clip(1), squares / count.clip(1)
        both = {"mean": origins[name] + mean, "std": np.sqrt((mean_square - mean**2).clip(0))}
        found[name] = {key: np.ma.masked_where(count == 0, each).tolist() for key, each in both.items()}
    return found


def _beside(video: str, template: str) -> str:
    scheme, separator, path = video.rpartition("://")
    folder, name = posixpath.split(path)
    own = template.format(stem=posixpath.splitext(name)[0], name=name)
    return scheme + separator + posixpath.normpath(posixpath.join(folder, own))


def _selection(file: SourceFile, cut: Cut) -> tuple[object, ...]:
    """What decides the selected frames."""
    return file.sha256, cut.fps, cut.start_seconds, cut.end_seconds


def _shape(record: PerFrame) -> str:
    return ", ".join(f"{name} ({width})" for name, width in record.widths.items())
