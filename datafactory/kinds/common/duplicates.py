"""The cached stage that searches thumbnails for near-duplicates."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from datafactory.catalog.duplicates import search
from datafactory.catalog.duplicates.neighbours import Tolerance
from datafactory.catalog.duplicates.search import SceneMatches
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, Stage, WorkItem, one_by_one
from datafactory.errors import DataFactoryError
from datafactory.kinds.common.duplicates_task import SearchJob, find_matches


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
    payload = SearchJob(file, side, tolerance, counts, durations, build.workers.size)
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


_FIND = Stage(
    "Finding near-duplicates",
    one_by_one(find_matches),
    SceneMatches,
    "sources",
    version=("scenes", search.VERSION),
)
