"""What workers do: index each input file, and align one modality of one video."""

import fnmatch
import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from datafactory.catalog.classes import FixedClasses
from datafactory.engine.stages import Failure
from datafactory.errors import BadInput
from datafactory.formats.csd.entries import keys_by_video, load_video
from datafactory.formats.csd.file import CsdFile, CsdWriter
from datafactory.heartbeat import beat
from datafactory.kinds.sequences.extraction.pieces import Pieces
from datafactory.kinds.sequences.tracks import Facts, Rule, Track, make_track
from datafactory.storage.blobs import Blob, Blobs

INDEX_VERSION, TRACK_VERSION = 2, 2

Layout = tuple[str, tuple[int, ...]]
"""An array's type and shape."""
Place = tuple[Path, int, list[Layout]]


@dataclass(frozen=True)
class IndexTask:
    path: str
    is_table: bool
    settings: dict[str, Any]
    """The file's `table_settings`."""
    exclude: tuple[str, ...]
    """Globs of the video ids whose rows must not be copied."""
    is_labels: bool
    classes: FixedClasses | None


class Index(msgspec.Struct, frozen=True):
    """A file's keys by video. A table is copied into a .csd blob, to be read a video at a time too.

    The other columns of a table of labels are in a second blob, as Arrow.
    """

    keys: dict[str, list[str]]
    metadata: dict[str, Any]
    blobs: list[Blob]


def index_file(task: IndexTask, blobs: Blobs) -> Index:
    if task.is_table:
        return _copy_table(task, blobs)
    for name in task.settings.keys() - {"text"}:
        raise BadInput(f"`{name}` is for a table's columns, and this is a .csd file. Remove it.")
    with CsdFile(task.path) as file:
        return Index(keys_by_video(file), file.metadata, [])


def _copy_table(task: IndexTask, blobs: Blobs) -> Index:
    import pyarrow as pa

    from datafactory.config.sequences import SequenceFile
    from datafactory.kinds.sequences.timed_table import TimedTable

    table, draft = TimedTable(SequenceFile(path=task.path, **task.settings)), blobs.draft(".csd")
    names = table.label_columns(bool(task.classes)) if task.is_labels else table.value_columns()
    sequence = table.sequence(names, task.classes)
    is_excluded = re.compile("|".join(map(fnmatch.translate, task.exclude)) or "(?!)").match
    videos = [video for video in sequence if not is_excluded(video)]
    with closing(CsdWriter(draft, {"root name": "table"})) as writer:
        for video in videos:
            writer.add(video, sequence[video])
            beat()
    kept = [blobs.keep(draft)]
    if task.is_labels and (annotations := table.annotations(names, videos)) is not None:
        with pa.ipc.new_file(str(draft := blobs.draft(".arrow")), annotations.schema) as file:
            file.write_table(annotations)
        kept.append(blobs.keep(draft))
    return Index(keys_by_video(sequence), sequence.metadata, kept)


class StoredTrack(msgspec.Struct, frozen=True):
    """A track's intervals, mask and features lie end to end from `offset` in a blob that a batch of tracks shares."""

    facts: Facts
    intervals_sha256: str
    offset: int
    layouts: list[Layout]
    blobs: list[Blob]

    def place(self, blobs: Blobs) -> Place:
        return blobs.path(self.blobs[0]), self.offset, self.layouts

    def load(self, blobs: Blobs) -> Track:
        intervals, mask, features = _arrays(self.place(blobs), 3)
        return Track(intervals, features, mask, self.facts)


def _arrays(place: Place, count: int) -> list[np.ndarray]:
    path, offset, layouts = place
    arrays = [np.empty(shape, dtype) for dtype, shape in layouts[:count]]
    with open(path, "rb") as pack:
        pack.seek(offset)
        if any(pack.readinto(array.data) != array.nbytes for array in arrays if array.size):
            raise OSError(f"{path} is cut short")
    return arrays


@dataclass(frozen=True)
class TrackTask:
    """`pivot` is the track to collapse onto, if the rule has reducers."""

    path: str
    video_id: str
    keys: list[str]
    rule: Rule
    pivot: Place | None
    pieces: Pieces | None = None


def make_tracks(tasks: list[TrackTask], blobs: Blobs) -> Iterator[StoredTrack | Failure]:
    results: list[StoredTrack | Failure] = []
    kept: list[Blob] = []
    draft = blobs.draft(".tracks")
    with ExitStack() as stack:
        pack, files = stack.enter_context(open(draft, "wb")), {}
        for task in tasks:
            try:
                steps = _arrays(task.pivot, 1)[0] if task.pivot else None
                if task.pieces:
                    track = task.pieces.track(steps, task.rule)
                else:
                    if task.path not in files:
                        files[task.path] = stack.enter_context(CsdFile(task.path))
                    entry = load_video(files[task.path], task.keys)
                    track = make_track(entry, entry.intervals if steps is None else steps, task.rule)
            except BadInput as error:
                results.append(Failure(str(error)))
                continue
            digest = hashlib.sha256(
                track.intervals.dtype.str.encode() + track.intervals.tobytes()
            ).hexdigest()
            arrays = (track.intervals, track.mask, track.features)
            layouts = [(array.dtype.str, array.shape) for array in arrays]
            results.append(StoredTrack(track.facts, digest, pack.tell(), layouts, kept))
            pack.writelines(array.tobytes() for array in arrays)
            beat()
    kept.append(blobs.keep(draft))
    yield from results
