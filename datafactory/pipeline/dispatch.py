"""Batching items into tasks, and narrowing a crash or a hang down to the item that causes it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from datafactory.errors import DataFactoryError
from datafactory.pipeline.items import Encoded, Failure, Item, Stage, run_batch
from datafactory.store.blobs import Blobs
from datafactory.workers.pool import Pool, Task

_STALL_SECONDS_PER_SECOND = 10
_STORAGE_FAULTS = (
    "No space left on device",
    "Disk quota exceeded",
    "Read-only file system",
    "File too large",
)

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
                if report.error and any(fault in report.error for fault in _STORAGE_FAULTS):
                    raise DataFactoryError(storage_message(blobs.folder.parents[2], report.error))
                if report.error and batch.last_try:
                    yield [(item, Failure(f"failed twice: {report.error}"), 0) for item in batch.items]
                elif report.error:
                    retries.extend(_Batch(deque([item]), last_try=True) for item in batch.items)
        finally:
            if flying:
                self.pool.close()


def storage_message(root: object, cause: object) -> str:
    return (
        f"Cannot write under {root}: {cause}. Make room or choose another `root`, then build again. "
        "Finished work is kept, and so is the published version."
    )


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
