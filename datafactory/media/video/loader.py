"""Batches of frames from several source videos, in a seeded order."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from datafactory.arguments import whole_number
from datafactory.media.video.container import Source
from datafactory.media.video.reader import VideoReader

SEQUENTIAL, MIXED_VIDEOS, RANDOM, RANDOM_WITHIN_VIDEO = range(4)
_MAX_OPEN_VIDEOS = 16


class VideoLoader:
    """Yields uint8 frames of `shape` (B, H, W, 3), and an int64 (B, 2) array of (video, frame).

    A batch's frames come from one video, `interval + 1` apart, and the next batch starts `skip + 1` after
    the last of them. `shuffle` 0 is sequential, 1 mixes the videos and keeps each in order, 2 is fully
    random, and 3 is random within each video. The order follows from `seed` and `epoch`, which each pass
    raises by one.
    """

    def __init__(
        self,
        paths: Iterable[Source],
        shape: tuple[int, int, int, int],
        interval: int = 0,
        skip: int = 0,
        shuffle: int = SEQUENTIAL,
        *,
        seed: int = 0,
    ) -> None:
        if len(shape) != 4 or shape[3] != 3:
            raise ValueError(f"shape is {shape!r}; use (frames, height, width, 3)")
        if shuffle not in range(4):
            raise ValueError(f"shuffle is {shuffle!r}; use 0, 1, 2 or 3")
        frames, height, width = (whole_number("a side of shape", side) for side in shape[:3])
        self._offsets = np.arange(frames) * (whole_number("interval", interval, at_least=0) + 1)
        span = int(self._offsets[-1]) + 1
        self._step = span + whole_number("skip", skip, at_least=0)
        self._shuffle, self._seed, self.epoch = shuffle, whole_number("seed", seed, at_least=0), 0
        sources = [paths] if isinstance(paths, str | os.PathLike) else paths
        self._readers = [VideoReader(source, height=height, width=width) for source in sources]
        self._counts = np.array([len(range(span - 1, len(one), self._step)) for one in self._readers], int)
        if not len(self):
            raise ValueError(
                f"no video has the {span} frames that one batch spans; lower shape[0] or interval"
            )

    def __len__(self) -> int:
        return int(self._counts.sum())

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        order = batch_order(self._counts, self._shuffle, np.random.default_rng([self._seed, self.epoch]))
        self.epoch += 1
        return self._batches(order)

    def _batches(self, order: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        recent: list[VideoReader] = []
        try:
            for video, batch in order:
                reader, positions = self._readers[video], batch * self._step + self._offsets
                recent = [other for other in recent if other is not reader] + [reader]
                if len(recent) > (_MAX_OPEN_VIDEOS if self._shuffle in (MIXED_VIDEOS, RANDOM) else 1):
                    recent.pop(0).close()
                yield (
                    reader.get_batch(positions),
                    np.column_stack([np.full_like(positions, video), positions]),
                )
        finally:
            for reader in recent:
                reader.close()


def batch_order(counts: np.ndarray, shuffle: int, random: np.random.Generator) -> np.ndarray:
    """Every (video, batch of that video) once, given how many batches each video has."""
    videos = np.repeat(np.arange(len(counts)), counts)
    order = np.column_stack([videos, np.arange(len(videos)) - np.repeat(counts.cumsum() - counts, counts)])
    if shuffle == SEQUENTIAL:
        return order
    shuffled = random.permutation(order)
    by_video = np.argsort(shuffled[:, 0], kind="stable")
    if shuffle == MIXED_VIDEOS:
        shuffled[by_video] = order
    return shuffled[by_video] if shuffle == RANDOM_WITHIN_VIDEO else shuffled
