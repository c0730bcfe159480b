"""A pool of worker processes, any one of which can be killed without disturbing the others.

`concurrent.futures` cannot stop a task that hangs, breaks the whole pool when one worker dies, and
re-imports the caller's main module, and so Dagster, in every worker.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Protocol

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LANCE_CPU_THREADS")
# Left alone, glibc hands every large temporary array back to the kernel, and the next one costs new pages.
_MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
_START = "import sys; sys.path[:] = sys.argv[2:]; from datafactory.engine.workers.child import main; main(sys.argv[1])"
_MOST_WARMED = 8
WAIT_SECONDS = 0.2

File = tuple[str, int, int]
"""A path, with the size in bytes and the modification time in nanoseconds that it had when it was listed."""


@dataclass(eq=False)
class Task:
    """A call of a module-level generator function, which is given up after `stall_seconds` of silence."""

    function: Callable[..., Iterator[Any]]
    arguments: tuple[Any, ...]
    stall_seconds: float = 60
    reads: Callable[[], Sequence[File]] = tuple
    """Gives the sources that it reads, which another machine must see as this one does."""
    cpus: float = 1
    gpus: float = 0
    """What a cluster reserves for it: nothing for mere I/O. The local pool gives each task one process."""


@dataclass(frozen=True)
class Report:
    """What a task has yielded since its last report. The last one is `finished`, with any `error`."""

    task: Task
    values: list[Any]
    finished: bool
    error: str | None = None
    lost: bool = False
    """Its machine went away, so the error says nothing about the task."""


class Workers(Protocol):
    """The one task interface, for processes here and for a cluster. `Pool` describes the methods."""

    @property
    def size(self) -> int: ...
    def warm_up(self, module: str) -> None: ...
    def submit(self, task: Task) -> None: ...
    def wait(self) -> Report | None: ...
    def close(self) -> None: ...
    def beside(self) -> "Workers | None": ...


def usable_cores() -> int:
    """The cores that this process may use, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as limit:
        quota, period = map(int, limit.read().split())
        cores = min(cores, -(-quota // period))
    return cores


class Pool:
    """Up to `size` workers, started when they are needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._watched_at = 0.0
        self._deaths = 0
        self._reports: SimpleQueue[tuple[_Worker, Report]] = SimpleQueue()

    def warm_up(self, module: str) -> None:
        """Start some workers now, so that they import `module` while the caller does something else."""
        while len(self._workers) < min(self.size, _MOST_WARMED):
            self._idle.append(self._start(module))

    def submit(self, task: Task) -> None:
        """Start a task at once. The caller keeps at most `size` unfinished."""
        worker = self._idle.pop() if self._idle else None
        # A retry gets a new process, since whatever killed one worker may be killing the idle ones too.
        is_retry, self._deaths = self._deaths > 0, max(self._deaths - 1, 0)
        if worker and (is_retry or not worker.is_alive()):
            self._workers.remove(worker)
            worker.stop()
            worker = None
        (worker or self._start()).give(task)

    def wait(self, seconds: float = WAIT_SECONDS) -> Report | None:
        """The next report of any task, or None after a moment without one."""
        if time.monotonic() - self._watched_at > WAIT_SECONDS:
            self._watched_at = time.monotonic()
            for worker in list(self._workers):  # A copy, since another thread may be submitting.
                worker.kill_if_stalled()
        try:
            worker, report = self._reports.get(timeout=seconds)
        except Empty:
            return None
        if report.error:
            self._deaths += 1
            self._workers.remove(worker)
            worker.stop()
        elif report.finished:
            self._idle.append(worker)
        return report

    def close(self) -> None:
        """Kill the workers, whatever they are doing. The pool can be used again."""
        workers, self._workers, self._idle, self._reports = self._workers, set(), [], SimpleQueue()
        for worker in workers:
            worker.stop()

    def beside(self) -> Workers | None:
        """A way for another thread to do I/O on the workers' machines. None means that it is already there."""
        return None

    def _start(self, module: str = "datafactory") -> "_Worker":
        worker = _Worker(self._reports, module)
        self._workers.add(worker)
        return worker


class _Worker:
    """A process, and the thread that talks to it so that the pool never blocks on a pipe."""

    def __init__(self, reports: "SimpleQueue[tuple[_Worker, Report]]", module: str) -> None:
        self._reports = reports
        self._inbox: SimpleQueue[tuple[Task, bytes] | None] = SimpleQueue()
        self._deadline = float("inf")
        self._stalled = False
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, module, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("DATAFACTORY_DEBUG") else subprocess.DEVNULL,
            env=_MALLOC_SETTINGS | os.environ | dict.fromkeys(_THREAD_SETTINGS, "1"),
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then stops the workers.
        )
        threading.Thread(target=self._talk, daemon=True).start()

    def give(self, task: Task) -> None:
        self._inbox.put((task, pickle.dumps((task.function, task.arguments), pickle.HIGHEST_PROTOCOL)))

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill_if_stalled(self) -> None:
        if time.monotonic() > self._deadline:
            self._stalled = True
            self._process.kill()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._inbox.put(None)

    def _talk(self) -> None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with suppress(OSError), requests, answers:
            for task, message in iter(self._inbox.get, None):
                try:
                    self._deadline = time.monotonic() + task.stall_seconds
                    pickle.dump(message, requests)
                    requests.flush()
                    finished = False
                    while not finished:
                        values, finished, error = pickle.load(answers)
                        self._deadline = float("inf") if finished else time.monotonic() + task.stall_seconds
                        self._reports.put((self, Report(task, values, finished, error)))
                except Exception:
                    self._reports.put((self, Report(task, [], True, self._cause_of_death(task))))
                    return

    def _cause_of_death(self, task: Task) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        if self._stalled:
            return f"it made no progress for {task.stall_seconds:.0f} s and was stopped"
        if status is not None and status < 0:
            return f"the worker process died ({signal.strsignal(-status)})"
        return f"the worker process ended with status {status}"
