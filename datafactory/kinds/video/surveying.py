"""Before decoding: indexing each video, finding its cuts, and deciding which episodes it gives."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from datafactory.catalog import columns
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored, skip
from datafactory.config.video import VideoConfig, frames_a_second
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.engine.steps import COMPUTED, REUSED
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.kinds.video import tracks
from datafactory.kinds.video.survey import WHOLE, Cut, Episode, Survey, find_cuts, survey
from datafactory.media import video as decoding
from datafactory.media.video.index import VideoIndex

VERSION = (8, decoding.VERSION)
_SHOT_PIECE_FRAMES = 1024
_SURVEY = Stage(
    "Indexing", one_by_one(survey), Survey, "videos", (0.25, 5), ("survey", *VERSION), preparatory=True
)
_CUTS = Stage(
    "Finding cuts",
    one_by_one(find_cuts),
    list[int],
    "frames",
    (2, 30),
    ("cuts", 1, decoding.VERSION),
    preparatory=True,
)


def survey_videos(
    build: Build, config: VideoConfig, sources: pa.Table, files: pa.Table
) -> tuple[pa.Table, dict[int, Survey], np.ndarray]:
    """Index the stored sources. Those that cannot be read fail, and those that are too short are skipped.

    Returns the sources, the survey of each row that could be read, and `Output.work`.
    """
    rows = np.flatnonzero(is_stored(sources) & ~tracks.is_step_file(sources, config))
    inputs = dict(zip(rows.tolist(), _inputs(config, sources, files, rows), strict=True))
    results = build.compute(
        _SURVEY,
        [
            WorkItem(
                _SURVEY.key(content_key(file), cut), (file.path, cut), 0.002 + file.size_bytes / 5e8, file
            )
            for file, cut in inputs.values()
        ],
    )
    work = np.zeros(len(sources), np.uint8)
    work[rows] = np.where(results.computed, COMPUTED, REUSED)
    found = dict(zip(rows.tolist(), results, strict=True))
    if config.episodes == "shots":
        found |= _with_cuts(
            build, {row: (*inputs[row], each) for row, each in found.items() if isinstance(each, Survey)}
        )
    failed = {row: each for row, each in found.items() if isinstance(each, Failure)}
    surveys = {row: each for row, each in found.items() if row not in failed}
    short = {
        row: _too_short(config, inputs[row][1], each)
        for row, each in surveys.items()
        if not kept_episodes(config, inputs[row][1], each)
    }
    sources = fail_rows(sources, failed, failed.values(), Reason.UNDECODABLE)
    return skip(sources, list(short), Reason.TOO_SHORT, list(short.values())), surveys, work


def stored_videos(
    config: VideoConfig, sources: pa.Table, files: pa.Table, surveys: Mapping[int, Survey]
) -> tracks.Videos:
    """Those of the surveyed sources that are still stored."""
    rows = np.intersect1d(np.flatnonzero(is_stored(sources)), np.array(list(surveys), np.intp))
    inputs = zip(rows.tolist(), _inputs(config, sources, files, rows), strict=True)
    return {row: (file, cut, surveys[row]) for row, (file, cut) in inputs}


def kept_episodes(config: VideoConfig, cut: Cut, found: Survey) -> list[Episode]:
    return found.episodes(cut, config.min_episode_frames)


def content_key(file: SourceFile) -> str:
    assert file.sha256
    return file.sha256.hex()


def _with_cuts(build: Build, videos: tracks.Videos) -> dict[int, Survey | Failure]:
    work, cuts = [], {row: list[int]() for row in videos}
    for row, (file, cut, found) in videos.items():
        positions = cut.positions(VideoIndex.from_bytes(found.index)).tolist()
        for first in range(positions[0] + 1, positions[-1] + 1, _SHOT_PIECE_FRAMES) if positions else ():
            stop = min(first + _SHOT_PIECE_FRAMES, positions[-1] + 1)
            job, seconds = (
                (file.path, found.index, first, stop),
                (stop - first) * (2e-4 + 2e-9 * found.source_pixels),
            )
            work.append(
                (row, WorkItem(_CUTS.key(content_key(file), first, stop), job, seconds, file, stop - first))
            )
    failed: dict[int, Survey | Failure] = {}
    for (row, _), each in zip(work, build.compute(_CUTS, [item for _, item in work]), strict=True):
        if isinstance(each, Failure):
            failed[row] = each
        else:
            cuts[row] += each
    return {
        row: failed.get(row) or found.with_cuts(cut, VideoIndex.from_bytes(found.index), cuts[row])
        for row, (_, cut, found) in videos.items()
    }


def _inputs(
    config: VideoConfig, sources: pa.Table, files: pa.Table, rows: columns.Rows
) -> Iterator[tuple[SourceFile, Cut]]:
    spans = (sources[name].take(rows).to_pylist() for name in ("start_seconds", "end_seconds"))
    fps, frames = frames_a_second(config.fps), WHOLE if config.episodes == "whole" else config.episode_frames
    for file, start, end in zip(source_files(files, rows, sources["sha256"]), *spans, strict=True):
        yield file, Cut(fps, config.short_edge, frames, start, end)


def _too_short(config: VideoConfig, cut: Cut, found: Survey) -> str:
    if not found.frames:
        return f"too short to give a frame at fps: {cut.fps:g}; a higher fps would keep it"
    frames = max(each.frames for each in found.episodes(cut, 1))
    return (
        f"too short: {'its longest shot' if found.shot_starts else 'it'} gives {frames} frames and an episode needs "
        f"{config.min_episode_frames}; `min_episode_frames: {frames}` would keep it"
    )
