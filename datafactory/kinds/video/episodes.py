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
from datafactory.catalog.sources import fail, is_stored, names
from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.plan import Estimate
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem
from datafactory.engine.steps import COMPUTED, Output, excerpt
from datafactory.errors import ConfigError
from datafactory.formatting import some
from datafactory.ingest.hashing import fail_rows
from datafactory.kinds.common.gathering import work_shown
from datafactory.kinds.video import tracks
from datafactory.kinds.video.fragments import CROWDED_SOURCES
from datafactory.kinds.video.pieces import Piece, Stored, Video, decode_pieces
from datafactory.kinds.video.survey import Cut, Episode, Survey
from datafactory.kinds.video.surveying import (
    VERSION,
    content_key,
    kept_episodes,
    stored_videos,
    survey_videos,
)
from datafactory.media.signals import SIGNALS
from datafactory.media.video import mp4
from datafactory.storage.blobs import blob_bytes
from datafactory.storage.cache import KEY_BYTES

_PIECE_FRAMES = 128
_MAX_CLASSES = 2**15
_DECODE = Stage("Decoding", decode_pieces, Stored, "frames", (2, 30), ("frames", *VERSION))

ITEMS = pa.schema(
    {
        "source_row": pa.int32(),
        "start_seconds": pa.float64(),
        "end_seconds": pa.float64(),
        "first_frame": pa.int32(),  # Among the source's selected frames.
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
    is_video = ~tracks.is_step_file(gathered["sources"], config)
    sources = skip_identical(gathered["sources"], config.splits, True, is_video, history.table["source"])
    sources, surveys, work = survey_videos(build, config, sources, files)
    found_tracks: dict[str, tracks.Track] = {}
    if config.steps:
        sources, found_tracks["steps"] = tracks.read_steps(
            build, sources, files, stored_videos(config, sources, files, surveys)
        )
    if config.audio:
        sources, found_tracks["audio"] = tracks.decode_sound(
            build, sources, stored_videos(config, sources, files, surveys)
        )
    videos = stored_videos(config, sources, files, surveys)
    splits = _expected_splits(build, sources, videos, history)
    crowded = len(surveys) >= CROWDED_SOURCES
    pieces = _decode(build, videos, splits if crowded else None, work)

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
        for episode in _episodes(row, surveys[row], kept_episodes(config, *videos[row][1:]), pieces[row]):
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
    if config.episodes == "shots":
        measured["cut_seconds"] = pa.array(
            [each and each.cut_seconds for each in found], pa.list_(pa.float64())
        )
    sources = columns.with_columns(sources, **measured)
    silent = (
        names(sources, np.flatnonzero(columns.equals(sources["has_audio"], False))) if config.audio else []
    )
    failures = [
        (name, each)
        for name, own in zip(names(sources, list(damage)), damage.values(), strict=True)
        for each in own
    ]
    return Output(
        tables={"sources": sources, "items": items}
        | {name: tracks.as_table(each) for name, each in found_tracks.items()},
        facts={"noun": "episodes", "crowded": crowded, "failures": failures},
        blobs=[
            *columns.distinct(items["blob"]),
            *(part.blob for each in found_tracks.values() for own in each.values() for part in own),
        ],
        notes=[f"these have no sound, so they get silence and `has_audio` is false: {some(silent)}"]
        * bool(silent),
        shown=_shown(sources, items, failures, work, list(surveys)),
        work=work,
        has_failures=bool(
            (
                columns.equals(sources["status"], "failed")
                & (work > 0)
                & ~columns.equals(sources["reason_code"], Reason.DAMAGED)
            ).any()
        ),
    )


def decode_early(build: Build, sources: pa.Table, files: pa.Table) -> None:
    """Fill the cache while other videos download. The verdicts on these sources come later."""
    sources, surveys, work = survey_videos(build, build.config, sources, files)
    _decode(build, stored_videos(build.config, sources, files, surveys), None, work)


def require_int16_labels(name: str, classes: list[str]) -> None:
    if len(classes) > _MAX_CLASSES:
        raise ConfigError(
            f"{name}: the class '{classes[-1]}' would be number {len(classes) - 1:,}, "
            f"but the label column is int16, which ends at {_MAX_CLASSES - 1:,}."
        )


def _expected_splits(build: Build, sources: pa.Table, videos: tracks.Videos, history: Ledger) -> np.ndarray:
    """Where each source is likely to go. A mistake in the labels or the splits shows here, before the long wait."""
    config = build.config
    labels = columns.distinct(sources["label"].filter(sources["sha256"].is_valid()))
    require_int16_labels(build.name, history.number(labels))
    frames = np.zeros(len(sources))
    frames[list(videos)] = [
        sum(each.frames for each in kept_episodes(config, cut, found)) for _, cut, found in videos.values()
    ]
    units = find_units(sources, history, config.splits)
    return units.deal(
        is_stored(units.sources) & (frames > 0), frames, sources["label"], config.splits, config.seed
    )


def stored_bytes(build: Build, config: VideoConfig, sources: pa.Table, files: pa.Table) -> float:
    """For `plan`: what the frames of these sources would take under `config`, whether they are cached or not."""
    needs = build.planned
    build.planned = more = Estimate()
    try:
        sources, surveys, _ = survey_videos(build, config, sources, files)
        work = [
            item
            for video in stored_videos(config, sources, files, surveys).values()
            for item in _pieces(config, *video, None)
        ]
        cached = {each.blob for each in build.compute(_DECODE, work) if isinstance(each, Stored)}
    finally:
        build.planned = needs
    return more.disk_bytes + sum(map(blob_bytes, cached))


def _decode(
    build: Build, videos: tracks.Videos, splits: np.ndarray | None, work: np.ndarray
) -> dict[int, list[tuple[bytes, Stored | Failure]]]:
    """The key and the record of each piece of each video. With `splits`, those of one split share files."""
    wanted = [
        (row, item)
        for row in (videos if splits is None else sorted(videos, key=splits.__getitem__))
        for item in _pieces(build.config, *videos[row], None if splits is None else str(splits[row]))
    ]
    results = build.compute(_DECODE, [item for _, item in wanted])
    work[np.array([row for row, _ in wanted], np.intp)[results.computed]] = COMPUTED
    pieces: dict[int, list[tuple[bytes, Stored | Failure]]] = {}
    for (row, item), piece in zip(wanted, results, strict=True):
        pieces.setdefault(row, []).append((item.key, piece))
    return pieces


def _pieces(
    config: VideoConfig, file: SourceFile, cut: Cut, found: Survey, pack: str | None
) -> Iterator[WorkItem]:
    crf = config.mp4_crf if config.storage == "mp4" else None
    video = Video(
        file.path, found.index, cut, config.jpeg_quality, config.decoder, crf, found.stored_rate, pack
    )
    settings = (cut, config.jpeg_quality, config.decoder) if crf is None else (cut, "mp4", mp4.VERSION, crf)
    decoded_pixels, pixels = (
        found.source_pixels * max(found.rate / (found.stored_rate or 1), 1),
        found.height * found.width,
    )
    frame_seconds = 1e-4 + 2e-9 * decoded_pixels + (5e-9 if crf is None else 2.5e-8) * pixels
    runs: list[list[int]] = []  # A piece's episodes follow one another, and only its last may be short.
    for first, frames, *_ in kept_episodes(config, cut, found):
        if (
            runs
            and sum(runs[-1]) == first
            and runs[-1][1] < _PIECE_FRAMES
            and not runs[-1][1] % cut.episode_frames
        ):
            runs[-1][1] += frames
        else:
            runs.append([first, frames])
    for first, frames in runs:
        yield WorkItem(
            key=_DECODE.key(content_key(file), settings, first, frames),
            payload=Piece(video, first, frames),
            seconds=0.002 + frames * frame_seconds,
            file=file,
            units=frames,
            disk_bytes=frames * (1000 + pixels),
        )


def _episodes(
    row: int, found: Survey, kept: list[Episode], pieces: list[tuple[bytes, Any]]
) -> Iterator[tuple[Any, ...] | str]:
    """For each of a source's episodes, its row of `ITEMS`, or else what is wrong with it."""
    placed = ((key, piece, place, rows) for key, piece in pieces for place, rows in enumerate(piece.episodes))
    for (key, piece, place, rows), (first, frames, start, end) in zip(placed, kept, strict=True):
        if rows.damage:
            yield f"episode at {start:.1f}-{end:.1f} s: {rows.damage}"
            continue
        yield (
            *(row, start, end, first, frames, found.stored_rate, found.height, found.width),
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


def _shown(
    sources: pa.Table, items: pa.Table, damage: list[tuple[str, str]], work: np.ndarray, surveyed: list[int]
) -> dict[str, object]:
    counts = np.bincount(items["source_row"].to_numpy(), minlength=len(sources))
    listed = columns.with_columns(sources.select(["source", "rate", "stride"]), episodes=counts)
    listed = listed.append_column("left out because", sources["reason"]).take(np.array(surveyed, np.intp))
    return {"dagster/row_count": len(items), "sources": excerpt(listed)} | work_shown(sources, work, damage)
