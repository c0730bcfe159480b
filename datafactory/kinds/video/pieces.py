"""Decoding pieces of videos into data files, in a worker. A piece is one episode, or a few short ones."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import msgspec

from datafactory.engine.stages import Failure
from datafactory.errors import BadInput
from datafactory.formats.frames.data_files import FrameFile
from datafactory.heartbeat import beat
from datafactory.kinds.video.meter import Measures, Meter
from datafactory.kinds.video.survey import Cut
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.jpegs import Damaged, encode_jpegs, scaled_planes
from datafactory.media.video.mp4 import encode_mp4
from datafactory.media.video.selection import stored_size
from datafactory.storage.blobs import Blob, Blobs


class Video(msgspec.Struct, frozen=True, gc=False):
    """What all pieces of one source have in common."""

    path: str
    index: bytes
    cut: Cut
    jpeg_quality: int
    decoder: str
    mp4_crf: int | None
    """None to store JPEGs."""
    stored_rate: float
    pack: str | None
    """Pieces with the same `pack` may share a file."""

    @property
    def storage(self) -> str:
        return "jpeg" if self.mp4_crf is None else "mp4"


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
        frames, failure = _frames(run, meter), None
        for piece in run:
            file = file or FrameFile(blobs, piece.video.storage)
            try:
                waiting.append(failure or _store(piece, frames, meter, file, blobs))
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


def _frames(run: list[Piece], meter: Meter) -> Iterator[Any]:
    """`Damaged`, or else each frame as a JPEG or, for an MP4 file, as `Planes`."""
    video = run[0].video
    index, short_edge = VideoIndex.from_bytes(video.index), video.cut.short_edge
    positions = video.cut.positions(index)[run[0].first_frame : run[-1].first_frame + run[-1].frames]
    if video.mp4_crf is None:
        yield from encode_jpegs(
            video.path,
            index,
            positions,
            short_edge=short_edge,
            quality=video.jpeg_quality,
            decoder=video.decoder,
            on_grey=meter.add,
        )
    else:
        yield from scaled_planes(video.path, index, positions, stored_size(index, short_edge), meter.add)


def _store(piece: Piece, frames: Iterator[Any], meter: Meter, file: FrameFile, blobs: Blobs) -> list[Rows]:
    episodes, video = [], piece.video
    for first, stop in pairwise([*video.cut.firsts(piece.frames), piece.frames]):
        first_row, damage = file.rows, list[str]()
        whole = _until_damage(frames, stop - first, damage)
        if video.mp4_crf is None:
            for jpeg in whole:
                file.add(jpeg)
        elif (
            content := encode_mp4(whole, video.stored_rate, video.mp4_crf, blobs.draft(".mp4"))
        ) and not damage:
            file.add(content)
        episodes.append(Rows(first_row, stop - first, next(iter(damage), None), meter.finish()))
    return episodes


def _until_damage(frames: Iterator[Any], count: int, damage: list[str]) -> Iterator[Any]:
    """Take so many frames, and give those before the first that is damaged. Its reason goes into `damage`."""
    for frame in islice(frames, count):
        beat()
        count -= 1
        if isinstance(frame, Damaged):
            damage.append(frame.reason)
        elif not damage:
            yield frame
    if count and not damage:
        raise BadInput("has fewer frames than its index lists")
