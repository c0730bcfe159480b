"""Finding near-duplicate videos, in three cached stages.

The thumbnails that decoding kept tell which videos show the same scenes. Only those have their stored JPEGs read
again, for a thumbnail of every frame, and are compared by how they change over time.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import simplejpeg

from datafactory.catalog.duplicates import recordings, search
from datafactory.catalog.duplicates.index import Integers
from datafactory.catalog.duplicates.neighbours import MOVING
from datafactory.catalog.duplicates.recordings import Pair, same_recordings
from datafactory.catalog.duplicates.search import SceneMatches, match_scenes
from datafactory.engine.build import Build
from datafactory.engine.items import Failure, Item, Stage, one_by_one
from datafactory.engine.workers import beat
from datafactory.engine.workers.pool import usable_cores
from datafactory.errors import DataFactoryError
from datafactory.formats.frames.data_files import read_frames
from datafactory.kinds.video.meter import THUMBNAIL_SIDE, Measures
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import frame_thumbnails
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.cache import Key, cache_key

_FRAMES_VERSION = 1
_FRAME_SIDE = 32
_DECODED_SIDE = 64


class StoredEpisode(NamedTuple):
    """An undamaged episode in the cache."""

    key: Key
    """The cache key of the piece that it was decoded in."""
    blob: Blob
    first_row: int
    frames: int
    stored_rate: float
    measures: Measures


def find_video_copies(build: Build, videos: Sequence[Sequence[StoredEpisode]]) -> list[Pair]:
    """Pairs `(a, b)` of positions where most of `a` is also in `b`. A video is all its undamaged episodes, in order."""
    if len(videos) < 2:
        return []
    # Rows are no part of a key, since frames may move to another file.
    keys = [
        cache_key("frame thumbnails", _FRAMES_VERSION, [(each.key, each.frames) for each in video])
        for video in videos
    ]
    scenes_key = cache_key("scenes", search.VERSION, keys)
    scenes = _scene_matches(build, scenes_key, videos)
    if not (alike := scenes.look_alikes):
        return []

    items = [_thumbnails_item(keys[at], videos[at]) for at in alike]
    positions = {video: position for position, video in enumerate(alike)}
    job = _MotionJob(
        [each.blob for each in _compute(build, _THUMBNAILS, items)],
        [videos[at][0].stored_rate or 1 for at in alike],
        [(positions[a], positions[b]) for a, b in scenes.pairs],
    )
    key = cache_key("recordings", recordings.VERSION, scenes_key)
    (pairs,) = _compute(build, _MOTION, [Item(key, job, 0.02 * len(alike), units=len(alike))])
    return [(alike[a], alike[b]) for a, b in pairs]


def _compute(build: Build, stage: Stage, items: list[Item]) -> list[Any]:
    records = build.compute(stage, items)
    if failure := next((each for each in records if isinstance(each, Failure)), None):
        raise DataFactoryError(
            f"The search for near-duplicates {failure.reason}. `duplicates: ignore` skips it."
        )
    return records


class _SceneJob(NamedTuple):
    file: Path
    """The thumbnails of all videos, end to end."""
    counts: Integers
    durations: Floats
    most_threads: int


def _scene_matches(build: Build, key: Key, videos: Sequence[Sequence[StoredEpisode]]) -> SceneMatches:
    file, measures = build.blobs.draft(".grey"), [each.measures for video in videos for each in video]
    if not build.cache.has(key):
        with open(file, "wb", buffering=2**20) as opened:
            opened.writelines(each.prints for each in measures)
    counts = np.array([sum(len(each.measures.print_frames) for each in video) for video in videos], np.int64)
    durations = np.array([frames for each in measures for frames in each.print_frames], np.float32)
    job = _SceneJob(file, counts, durations, build.workers.size)
    (matches,) = _compute(build, _SCENES, [Item(key, job, 1e-4 * len(durations), units=len(videos))])
    file.unlink(missing_ok=True)
    return matches


def _match_scenes(job: _SceneJob, _: Blobs) -> SceneMatches:
    """The other workers have nothing to do meanwhile, so this one takes their cores."""
    threads = min(job.most_threads, usable_cores())
    return match_scenes(_mapped(job.file, THUMBNAIL_SIDE), job.counts, job.durations, MOVING, threads, beat)


class _FrameThumbnails(msgspec.Struct, frozen=True, array_like=True, gc=False):
    blob: Blob

    @property
    def blobs(self) -> tuple[Blob]:
        return (self.blob,)


def _thumbnails_item(key: Key, video: Sequence[StoredEpisode]) -> Item:
    frames = sum(each.frames for each in video)
    rows = [(each.blob, each.first_row, each.frames) for each in video]
    return Item(key, rows, 0.002 + 3e-4 * frames, units=frames, disk_bytes=frames * _FRAME_SIDE**2)


def _write_thumbnails(rows: list[tuple[Blob, int, int]], blobs: Blobs) -> _FrameThumbnails:
    decode = partial(
        simplejpeg.decode_jpeg, colorspace="GRAY", min_height=_DECODED_SIDE, min_width=_DECODED_SIDE
    )
    jpegs = (jpeg for blob, first, count in rows for jpeg in read_frames(blobs.path(blob), first, count))
    draft = blobs.draft(".grey")
    with open(draft, "wb") as file:
        for thumbnails in frame_thumbnails((decode(jpeg)[..., 0] for jpeg in jpegs), _FRAME_SIDE):
            file.write(thumbnails.tobytes())
            beat()
    return _FrameThumbnails(blobs.keep(draft))


class _MotionJob(NamedTuple):
    thumbnails: list[Blob]
    rates: list[float]
    scene_pairs: list[Pair]


def _compare_motion(job: _MotionJob, blobs: Blobs) -> list[Pair]:
    readers = [partial(_mapped, blobs.path(blob), _FRAME_SIDE) for blob in job.thumbnails]
    return same_recordings(readers, job.rates, job.scene_pairs, beat)


def _mapped(file: Path, side: int) -> Pictures:
    return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, side, side)


_SCENES = Stage("Finding near-duplicates", one_by_one(_match_scenes), SceneMatches, "videos", counts=False)
_THUMBNAILS = Stage(
    "Reading videos that look alike",
    one_by_one(_write_thumbnails),
    _FrameThumbnails,
    "frames",
    counts=False,
    knows_bytes=True,
)
_MOTION = Stage("Comparing their motion", one_by_one(_compare_motion), list[Pair], "videos", counts=False)
