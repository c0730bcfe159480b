"""The part of the search for near-duplicates that a worker runs. Importing it loads no Arrow or Lance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datafactory.catalog.duplicates import search
from datafactory.catalog.duplicates.neighbours import Tolerance
from datafactory.catalog.duplicates.search import SceneMatches
from datafactory.engine.workers.pool import usable_cores
from datafactory.heartbeat import beat
from datafactory.media.signals import Pictures
from datafactory.storage.blobs import Blobs


@dataclass(frozen=True)
class SearchJob:
    """What the worker needs. The thumbnails are in a file, which it maps."""

    file: Path
    side: int
    tolerance: Tolerance
    counts: np.ndarray
    durations: np.ndarray
    most_threads: int


def mapped_thumbnails(file: Path, side: int) -> Pictures:
    return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, side, side)


def find_matches(job: SearchJob, _: Blobs) -> SceneMatches:
    """The other workers have nothing to do meanwhile, so this one takes their cores."""
    thumbnails, threads = mapped_thumbnails(job.file, job.side), min(job.most_threads, usable_cores())
    return search.match_scenes(thumbnails, job.counts, job.durations, job.tolerance, threads, beat)
