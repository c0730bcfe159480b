"""What runs on a node: an actor that passes tasks to a local pool, and their reports back, in batches."""

import pickle
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from datafactory.engine.cluster.sameness import difference, software
from datafactory.engine.workers import beat
from datafactory.engine.workers.pool import File, Pool, Task

_GATHER_SECONDS = 0.5

Order = tuple[int, bytes, float]
"""A task's number, its `pack`, and its `stall_seconds`."""
News = tuple[int, list[bytes], bool, str | None]
"""A task's number, its pickled values, whether it has finished, and its error."""


class Unseen(NamedTuple):
    """Comes before a task's values, for each file that its node does not see as the driver did."""

    file: File
    reason: str


def pack(task: Task) -> bytes:
    """Only the worker process opens this, so the actor loads none of the task's libraries."""
    return pickle.dumps((task.function, task.arguments, task.reads()), pickle.HIGHEST_PROTOCOL)


def _run(packed: bytes) -> Iterator[bytes]:
    function, arguments, files = pickle.loads(packed)
    for file in files:
        beat()
        if reason := difference(file):
            yield pickle.dumps(Unseen(file, reason))
    for value in function(*arguments):
        yield pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class Node:
    """One thread calls `start` while another waits in `collect`."""

    def __init__(self, cores: int) -> None:
        self._pool = Pool(cores)
        self._numbers: dict[Task, int] = {}

    def greet(self, libraries: Sequence[str], answer: Path, module: str) -> tuple[dict[str, str], str | None]:
        """This node's software, and why it could not write the file `answer`, if it could not."""
        self._pool.warm_up(module)
        try:
            answer.write_bytes(b"seen")
        except OSError as error:
            return software(libraries), error.strerror
        return software(libraries), None

    def start(self, orders: list[Order]) -> None:
        for number, packed, stall_seconds in orders:
            task = Task(_run, (packed,), stall_seconds)
            self._numbers[task] = number
            self._pool.submit(task)

    def collect(self) -> list[News]:
        """What has happened, as soon as a task finishes or half a second has passed. Mere beats stay here."""
        news: list[News] = []
        deadline = time.monotonic() + _GATHER_SECONDS
        while True:
            left_seconds = deadline - time.monotonic()
            report = self._pool.wait(max(min(left_seconds, 0.2), 0))
            if report is None:
                if left_seconds <= 0:
                    return news
            elif report.finished:
                news.append((self._numbers.pop(report.task), report.values, True, report.error))
                deadline = 0
            elif report.values:
                news.append((self._numbers[report.task], report.values, False, None))
            if left_seconds <= 0 and len(news) > 100 * self._pool.size:
                return news
