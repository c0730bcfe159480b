"""Stages: cached, parallel work on rows, and the part of it that runs in a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from datafactory.archives.index import write_index
from datafactory.archives.members import MemberPath, member_sha256
from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.cache import Key, cache_key
from datafactory.storage.files import read_ahead, sha256_of

Positions = NDArray[np.intp]


class Failure(msgspec.Struct, frozen=True):
    """Stands in for the record of a row that could not be computed. It is not cached."""

    reason: str
    code: str | None = None
    """A `Reason`, when the engine knows better than the stage's caller why the row failed."""


StageFunction = Callable[[list[Any], Blobs], Iterator[Any]]
"""Yields, in order, a record or a `Failure` for each payload.

A record is anything that msgspec encodes. One that refers to blobs lists them as `blobs`.
"""

Encoded = tuple[bytes, Sequence[Blob]]


@dataclass(frozen=True)
class Stage:
    """A function that workers apply to rows, with what the cache, the scheduler and the progress bar need."""

    title: str
    function: StageFunction
    record: Any
    """The type of the function's records."""
    unit: str = "files"
    batch_seconds: tuple[float, float] = (0.25, 20)
    """The least and the most guessed time in one call of the function."""
    version: tuple[object, ...] = ()
    """A name and version numbers, which start each `key`. Raise one when the same input gives another record."""
    cpus: float = 1
    gpus: float = 0
    """What a cluster reserves for each call of the function."""
    preparatory: bool = False
    """Whether it is cheap and later stages cannot be sized without it, so that `plan` runs it too."""
    knows_bytes: bool = False
    """Whether the `disk_bytes` of its work are exact, and no guess."""

    def key(self, *parts: object) -> Key:
        """The cache key of a row, from its source's content and the settings that affect its record."""
        return cache_key(*self.version, *parts)


class SourceFile(msgspec.Struct, frozen=True, gc=False):
    """A file as it was when it was listed. A result is discarded if the file that it read has changed since."""

    path: str
    size_bytes: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    sha256: bytes | None = None

    def on_disk(self) -> "SourceFile":
        """Itself or, for a member of an archive, that archive."""
        if not isinstance(self.path, MemberPath):
            return self
        member = self.path.member
        return SourceFile(member.archive, member.stamp[0], self.mtime_ns, self.ctime_ns, self.inode)


class WorkItem(msgspec.Struct, gc=False):
    """One row of `Work`."""

    key: Key
    payload: Any
    """What the stage's function needs. It is pickled."""
    seconds: float
    """A rough guess at the time on one core, for batching."""
    file: SourceFile | None = None
    units: float = 1
    """Its size on the progress bar."""
    disk_bytes: int = 0
    """A generous guess at the space that its result and the published copy need."""


class Work:
    """The rows that a stage is applied to, as columns. See `WorkItem` for each.

    `inputs` gives the payload and the file of the rows at some positions. It is asked a batch at a time, and
    only for rows that the cache lacks, so that millions of rows need no Python object each.
    """

    def __init__(
        self,
        keys: Sequence[Key],
        inputs: Callable[[Positions], list[tuple[Any, SourceFile | None]]],
        seconds: ArrayLike,
        units: ArrayLike = 1,
        disk_bytes: ArrayLike = 0,
    ) -> None:
        self.keys, self.inputs = keys, inputs
        self.seconds, self.units, self.disk_bytes = (
            np.broadcast_to(np.asarray(each, np.float64), len(keys)) for each in (seconds, units, disk_bytes)
        )

    @classmethod
    def of(cls, items: Sequence[WorkItem]) -> Self:
        return cls(
            [item.key for item in items],
            lambda positions: [(items[at].payload, items[at].file) for at in positions.tolist()],
            [item.seconds for item in items],
            [item.units for item in items],
            [item.disk_bytes for item in items],
        )


def encode(record: Any) -> Encoded:
    return msgspec.msgpack.encode(record), getattr(record, "blobs", ())


def one_by_one(function: Callable[[Any, Blobs], Any]) -> StageFunction:
    """A stage function from one that handles a single payload, and raises `BadInput` when it cannot."""
    return partial(_each, function)


def _each(function: Callable[[Any, Blobs], Any], payloads: list[Any], blobs: Blobs) -> Iterator[Any]:
    for payload in payloads:
        try:
            yield function(payload, blobs)
        except BadInput as error:
            yield Failure(str(error))


def hash_files(paths: list[str], _: Blobs) -> Iterator[bytes | Failure]:
    """Sources' SHA-256. It is here so that a worker loads no Arrow or Lance for it, which takes half a second."""
    for file in read_ahead(paths):
        try:
            if isinstance(file, MemberPath):
                yield file.member.sha256 or member_sha256(file)
            else:
                yield bytes.fromhex(sha256_of(file, beat))
        except OSError as error:
            yield Failure(f"cannot be read: {error.strerror}")


def index_archives(folder: Path, archives: list[str], _: Blobs) -> Iterator[None]:
    """Write each one's index into the folder. It is here for the same reason as `hash_files`."""
    for archive in archives:
        with suppress(OSError):  # The listing meets it too, and reports it.
            write_index(archive, folder)
        yield None


def run_batch(
    function: StageFunction, payloads: list[Any], blobs: Blobs
) -> Iterator[tuple[Encoded | Failure, float]]:
    """The task that workers run: each encoded record, with the seconds that it took."""
    started = time.perf_counter()
    for _, record in zip(payloads, function(payloads, blobs), strict=True):
        seconds = time.perf_counter() - started
        started += seconds
        yield (record if isinstance(record, Failure) else encode(record)), seconds
