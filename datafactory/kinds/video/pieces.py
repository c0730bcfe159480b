"""Decoding pieces of videos into frame files, in a worker. A piece is one episode, or a few short ones."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from datafactory.engine.stages import Failure
from datafactory.errors import BadInput
from datafactory.formats.frames.data_files import FrameFile
from datafactory.heartbeat import beat
from datafactory.kinds.video.meter import Measures, Meter
from datafactory.kinds.video.survey import Cut
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.jpegs import Damaged, encode_jpegs
from datafactory.storage.blobs import Blob, Blobs


class Video(msgspec.Struct, frozen=True, gc=False):
    """What all pieces of one source have in common."""

    path: str
    index: bytes
    cut: Cut
    jpeg_quality: int
    decoder: str
    pack: str | None
    """Pieces with the same `pack` may share a file."""


class Piece(msgspec.Struct, frozen=True, gc=False):
    video: Video
    first_frame: int
    """Counted among the selected frames."""
    frames: int


class Rows(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Where an episode is in its file, or why it is not there."""

    first_row: int
    frames: int
    damage: str | None
    measures: Measures | None


class Stored(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A decoded piece."""

    blob: Blob
    blob_rows: int
    episodes: list[Rows]

    @property
    def blobs(self) -> tuple[Blob]:
        return (self.blob,)


def decode_pieces(pieces: list[Piece], blobs: Blobs) -> Iterator[Stored | Failure]:
    """Pieces that follow one another in a video are decoded in one pass."""
    file: FrameFile | None = None
    waiting: list[list[Rows] | Failure] = []
    upcoming = iter([*(piece.video.pack for piece in pieces[1:]), None])
    for run in _runs(pieces):
        meter = Meter()
        jpegs, failure = _jpegs(run, meter), None
        for piece in run:
            file = file or FrameFile(blobs)
            try:
                waiting.append(failure or _store(piece, jpegs, meter, file))
            except BadInput as error:
                waiting.append(failure := Failure(str(error)))
            if next(upcoming) != piece.video.pack or piece.video.pack is None or file.is_full:
                blob = file.keep()
                yield from (
                    each if isinstance(each, Failure) else Stored(blob, file.rows, each) for each in waiting
                )
                file, waiting = None, []


def _runs(pieces: list[Piece]) -> list[list[Piece]]:
    runs: list[list[Piece]] = []
    for piece in pieces:
        last = runs[-1][-1] if runs else None
        if last and last.video is piece.video and last.first_frame + last.frames == piece.first_frame:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return runs


def _jpegs(run: list[Piece], meter: Meter) -> Iterator[bytes | Damaged]:
    video = run[0].video
    index = VideoIndex.from_bytes(video.index)
    positions = video.cut.positions(index)[run[0].first_frame : run[-1].first_frame + run[-1].frames]
    yield from encode_jpegs(
        video.path,
        index,
        positions,
        short_edge=video.cut.short_edge,
        quality=video.jpeg_quality,
        decoder=video.decoder,
        on_grey=meter.add,
    )


def _store(piece: Piece, jpegs: Iterator[bytes | Damaged], meter: Meter, file: FrameFile) -> list[Rows]:
    episodes = []
    for first in range(0, piece.frames, piece.video.cut.episode_frames):
        frames = min(piece.video.cut.episode_frames, piece.frames - first)
        first_row, damage = file.rows, None
        for jpeg in islice(jpegs, frames):
            beat()
            if isinstance(jpeg, Damaged):
                damage = damage or jpeg.reason
            elif not damage:
                file.add(jpeg)
        if not damage and file.rows - first_row != frames:
            raise BadInput("has fewer frames than its index lists")
        episodes.append(Rows(first_row, frames, damage, meter.finish()))
    return episodes
