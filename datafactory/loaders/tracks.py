"""The steps and the sound that go with a clip's frames."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from datafactory.catalog.columns import equals, whole
from datafactory.dataset import Split
from datafactory.errors import BadInput, ConfigError
from datafactory.formats.frames.schema import EPISODES, STEP_STATISTICS
from datafactory.loaders.process import PerProcess
from datafactory.storage.tables import open_table, reopener

_TAKEN = ("frame", "label", "labels", "start", "id", "view", "audio")


class _Track:
    """A table with a row for each stored frame of a split."""

    def __init__(self, split: Split | None, name: str, example: str) -> None:
        dataset = split.dataset if split else None
        output = f"{name}/{split.path.name}" if split else ""
        if split is None or dataset is None or output not in dataset.receipt.outputs:
            raise BadInput(
                f"This table was published with no {name}. Add `{name}: {example}` to its config, and build."
            )
        listed = dataset.table(EPISODES, ["split", "first_row", "fps"])
        listed = listed.filter(equals(listed["split"], split.path.stem))
        self.dataset, self._first_rows, self.fps = (
            dataset,
            listed["first_row"].to_numpy(),
            listed["fps"].to_numpy(),
        )
        table = open_table(dataset.path / output, dataset.lance_version(output))
        self.schema, self._table = table.schema, PerProcess(reopener(dataset.path / output, table))

    def take(self, episodes: Sequence[int], steps: Sequence[Sequence[int]], columns: list[str]) -> pa.Table:
        rows = np.concatenate(
            [self._first_rows[at] + np.asarray(own) for at, own in zip(episodes, steps, strict=True)]
        )
        distinct, places = np.unique(rows, return_inverse=True)
        return self._table.get().take(distinct.tolist(), columns).take(places)


class Steps:
    """Gives each sample float32 (T, D) for each column. `mean` and `std` are of the training split."""

    def __init__(self, split: Split | None, names: str | Sequence[str]) -> None:
        self._track = track = _Track(split, "steps", '"{stem}.csv"')
        self._names = [names] if isinstance(names, str) else list(names)
        for name in set(self._names).difference(known := track.schema.names[2:]):
            raise ConfigError(f"steps names {name!r}. Choose from: {', '.join(known)}.")
        file = track.dataset.path / STEP_STATISTICS
        found = json.loads(file.read_bytes()) if file.exists() else {}
        self.mean, self.std = (
            {
                name: torch.from_numpy(np.array(found[name][key], np.float32))
                for name in self._names
                if name in found
            }
            for key in ("mean", "std")
        )

    def add_to(self, samples: Sequence[dict[str, Any]], steps: Sequence[Sequence[int]]) -> None:
        table = self._track.take([each["episode_idx"] for each in samples], steps, self._names)
        for name in self._names:
            column = table[name]
            values = (pc.list_flatten(column) if pa.types.is_nested(column.type) else column).to_numpy()
            clips = torch.from_numpy(values.astype(np.float32).reshape(len(samples), len(steps[0]), -1))
            for sample, clip in zip(samples, clips, strict=True):
                sample[f"input_{name}" if name in _TAKEN else name] = clip


class Sound:
    """Gives each sample float32 (samples,) from its first frame on. All have one length, filled up with silence."""

    def __init__(self, split: Split | None, episodes: np.ndarray, frames: np.ndarray) -> None:
        """`frames` is the most that a clip of each of these episodes covers."""
        self._track = _Track(split, "audio", "16000")
        settings, fps = self._track.dataset.receipt.settings, self._track.fps[episodes]
        self.rate: int = settings["audio"]
        # Measured rates such as 14.985 would give each split a length of its own.
        nominal = fps.round() if settings["fps"] == "native" else settings["fps"]
        fps = np.where(np.isclose(fps, nominal, rtol=0.02), nominal, fps)
        self._length = round(float((frames / np.where(fps > 0, fps, 1)).max()) * self.rate)

    def add_to(self, samples: Sequence[dict[str, Any]], covered: Sequence[range]) -> None:
        table = self._track.take([each["episode_idx"] for each in samples], covered, ["audio"])
        column, first = whole(table["audio"]), 0
        for sample, frames in zip(samples, covered, strict=True):
            heard = column.slice(first, len(frames)).flatten().to_numpy()[: self._length]
            sound = np.zeros(self._length, np.float32)
            sound[: len(heard)] = heard * np.float32(1 / 32768)
            sample["audio"], first = torch.from_numpy(sound), first + len(frames)
