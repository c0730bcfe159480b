"""Measuring an episode while its frames are decoded anyway."""

from functools import cache

import msgspec
import numpy as np

from datafactory.media import signals
from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import outlines, thumbnail

THUMBNAIL_SIDE = 20
_GRID = 96
_MOTION_SIDE = 24
_WINDOW_FRAMES = 8
_SAME_OUTLINE = 0.98


class Measures(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An episode's signals, and a thumbnail for each stretch of it that looks different."""

    brightness: float
    sharpness: float
    motion: float
    borders: float
    cuts: int
    prints: bytes
    """The thumbnails, end to end."""
    print_frames: tuple[int, ...]
    """How many frames each of them stands for."""


class Meter:
    """Takes grey frames one at a time. It keeps a few hundred bytes of each."""

    def __init__(self) -> None:
        self._reset()

    def add(self, grey: Pictures) -> None:
        if not self._window:
            self._sharpness.append(float(signals.sharpness(grey[None])[0]))
        self._window.append(grey[_samples(grey.shape[0])].take(_samples(grey.shape[1]), axis=1))
        if len(self._window) == _WINDOW_FRAMES:
            self._close_window()

    def finish(self) -> Measures | None:
        """What was measured since the last call, if anything."""
        self._close_window()
        if not self._small:
            return None
        if not self._thumbnails:
            self._add_thumbnail(self._previous)
        small, thumbnails = np.concatenate(self._small), np.stack(self._thumbnails)
        changes = np.abs(np.diff(small, axis=0)).mean(axis=(1, 2)) / 255
        cuts = signals.cuts(small[:, None])
        kept = _distinct(thumbnails)
        measures = Measures(
            brightness=round(float(small.mean()) / 255, 4),
            sharpness=round(float(np.median(self._sharpness)), 4),
            motion=round(float(changes[~cuts].mean()), 6) if not cuts.all() else float("nan"),
            borders=round(float(signals.borders(self._brightest[None])[0]), 4),
            cuts=int(cuts.sum()),
            prints=thumbnails[kept].tobytes(),
            print_frames=tuple(np.diff(np.multiply(kept, _WINDOW_FRAMES), append=len(small)).tolist()),
        )
        self._reset()
        return measures

    def _reset(self) -> None:
        self._window: list[Pictures] = []
        self._small: list[Floats] = []
        self._thumbnails: list[Pictures] = []
        self._previous = np.empty((0, _GRID, _GRID), np.uint8)
        self._sharpness: list[float] = []
        self._brightest = np.zeros((_GRID, _GRID), np.uint8)

    def _close_window(self) -> None:
        if self._window:
            frames, self._window = np.stack(self._window), []
            self._small.append(_SHRINK @ frames.astype(np.float32) @ _SHRINK.T)
            self._brightest = np.maximum(self._brightest, frames.max(axis=0))
            if len(self._previous):
                self._add_thumbnail(np.concatenate([self._previous, frames]))
            self._previous = frames

    def _add_thumbnail(self, frames: Pictures) -> None:
        """The mean of two windows changes little when a copy starts a few frames later."""
        mean = (frames.sum(axis=0, dtype=np.uint16) + len(frames) // 2) // len(frames)
        self._thumbnails.append(thumbnail(mean.astype(np.uint8), THUMBNAIL_SIDE))


_SHRINK = np.eye(_MOTION_SIDE, dtype=np.float32).repeat(_GRID // _MOTION_SIDE, axis=1) * (
    _MOTION_SIDE / _GRID
)


@cache
def _samples(length: int) -> np.ndarray:
    return ((np.arange(_GRID) + 0.5) * length / _GRID).astype(np.intp)


def _distinct(thumbnails: Pictures) -> list[int]:
    """The windows that differ from the last one kept."""
    vectors, kept = outlines(thumbnails), [0]
    for at in range(1, len(thumbnails)):
        if vectors[at] @ vectors[kept[-1]] < _SAME_OUTLINE:
            kept.append(at)
    return kept
