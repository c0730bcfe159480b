"""Batching rows into tasks, and narrowing a crash or a hang down to the row that causes it."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from datafactory.catalog.reasons import Reason
from datafactory.engine.stages import Encoded, Failure, Positions, SourceFile, Stage, Work, run_batch
from datafactory.engine.unpacking import Unpacker, packed_path
from datafactory.engine.workers.pool import File, Report, Task, Workers
from datafactory.errors import Outage
from datafactory.storage.blobs import Blobs
from datafactory.storage.faults import storage_fault

_STALL_SECONDS_PER_SECOND = 10
_MOST_LOSSES = 8
_MOST_BATCH_ROWS = 8192
_MOST_UNPACKED_BYTES = 128 << 20  # For one batch, unless it is of one file.

Finished = tuple[int, SourceFile | None, Encoded | Failure, float]
"""A row's position and file, what came of it, and the seconds that it took."""
_Row = tuple[int, tuple[Any, SourceFile | None]]


@dataclass
class _Batch:
    rows: deque[_Row]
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
        unpacker = Unpacker(blobs)
        batches = _ready_batches(work, positions, self.pool, stage.batch_seconds, unpacker)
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
                unpacker.release(filter(None, (packed_path(file) for _, file, _, _ in finished)))
                fill_slots()  # Before the caller saves the results, so that no worker waits for that.
                yield finished
        finally:
            if flying:
                self.pool.close()
            unpacker.close()


def count_loss(losses: int, report: Report) -> int:
    """One more node lost under a task. No source is blamed, but work that takes nodes down must not go on."""
    if losses + 1 == _MOST_LOSSES:
        raise Outage(
            f"One task has lost its node {_MOST_LOSSES} times, and last {report.error}. "
            "If the nodes run out of memory, start them with fewer CPUs. Finished work is kept."
        )
    return losses + 1


def _files(batch: _Batch) -> list[File]:
    files = (file.on_disk() for _, (_, file) in batch.rows if file)
    return list({(file.path, file.size_bytes, file.mtime_ns) for file in files})


def _ready_batches(
    work: Work, positions: Positions, pool: Workers, seconds: tuple[float, float], unpacker: Unpacker
) -> Iterator[_Batch]:
    """Rows whose files must be unpacked come last, in the order of their archives, each batch unpacked in its turn."""
    packed: dict[str, array[int]] = defaultdict(lambda: array("q"))
    for batch in _batches(work, positions, pool, *seconds):
        direct: deque[_Row] = deque()
        for row in batch.rows:
            if path := packed_path(row[1][1]):
                packed[path.member.archive].extend((path.member.number, row[0]))
            else:
                direct.append(row)
        if direct:
            yield _Batch(direct)
    if not packed:
        return
    places = [np.array(each, np.intp).reshape(-1, 2) for each in packed.values()]
    ordered = np.concatenate([each[np.argsort(each[:, 0], kind="stable"), 1] for each in places])
    ranks = np.empty(len(work.keys), np.intp)
    ranks[positions] = np.arange(len(positions))
    for batch in _batches(work, ordered, pool, *seconds):
        while batch.rows:
            rows, members, total_bytes = list[_Row](), set(), 0
            while batch.rows and (path := packed_path(batch.rows[0][1][1])):
                if path.order not in members:
                    if rows and total_bytes > _MOST_UNPACKED_BYTES:
                        break
                    members.add(path.order)
                    total_bytes += path.member.spans[-1].size_bytes
                unpacker.acquire(path)
                rows.append(batch.rows.popleft())
            rows = rows or [batch.rows.popleft()]  # Its archive has changed, which the build reports.
            yield _Batch(deque(sorted(rows, key=lambda row: ranks[row[0]])))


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
