"""The cached stage that searches thumbnails for near-duplicates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from datafactory.catalog.duplicates import search
from datafactory.catalog.duplicates.neighbours import Tolerance
from datafactory.catalog.duplicates.search import SceneMatches
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, Stage, WorkItem, one_by_one
from datafactory.engine.workers.pool import usable_cores
from datafactory.errors import DataFactoryError
from datafactory.heartbeat import beat
from datafactory.media.signals import Pictures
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
) -> SceneMatches:
    """Which sources show the same scenes. See `match_scenes`.

    `read` gives the thumbnails end to end, and `identity` is whatever decides them, for the cache.
    """
    counts, durations = np.asarray(counts, np.int64), np.asarray(durations, np.float32)
    if len(counts) < 2:
        return SceneMatches([], [])
    key, file = _FIND.key(identity), build.blobs.draft(".thumbnails")
    if not build.cache.has(key):
        with open(file, "wb", buffering=2**20) as opened:
            opened.writelines(read())
    payload = _Search(file, side, tolerance, counts, durations, build.workers.size)
    (matches,) = compare(build, _FIND, [WorkItem(key, payload, 1e-4 * len(durations), units=len(counts))])
    file.unlink(missing_ok=True)
    return matches


def compare(build: Build, stage: Stage, items: Sequence[WorkItem]) -> list[Any]:
    """The records of a stage of the search. No source is to blame if one fails, so that stops the build."""
    records = list(build.compute(stage, items))
    if failure := next((each for each in records if isinstance(each, Failure)), None):
        raise DataFactoryError(
            f"The search for near-duplicates {failure.reason}. `duplicates: ignore` skips it."
        )
    return records


def mapped_thumbnails(file: Path, side: int) -> Pictures:
    return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, side, side)


def _find(job: _Search, _: Blobs) -> SceneMatches:
    """The other workers have nothing to do meanwhile, so this one takes their cores."""
    thumbnails, threads = mapped_thumbnails(job.file, job.side), min(job.most_threads, usable_cores())
    return search.match_scenes(thumbnails, job.counts, job.durations, job.tolerance, threads, beat)


_FIND = Stage(
    "Finding near-duplicates", one_by_one(_find), SceneMatches, "sources", version=("scenes", search.VERSION)
)
