"""Batching items into tasks, and narrowing a crash or a hang down to the item that causes it."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from datafactory.engine.items import Encoded, Failure, Item, Stage, run_batch
from datafactory.engine.workers.pool import File, Report, Task, Workers
from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blobs
from datafactory.storage.faults import storage_fault

_STALL_SECONDS_PER_SECOND = 10
_MOST_LOSSES = 8

Result = tuple[Item, Encoded | Failure, float]


@dataclass
class _Batch:
    items: deque[Item]
    last_try: bool = False
    losses: int = 0


@dataclass(frozen=True)
class Dispatcher:
    """Runs items on a pool, with at most `slots()` tasks in flight."""

    pool: Workers
    slots: Callable[[], int]
    stall_seconds: float

    def run(self, stage: Stage, items: Sequence[Item], blobs: Blobs) -> Generator[list[Result], None, None]:
        """Results as they arrive, and an empty list after each moment without any."""
        batches = _batches(items, self.pool, *stage.batch_seconds)
        retries: deque[_Batch] = deque()
        flying: dict[Task, _Batch] = {}

        def fill_slots() -> None:
            while len(flying) < self.slots() and (
                batch := retries.popleft() if retries else next(batches, None)
            ):
                longest = max(item.seconds for item in batch.items)
                arguments = (stage.function, [item.payload for item in batch.items], blobs)
                stall_seconds = self.stall_seconds + _STALL_SECONDS_PER_SECOND * longest
                task = Task(run_batch, arguments, stall_seconds, partial(_files, batch))
                flying[task] = batch
                self.pool.submit(task)

        try:
            fill_slots()
            while flying:
                results: list[Result] = []
                if report := self.pool.wait():
                    batch = flying.pop(report.task) if report.finished else flying[report.task]
                    results += [(batch.items.popleft(), outcome, took) for outcome, took in report.values]
                    if storage_fault(report.error):
                        yield results
                        raise OSError(report.error)  # No source is to blame for this.
                    if report.lost:
                        batch.losses = count_loss(batch.losses, report)
                        retries.extend([batch] if batch.items else [])
                    elif report.error and batch.last_try:
                        results += [
                            (item, Failure(f"failed twice: {report.error}"), 0) for item in batch.items
                        ]
                    elif report.error:
                        # Only the first unfinished item has had its turn.
                        retries.extend(_Batch(deque([item]), item is batch.items[0]) for item in batch.items)
                fill_slots()  # Before the caller saves the results, so that no worker waits for that.
                yield results
        finally:
            if flying:
                self.pool.close()


def count_loss(losses: int, report: Report) -> int:
    """One more node lost under a task. No source is blamed, but work that takes nodes down must not go on."""
    if losses + 1 == _MOST_LOSSES:
        raise DataFactoryError(
            f"One task has lost its node {_MOST_LOSSES} times, and last {report.error}. "
            "If the nodes run out of memory, start them with fewer CPUs. Finished work is kept."
        )
    return losses + 1


def _files(batch: _Batch) -> list[File]:
    sources = (item.source for item in batch.items if item.source)
    return list({(source.path, source.size, source.mtime_ns) for source in sources})


def _batches(items: Sequence[Item], pool: Workers, shortest: float, longest: float) -> Iterator[_Batch]:
    """Consecutive items. Batches shrink towards the end, within the bounds in seconds, so workers finish together."""
    left_seconds = sum(item.seconds for item in items)
    workers = pool.size
    shortest = min(shortest, max(left_seconds / workers, 0.25))
    batch: deque[Item] = deque()
    seconds = 0.0
    for item in items:
        room = min(max(left_seconds / (2 * workers), shortest), longest)
        if batch and seconds + item.seconds > room:
            yield _Batch(batch)
            batch, left_seconds, seconds = deque(), left_seconds - seconds, 0.0
            workers = pool.size  # A cluster grows and shrinks.
        batch.append(item)
        seconds += item.seconds
    if batch:
        yield _Batch(batch)
