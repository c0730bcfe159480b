"""One pass over a track's packets, noting what the index needs."""

import re
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import av
import av.logging
import numpy as np
from av.container import InputContainer

from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.media.video.bitstream import BROKEN, DISPOSABLE, HIDDEN, KEY, Inspector
from datafactory.media.video.container import BYTE_STREAMS, codec_name

NO_TIME = np.iinfo(np.int64).min
_LOG_LOCK = threading.Lock()


@dataclass
class Scan:
    """An entry for each packet in file order. Times are in the track's time base, or NO_TIME."""

    sizes: np.ndarray
    offsets: np.ndarray
    pts: np.ndarray
    ticks: np.ndarray
    """`pts`, or the decoding time where the container keeps no other."""
    flags: np.ndarray
    trimmed: np.ndarray
    """Whether an edit list hides the frame."""
    first: int
    """The packet where playback starts. A recording can begin in the middle of a group of pictures."""
    primers: np.ndarray
    """The keyframes with settings that a decoder must have seen before it starts at a later one."""
    knows_codec: bool
    lost_packets: bool


def packets(container: InputContainer, track: av.VideoStream) -> Iterator[av.Packet]:
    """The track's packets that have content, from wherever the container stands."""
    try:
        for packet in container.demux(track):
            beat()  # Indexing hours of video, or reaching a frame far from its keyframe, is not a hang.
            if packet.size:
                yield packet
    except av.FFmpegError as error:
        raise BadInput(f"cannot be read to its end ({error.strerror})") from error


@contextmanager
def logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Collect FFmpeg's errors on this thread. They are a demuxer's only sign that it skipped damage."""
    with _LOG_LOCK, av.logging.Capture() as messages:
        level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            yield messages
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)


def scan_packets(container: InputContainer, track: av.VideoStream) -> Scan:
    """Demux the whole track."""
    inspector = Inspector(codec_name(track), track.codec_context.extradata)
    is_avi = container.format.name == "avi"
    listed = _avi_times(track) if is_avi else {}
    rows, primers = array("q"), []
    flags = bytearray()
    first, layers, settings, previous = None, 1, b"", b""
    needs_primers = False
    corrupt = []
    for number, packet in enumerate(packets(container, track)):
        data, pts, dts = bytes(packet), packet.pts, listed.pop(packet.pos, packet.dts)
        flag = inspector.flags(data, packet.is_keyframe)
        if flag & BROKEN and flags and (any(data[:4]) or not previous[-1]):
            flags[-1] |= BROKEN  # Damage starts anywhere, and a decoder may not notice a wrong tail.
        if packet.is_corrupt and container.format.name != "mpeg":  # There it only means the file's end.
            corrupt.append(number)
        if inspector.layers > layers:  # Frames that seemed unreferenced may serve the new layer.
            flags, layers = bytearray(old & ~DISPOSABLE for old in flags), inspector.layers
        if first is None and (packet.is_keyframe or flag & KEY or (flag & BROKEN and not number)):
            first = number
        if packet.has_sidedata("new_extradata"):
            flag, needs_primers = flag & ~DISPOSABLE, True
            primers.append(number)
        elif not number and _is_from_old_x264(data, track):
            primers, needs_primers = [0], True
        elif flag & KEY and inspector.parameter_sets not in (b"", settings):
            settings = inspector.parameter_sets
            primers.append(number)
        needs_primers |= bool(flag & KEY and not inspector.parameter_sets)
        flags.append(flag)
        times = NO_TIME if pts is None else pts, NO_TIME if dts is None else dts
        rows.extend((len(data), -1 if packet.pos is None else packet.pos, *times, packet.is_discard))
        previous = data
    if first is None:
        raise BadInput("has no keyframe to start from" if flags else "has no frames")
    sizes, offsets, all_pts, all_dts, trimmed = np.frombuffer(rows, np.int64).reshape(-1, 5).T
    all_flags = np.frombuffer(flags, np.uint8)
    if corrupt[-1:] == [len(flags) - 1] and container.format.name not in BYTE_STREAMS:
        raise BadInput("is cut short: it ends inside a frame; copy or download it again")
    corrupt = [number for number in corrupt if number < len(flags) - 1]  # A recording may stop anywhere.
    for number in corrupt:
        # Stream segments joined end to end restart their counters, just before a keyframe, with no loss.
        if container.format.name != "mpegts" or not (all_flags[number + 1 : number + 3] & KEY).any():
            all_flags[number] = all_flags[number] & KEY | BROKEN
    all_flags[:first] = HIDDEN
    all_flags[first] = flags[first] & ~DISPOSABLE | KEY
    return Scan(
        sizes=sizes,
        offsets=offsets,
        pts=all_pts,
        ticks=all_dts if is_avi else np.where(all_pts == NO_TIME, all_dts, all_pts),
        flags=all_flags,
        trimmed=trimmed.astype(bool),
        first=first,
        primers=np.array(primers if needs_primers else [], np.int64),
        knows_codec=inspector.knows_codec,
        lost_packets=bool(corrupt or listed),
    )


def _avi_times(track: av.VideoStream) -> dict[int | None, int | None]:
    """Each listed packet's time by its offset. The demuxer only counts, so it hides lost packets."""
    return {entry.pos + 8: entry.timestamp for entry in track.index_entries if entry.size}


def _is_from_old_x264(first_packet: bytes, track: av.VideoStream) -> bool:
    """Before build 151, x264 wrote 4:4:4 that decodes only once its signature has been read."""
    signature = re.search(rb"x264 - core (\d+)", first_packet[:4096])
    return bool(signature and int(signature[1]) < 151 and "444" in (track.codec_context.pix_fmt or ""))
