"""What runs on a node: a Ray actor around a local pool, and the checks that it has the driver's code and files."""

import hashlib
import os
import pickle
import time
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import datafactory
from datafactory.engine.workers.pool import File, Pool, Task
from datafactory.heartbeat import beat

_GATHER_SECONDS = 0.5
_SECOND_NS = 10**9

PackedTask = tuple[int, bytes, float]
"""A task's number, its `pack`, and its `stall_seconds`."""
PackedReport = tuple[int, list[bytes], bool, str | None]
"""A task's number, its pickled values, whether it has finished, and its error."""


class FileMismatch(NamedTuple):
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
        if reason := file_mismatch(file):
            yield pickle.dumps(FileMismatch(file, reason))
    for value in function(*arguments):
        yield pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class NodePool:
    """The actor. Tasks and reports travel in batches: one thread calls `start` while another is in `collect`."""

    def __init__(self, workers: int) -> None:
        self._pool = Pool(workers)
        self._numbers: dict[Task, int] = {}

    def prepare(
        self, libraries: Sequence[str], probe: Path, module: str
    ) -> tuple[dict[str, str], str | None]:
        """Start workers. Returns this node's `versions`, and the error from writing the file `probe`, if any."""
        self._pool.warm_up(module)
        try:
            probe.write_bytes(b"seen")
        except OSError as error:
            return versions(libraries), error.strerror
        return versions(libraries), None

    def start(self, tasks: list[PackedTask]) -> None:
        for number, packed, stall_seconds in tasks:
            task = Task(_run, (packed,), stall_seconds)
            self._numbers[task] = number
            self._pool.submit(task)

    def collect(self) -> list[PackedReport]:
        """What has happened, as soon as a task finishes or half a second has passed. Mere beats stay here."""
        reports: list[PackedReport] = []
        deadline = time.monotonic() + _GATHER_SECONDS
        while True:
            left_seconds = deadline - time.monotonic()
            report = self._pool.wait(max(min(left_seconds, 0.2), 0))
            if report is None:
                if left_seconds <= 0:
                    return reports
            elif report.finished:
                reports.append((self._numbers.pop(report.task), report.values, True, report.error))
                deadline = 0
            elif report.values:
                reports.append((self._numbers[report.task], report.values, False, None))
            if left_seconds <= 0 and len(reports) > 100 * self._pool.size:
                return reports


def versions(libraries: Iterable[str]) -> dict[str, str]:
    """The version of each library here, and of our own code, whose number alone does not tell clones apart."""
    package, digest = Path(datafactory.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    ours = f"{_version('datafactory')} (code {digest.hexdigest()[:8]})"
    return {"datafactory": ours, **{name: _version(name) for name in libraries}}


def file_mismatch(file: File) -> str | None:
    """How the file, as this machine sees it, differs from the one that is meant."""
    path, size_bytes, mtime_ns = file
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Unlike stat, this refreshes NFS's cache.
    except OSError as error:
        return error.strerror
    try:
        stat = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    # Mounts of one file system can differ in how finely they give times.
    if (stat.st_size, stat.st_mtime_ns // _SECOND_NS) != (size_bytes, mtime_ns // _SECOND_NS):
        return "it has another file at that path"
    return None


def _version(name: str) -> str:
    return next((each.version for each in metadata.distributions(name=name)), "not installed")
