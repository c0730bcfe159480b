"""The task interface on a Ray cluster."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue

from datafactory.engine.cluster.connection import connect
from datafactory.engine.cluster.crew import Crew, Inbox, Terms
from datafactory.engine.cluster.fleet import Fleet
from datafactory.engine.cluster.sameness import software
from datafactory.engine.workers.pool import WAIT_SECONDS, Report, Task

_SEND_SECONDS = 0.02


class ClusterPool:
    """Workers on the cluster's free cores, or on `most_cores` of them.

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
        self._libraries, self._software = libraries, software(libraries)
        self._fleet: Fleet | None = None
        self._forget()

    @property
    def size(self) -> int:
        """The cores that are ours now, and 1 while there are none, so that a task waits for some."""
        fleet = self._open()
        fleet.settle()
        return max(fleet.cores, 1)

    def warm_up(self, module: str) -> None:
        self._open(module)

    def submit(self, task: Task) -> None:
        """Queue a task. `wait` sends those that have gathered, with one call for each node."""
        self._waiting.append(task)

    def wait(self) -> Report | None:
        fleet = self._open()
        fleet.check()
        if self._waiting and (self._inbox.empty() or time.monotonic() - self._sent_at > _SEND_SECONDS):
            self._send(fleet)
        try:
            crew, report = self._inbox.get(timeout=WAIT_SECONDS)
        except Empty:
            fleet.explain_wait()
            return None
        if report.lost:
            fleet.check()  # A node that we sent away for a fault of its own was not lost.
            if crew in self._known:
                self._known.remove(crew)
                self._tell(f"Lost the node {crew.name}. Its running tasks start again elsewhere.")
        elif report.finished:
            self._free.append(crew)
        return report

    def close(self) -> None:
        """Stop all remote work and give back the cores. The pool can be used again."""
        fleet, self._fleet = self._fleet, None
        self._forget()
        if fleet:
            fleet.close()

    def beside(self) -> "SidePool":
        return SidePool(self._open())

    def _forget(self) -> None:
        self._inbox: Inbox = SimpleQueue()
        self._waiting: deque[Task] = deque()
        self._free: deque[Crew] = deque()
        """A crew once for each of its idle cores."""
        self._crews: list[Crew] = []
        self._known: set[Crew] = set()
        self._sent_at = 0.0

    def _open(self, module: str = "datafactory") -> Fleet:
        if self._fleet is None or self._fleet.closed:
            self._forget()
            terms = Terms(self._folder, self._libraries, self._software, module)
            self._fleet = Fleet(connect(self._address), terms, self._most_cores, self._tell)
        return self._fleet

    def _send(self, fleet: Fleet) -> None:
        if self._crews is not fleet.crews:
            self._crews = fleet.crews
            new = [crew for crew in self._crews if crew not in self._known and not crew.gone]
            self._known.update(new)
            for core in range(max((crew.cores for crew in new), default=0)):
                self._free.extend(crew for crew in new if core < crew.cores)
        given: dict[Crew, list[Task]] = defaultdict(list)
        while self._waiting and self._free:
            if not (crew := self._free.popleft()).gone:
                given[crew].append(self._waiting.popleft())
        for crew, tasks in given.items():
            crew.give(tasks, self._inbox)
        self._sent_at = time.monotonic()


class SidePool:
    """Another thread's way to run one task at a time on the same nodes. It is for I/O, so it takes no core."""

    size = 1

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._inbox: Inbox = SimpleQueue()
        self._waiting: Task | None = None

    def warm_up(self, module: str) -> None:
        """The nodes' workers are shared with the main pool, which starts them."""

    def submit(self, task: Task) -> None:
        self._waiting = task

    def wait(self) -> Report | None:
        self._fleet.check()
        if self._waiting and (crews := [crew for crew in self._fleet.crews if not crew.gone]):
            min(crews, key=lambda crew: len(crew.running) / crew.cores).give([self._waiting], self._inbox)
            self._waiting = None
        try:
            return self._inbox.get(timeout=WAIT_SECONDS)[1]
        except Empty:
            return None

    def close(self) -> None:
        """Stop all remote work, the main pool's too."""
        self._fleet.close()

    def beside(self) -> "SidePool":
        return SidePool(self._fleet)
