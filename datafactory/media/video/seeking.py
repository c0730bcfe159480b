"""Read a track's packets by number. A demuxer's seek is only a hint, so where it lands is checked."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import av
import numpy as np

from datafactory.errors import BadInput
from datafactory.media.video.bitstream import KEY
from datafactory.media.video.container import BYTE_STREAMS, Source, open_container, video_track
from datafactory.media.video.scan import NO_TIME, packets

if TYPE_CHECKING:
    from datafactory.media.video.index import VideoIndex

_READ_THROUGH_PACKETS = 16


class PacketReader:
    """Gives packets in file order from `next_number` on."""

    def __init__(self, source: Source, index: "VideoIndex") -> None:
        self._source, self._index = source, index
        self.keys = np.flatnonzero(index.packet_flags & KEY)
        self._open()
        self.decoder = self._track.codec_context

    def close(self) -> None:
        self._container.close()

    def reopen(self) -> None:
        """Go back to packet 0, with a new `decoder`."""
        self._rewind()
        self.decoder = self._track.codec_context

    def read(self) -> av.Packet:
        packet = next(self._packets, None)
        if packet is not None and packet.size == self._index.packet_sizes[self.next_number]:
            self.next_number += 1
            return packet
        if not self._has_sought:
            raise BadInput("has changed since it was indexed")
        # How a demuxer gets over damage can depend on where it started, so go the way the index went.
        number = self.next_number
        self._rewind()
        self._read_up_to(number)
        return self.read()

    def move_to(self, number: int) -> None:
        """Make `number` the next packet."""
        if not 0 <= number - self.next_number <= _READ_THROUGH_PACKETS:
            target = int(np.searchsorted(self.keys, number, "right")) - 1
            tries = [key for back in (0, 1, 2, 8, 64) if (key := target - back) >= 0]
            if not any(self._seek(key, target) for key in tries):
                self._rewind()
        self._read_up_to(number)

    def _read_up_to(self, number: int) -> None:
        while self.next_number < number:
            self.read()

    def _rewind(self) -> None:
        self.close()
        self._open()

    def _open(self) -> None:
        self._container = open_container(self._source)
        self._track = video_track(self._container)
        self._packets: Iterator[av.Packet] = packets(self._container, self._track)
        self.next_number, self._has_sought = 0, False

    def _seek(self, key: int, target: int) -> bool:
        """Aim at one keyframe, and say whether a known one, no later than the target, was found."""
        index, name = self._index, self._container.format.name
        offset, ticks = int(index.key_offsets[key]), int(index.key_ticks[key])
        by_bytes = name in BYTE_STREAMS
        if offset < 0 or (ticks == NO_TIME and not by_bytes):
            return False
        self._has_sought = True
        try:
            if by_bytes:
                self._container.seek(offset, unsupported_byte_offset=True)
            else:
                self._container.seek(ticks, stream=self._track)
            following = packets(self._container, self._track)
            for packet in following:
                found = self._identify(packet, by_time="mov" in name)
                if found is not None and found <= target:
                    self._packets, self.next_number = chain([packet], following), int(self.keys[found])
                    return True
                if found is not None:
                    break
        except (av.FFmpegError, BadInput):
            pass
        return False

    def _identify(self, packet: av.Packet, by_time: bool) -> int | None:
        """Which keyframe this is. An edit list can play the same bytes twice, so MP4 needs the time too."""
        if packet.pos is None:
            return None
        found = np.flatnonzero(self._index.key_offsets == packet.pos)
        found = found[self._index.packet_sizes[self.keys[found]] == packet.size]
        if by_time:
            found = found[self._index.key_ticks[found] == packet.pts]
        return int(found[0]) if len(found) == 1 else None
