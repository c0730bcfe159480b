"""Clips from a table of MP4 files. Only the packets that a clip needs are read and decoded."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from datafactory.errors import BadInput
from datafactory.formats.frames.schema import PLACES
from datafactory.formats.mp4.table import Place
from datafactory.loaders.crops import Box
from datafactory.loaders.episodes import Decode
from datafactory.loaders.process import PerProcess
from datafactory.media.video.mp4 import Mp4Index, Read, reading, to_rgb
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.threads import concurrently

_INDEXED_FRAMES = 1_000_000  # 24 MB.


class Mp4Clips:
    def __init__(self, name: str, path: Path, table: PerProcess[Any], places: pa.Table | None) -> None:
        """Without `places`, as for a table that was copied away from its dataset, each MP4 is read whole."""
        self._name, self._path, self._table, self._places = name, path, table, places
        self._indexes: dict[int, Mp4Index] = {}
        self._indexed_frames = 0

    def fetch(self, episodes: Sequence[int], steps: Sequence[Sequence[int]]) -> list[Decode]:
        clips = list(zip(episodes, map(self._reader, episodes), steps, strict=True))
        each = concurrently if isinstance(self._path, BucketPath) else map
        return list(each(lambda clip: self._fetch(*clip), clips))

    def _fetch(self, episode: int, read: Read, steps: Sequence[int]) -> Decode:
        try:
            if (index := self._indexes.get(episode)) is None:
                if self._indexed_frames > _INDEXED_FRAMES:
                    self._indexes, self._indexed_frames = {}, 0
                index = self._indexes[episode] = Mp4Index.of(read)
                self._indexed_frames += len(index) + 64
            return partial(self._decode, episode, index, index.packets(read, steps), steps)
        except (ValueError, IndexError) as error:
            raise self._unusable(episode, error) from error

    def _decode(
        self,
        episode: int,
        index: Mp4Index,
        packets: list[Any],
        steps: Sequence[int],
        out: np.ndarray,
        box: Box,
    ) -> None:
        try:
            for frame, pixels in zip(index.decode(packets, steps), out, strict=True):
                pixels[:] = to_rgb(frame)[box.top : box.top + box.height, box.left : box.left + box.width]
        except ValueError as error:
            raise self._unusable(episode, error) from error

    def _reader(self, episode: int) -> Read:
        if self._places is not None and self._places["video_file"][episode].is_valid:
            return Place(*(self._places[name][episode].as_py() for name in PLACES.names)).reader(self._path)
        return reading(self._table.get().take([episode], ["video"])["video"][0].as_py() or b"")

    def _unusable(self, episode: int, error: Exception) -> BadInput:
        return BadInput(f"{self._name}: the MP4 in row {episode} cannot be used: {error}")
