"""What a build tells the terminal and the run log while it works."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from datafactory.formatting import clock


@dataclass
class Activity:
    """A stretch of work with a known size."""

    title: str
    total: float
    unit: str
    done: float = 0
    finished: bool = False
    started: float = field(default_factory=time.monotonic)

    def describe(self) -> str:
        """Amount, rate and time left, such as `512 of 9,000 frames, 250/s, 0:34 left`."""
        scale, unit = (1e6, "MB") if self.unit == "bytes" else (1, self.unit)
        seconds = max(time.monotonic() - self.started, 1e-3)
        rate = self.done / seconds
        parts = [f"{self.done / scale:,.0f} of {self.total / scale:,.0f} {unit}"]
        if rate:
            parts.append(f"{rate / scale:,.{0 if rate / scale >= 10 else 1}f}/s")
        if self.finished:
            parts.append(f"took {clock(seconds)}")
        elif rate:
            parts.append(f"{clock(max(self.total - self.done, 0) / rate)} left")
        return ", ".join(parts)


Listener = Callable[[Activity | str], None]
"""Hears of an activity whenever it advances, and of messages."""


@contextmanager
def downloading(title: str, tell: Listener) -> Iterator[Callable[[float, float], None]]:
    """Gives a function to call with the bytes done and their total. Nothing shows until there is a total."""
    activity = Activity(title, 0, "bytes")

    def report(done_bytes: float, total_bytes: float) -> None:
        if not activity.finished:  # A client may close its own bars much later.
            activity.done, activity.total = done_bytes, total_bytes
            if total_bytes:
                tell(activity)

    yield report
    activity.finished = True
    if activity.total:
        tell(activity)


class ProgressLines:
    """A listener for logs, which writes a line for each activity every few seconds."""

    def __init__(self, write: Callable[[str], object], every_seconds: float = 5) -> None:
        self._write, self._every_seconds = write, every_seconds
        self._written_at = 0.0

    def __call__(self, event: Activity | str) -> None:
        now = time.monotonic()
        if isinstance(event, str):
            self._write(event)
        elif now - max(self._written_at, event.started) > self._every_seconds or (
            event.finished and now - event.started > 1
        ):
            self._write(f"{event.title}: {event.describe()}")
            self._written_at = now
