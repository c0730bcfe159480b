"""The step that decodes videos into episodes, through the cache."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from datafactory.catalog import columns
from datafactory.catalog.history import read_history
from datafactory.catalog.identical import skip_identical
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.placement import find_units
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, names, skip
from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.engine.steps import COMPUTED, REUSED, Output, excerpt
from datafactory.errors import ConfigError
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.kinds.common.gathering import work_shown
from datafactory.kinds.video.fragments import CROWDED_SOURCES
from datafactory.kinds.video.pieces import Piece, Stored, Video, decode_pieces
from datafactory.kinds.video.survey import Cut, Survey, survey
from datafactory.media import video as decoding
from datafactory.media.signals import SIGNALS
from datafactory.storage.cache import KEY_BYTES

VERSION = (8, decoding.VERSION)
_PIECE_FRAMES = 128
_MAX_CLASSES = 2**15
_SURVEY = Stage(
    "Indexing", one_by_one(survey), Survey, "videos", (0.25, 5), ("survey", *VERSION), preparatory=True
)
_DECODE = Stage("Decoding", decode_pieces, Stored, "frames", (2, 30), ("frames", *VERSION))

ITEMS = pa.schema(
    {
        "source_row": pa.int32(),
        "start_seconds": pa.float64(),
        "end_seconds": pa.float64(),
        "frames": pa.int32(),
    }
    | {"fps": pa.float64(), "h": pa.int16(), "w": pa.int16()}
    # The cache key of the piece that holds the episode, and where its frames are.
    | {"key": pa.binary(KEY_BYTES), "piece_place": pa.int32()}
    | {"blob": pa.string(), "blob_rows": pa.int32(), "blob_row": pa.int32()}
    | {name: pa.int32() if name == "cuts" else pa.float64() for name in SIGNALS}
    | {"thumbnails": pa.large_binary(), "thumbnail_frames": pa.list_(pa.int32())}
)
_MEASURED = {"rate": pa.float64(), "stride": pa.int32(), "stored_rate": pa.float64(), "codec": pa.string()}


def decode_episodes(build: Build, gathered: Record) -> Output:
    """`items` has a row for each undamaged episode, and `sources` what was measured of each video."""
    config, files = build.config, gathered["files"]
    history = read_history(build.project, build.name, gathered["sources"], build.locked)
    sources = skip_identical(gathered["sources"], config.splits, keep_one=True, known=history.table["source"])
    sources, surveys, work = survey_videos(build, config, sources, files)
    splits = _expected_splits(build, sources, surveys, history)
    crowded = len(surveys) >= CROWDED_SOURCES
    pieces = _decode(build, sources, files, surveys, splits if crowded else None, work)

    failed = {
        row: each
        for row, own in reversed(pieces.items())
        for _, each in reversed(own)
        if isinstance(each, Failure)
    }
    sources = fail_rows(sources, failed, failed.values(), Reason.UNDECODABLE)
    episodes: list[tuple[Any, ...]] = []
    damage: dict[int, list[str]] = {}
    for row in sorted(pieces.keys() - failed):
        for episode in _episodes(row, surveys[row], pieces[row]):
            if isinstance(episode, str):
                damage.setdefault(row, []).append(episode)
            else:
                episodes.append(episode)
    items = pa.table(list(zip(*episodes, strict=True)) or [()] * len(ITEMS), schema=ITEMS)
    sources = _account_for_damage(sources, damage, Counter(episode[0] for episode in episodes))
    found = [surveys.get(row) for row in range(len(sources))]
    measured = {
        name: pa.array([getattr(each, name, None) for each in found], kind)
        for name, kind in _MEASURED.items()
    }
    sources = columns.with_columns(sources, **measured)
    failures = [
        (name, each)
        for name, own in zip(names(sources, list(damage)), damage.values(), strict=True)
        for each in own
    ]
    return Output(
        tables={"sources": sources, "items": items},
        facts={"noun": "episodes", "crowded": crowded, "failures": failures},
        blobs=columns.distinct(items["blob"]),
        shown=_shown(sources, items, failures, work, list(surveys)),
        work=work,
        has_failures=bool(failed) or bool(work[[each is None for each in found]].any()),
    )


def decode_early(build: Build, sources: pa.Table, files: pa.Table) -> None:
    """Fill the cache while other videos download. The verdicts on these sources come later."""
    sources, surveys, work = survey_videos(build, build.config, sources, files)
    _decode(build, sources, files, surveys, None, work)


def survey_videos(
    build: Build, config: VideoConfig, sources: pa.Table, files: pa.Table
) -> tuple[pa.Table, dict[int, Survey], np.ndarray]:
    """Index the stored sources. Those that cannot be read fail, and those that are too short are skipped.

    Returns the sources, the survey of each row that could be read, and `Output.work`.
    """
    rows = np.flatnonzero(is_stored(sources))
    results = build.compute(
        _SURVEY,
        [
            WorkItem(_SURVEY.key(sha256, cut), (file.path, cut), 0.002 + file.size_bytes / 5e8, file)
            for file, sha256, cut in _inputs(config, sources, files, rows)
        ],
    )
    work = np.zeros(len(sources), np.uint8)
    work[rows] = np.where(results.computed, COMPUTED, REUSED)
    found = dict(zip(rows.tolist(), results, strict=True))
    failed = {row: each for row, each in found.items() if isinstance(each, Failure)}
    surveys = {row: each for row, each in found.items() if row not in failed}
    short = {row: _too_short(config, each) for row, each in surveys.items() if not _kept_frames(config, each)}
    sources = fail_rows(sources, failed, failed.values(), Reason.UNDECODABLE)
    return skip(sources, list(short), Reason.TOO_SHORT, list(short.values())), surveys, work


def require_int16_labels(name: str, classes: list[str]) -> None:
    if len(classes) > _MAX_CLASSES:
        raise ConfigError(
            f"{name}: the class '{classes[-1]}' would be number {len(classes) - 1:,}, "
            f"but the label column is int16, which ends at {_MAX_CLASSES - 1:,}."
        )


def _expected_splits(
    build: Build, sources: pa.Table, surveys: Mapping[int, Survey], history: Ledger
) -> np.ndarray:
    """Where each source is likely to go. A mistake in the labels or the splits shows here, before the long wait."""
    config = build.config
    labels = columns.distinct(sources["label"].filter(sources["sha256"].is_valid()))
    require_int16_labels(build.name, history.number(labels))
    frames = np.zeros(len(sources))
    frames[list(surveys)] = [_kept_frames(config, each) for each in surveys.values()]
    units = find_units(sources, history, config.splits)
    return units.deal(is_stored(units.sources), frames, sources["label"], config.splits, config.seed)


def _decode(
    build: Build,
    sources: pa.Table,
    files: pa.Table,
    surveys: Mapping[int, Survey],
    splits: np.ndarray | None,
    work: np.ndarray,
) -> dict[int, list[tuple[bytes, Stored | Failure]]]:
    """The key and the record of each piece of each stored source. With `splits`, those of one split share files."""
    rows = np.flatnonzero(is_stored(sources))
    rows = rows if splits is None else rows[np.argsort(splits[rows], kind="stable")]
    wanted = [
        (row, item)
        for row, video in zip(rows.tolist(), _inputs(build.config, sources, files, rows), strict=True)
        for item in _pieces(build.config, *video, surveys[row], None if splits is None else str(splits[row]))
    ]
    results = build.compute(_DECODE, [item for _, item in wanted])
    work[np.array([row for row, _ in wanted], np.intp)[results.computed]] = COMPUTED
    pieces: dict[int, list[tuple[bytes, Stored | Failure]]] = {}
    for (row, item), piece in zip(wanted, results, strict=True):
        pieces.setdefault(row, []).append((item.key, piece))
    return pieces


def _inputs(
    config: VideoConfig, sources: pa.Table, files: pa.Table, rows: columns.Rows
) -> Iterator[tuple[SourceFile, str, Cut]]:
    spans = (sources[name].take(rows).to_pylist() for name in ("start_seconds", "end_seconds"))
    for file, start, end in zip(source_files(files, rows, sources["sha256"]), *spans, strict=True):
        assert file.sha256
        yield file, file.sha256.hex(), Cut(config.fps, config.short_edge, config.episode_frames, start, end)


def _pieces(
    config: VideoConfig, file: SourceFile, sha256: str, cut: Cut, found: Survey, pack: str | None
) -> Iterator[WorkItem]:
    video = Video(file.path, found.index, cut, config.jpeg_quality, config.decoder, pack)
    decoded_pixels = found.source_pixels * max(found.rate / (found.stored_rate or 1), 1)
    frame_seconds = 1e-4 + 2e-9 * decoded_pixels + 5e-9 * found.height * found.width
    step, total = (
        -(-_PIECE_FRAMES // config.episode_frames) * config.episode_frames,
        _kept_frames(config, found),
    )
    for first in range(0, total, step):
        frames = min(step, total - first)
        yield WorkItem(
            key=_DECODE.key(sha256, (cut, config.jpeg_quality, config.decoder), first, frames),
            payload=Piece(video, first, frames),
            seconds=0.002 + frames * frame_seconds,
            file=file,
            units=frames,
            disk_bytes=frames * (1000 + found.height * found.width),
        )


def _episodes(row: int, found: Survey, pieces: list[tuple[bytes, Any]]) -> Iterator[tuple[Any, ...] | str]:
    """For each of a source's episodes, its row of `ITEMS`, or else what is wrong with it."""
    placed = ((key, piece, place, rows) for key, piece in pieces for place, rows in enumerate(piece.episodes))
    for (key, piece, place, rows), (start, end) in zip(placed, found.spans_seconds, strict=False):
        if rows.damage:
            yield f"episode at {start:.1f}-{end:.1f} s: {rows.damage}"
            continue
        yield (
            *(row, start, end, rows.frames, found.stored_rate, found.height, found.width),
            *(key, place, piece.blob, piece.blob_rows, rows.first_row),
            *(getattr(rows.measures, name) for name in SIGNALS),
            *(rows.measures.prints, rows.measures.print_frames),
        )


