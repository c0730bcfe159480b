"""The cached stage that searches thumbnails for near-duplicates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from datafactory.catalog.columns import Rows
from datafactory.catalog.duplicates import search
from datafactory.catalog.duplicates.neighbours import Tolerance
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, Stage, WorkItem, one_by_one
from datafactory.engine.workers import beat
from datafactory.engine.workers.pool import usable_cores
from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blobs


@dataclass(frozen=True)
class _Search:
    """What the worker needs. The thumbnails are in a file, which it maps."""

    file: Path
    side: int
    tolerance: Tolerance
    counts: np.ndarray
    durations: np.ndarray
    most_threads: int


def search_thumbnails(
    build: Build,
    identity: object,
    read: Callable[[], Iterable[bytes]],
    side: int,
    tolerance: Tolerance,
    counts: ArrayLike,
    durations: ArrayLike,
) -> Rows:
    """Pairs `(a, b)` where most of source `a` is also in `b`. See `find_copies`.

    `read` gives the thumbnails end to end, and `identity` is whatever decides them, for the cache.
    """
    counts, durations = np.asarray(counts, np.int64), np.asarray(durations, np.float32)
    if len(counts) < 2:
        return np.zeros((0, 2), np.intp)
    key, file = _FIND.key(identity), build.blobs.draft(".thumbnails")
    if not build.cache.has(key):
        with open(file, "wb", buffering=2**20) as opened:
            opened.writelines(read())
    payload = _Search(file, side, tolerance, counts, durations, build.workers.size)
    (pairs,) = build.compute(_FIND, [WorkItem(key, payload, 1e-4 * len(durations), units=len(counts))])
    file.unlink(missing_ok=True)
    if isinstance(pairs, Failure):
        raise DataFactoryError(
            f"The search for near-duplicates {pairs.reason}. `duplicates: ignore` skips it."
        )
    return np.array(pairs, np.intp).reshape(-1, 2)


def _find(job: _Search, _: Blobs) -> list[tuple[int, int]]:
    """The other workers have nothing to do meanwhile, so this one takes their cores."""
    thumbnails = np.memmap(job.file, np.uint8, "r", shape=(len(job.durations), job.side, job.side))
    threads = min(job.most_threads, usable_cores())
    return search.find_copies(np.asarray(thumbnails), job.counts, job.durations, job.tolerance, threads, beat)


_FIND = Stage(
    "Finding near-duplicates",
    one_by_one(_find),
    list[tuple[int, int]],
    "sources",
    version=("copies", search.VERSION),
)
