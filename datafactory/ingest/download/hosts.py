"""Be polite to each host: few requests at once, longer waits after each refusal, and an end to asking."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from datafactory.urls import redact

BACKOFF_SECONDS = (1.0, 2.0, 4.0)
MAX_WAIT_SECONDS = 60.0
"""A host that asks for a longer wait than this fails the URL instead."""
IMPATIENT_AFTER = 4
"""Once this many URLs in a row have used up their tries, the host's other URLs get one try each."""
GIVE_UP_AFTER = 50

T = TypeVar("T")


class Stopped(BaseException):
    """The caller has left. This is no `Exception`, so that yt-dlp's handlers let it through."""


class FetchError(Exception):
    """A URL could not be fetched. A `transient` cause, such as a 429 or a lost connection, may pass."""

    def __init__(
        self, reason: str, *, transient: bool = False, wait_seconds: float = 0.0, advanced: bool = False
    ) -> None:
        super().__init__(reason)
        self.transient = transient
        self.wait_seconds = wait_seconds
        self.advanced = advanced
        """The try got further than any before it."""


@dataclass
class Host:
    """What the threads that talk to one host have learnt about it."""

    stop: threading.Event
    not_before: float = 0.0
    failures_in_a_row: int = 0
    last_reason: str = ""

    def retry(self, url: str, action: Callable[[], T]) -> T:
        """Run the action until it works, fails for good, or stops getting anywhere."""
        if self.failures_in_a_row >= GIVE_UP_AFTER:
            raise FetchError(f"not tried, since its host keeps failing: {self.last_reason}", transient=True)
        tries, delay = 0, 0.0
        while True:
            if self.stop.wait(max(delay, self.not_before - time.monotonic())):
                raise Stopped
            try:
                return action()
            except FetchError as failure:
                if not failure.transient:
                    self.failures_in_a_row = 0
                    raise
                tries = 0 if failure.advanced else tries
                impatient = self.failures_in_a_row >= IMPATIENT_AFTER and not failure.advanced
                if impatient or tries == len(BACKOFF_SECONDS) or failure.wait_seconds > MAX_WAIT_SECONDS:
                    self.failures_in_a_row += 1
                    self.last_reason = redact(str(failure), url)
                    raise
                self.not_before = max(self.not_before, time.monotonic() + failure.wait_seconds)
                delay = BACKOFF_SECONDS[tries] * random.uniform(1, 1.25)
                tries += 1


class HostQueue(Generic[T]):
    """Jobs in the order given, handed out so that no host has more than `limit` running."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._waiting: dict[str, deque[T]] = {}
        self._running: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._closed = False

    def put(self, host: str, job: T) -> None:
        with self._changed:
            self._waiting.setdefault(host, deque()).append(job)
            self._changed.notify()

    def take(self) -> tuple[str, T] | None:
        """Wait for a job. Call `finish` with its host afterwards. None means that the queue is closed."""
        with self._changed:
            while not self._closed:
                host = next((host for host in self._waiting if self._running[host] < self._limit), None)
                if host is None:
                    self._changed.wait()
                    continue
                self._running[host] += 1
                job = self._waiting[host].popleft()
                if not self._waiting[host]:
                    del self._waiting[host]
                return host, job
        return None

    def finish(self, host: str) -> None:
        with self._changed:
            self._running[host] -= 1
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
