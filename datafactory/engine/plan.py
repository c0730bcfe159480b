"""The time and disk that work will take, from running a sample of it."""

import shutil
from dataclasses import dataclass, replace

import numpy as np

from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.stages import Failure, Positions, Stage, Work
from datafactory.storage.blobs import Blobs, blob_bytes

_SAMPLE_SECONDS = 8
_FEWEST_PLACES = 6
_MOST_PLACES = 400


@dataclass
class Estimate:
    seconds: float = 0
    disk_bytes: float = 0

    def add(self, other: "Estimate") -> None:
        self.seconds += other.seconds
        self.disk_bytes += other.disk_bytes

    def add_copies(self, cached_bytes: float, copies: int, bytes_a_second: float) -> None:
        """Count publishing that writes out again all that is cached, and all that is yet to be computed."""
        written_bytes = (cached_bytes + self.disk_bytes) * copies
        self.add(Estimate(written_bytes / bytes_a_second, written_bytes))


def estimate(
    dispatcher: Dispatcher, stage: Stage, work: Work, positions: Positions, blobs: Blobs
) -> Estimate:
    """Run rows from places spread over `positions`, keep nothing, and scale what they took to all of them."""
    guesses = np.cumsum(work.seconds[positions])
    affordable = _SAMPLE_SECONDS * dispatcher.pool.size * len(positions) / guesses[-1]
    places = int(np.clip(affordable, _FEWEST_PLACES, _MOST_PLACES))
    offsets = np.random.default_rng(0).random(places)  # Even steps could keep time with footage that repeats.
    marks = np.searchsorted(guesses, (np.arange(places) + offsets) * guesses[-1] / places)
    sample = positions[np.unique(marks)] if places < len(positions) else positions
    trial = replace(blobs, folder=blobs.drafts / "trial")
    seconds, sizes, succeeded = 0.0, {}, []
    try:
        for finished in dispatcher.run(stage, work, sample, trial):
            for position, _, outcome, took in finished:
                if not isinstance(outcome, Failure):
                    seconds += took
                    succeeded.append(position)
                    for blob in outcome[1]:
                        sizes[blob] = blob_bytes(blob)
                        trial.path(blob).unlink(missing_ok=True)
    finally:
        shutil.rmtree(trial.folder, ignore_errors=True)
    if not succeeded:
        return Estimate()
    guessed_bytes = work.disk_bytes[succeeded].sum()
    bytes_scale = (
        work.disk_bytes[positions].sum() / guessed_bytes if guessed_bytes else len(positions) / len(sample)
    )
    seconds *= guesses[-1] / work.seconds[succeeded].sum() / min(dispatcher.pool.size, len(positions))
    return Estimate(float(seconds), float(sum(sizes.values()) * bytes_scale))
