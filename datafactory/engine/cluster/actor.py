"""The driver's handle on a Ray actor that runs a worker pool on one node."""

import pickle
import shutil
import threading
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from datafactory.engine.cluster.node import FileMismatch, NodePool, PackedReport, file_mismatch, pack
from datafactory.engine.workers.pool import Report, Task
from datafactory.errors import DataFactoryError

_SILENCE_SECONDS = 60
_RemotePool: Any = ray.remote(NodePool)

Inbox = SimpleQueue[Report]


@dataclass(frozen=True)
class Setup:
    """What every node must have."""

    folder: Path
    """A folder that it shares with the driver."""
    libraries: Sequence[str]
    versions: dict[str, str]
    module: str = "datafactory"
    """What its workers import while they wait."""


class Actor:
    """Starts the actor with Ray's `options`, checks its node, and relays its reports from a thread.

    Every task that it is given ends in a finished report, which says `lost` if the actor stopped first.
    `fail` is called if the node cannot do this build's work.
    """

    def __init__(
        self,
        node: str,
        workers: int,
        options: dict[str, Any],
        setup: Setup,
        fail: Callable[[DataFactoryError], object],
    ) -> None:
        self.node, self._fail = node, fail
        self.ready = self.stopped = False
        self.loss: str | None = None
        """What Ray said when the actor died or fell silent."""
        self.running: dict[int, tuple[Task, Inbox]] = {}
        self._numbers = count()
        self._lock = threading.Lock()
        self._calls: deque[Any] = deque()
        self._probe = setup.folder / f"probe-{uuid.uuid4().hex}"
        self._probe.mkdir(parents=True)
        self._handle = _RemotePool.options(max_concurrency=2, **options).remote(workers)
        self.thread = threading.Thread(target=self._relay, args=(setup,), name=f"node {node}", daemon=True)
        self.thread.start()

    def start(self, tasks: Sequence[Task], inbox: Inbox) -> None:
        numbered = {next(self._numbers): (task, inbox) for task in tasks}
        packed = [(number, pack(task), task.stall_seconds) for number, (task, _) in numbered.items()]
        with self._lock:
            self.running.update(numbered)
            if self.stopped:
                self._report_lost()
            else:
                self._calls.append(self._handle.start.remote(packed))

    def stop(self) -> None:
        """Kill the actor. Its workers die with it, whatever they are doing."""
        with self._lock:
            was_stopped, self.stopped = self.stopped, True
            if not was_stopped and ray.is_initialized():  # After a shutdown, a call would start a new Ray.
                ray.kill(self._handle)
            self._report_lost()
        shutil.rmtree(self._probe, ignore_errors=True)

    def _relay(self, setup: Setup) -> None:
        try:
            self._check_node(setup)
            self.ready = True
            while not self.stopped:
                calls = [self._calls.popleft() for _ in range(len(self._calls))]
                *_, reports = ray.get([*calls, self._handle.collect.remote()], timeout=_SILENCE_SECONDS)
                for report in reports:
                    self._deliver(report)
        except Exception as error:
            if self.stopped:
                return
            if isinstance(error, DataFactoryError):
                self._fail(error)
            elif isinstance(error, RayError) and not isinstance(error, RayTaskError):
                self.loss = " ".join(str(error).split())
            else:
                self._fail(self._refusal(f"cannot run tasks: {getattr(error, 'cause', error)!r}"))
        finally:
            self.stop()

    def _check_node(self, setup: Setup) -> None:
        probe = self._probe / "probe"
        try:
            prepared = self._handle.prepare.remote(setup.libraries, probe, setup.module)
            versions, write_error = ray.get(prepared, timeout=_SILENCE_SECONDS)
        except RayError as error:
            if not isinstance(error, RayTaskError) and not getattr(error, "actor_init_failed", False):
                raise
            raise self._refusal(
                f"cannot load this datafactory: {str(error).strip().splitlines()[-1]}. "
                "Install the same version on every node."
            ) from None
        if differences := [
            f"{name} is {versions.get(name)} there and {version} here"
            for name, version in setup.versions.items()
            if versions.get(name) != version
        ]:
            raise self._refusal(
                f"could give other bytes than this machine: {'; '.join(differences)}. "
                "Install the same versions on every node."
            )
        if write_error or not probe.exists():
            raise self._refusal(
                f"cannot write in {setup.folder}: {write_error or 'its files do not show here'}. "
                "Put `root` on storage that every node has mounted at the same path."
            )
        shutil.rmtree(self._probe, ignore_errors=True)

    def _deliver(self, report: PackedReport) -> None:
        number, pickled, finished, error = report
        values = []
        for value in map(pickle.loads, pickled):
            if not isinstance(value, FileMismatch):
                values.append(value)
            elif not file_mismatch(value.file):  # Otherwise the file itself changed, which the task reports.
                raise self._refusal(
                    f"cannot read {value.file[0]}: {value.reason}. "
                    "Put the sources on storage that every node has mounted at the same path."
                )
        with self._lock:
            if not self.stopped:
                task, inbox = self.running.pop(number) if finished else self.running[number]
                inbox.put(Report(task, values, finished, error))

    def _refusal(self, cause: str) -> DataFactoryError:
        return DataFactoryError(f"The node {self.node} {cause}")

    def _report_lost(self) -> None:
        for task, inbox in self.running.values():
            inbox.put(Report(task, [], True, f"the node {self.node} was lost", lost=True))
        self.running.clear()
