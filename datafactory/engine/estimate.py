"""The time and disk that work will take, from running a sample of it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.items import Failure, Item, Stage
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


def estimate(dispatcher: Dispatcher, stage: Stage, items: Sequence[Item], blobs: Blobs) -> Estimate:
    """Run items from places spread over the whole, keep nothing, and scale what they took to the whole."""
    guesses = np.cumsum([item.seconds for item in items])
    affordable = _SAMPLE_SECONDS * dispatcher.pool.size * len(items) / guesses[-1]
    places = int(np.clip(affordable, _FEWEST_PLACES, _MOST_PLACES))
    offsets = np.random.default_rng(0).random(places)  # Even steps could keep time with footage that repeats.
    marks = np.searchsorted(guesses, (np.arange(places) + offsets) * guesses[-1] / places)
    sample = [items[mark] for mark in np.unique(marks)] if places < len(items) else items

    trial = replace(blobs, folder=blobs.drafts / "trial")
    seconds, sizes, guessed_seconds, guessed_bytes = 0.0, {}, 0.0, 0
    try:
        for results in dispatcher.run(stage, sample, trial):
            for item, outcome, took in results:
                if not isinstance(outcome, Failure):
                    seconds += took
                    sizes.update({blob: blob_bytes(blob) for blob in outcome[1]})
                    for blob in outcome[1]:
                        trial.path(blob).unlink(missing_ok=True)
                    guessed_seconds += item.seconds
                    guessed_bytes += item.disk_bytes
    finally:
        shutil.rmtree(trial.folder, ignore_errors=True)
    if not guessed_seconds:
        return Estimate()
    bytes_scale = (
        sum(item.disk_bytes for item in items) / guessed_bytes if guessed_bytes else len(items) / len(sample)
    )
    workers = min(dispatcher.pool.size, len(items))
    return Estimate(seconds * guesses[-1] / guessed_seconds / workers, sum(sizes.values()) * bytes_scale)
