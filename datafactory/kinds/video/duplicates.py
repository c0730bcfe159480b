"""Finding near-duplicate videos, in three cached stages.

The thumbnails that decoding kept tell which videos show the same scenes. Only those have their stored frames read
again, for a thumbnail of every frame, and are compared by how they change over time.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import simplejpeg

from datafactory.catalog.columns import Rows, from_offsets, whole
from datafactory.catalog.duplicates import recordings, search
from datafactory.catalog.duplicates.neighbours import MOVING
from datafactory.catalog.duplicates.recordings import Pair, same_recordings
from datafactory.catalog.placement import NO_LINKS
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.stages import Stage, WorkItem, one_by_one
from datafactory.formats.frames.data_files import read_rows
from datafactory.heartbeat import beat
from datafactory.kinds.common.duplicates import compare, search_thumbnails
from datafactory.kinds.common.duplicates_task import mapped_thumbnails
from datafactory.kinds.video.meter import THUMBNAIL_SIDE
from datafactory.media.perceptual_hash import perceptual_hashes
from datafactory.media.signals import Pictures
from datafactory.media.thumbnails import frame_thumbnails
from datafactory.media.video.mp4 import Mp4Index, reading, to_grey
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.cache import Key

_FRAME_SIDE = 32
_DECODED_SIDE = 64


def find_links(build: Build, decoded: Record) -> Rows:
    """Pairs `(a, b)` of rows of the sources, where most of `a` is also in `b`."""
    items = decoded["items"]
    rows, firsts = np.unique(items["source_row"].to_numpy(), return_index=True)
    edges, frames = np.append(firsts, len(items)), whole(items["thumbnail_frames"])
    videos = [slice(*each) for each in pairwise(edges.tolist())]
    # Where the frames are is no part of a key, since they may move to another file.
    pieces = list(zip(items["key"].to_pylist(), items["frames"].to_pylist(), strict=True))
    keys = [_THUMBNAILS.key(pieces[video]) for video in videos]
    counts, durations = np.diff(frames.offsets.to_numpy()[edges]), frames.flatten().to_numpy()
    scenes = search_thumbnails(
        build, keys, items["thumbnails"].to_pylist, THUMBNAIL_SIDE, MOVING, counts, durations
    )
    if not (alike := scenes.look_alikes):
        return NO_LINKS

    positions = {video: position for position, video in enumerate(alike)}
    job = _MotionJob(
        [
            each.blob
            for each in compare(
                build,
                _THUMBNAILS,
                [_thumbnails_item(keys[at], items[videos[at]], build.config.storage) for at in alike],
            )
        ],
        [rate or 1 for rate in items["fps"].take(firsts[alike]).to_pylist()],
        [(positions[a], positions[b]) for a, b in scenes.pairs],
    )
    (pairs,) = compare(
        build, _MOTION, [WorkItem(_MOTION.key(keys), job, 0.02 * len(alike), units=len(alike))]
    )
    return rows[alike][np.array(pairs, np.intp).reshape(-1, 2)].astype(np.intp)


def source_hashes(decoded: Record) -> pa.Array:
    """For each source, the perceptual hashes of its thumbnails."""
    items, hashes = decoded["items"], []
    for batch in items.select(["thumbnails"]).to_batches(1024):
        thumbnails = np.frombuffer(b"".join(batch["thumbnails"].to_pylist()), np.uint8)
        hashes.append(perceptual_hashes(thumbnails.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)).tobytes())
    ends = np.searchsorted(items["source_row"].to_numpy(), np.arange(len(decoded["sources"]) + 1))
    counts = np.append(0, np.cumsum(whole(items["thumbnail_frames"]).value_lengths().to_numpy()))
    return from_offsets(8 * counts[ends], b"".join(hashes), pa.binary())


class _FrameThumbnails(msgspec.Struct, frozen=True, array_like=True, gc=False):
    blob: Blob

    @property
    def blobs(self) -> tuple[Blob]:
        return (self.blob,)


def _thumbnails_item(key: Key, episodes: pa.Table, storage: str) -> WorkItem:
    rows = list(zip(*episodes.select(["blob", "blob_row", "frames"]).to_pydict().values(), strict=True))
    frames = sum(count for _, _, count in rows)
    return WorkItem(
        key, (storage, rows), 0.002 + 3e-4 * frames, units=frames, disk_bytes=frames * _FRAME_SIDE**2
    )


def _grey_frames(storage: str, path: Path, first_row: int, frames: int) -> Iterator[Pictures]:
    """One episode, at no less than `_DECODED_SIDE`."""
    if storage == "mp4":
        read = reading(*read_rows(path, first_row, 1, storage))
        for frame in Mp4Index.of(read).frames(read, range(frames)):
            yield to_grey(frame, max(min(frame.height, frame.width) // _DECODED_SIDE, 1))
    else:
        for jpeg in read_rows(path, first_row, frames, storage):
            yield simplejpeg.decode_jpeg(jpeg, "GRAY", min_height=_DECODED_SIDE, min_width=_DECODED_SIDE)[
                ..., 0
            ]


def _write_thumbnails(job: tuple[str, list[tuple[Blob, int, int]]], blobs: Blobs) -> _FrameThumbnails:
    storage, episodes = job
    frames = (each for blob, *rows in episodes for each in _grey_frames(storage, blobs.path(blob), *rows))
    draft = blobs.draft(".grey")
    with open(draft, "wb") as file:
        for thumbnails in frame_thumbnails(frames, _FRAME_SIDE):
            file.write(thumbnails.tobytes())
            beat()
    return _FrameThumbnails(blobs.keep(draft))


class _MotionJob(NamedTuple):
    thumbnails: list[Blob]
    rates: list[float]
    scene_pairs: list[Pair]


def _compare_motion(job: _MotionJob, blobs: Blobs) -> list[Pair]:
    readers = [partial(mapped_thumbnails, blobs.path(blob), _FRAME_SIDE) for blob in job.thumbnails]
    return same_recordings(readers, job.rates, job.scene_pairs, beat)


_THUMBNAILS = Stage(
    "Reading videos that look alike",
    one_by_one(_write_thumbnails),
    _FrameThumbnails,
    "frames",
    version=("frame thumbnails", 1),
    knows_bytes=True,
)
_MOTION = Stage(
    "Comparing their motion",
    one_by_one(_compare_motion),
    list[Pair],
    "videos",
    version=("recordings", recordings.VERSION, search.VERSION),
)
