"""Batching rows into tasks, and narrowing a crash or a hang down to the row that causes it."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from datafactory.catalog.reasons import Reason
from datafactory.engine.stages import Encoded, Failure, Positions, SourceFile, Stage, Work, run_batch
from datafactory.engine.workers.pool import File, Report, Task, Workers
from datafactory.errors import Outage
from datafactory.storage.blobs import Blobs
from datafactory.storage.faults import storage_fault

_STALL_SECONDS_PER_SECOND = 10
_MOST_LOSSES = 8
_MOST_BATCH_ROWS = 8192

Finished = tuple[int, SourceFile | None, Encoded | Failure, float]
"""A row's position and file, what came of it, and the seconds that it took."""


@dataclass
class _Batch:
    rows: deque[tuple[int, tuple[Any, SourceFile | None]]]
    last_try: bool = False
    losses: int = 0

    def finish(self, outcome: Encoded | Failure, seconds: float) -> Finished:
        position, (_, file) = self.rows.popleft()
        return position, file, outcome, seconds


@dataclass(frozen=True)
class Dispatcher:
    """Runs a stage on a pool, with at most `slots()` tasks in flight."""

    pool: Workers
    slots: Callable[[], int]
    stall_seconds: float

    def run(
        self, stage: Stage, work: Work, positions: Positions, blobs: Blobs
    ) -> Generator[list[Finished], None, None]:
        """The rows at `positions` as they finish, and an empty list after each moment without any."""
        batches = _batches(work, positions, self.pool, *stage.batch_seconds)
        retries: deque[_Batch] = deque()
        flying: dict[Task, _Batch] = {}

        def fill_slots() -> None:
            while len(flying) < self.slots() and (
                batch := retries.popleft() if retries else next(batches, None)
            ):
                longest = float(work.seconds[[position for position, _ in batch.rows]].max())
                task = Task(
                    run_batch,
                    (stage.function, [payload for _, (payload, _) in batch.rows], blobs),
                    self.stall_seconds + _STALL_SECONDS_PER_SECOND * longest,
                    partial(_files, batch),
                    cpus=stage.cpus,
                    gpus=stage.gpus,
                )
                flying[task] = batch
                self.pool.submit(task)

        try:
            fill_slots()
            while flying:
                finished: list[Finished] = []
                if report := self.pool.wait():
                    batch = flying.pop(report.task) if report.finished else flying[report.task]
                    finished += [batch.finish(*value) for value in report.values]
                    if storage_fault(report.error):
                        yield finished
                        raise OSError(report.error)  # No source is to blame for this.
                    if report.lost:
                        batch.losses = count_loss(batch.losses, report)
                        retries.extend([batch] if batch.rows else [])
                    elif report.error and batch.last_try:
                        failure = Failure(f"failed twice: {report.error}", Reason.CRASHED)
                        finished += [batch.finish(failure, 0) for _ in range(len(batch.rows))]
                    elif report.error:
                        # Only the first unfinished row has had its turn.
                        retries.extend(_Batch(deque([row]), row is batch.rows[0]) for row in batch.rows)
                fill_slots()  # Before the caller saves the results, so that no worker waits for that.
                yield finished
        finally:
            if flying:
                self.pool.close()


def count_loss(losses: int, report: Report) -> int:
    """One more node lost under a task. No source is blamed, but work that takes nodes down must not go on."""
    if losses + 1 == _MOST_LOSSES:
        raise Outage(
            f"One task has lost its node {_MOST_LOSSES} times, and last {report.error}. "
            "If the nodes run out of memory, start them with fewer CPUs. Finished work is kept."
        )
    return losses + 1


def _files(batch: _Batch) -> list[File]:
    return list({(file.path, file.size_bytes, file.mtime_ns) for _, (_, file) in batch.rows if file})


def _batches(
    work: Work, positions: Positions, pool: Workers, shortest: float, longest: float
) -> Iterator[_Batch]:
    """Consecutive rows. Batches shrink towards the end, within the bounds in seconds, so workers finish together."""
    elapsed = np.concatenate([[0], np.cumsum(work.seconds[positions])])
    shortest, first = min(shortest, max(elapsed[-1] / pool.size, 0.25)), 0
    while first < len(positions):
        # The pool's size is read each time, since a cluster grows and shrinks.
        room = min(max((elapsed[-1] - elapsed[first]) / (2 * pool.size), shortest), longest)
        fitting = int(np.searchsorted(elapsed, elapsed[first] + room, "right")) - 1
        some = positions[first : min(max(fitting, first + 1), first + _MOST_BATCH_ROWS)]
        yield _Batch(deque(zip(some.tolist(), work.inputs(some), strict=True)))
        first += len(some)