def _account_for_damage(
    sources: pa.Table, damage: Mapping[int, list[str]], whole: Mapping[int, int]
) -> pa.Table:
    """A source with damaged episodes gets a reason, and fails if nothing else is left of it."""
    reasons = {
        row: f"{len(own)} of {len(own) + whole[row]} episodes failed, the first being the {own[0]}"
        for row, own in damage.items()
    }
    sources = columns.update(
        sources, list(reasons), reason_code=Reason.DAMAGED, reason=list(reasons.values())
    )
    lost = [row for row in damage if not whole[row]]
    return fail(sources, lost, Reason.DAMAGED, [reasons[row] for row in lost])


def _kept_frames(config: VideoConfig, found: Survey) -> int:
    """The selected frames, less a tail that is too short to keep."""
    tail = found.frames % config.episode_frames
    return found.frames - (tail if tail < config.min_episode_frames else 0)


def _too_short(config: VideoConfig, found: Survey) -> str:
    if not found.frames:
        return f"too short to give a frame at fps: {config.fps:g}; a higher fps would keep it"
    return (
        f"too short: it gives {found.frames} frames and an episode needs {config.min_episode_frames}; "
        f"`min_episode_frames: {found.frames}` would keep it"
    )


def _shown(
    sources: pa.Table, items: pa.Table, damage: list[tuple[str, str]], work: np.ndarray, surveyed: list[int]
) -> dict[str, object]:
    counts = np.bincount(items["source_row"].to_numpy(), minlength=len(sources))
    listed = columns.with_columns(sources.select(["source", "rate", "stride"]), episodes=counts)
    listed = listed.append_column("left out because", sources["reason"]).take(np.array(surveyed, np.intp))
    return {"dagster/row_count": len(items), "sources": excerpt(listed)} | work_shown(sources, work, damage)
