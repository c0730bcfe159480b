"""Which packets become frames, in what order, and when."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer

from datafactory.errors import BadInput
from datafactory.video.decoding.bitstream import BROKEN, DISPOSABLE, HIDDEN, KEY, LEADING
from datafactory.video.decoding.container import RAW_FORMATS, Source, codec_name, open_container, video_track
from datafactory.video.decoding.scan import NO_TIME, Scan, packets

LOST = -1
"""Stands for the packet of a frame that a damaged file no longer holds."""

_NO_DISPLAY_TIMES = RAW_FORMATS | {"avi", "asf"}
_RESTARTING_CLOCKS = {"mpegts", "mpeg"}
_CLOCK_JUMP_SECONDS = 10
_DEFAULT_RATE = 25
_MAX_RATE = 10_000
_MAX_LOST_FRAMES = 100_000
_INTERLACED_FIELD_ORDERS = range(2, 6)


@dataclass(frozen=True)
class Timeline:
    """An entry for each shown frame, and the first frame that decodes."""

    packets: np.ndarray
    seconds: np.ndarray
    sample: av.VideoFrame


def build_timeline(source: Source, container: InputContainer, track: av.VideoStream, scan: Scan) -> Timeline:
    """Order frames by timestamp, or by decoding where that cannot be trusted. Completes `scan.flags`."""
    numbers = np.flatnonzero(scan.flags & HIDDEN == 0)
    if not len(numbers):
        raise BadInput("has no frames")
    name, tick_seconds = container.format.name, float(track.time_base or 1)
    has_times = name not in RAW_FORMATS and bool((scan.ticks[numbers] != NO_TIME).all())
    times, shown = scan.ticks * tick_seconds, numbers[~scan.trimmed[numbers]]
    if has_times and len(shown):
        if name != "avi" and not name.startswith("mov"):
            jump = _CLOCK_JUMP_SECONDS if name in _RESTARTING_CLOCKS else np.inf
            times[shown] = _join_clocks(times[shown], scan.flags[shown] & KEY > 0, jump)
        has_times = np.ptp(times[shown]) * _MAX_RATE >= len(shown) - 1
    rate = float(track.guessed_rate or 0)
    rate = rate if 0 < rate <= 240 else _DEFAULT_RATE
    must_decode = _must_decode(name, track, scan, times[shown] if has_times else None)

    with closing(_decode(source, scan)) as decoded:
        sample = next(decoded, None)
        if sample is None:
            raise BadInput("has no frame that can be decoded")
        if must_decode:
            order = _with_broken([sample.pts, *(frame.pts for frame in decoded)], scan)
    if not must_decode:
        order = numbers[np.argsort(times[numbers], kind="stable")] if has_times else numbers
        if sample.pts is not None and sample.pts >= scan.first:
            order = _without_undecodable_start(order, scan.first, sample.pts)
    _mark_leading(scan, order)
    order = order[~scan.trimmed[order]]
    if not len(order):
        raise BadInput("has no frames")
    seconds = np.sort(times[order]) if has_times else np.arange(len(order)) / rate
    if scan.lost_packets and len(order) > 2:
        order, seconds = _with_lost_frames(order, seconds, scan)
    return Timeline(order, seconds, sample)


def _must_decode(name: str, track: av.VideoStream, scan: Scan, times: np.ndarray | None) -> bool:
    """Whether only a decoder can tell which packets give a frame, and in what order."""
    context = track.codec_context
    if not scan.knows_codec:
        return not context.codec.intra_only
    if codec_name(track) == "h264" and context.field_order in _INTERLACED_FIELD_ORDERS:
        return True  # A packet may hold one field or two.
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


def _without_undecodable_start(order: np.ndarray, first: int, first_decoded: int) -> np.ndarray:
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


def _with_lost_frames(order: np.ndarray, seconds: np.ndarray, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """In a file known to have lost packets, fill each gap in time and flag the packets around it."""
    steps = np.diff(seconds)
    usual = float(np.median(steps))
    if not usual:
        return order, seconds
    gaps = np.flatnonzero(steps > 1.5 * usual)
    reach = int((np.maximum.accumulate(order) - order).max())
    for gap in gaps:
        before, after = sorted(order[gap : gap + 2])
        resumes = after if scan.flags[after] & KEY else after + 1
        around = scan.flags[max(before - reach, scan.first) : resumes]
        around[:] = around & ~np.uint8(DISPOSABLE) | BROKEN
    counts = np.minimum(np.rint(steps[gaps] / usual).astype(int) - 1, _MAX_LOST_FRAMES // max(len(gaps), 1))
    order = np.insert(order, np.repeat(gaps + 1, counts), LOST)
    return order, np.interp(np.arange(len(order)), np.flatnonzero(order != LOST), seconds)
