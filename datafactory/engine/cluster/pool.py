"""The task interface on a Ray cluster."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue

from datafactory.engine.cluster.actor import Actor, Inbox, Setup
from datafactory.engine.cluster.connection import connect
from datafactory.engine.cluster.node import versions
from datafactory.engine.cluster.slots import NOTHING, ONE_CPU, Resources, Slot, Slots
from datafactory.engine.workers.pool import WAIT_SECONDS, Report, Task

_SEND_SECONDS = 0.02
_MOST_QUEUED = 256


class ClusterPool:
    """Workers wherever Ray has the resources that tasks declare, on at most `most_cores` cores.

    Every node must be able to write in `folder`, and have our versions of `libraries`.
    """

    def __init__(
        self,
        address: str,
        folder: Path,
        libraries: Sequence[str] = (),
        most_cores: int | None = None,
        tell: Callable[[str], object] = lambda _: None,
    ) -> None:
        self._address, self._folder, self._most_cores, self._tell = address, folder, most_cores, tell
        self._libraries, self._versions = libraries, versions(libraries)
        self._queue: TaskQueue | None = None

    @property
    def size(self) -> int:
        return self._open().size

    def warm_up(self, module: str) -> None:
        self._open(module)

    def submit(self, task: Task) -> None:
        self._open().submit(task)

    def wait(self) -> Report | None:
        return self._open().wait()

    def close(self) -> None:
        """Stop all remote work and give back the resources. The pool can be used again."""
        if self._queue:
            self._queue.close()

    def beside(self) -> "TaskQueue":
        return self._open().beside()

    def _open(self, module: str | None = None) -> "TaskQueue":
        if self._queue is None or self._queue.slots.closed.is_set():
            setup = Setup(self._folder, self._libraries, self._versions, module or "datafactory")
            slots = Slots(connect(self._address), setup, self._most_cores, warm=bool(module))
            self._queue = TaskQueue(slots, self._tell)
        return self._queue


class TaskQueue:
    """One thread's tasks, each of which waits here for a slot. Closing one queue stops all that share its slots."""

    def __init__(self, slots: Slots, tell: Callable[[str], object]) -> None:
        self.slots, self._tell = slots, tell
        self._inbox: Inbox = SimpleQueue()
        self._queued: dict[Resources, deque[Task]] = defaultdict(deque)
        self._taken: dict[Task, Slot] = {}
        self._latest = ONE_CPU
        self._sent_at = 0.0

    @property
    def size(self) -> int:
        """The tasks that the cluster has room for, and more once it is full, so that Ray sees the demand."""
        resources = self._latest if self.slots.unfinished[self._latest] else ONE_CPU
        room = max(self.slots.room(resources), 1)
        queued = min(room, _MOST_QUEUED) if self.slots.unfinished[resources] >= room else 0
        return self.slots.limited(room + queued, resources)

    def warm_up(self, module: str) -> None:
        """The workers are shared, and `ClusterPool` starts them."""

    def submit(self, task: Task) -> None:
        """Queue a task. `wait` sends those that have gathered, with one call for each actor."""
        resources = Resources(task.cpus, task.gpus)
        self._latest = ONE_CPU if resources == NOTHING else resources
        self._queued[resources].append(task)
        with self.slots.lock:
            self.slots.unfinished[resources] += 1

    def wait(self) -> Report | None:
        self.slots.check()
        if self._inbox.empty() or time.monotonic() - self._sent_at > _SEND_SECONDS:
            self._send()
        try:
            report = self._inbox.get(timeout=WAIT_SECONDS)
        except Empty:
            return None
        if report.lost:
            self.slots.check()  # A node that was refused for a fault of its own was not lost.
        if report.finished:
            with self.slots.lock:
                self.slots.unfinished[Resources(report.task.cpus, report.task.gpus)] -= 1
                if slot := self._taken.pop(report.task, None):
                    slot.busy, slot.needed_at = False, time.monotonic()
                    self.slots.free[slot.resources].append(slot)
        return report

    def close(self) -> None:
        self.slots.close()

    def beside(self) -> "TaskQueue":
        return TaskQueue(self.slots, self._tell)

    def _send(self) -> None:
        batches: dict[Actor, list[Task]] = defaultdict(list)
        with self.slots.lock:
            for resources, tasks in self._queued.items():
                while tasks and (actor := self._take(resources, tasks[0])):
                    batches[actor].append(tasks.popleft())
            for actor, batch in batches.items():
                actor.start(batch, self._inbox)
            messages = [self.slots.messages.popleft() for _ in range(len(self.slots.messages))]
        self._sent_at = time.monotonic()
        for message in messages:
            self._tell(message)

    def _take(self, resources: Resources, task: Task) -> Actor | None:
        """The actor that can run the task now, if any."""
        if resources == NOTHING:
            loads = {each: len(each.running) / n for each, n in self.slots.cores.items() if not each.stopped}
            return min(loads, key=loads.__getitem__, default=None)
        free = self.slots.free[resources]
        while free:
            slot = free.pop()
            if slot.actor and not slot.actor.stopped:
                slot.busy, self._taken[task] = True, slot
                return slot.actor
        return None
