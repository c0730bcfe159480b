"""Which frames of an episode make a clip."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    """A window of frames at a stride, or one frame from each of `frames` equal segments."""

    frames: int
    stride: int
    by_segments: bool

    @property
    def span(self) -> int:
        return self.frames * self.stride

    def random(self, length: int, generator: random.Random) -> list[int]:
        if not self.by_segments:
            return self._window(length, generator.randint(0, max(length - self.span, 0)))
        edges = [part * length // self.frames for part in range(self.frames + 1)]
        return [
            generator.randrange(edges[at], max(edges[at + 1], edges[at] + 1)) for at in range(self.frames)
        ]

    def view(self, length: int, view: int, views: int) -> list[int]:
        """One of several that are spread evenly from the episode's start to its end. A single one is centred."""
        if self.by_segments:
            return [
                (2 * (part * views + view) + 1) * length // (2 * views * self.frames)
                for part in range(self.frames)
            ]
        return self._window(length, spread(max(length - self.span, 0), view, views))

    def _window(self, length: int, start: int) -> list[int]:
        """An episode that is too short repeats its last frame."""
        return [min(step, length - 1) for step in range(start, start + self.span, self.stride)]


def spread(last: int, number: int, count: int) -> int:
    """One of `count` evenly spread offsets from 0 to `last`, or the middle if there is only one."""
    return number * last // (count - 1) if count > 1 else last // 2
