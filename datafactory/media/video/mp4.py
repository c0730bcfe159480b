"""Episodes as H.264 MP4 files, encoded so that a short clip is quick to read from anywhere in them."""

import os
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from datafactory.media.video.colour import Planes

VERSION = 1
"""Raise it when the same frames give another file."""

Read = Callable[[int, int], bytes]
"""Gives so many bytes of one MP4 file from an offset, or fewer at its end."""

_KEYFRAME_INTERVAL = 16
# B-frames in fixed places, from which nothing is predicted, can be skipped. `fastdecode` halves a clip's time.
X264 = {
    "preset": "veryfast",
    "tune": "fastdecode",
    "x264-params": f"keyint={_KEYFRAME_INTERVAL}:scenecut=0:bframes=3:b-adapt=0:b-pyramid=none:cpu-independent=1",
}
_BT709, _SMPTE170M = 1, 6  # By the codes of ITU-T H.273.
_HEADER_BYTES = 1 << 13
_SAMPLE_TABLE = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
_BEFORE_CODEC_BOXES = 8 + 8 + 78  # The headers of `stsd` and `avc1`, and the fields of a visual sample entry.
_DISPOSABLE_SLICE = 1  # The NAL header of a picture that nothing refers to.
_FRAMES_AT_ONCE = 4 * _KEYFRAME_INTERVAL


def encode_mp4(frames: Iterable[Planes], fps: float, crf: int, draft: Path) -> bytes:
    """A file of frames in JPEG's colours. H.264 has no odd sizes in 4:2:0, so it repeats a last row or column."""
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        return b""
    size = first.luma.shape
    height, width = (side + side % 2 for side in size)
    try:
        with av.open(
            str(draft), "w", "mp4", container_options={"movflags": "+faststart", "fflags": "+bitexact"}
        ) as file:
            rate = Fraction(fps or 1).limit_denominator(1001)
            stream = file.add_stream("libx264", rate, X264 | {"crf": str(crf)})
            codec = stream.codec_context
            codec.height, codec.width, codec.pix_fmt, codec.thread_count = height, width, "yuv420p", 1
            codec.color_range, codec.colorspace = ColorRange.JPEG, _SMPTE170M
            codec.color_primaries = codec.color_trc = _BT709
            for number, (luma, blue, red) in enumerate(chain([first], frames)):
                if luma.shape != (height, width):
                    luma = np.pad(luma, [(0, height - size[0]), (0, width - size[1])], "edge")
                planar = np.concatenate([luma.ravel(), blue.ravel(), red.ravel()]).reshape(-1, width)
                frame = av.VideoFrame.from_numpy_buffer(planar, "yuv420p")
                frame.pts, frame.color_range, frame.colorspace = number, ColorRange.JPEG, _SMPTE170M
                file.mux(stream.encode(frame))
            file.mux(stream.encode(None))
        return draft.read_bytes()
    finally:
        draft.unlink(missing_ok=True)


def file_size(read: Read) -> int:
    """The length of a file that `encode_mp4` made, which ends with its `mdat` box."""
    return _find(read, b"mdat", 0)[1]


