"""The index of a video: which frames it shows, when, and where each is in the file."""

import os
import zlib
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, BinaryIO

import av
import msgspec
import numpy as np

from datafactory.archives import open_file
from datafactory.errors import BadInput
from datafactory.media.video import VERSION
from datafactory.media.video.bitstream import KEY
from datafactory.media.video.colour import is_tagged
from datafactory.media.video.container import BYTE_STREAMS, Source, codec_name, open_container, video_track
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.framing import check_framing
from datafactory.media.video.scan import logged_errors, scan_packets
from datafactory.media.video.timeline import build_timeline
from datafactory.media.video.truncation import check_header, check_index


@dataclass(frozen=True, eq=False, repr=False)
class VideoIndex:
    """A frame's position counts shown frames from 0. A packet's number counts packets in file order."""

    seconds: np.ndarray
    """Each frame's time from the first frame."""
    start_seconds: float
    """The first frame's time on the container's clock."""
    width: int
    height: int
    """With `width`, the size as displayed: upright, with square pixels."""
    codec: str
    coded_width: int
    coded_height: int
    transpose: bool
    flip_rows: bool
    flip_columns: bool
    """With the two before it, and in that order, what turns a decoded picture upright."""
    packet_numbers: np.ndarray
    """The packet of each frame."""
    packet_sizes: np.ndarray
    packet_flags: np.ndarray
    key_offsets: np.ndarray
    key_ticks: np.ndarray
    """With `key_offsets`, where each keyframe is, in bytes and on the demuxer's clock."""
    primers: np.ndarray
    torn_position: int | None = None
    """The frame in the middle of which a broadcast or raw recording stops. It is never stored."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __len__(self) -> int:
        return len(self.seconds)

    def __repr__(self) -> str:
        return f"<VideoIndex of {len(self)} {self.codec} frames, {self.width}x{self.height}>"

    @property
    def rate(self) -> float:
        """Frames a second, measured from the timestamps; 0 for a single frame."""
        return (len(self) - 1) / float(self.seconds[-1]) if self.seconds[-1] else 0.0

    def to_bytes(self) -> bytes:
        """A few bytes for each frame."""
        values = [getattr(self, field.name) for field in fields(self)]
        return zlib.compress(msgspec.msgpack.encode([VERSION, *values], enc_hook=_pack), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "VideoIndex":
        version, *values = msgspec.msgpack.decode(zlib.decompress(data))
        if version != VERSION:
            raise ValueError(f"the index has version {version}, not {VERSION}; index the video again")
        return cls(*(_unpack(*value) if isinstance(value, list) else value for value in values))  # type: ignore[arg-type]


def index_video(source: Source) -> VideoIndex:
    """Index a path or a seekable binary file. Raises BadInput with a reason that omits the file's name."""
    with _bytes_of(source) as file:
        size = check_header(file)
        file.seek(0)
        options = (
            {"flv_full_metadata": "1"} if file.read(3) == b"FLV" else {}
        )  # `check_index` reads its size.
    with logged_errors() as errors:
        container = open_container(source, **options)
    with container:
        track = video_track(container)
        check_index(container, size)
        name = container.format.name
        if name.startswith(("matroska", "flv")):
            with logged_errors() as later_errors:
                scan = scan_packets(container, track)
            errors += later_errors
        else:
            scan = scan_packets(container, track)
        scan.lost_packets |= any(
            origin == name and "ended prematurely" not in message for _, origin, message in errors
        )
        with _bytes_of(source) as file:
            framing = check_framing(file, name)
        scan.lost_packets |= framing.has_holes
        timeline = build_timeline(source, container, track, scan)
        codec, pixel_aspect = codec_name(track), track.sample_aspect_ratio or 1
    sample = timeline.sample
    # Every other profile has a base layer in ordinary colours, and says which.
    if sample.side_data.get("DOVI_RPU_BUFFER") is not None and not is_tagged(sample):
        raise BadInput(
            "is Dolby Vision with no standard base layer (profile 5), and would come out purple and green. "
            "Convert it first, as with ffmpeg's libplacebo filter"
        )
    width, height = round(sample.width * pixel_aspect), sample.height
    if not width:
        raise BadInput(f"has a pixel aspect of {pixel_aspect}, which leaves no picture")
    transpose, flip_rows, flip_columns = _orientation(sample)
    keys = scan.flags & KEY > 0
    index = VideoIndex(
        seconds=timeline.seconds - timeline.seconds[0],
        start_seconds=float(timeline.seconds[0]),
        width=height if transpose else width,
        height=width if transpose else height,
        codec=codec,
        coded_width=sample.width,
        coded_height=sample.height,
        transpose=transpose,
        flip_rows=flip_rows,
        flip_columns=flip_columns,
        packet_numbers=timeline.packets.astype(np.int32),
        packet_sizes=scan.sizes.astype(np.int32),
        packet_flags=scan.flags,
        key_offsets=scan.offsets[keys],
        key_ticks=scan.ticks[keys],
        primers=scan.primers,
    )
    if framing.ends_mid_cell:
        return replace(index, torn_position=int(index.packet_numbers.argmax()))
    return replace(index, torn_position=_torn_position(source, index)) if name in BYTE_STREAMS else index


def _bytes_of(source: Source) -> AbstractContextManager[BinaryIO]:
    return open_file(source) if isinstance(source, str | os.PathLike) else nullcontext(source)


def _torn_position(source: Source, index: VideoIndex) -> int | None:
    """The frame of the last packet, if it is damaged and the one before it in the file is not."""
    last_two = np.argsort(index.packet_numbers)[-2:]
    with closing(FrameDecoder(source, index)) as decoder:
        positions = np.sort(last_two)
        damaged = positions[[isinstance(frame, Damaged) for frame in decoder.frames(positions)]].tolist()
    return damaged[0] if damaged == [last_two[-1]] else None


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Read the display matrix, which moves (x, y) to (a x + c y, b x + d y), to the nearest right angle."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)


def _pack(values: np.ndarray) -> Any:
    """Differences of neighbours compress well, and wrap around without loss."""
    integers = values.view(f"u{values.itemsize}")
    return [values.dtype.str, np.diff(integers, prepend=integers.dtype.type(0)).tobytes()]


def _unpack(dtype: str, data: bytes) -> np.ndarray:
    differences = np.frombuffer(data, f"u{np.dtype(dtype).itemsize}")
    return differences.cumsum(dtype=differences.dtype).view(dtype)
