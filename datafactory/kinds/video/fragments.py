"""Covering a split's episodes with whole frame files, one for each Lance fragment.

Nearly always the cache's files serve as they are. Frames are copied only out of a file that holds
something else besides: a damaged stretch, or short videos that have left the split.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import msgspec
import pyarrow as pa

from datafactory.engine.build import Build
from datafactory.formats.frames.data_files import PACK_BYTES, PACK_ROWS, FrameFile, read_rows
from datafactory.kinds.video.pieces import Stored
from datafactory.storage.blobs import Blob, blob_bytes
from datafactory.storage.cache import Key

CROWDED_SOURCES = 2000
"""From this many sources on, short videos share files, so that a table keeps few enough fragments."""


@dataclass
class _Run:
    """Episodes that lie one after another in a file."""

    blob: Blob
    blob_rows: int
    first_row: int
    rows: int
    episodes: list[tuple[Key, int, int]]
    """Each one's piece, its place in that piece, and its rows."""

    @property
    def is_whole(self) -> bool:
        return self.rows == self.blob_rows

    @property
    def fullness(self) -> float:
        return max(self.rows / PACK_ROWS, blob_bytes(self.blob) * self.rows / self.blob_rows / PACK_BYTES)


def cover(build: Build, items: pa.Table, crowded: bool) -> Iterator[tuple[Blob, int]]:
    """Whole files that hold exactly these episodes, in order, each with the number of episodes that it has."""
    for group in _groups(_runs(items, build.config.storage), crowded):
        blob = group[0].blob if len(group) == 1 and group[0].is_whole else _repack(build, group)
        yield blob, sum(len(run.episodes) for run in group)


def _runs(items: pa.Table, storage: str) -> list[_Run]:
    runs: list[_Run] = []
    columns = items.select(["blob", "blob_rows", "blob_row", "frames", "key", "piece_place"]).to_pydict()
    for blob, blob_rows, first_row, frames, key, place in zip(*columns.values(), strict=True):
        if not runs or (runs[-1].blob, runs[-1].first_row + runs[-1].rows) != (blob, first_row):
            runs.append(_Run(blob, blob_rows, first_row, 0, []))
        rows = 1 if storage == "mp4" else frames
        runs[-1].rows += rows
        runs[-1].episodes.append((key, place, rows))
    return runs


def _groups(runs: list[_Run], crowded: bool) -> Iterator[list[_Run]]:
    for joins, alike in groupby(runs, lambda run: crowded and (not run.is_whole or run.fullness < 0.125)):
        group: list[_Run] = []
        fullness = 0.0
        for run in alike:
            group.append(run)
            fullness += run.fullness
            if not joins or fullness >= 1:
                yield group
                group, fullness = [], 0
        if group:
            yield group


def _repack(build: Build, group: list[_Run]) -> Blob:
    """Copy runs into a new file, and point the cache at it, so that the old files can be freed."""
    file = FrameFile(build.blobs, build.config.storage)
    moved: dict[Key, dict[int, int]] = defaultdict(dict)
    for run in group:
        row = file.rows
        for key, place, count in run.episodes:
            moved[key][place], row = row, row + count
        for value in read_rows(build.blobs.path(run.blob), run.first_row, run.rows, build.config.storage):
            file.add(value)
    blob, revised = file.keep(), []
    for key, record, _ in build.cache.get(list(moved)):
        before, rows = msgspec.msgpack.decode(record, type=Stored).episodes, moved[key]
        if all(each.damage or place in rows for place, each in enumerate(before)):
            after = [
                msgspec.structs.replace(each, first_row=rows.get(place, each.first_row))
                for place, each in enumerate(before)
            ]
            revised.append((key, Stored(blob, file.rows, after)))
    build.revise(revised)
    return blob
