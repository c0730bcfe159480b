"""Which packets become frames, in what order, and when."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer

from datafactory.errors import BadInput
from datafactory.media.video.bitstream import BROKEN, DISPOSABLE, HIDDEN, KEY, LEADING
from datafactory.media.video.container import (
    BYTE_STREAMS,
    RAW_FORMATS,
    Source,
    codec_name,
    open_container,
    video_track,
)
from datafactory.media.video.losses import with_lost_frames
from datafactory.media.video.scan import NO_TIME, Scan, packets

_NO_DISPLAY_TIMES = {"avi", "asf"}
_CLOCK_JUMP_SECONDS = 10
_DEFAULT_RATE = 25
_MAX_RATE = 10_000
_INTERLACED_FIELD_ORDERS = range(2, 6)


@dataclass(frozen=True)
class Timeline:
    """An entry for each shown frame, and the first frame that decodes."""

    packets: np.ndarray
    seconds: np.ndarray
    sample: av.VideoFrame


def build_timeline(source: Source, container: InputContainer, track: av.VideoStream, scan: Scan) -> Timeline:
    """Order frames by timestamp, or by decoding where that cannot be trusted. Completes `scan.flags`."""
    name, numbers = container.format.name, np.flatnonzero(scan.flags & HIDDEN == 0)
    shown = numbers[~scan.trimmed[numbers]]
    if not len(shown):
        raise BadInput("has no frames")
    times = _packet_seconds(name, track, scan, shown)
    with closing(_decode(source, scan)) as decoded:
        sample = next(decoded, None)
        if sample is None:
            raise BadInput("has no frame that can be decoded")
        is_interlaced = sample.interlaced_frame or track.codec_context.field_order in _INTERLACED_FIELD_ORDERS
        # An interlaced H.264 packet may hold both fields of a frame, or one that the other needs.
        may_split_frames = is_interlaced and codec_name(track) == "h264"
        if may_split_frames:
            scan.flags &= ~np.uint8(DISPOSABLE)
        if may_split_frames or _must_decode(name, track, scan, None if times is None else times[shown]):
            order = _with_broken([sample.pts, *(frame.pts for frame in decoded)], scan)
        else:
            order = numbers if times is None else numbers[np.argsort(times[numbers], kind="stable")]
            order = _without_undecodable_start(order, scan.first, sample.pts)
    _mark_leading(scan, order)
    order = order[~scan.trimmed[order]]
    if times is None:
        rate = float(track.guessed_rate or 0)
        return Timeline(order, np.arange(len(order)) / (rate if 0 < rate <= 240 else _DEFAULT_RATE), sample)
    seconds = np.sort(times[order])
    if scan.lost_packets:
        stated_seconds = None if name in BYTE_STREAMS else (container.duration or 0) / av.time_base
        order, seconds = with_lost_frames(order, seconds, scan, stated_seconds)
    return Timeline(order, seconds, sample)


def _packet_seconds(name: str, track: av.VideoStream, scan: Scan, shown: np.ndarray) -> np.ndarray | None:
    """Each packet's time, or None when the file has no usable timestamps."""
    if name in RAW_FORMATS or (scan.ticks[shown] == NO_TIME).any():
        return None
    times = scan.ticks * float(track.time_base or 1)
    if name != "avi" and not name.startswith("mov"):
        jump = _CLOCK_JUMP_SECONDS if name in BYTE_STREAMS else np.inf
        times[shown] = _join_clocks(times[shown], scan.flags[shown] & KEY > 0, jump)
    return times if np.ptp(times[shown]) * _MAX_RATE >= len(shown) - 1 else None


def _must_decode(name: str, track: av.VideoStream, scan: Scan, times: np.ndarray | None) -> bool:
    """Whether only a decoder can tell which packets give a frame, and in what order."""
    context = track.codec_context
    if not scan.knows_codec:
        return not context.codec.intra_only
    if not context.has_b_frames:
        return False
    if times is None or name in _NO_DISPLAY_TIMES or (scan.pts[scan.flags & HIDDEN == 0] == NO_TIME).any():
        return True
    is_file_order = bool((np.diff(times) >= 0).all() and (scan.flags & DISPOSABLE).any())
    return is_file_order or len(np.unique(times)) < len(times)


def _decode(source: Source, scan: Scan) -> Generator[av.VideoFrame, None, None]:
    """Rough frames whose pts is their packet's number. Flags the packets that the decoder refuses."""
    with open_container(source) as container:
        track = video_track(container)
        context = track.codec_context
        context.options["skip_loop_filter"] = "all"
        is_first = True
        for number, packet in enumerate(packets(container, track)):
            if number < scan.first:
                continue
            packet.pts = packet.dts = number
            try:
                for frame in context.decode(packet):
                    is_first = False
                    if not (scan.knows_codec or frame.key_frame or frame.pts in (None, scan.first)):
                        scan.flags[frame.pts] &= ~np.uint8(KEY)
                    yield frame
            except av.FFmpegError:
                if not is_first or number == scan.first:
                    scan.flags[number] |= BROKEN
        try:
            yield from context.decode(None)
        except av.FFmpegError:
            scan.flags[-1] |= BROKEN


def _with_broken(decoded: list[int | None], scan: Scan) -> np.ndarray:
    """Give a place to the packets that gave no frame because of damage, so that they are reported."""
    order = np.array(list(dict.fromkeys(number for number in decoded if number is not None)), np.int64)
    numbers = np.arange(len(scan.flags))
    last_broken = np.maximum.accumulate(np.where(scan.flags & BROKEN, numbers, -1))
    last_key = np.maximum.accumulate(np.where(scan.flags & KEY, numbers, 0))
    missing = np.setdiff1d(np.flatnonzero((last_broken >= last_key) & (scan.flags & HIDDEN == 0)), order)
    return np.insert(order, np.searchsorted(np.maximum.accumulate(order), missing), missing)


def _without_undecodable_start(order: np.ndarray, first: int, first_decoded: int | None) -> np.ndarray:
    """Drop the frames before the first keyframe when they lean on pictures from before the recording."""
    before_key = order[: int(np.argmax(order == first))]
    return order if first_decoded in before_key else order[len(before_key) :]


def _mark_leading(scan: Scan, order: np.ndarray) -> None:
    rank = np.full(len(scan.flags), -1)
    rank[order] = np.arange(len(order))
    scan.flags[(rank < 0) & ~scan.trimmed & (np.arange(len(rank)) != scan.first)] &= ~np.uint8(KEY)
    key = np.maximum.accumulate(np.where(scan.flags & KEY, np.arange(len(rank)), 0))
    is_leading = (rank < rank[key]) & (scan.flags & HIDDEN == 0) & ((key == scan.first) == (rank < 0))
    scan.flags[is_leading] |= LEADING


def _join_clocks(times: np.ndarray, is_key: np.ndarray, jump_seconds: float) -> np.ndarray:
    """Make one clock of recordings that were joined end to end, each with a clock of its own."""
    steps = np.diff(times)
    restarts = np.flatnonzero(is_key[1:] & ((steps < 0) | (steps > jump_seconds))) + 1
    parts = np.split(times, restarts)
    step = float(np.median(np.diff(np.sort(parts[0])))) if len(parts[0]) > 1 else 1 / _DEFAULT_RATE
    for number in range(1, len(parts)):
        parts[number] = parts[number] - parts[number].min() + parts[number - 1].max() + step
    return np.concatenate(parts)
