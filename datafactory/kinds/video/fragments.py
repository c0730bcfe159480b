"""Covering a split's episodes with whole frame files, one for each Lance fragment.

Nearly always the cache's files serve as they are. Frames are copied only out of a file that holds
something else besides: a damaged stretch, or short videos that have left the split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import msgspec

from datafactory.engine.build import Build
from datafactory.formats.frames.data_files import PACK_BYTES, PACK_ROWS, FrameFile, read_frames
from datafactory.kinds.video.episodes import Episode
from datafactory.kinds.video.pieces import Rows, Stored
from datafactory.storage.blobs import Blob, blob_bytes

CROWDED_SOURCES = 2000
"""From this many sources on, short videos share files, so that a table keeps few enough fragments."""


@dataclass
class Run:
    """Episodes that lie one after another in a file."""

    blob: Blob
    blob_rows: int
    first_row: int
    rows: int
    episodes: list[Episode]

    @property
    def is_whole(self) -> bool:
        return self.rows == self.blob_rows

    @property
    def fullness(self) -> float:
        return max(self.rows / PACK_ROWS, blob_bytes(self.blob) * self.rows / self.blob_rows / PACK_BYTES)


def cover(build: Build, episodes: Sequence[Episode], crowded: bool) -> Iterator[Run]:
    """Whole files that hold exactly these episodes, in order."""
    for group in _groups(_runs(episodes), crowded):
        yield group[0] if len(group) == 1 and group[0].is_whole else _repack(build, group)


def _runs(episodes: Sequence[Episode]) -> list[Run]:
    runs: list[Run] = []
    for episode in episodes:
        piece, rows = episode.piece, episode.rows
        if runs and runs[-1].blob == piece.blob and runs[-1].first_row + runs[-1].rows == rows.first_row:
            runs[-1].rows += rows.frames
            runs[-1].episodes.append(episode)
        else:
            runs.append(Run(piece.blob, piece.blob_rows, rows.first_row, rows.frames, [episode]))
    return runs


def _groups(runs: list[Run], crowded: bool) -> Iterator[list[Run]]:
    for joins, alike in groupby(runs, lambda run: crowded and (not run.is_whole or run.fullness < 0.125)):
        group: list[Run] = []
        fullness = 0.0
        for run in alike:
            group.append(run)
            fullness += run.fullness
            if not joins or fullness >= 1:
                yield group
                group, fullness = [], 0
        if group:
            yield group


def _repack(build: Build, group: list[Run]) -> Run:
    """Copy runs into a new file, and point the cache at it, so that the old files can be freed."""
    file = FrameFile(build.blobs)
    for run in group:
        for jpeg in read_frames(build.blobs.path(run.blob), run.first_row, run.rows):
            file.add(jpeg)
    blob, episodes = file.keep(), [episode for run in group for episode in run.episodes]

    revised, row = [], 0
    for key, same in groupby(episodes, lambda episode: episode.key):
        members = list(same)
        moved: dict[Rows, Rows] = {}
        for episode in members:
            moved[episode.rows] = msgspec.structs.replace(episode.rows, first_row=row)
            row += episode.rows.frames
        before = members[0].piece.episodes
        if all(rows.damage or rows in moved for rows in before):
            revised.append((key, Stored(blob, file.rows, [moved.get(rows, rows) for rows in before])))
    build.revise(revised)
    return Run(blob, file.rows, 0, file.rows, episodes)
