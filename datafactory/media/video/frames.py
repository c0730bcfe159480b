"""Decode the frames at given positions: as little work as possible, and never a wrong picture.

Each packet's timestamp is replaced by its number, so a decoded frame says which packet it came from.
A frame is given out only when every packet that it may be predicted from has decoded cleanly.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import av
import numpy as np

from datafactory.media.video.bitstream import BROKEN, DISPOSABLE, LEADING
from datafactory.media.video.container import Source
from datafactory.media.video.losses import LOST
from datafactory.media.video.seeking import PacketReader

if TYPE_CHECKING:
    from datafactory.media.video.index import VideoIndex


@dataclass(frozen=True)
class Damaged:
    """Stands for a frame that the file cannot give as it was recorded."""

    reason: str


class FrameDecoder:
    """Keeps its place between calls, so that reading on costs no seek. Use it from one thread."""

    def __init__(self, source: Source, index: "VideoIndex", *, show_torn: bool = False) -> None:
        """`show_torn` gives the frame in which a recording stops as a player does, completed by a guess."""
        self._index = index
        self._tolerated = index.torn_position if show_torn else None
        self._reader = PacketReader(source, index)
        shown = np.flatnonzero(index.packet_numbers != LOST)
        self._positions = np.full(len(index.packet_flags), -1, np.int32)
        self._positions[index.packet_numbers[shown]] = shown
        self._wanted = np.empty(0, np.int64)
        self._reset(None)

    def close(self) -> None:
        self._reset(None)
        self._reader.close()

    def frames(self, positions: np.ndarray) -> Iterator[av.VideoFrame | Damaged]:
        """One item for each of the increasing positions."""
        for done in range(len(positions)):
            self._wanted, position = positions[done:], int(positions[done])
            frame = self._frame(position)
            yield frame or Damaged(f"the video is damaged at {self._index.seconds[position]:.2f} s")

    def _reset(self, start: int | None) -> None:
        """Begin a run: the packets decoded in a row from the keyframe `start`."""
        self._start = start
        self._awaited: dict[int, int] = {}
        self._decoded: dict[int, av.VideoFrame | None] = {}
        self._broken_from = len(self._positions)
        keys = self._reader.keys
        later = keys[np.searchsorted(keys, start or 0, "right") :]
        self._second_key = int(later[0]) if len(later) else len(self._positions)

    def _frame(self, position: int) -> av.VideoFrame | None:
        number = int(self._index.packet_numbers[position])
        if number == LOST:
            return None
        key = self._key_for(number)
        self._decoded = {later: frame for later, frame in self._decoded.items() if later >= position}
        if not self._can_reach(position, number, key):
            self._start_at(key)
        while True:
            is_dirty = self._broken_from < len(self._positions)
            if is_dirty and self._start != key:
                self._start_at(key)  # What follows damage must not depend on how we came to it.
            elif self._broken_from <= number:
                return None
            elif position in self._decoded and min(self._awaited, default=number) >= number:
                return self._decoded[position]
            elif not self._advance():
                return None

    def _key_for(self, number: int) -> int:
        keys = self._reader.keys
        key = int(np.searchsorted(keys, number, "right")) - 1
        return int(keys[max(0, key - bool(self._index.packet_flags[number] & LEADING))])

    def _can_reach(self, position: int, number: int, key: int) -> bool:
        if self._start is None or key < self._start:
            return False
        if key == self._start and self._broken_from <= number:
            return True
        if number < self._reader.next_number:
            return position in self._decoded or number in self._awaited
        return key <= self._reader.next_number

    def _start_at(self, key: int) -> None:
        self._reset(None)
        if len(primers := self._index.primers):
            self._reader.reopen()
            for primer in primers[primers <= key][-1:].tolist():
                self._reader.move_to(primer)
                with suppress(av.FFmpegError):
                    self._reader.decoder.decode(self._reader.read())
        self._reader.move_to(key)
        self._reader.decoder.flush_buffers()
        self._reset(key)

    def _advance(self) -> bool:
        """Decode one more packet, or drain the decoder at damage or the end. False when nothing is left."""
        number = self._reader.next_number
        if number >= self._broken_from:
            if not self._awaited:
                return False
            with suppress(av.FFmpegError):
                self._receive(self._reader.decoder.decode(None))
            for missing in list(self._awaited):
                self._fail(missing)
            return True
        packet = self._reader.read()
        flags, position = int(self._index.packet_flags[number]), int(self._positions[number])
        if flags & DISPOSABLE and not self._is_useful(position):
            return True
        if flags & BROKEN:
            self._fail(number)
            return True
        if position >= 0 and not self._is_orphan(number):
            self._awaited[number] = position
        packet.pts = packet.dts = number
        try:
            self._receive(self._reader.decoder.decode(packet))
        except av.FFmpegError:
            self._fail(number)
        return True

    def _receive(self, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            if frame.pts not in self._awaited:
                continue
            number, position = frame.pts, self._awaited.pop(frame.pts)
            # Frames leave a decoder in display order, so any that was due earlier will never come.
            # Only frames that are always decoded have a say, or the outcome would depend on the request.
            if not self._index.packet_flags[number] & DISPOSABLE:
                for missing in [other for other, due in self._awaited.items() if due < position]:
                    self._fail(missing)
            if frame.is_corrupt and position != self._tolerated:
                self._fail(number)
            elif self._is_useful(position):
                self._decoded[position] = frame

    def _is_useful(self, position: int) -> bool:
        """Frames just after the last wanted one are kept too, for a caller who reads on."""
        at = self._wanted.searchsorted(position)
        return bool(at == len(self._wanted) or self._wanted[at] == position)

    def _is_orphan(self, number: int) -> bool:
        """Whether the packet is predicted from before this run's start, and so is expected to fail."""
        return bool(number < self._second_key and self._index.packet_flags[number] & LEADING)

    def _fail(self, number: int) -> None:
        self._awaited.pop(number, None)
        if self._is_orphan(number):
            return
        self._decoded[int(self._positions[number])] = None
        if not self._index.packet_flags[number] & DISPOSABLE:
            self._broken_from = min(self._broken_from, number)
