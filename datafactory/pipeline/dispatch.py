"""Batching items into tasks, and narrowing a crash or a hang down to the item that causes it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from datafactory.pipeline.items import Encoded, Failure, Item, Stage, run_batch
from datafactory.store.blobs import Blobs
from datafactory.store.faults import storage_fault
from datafactory.workers.pool import Pool, Task

_STALL_SECONDS_PER_SECOND = 10

Result = tuple[Item, Encoded | Failure, float]


@dataclass
class _Batch:
    items: deque[Item]
    last_try: bool = False


@dataclass(frozen=True)
class Dispatcher:
    """Runs items on a pool, with at most `slots()` tasks in flight."""

    pool: Pool
    slots: Callable[[], int]
    stall_seconds: float

    def run(self, stage: Stage, items: Sequence[Item], blobs: Blobs) -> Iterator[list[Result]]:
        """Results as they arrive, and an empty list after each moment without any."""
        batches = _batches(items, self.pool.size, *stage.batch_seconds)
        retries: deque[_Batch] = deque()
        flying: dict[Task, _Batch] = {}
        try:
            while True:
                while len(flying) < self.slots() and (
                    batch := retries.popleft() if retries else next(batches, None)
                ):
                    longest = max(item.seconds for item in batch.items)
                    arguments = (stage.function, [item.payload for item in batch.items], blobs)
                    task = Task(
                        run_batch, arguments, self.stall_seconds + _STALL_SECONDS_PER_SECOND * longest
                    )
                    flying[task] = batch
                    self.pool.submit(task)
                if not flying:
                    return
                report = self.pool.wait()
                if report is None:
                    yield []
                    continue
                batch = flying[report.task]
                yield [(batch.items.popleft(), outcome, seconds) for outcome, seconds in report.values]
                if report.finished:
                    del flying[report.task]
                if storage_fault(report.error):
                    raise OSError(report.error)  # No source is to blame for this.
                if report.error and batch.last_try:
                    yield [(item, Failure(f"failed twice: {report.error}"), 0) for item in batch.items]
                elif report.error:
                    # Only the first unfinished item has had its turn.
                    retries.extend(_Batch(deque([item]), item is batch.items[0]) for item in batch.items)
        finally:
            if flying:
                self.pool.close()


def _batches(items: Sequence[Item], workers: int, shortest: float, longest: float) -> Iterator[_Batch]:
    """Consecutive items. Batches shrink towards the end, within the bounds in seconds, so workers finish together."""
    left_seconds = sum(item.seconds for item in items)
    shortest = min(shortest, max(left_seconds / workers, 0.25))
    batch: deque[Item] = deque()
    seconds = 0.0
    for item in items:
        room = min(max(left_seconds / (2 * workers), shortest), longest)
        if batch and seconds + item.seconds > room:
            yield _Batch(batch)
            batch, left_seconds, seconds = deque(), left_seconds - seconds, 0.0
        batch.append(item)
        seconds += item.seconds
    if batch:
        yield _Batch(batch)
