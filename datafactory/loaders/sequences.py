"""Aligned segments for PyTorch, and their padded batches."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from datafactory.dataset import Split
from datafactory.formats.segments.reader import Fold, Sample
from datafactory.loaders.draws import checked_index
from datafactory.loaders.process import PerProcess

_BY_MODALITY = ("features", "masks", "own_intervals", "spans")


class SequenceDataset(Dataset[Sample]):
    """The segments of one fold, such as `data/mosi/train.lance`. Batch them with `collate_sequences`.

    A sample has `id`, `intervals` (T, 2), `label` if there are labels, and by modality `features` (T, D) in
    float32 and `masks` (T,). Text comes as word ids (T,), with the words under `text`. An uncollapsed modality
    has its own number of rows, with `own_intervals`, and `spans` (T, 2) to tie them to the pivot's.

    Args:
        modalities: Those to read; all by default.
        normalize: Whether to scale numbers by `mean` and `std`, or which modalities to scale.
        version: One that `datafactory inspect` lists. By default the current one, even after later builds.

    `vocabularies`, `mean` and `std` come from the training fold, whichever fold this is. Word id 0 is padding
    or a masked row, and 1 is a word that training never had. `classes` names the numbers of text labels.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        modalities: Sequence[str] | None = None,
        normalize: bool | Sequence[str] = False,
        version: int | None = None,
    ) -> None:
        self._split = split = Split(path, version)
        self._fold = fold = Fold(split.path, modalities, normalize, split.lance_version)
        published = split.dataset
        self.version = published.version if published else fold.version
        self._table = PerProcess(fold.reopen)
        self.vocabularies, self.classes = fold.vocabularies, fold.description.classes
        self.dimensions = {name: layout.dimensions for name, layout in fold.layouts.items()}
        self.mean, self.std = _tensors(fold.mean), _tensors(fold.std)

    def __len__(self) -> int:
        return self._fold.length

    def __getitem__(self, index: int) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        rows = self._table.get().take(
            [checked_index(index, len(self)) for index in indices], self._fold.columns
        )
        return [_tensors(sample) for sample in self._fold.samples(rows)]


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tensors(each) for key, each in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def collate_sequences(samples: Sequence[Sample], batch_first: bool = False) -> dict[str, Any]:
    """Pad samples at the end with zeros: (T, B, D), or with `batch_first` (B, T, D). Their order is kept.

    The batch has `ids`, `lengths` (B,) in pivot rows, `labels` (B, ...) or None, `intervals`, and by modality
    `features`, `masks` (false for padding and missing data), `own_lengths`, `text`, `own_intervals`
    and `spans`.
    """

    def pad(rows: list[torch.Tensor]) -> torch.Tensor:
        return pad_sequence(rows, batch_first=batch_first)

    def lengths(rows: list[torch.Tensor]) -> torch.Tensor:
        return torch.tensor([len(row) for row in rows])

    def gather(part: str) -> dict[str, list[Any]]:
        return {name: [sample[part][name] for sample in samples] for name in samples[0][part]}

    intervals = [sample["intervals"] for sample in samples]
    return {
        "ids": [sample["id"] for sample in samples],
        "lengths": lengths(intervals),
        "labels": torch.stack([sample["label"] for sample in samples]) if "label" in samples[0] else None,
        "intervals": pad(intervals),
        **{part: {name: pad(rows) for name, rows in gather(part).items()} for part in _BY_MODALITY},
        "own_lengths": {name: lengths(rows) for name, rows in gather("masks").items()},
        "text": gather("text"),
    }