@dataclass(frozen=True)
class Mp4Index:
    """Where the packets are in a file that `encode_mp4` made. Opening it with a demuxer would cost more than a clip.

    Anything that is not such a file, or is damaged, raises `ValueError`.
    """

    codec_setup: bytes
    offsets: np.ndarray
    """Where each packet starts, and where the last ends."""
    keys: np.ndarray
    packet_of_frame: np.ndarray
    frame_of_packet: np.ndarray

    @classmethod
    def of(cls, read: Read) -> Self:
        head = read(0, _HEADER_BYTES)
        if (wanted := _find(reading(head), b"moov", 0)[1] + 64) > len(head):
            head += read(len(head), wanted - len(head))
        read, start = reading(head), 0
        for name in _SAMPLE_TABLE:
            start, end = _find(read, name, start)
        boxes = {name: head[first:stop] for name, first, stop in _boxes(read, start, end)}
        try:
            setup = slice(*_find(reading(boxes[b"stsd"]), b"avcC", _BEFORE_CODEC_BOXES))
            _, size, count = struct.unpack_from(">3I", boxes[b"stsz"])
            sizes = np.full(count, size) if size else np.frombuffer(boxes[b"stsz"], ">u4", count, 12)
            times = np.cumsum(steps := _runs(boxes[b"stts"])) - steps
        except (KeyError, struct.error) as error:
            raise ValueError("its table of frames is incomplete") from error
        first, stop = _find(read, b"mdat", 0)
        offsets = first + np.append(0, np.cumsum(sizes, dtype=np.int64))
        if offsets[-1] != stop:
            raise ValueError("it holds more than one track of pictures, or is damaged")
        order = np.argsort(times + (_runs(boxes[b"ctts"]) if b"ctts" in boxes else 0), kind="stable")
        keys = np.frombuffer(boxes[b"stss"], ">i4", offset=8) - 1 if b"stss" in boxes else np.arange(count)
        return cls(boxes[b"stsd"][setup], offsets, keys, order, np.argsort(order))

    def __len__(self) -> int:
        return len(self.packet_of_frame)

    def packets(self, read: Read, frames: Sequence[int]) -> list[tuple[int, memoryview]]:
        """What a decoder needs for these frames, each with its frame. Nothing past a group's last is read."""
        wanted = self.packet_of_frame[np.asarray(frames)]
        lasts: dict[int, int] = {}
        for key, packet in zip(
            self.keys[self.keys.searchsorted(wanted, "right") - 1].tolist(), wanted.tolist(), strict=True
        ):
            lasts[key] = max(packet, lasts.get(key, 0))
        runs: list[list[int]] = []  # Neighbouring groups share one read.
        for key in sorted(lasts):
            if runs and key - runs[-1][-1] <= _KEYFRAME_INTERVAL:
                runs[-1].append(key)
            else:
                runs.append([key])
        found, needed = [], set(wanted.tolist())
        for keys in runs:
            offsets = self.offsets[keys[0] : lasts[keys[-1]] + 2]
            data = memoryview(read(int(offsets[0]), int(offsets[-1] - offsets[0])))
            edges = (offsets - offsets[0]).tolist()
            if len(data) != edges[-1]:
                raise ValueError("it is cut short")
            for packet in (each for key in keys for each in range(key, lasts[key] + 1)):
                content = data[edges[packet - keys[0]] : edges[packet - keys[0] + 1]]
                if packet in needed or content[4] != _DISPOSABLE_SLICE:
                    found.append((int(self.frame_of_packet[packet]), content))
        return found

    def decode(self, packets: Sequence[tuple[int, memoryview]], frames: Sequence[int]) -> list[av.VideoFrame]:
        """The frames, in the order given, from their `packets`."""
        decoder, decoded = (
            _decoder(os.getpid(), threading.get_ident(), self.codec_setup),
            dict[int | None, av.VideoFrame](),
        )
        try:
            for frame, content in packets:
                packet = av.Packet(
                    len(content)
                )  # A decoder may read past the end, so it needs its own padding.
                packet.update(content)
                packet.pts = frame
                decoded.update((each.pts, each) for each in decoder.decode(packet))
            decoded.update((each.pts, each) for each in decoder.decode(None))
        except av.FFmpegError as error:
            raise ValueError(error.strerror) from error
        finally:
            decoder.flush_buffers()
        if any(each.is_corrupt for each in decoded.values()) or not decoded.keys() >= set(frames):
            raise ValueError("some of its frames are damaged")
        return [decoded[frame] for frame in frames]

    def frames(self, read: Read, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Any number of frames, a few at a time."""
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            some = frames[first : first + _FRAMES_AT_ONCE]
            yield from self.decode(self.packets(read, some), some)


def reading(content: bytes) -> Read:
    return lambda offset, size: content[offset : offset + size]


def to_rgb(frame: av.VideoFrame) -> np.ndarray:
    """(H, W, 3), with the row or column that an odd size has gained."""
    converter = _converter(os.getpid(), threading.get_ident())
    options = {"src_colorspace": Colorspace.ITU601, "src_color_range": ColorRange.JPEG, "threads": 1}
    return converter.reformat(frame, format="rgb24", **options).to_ndarray()


def to_grey(frame: av.VideoFrame, shrinking: int) -> np.ndarray:
    """(H, W), at so many times less than the frame's size."""
    converter = _converter(os.getpid(), threading.get_ident())
    size = frame.width // shrinking, frame.height // shrinking
    return converter.reformat(frame, *size, "gray", interpolation="AREA", threads=1).to_ndarray()


@lru_cache(8)
def _decoder(_process: int, _thread: int, setup: bytes) -> av.VideoCodecContext:
    decoder = av.CodecContext.create("h264", "r")
    decoder.extradata, decoder.thread_count = setup, 1
    return decoder


@lru_cache(8)
def _converter(_process: int, _thread: int) -> VideoReformatter:
    return VideoReformatter()


def _boxes(read: Read, start: int, end: float = np.inf) -> Iterator[tuple[bytes, int, int]]:
    """The name of each box from `start` on, and where its content starts and ends."""
    while start < end and len(header := read(start, 16)) >= 8:
        size, name = struct.unpack_from(">I4s", header)
        content = start + (16 if size == 1 else 8)
        start += int.from_bytes(header[8:]) if size == 1 else size
        if start < content:
            return
        yield name, content, start


def _find(read: Read, name: bytes, start: int) -> tuple[int, int]:
    for found, first, stop in _boxes(read, start):
        if found == name:
            return first, stop
    raise ValueError(f"it has no {name.decode()} box where one is expected")


def _runs(box: bytes) -> np.ndarray:
    """A value for each packet, from a table of counts and values."""
    counts, values = np.frombuffer(box, ">i4", offset=8).reshape(-1, 2).T
    return np.repeat(values.astype(np.int64), counts)
