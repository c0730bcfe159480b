"""Cached work, and the part of it that runs in a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from datafactory.engine.source import Source
from datafactory.errors import BadInput
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.cache import Key


class Item(msgspec.Struct, gc=False):
    """The smallest piece of work that is cached."""

    key: Key
    payload: Any
    """What the stage's function needs. It is pickled."""
    seconds: float
    """A rough guess at the time on one core, for batching."""
    source: Source | None = None
    """The file that it reads. The result is discarded if that changes meanwhile."""
    units: float = 1
    """Its size on the progress bar."""
    disk_bytes: int = 0
    """A generous guess at the space that its result and the published copy need."""


class Failure(msgspec.Struct, frozen=True):
    """Stands in for the record of an item that could not be computed. It is not cached."""

    reason: str


StageFunction = Callable[[list[Any], Blobs], Iterator[Any]]
"""Yields, in order, a record or a `Failure` for each payload.

A record is anything that msgspec encodes. One that refers to blobs lists them as `blobs`.
"""

Encoded = tuple[bytes, Sequence[Blob]]


@dataclass(frozen=True)
class Stage:
    """A cached step, as the progress bar and the workers see it."""

    title: str
    function: StageFunction
    record: Any
    """The type of the function's records."""
    unit: str = "files"
    batch_seconds: tuple[float, float] = (0.25, 20)
    """The least and the most guessed time in one call of the function."""
    preparatory: bool = False
    """Whether it is cheap and later steps cannot be sized without it, so that `plan` runs it too."""
    counts: bool = True
    """Whether running it makes a source count as computed."""
    knows_bytes: bool = False
    """Whether its items' `disk_bytes` are exact, and no guess."""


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


def run_batch(
    function: StageFunction, payloads: list[Any], blobs: Blobs
) -> Iterator[tuple[Encoded | Failure, float]]:
    """The task that workers run: each encoded record, with the seconds that it took."""
    started = time.perf_counter()
    for _, record in zip(payloads, function(payloads, blobs), strict=True):
        seconds = time.perf_counter() - started
        started += seconds
        yield (record if isinstance(record, Failure) else encode(record)), seconds
