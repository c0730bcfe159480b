"""Aligned segments for PyTorch, and their padded batches."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, default_collate

from datafactory.catalog.columns import whole
from datafactory.dataset import Split
from datafactory.formats.segments.reader import Fold, Sample
from datafactory.kinds.sequences.published import SEGMENTS
from datafactory.loaders.columns import ItemColumns
from datafactory.loaders.draws import checked_index
from datafactory.loaders.process import PerProcess

_BY_MODALITY = ("features", "masks", "own_intervals", "spans")
_OWN_KEYS = {*_BY_MODALITY, "id", "ids", "intervals", "label", "labels", "lengths", "own_lengths", "text"}


class SequenceDataset(Dataset[Sample]):
    """The segments of one fold, such as `data/mosi/train.lance`. Batch them with `collate_sequences`.

    A sample has `id`, `intervals` (T, 2), `label` if there are labels, and by modality `features` (T, D) in
    float32 and `masks` (T,). Text comes as word ids (T,), with the words under `text`. An uncollapsed modality
    has its own number of rows, with `own_intervals`, and `spans` (T, 2) to tie them to the pivot's.

    Args:
        modalities: Those to read; all by default.
        normalize: Whether to scale numbers by `mean` and `std`, or which modalities to scale.
        version: One that `datafactory inspect` lists. By default the current one, even after later builds.
        columns: Columns of `segments.parquet` to add to each sample, such as `["id", "caption"]`.
        where: A SQL condition on those columns, such as `"speaker = 'anna'"`. Only the segments that meet it are served.

    `vocabularies`, `mean` and `std` come from the training fold, whichever fold this is. Word id 0 is padding
    or a masked row, and 1 is a word that training never had. `classes` names the numbers of text labels.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        modalities: Sequence[str] | None = None,
        normalize: bool | Sequence[str] = False,
        version: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: str | None = None,
    ) -> None:
        self._split = split = Split(path, version)
        self._fold = fold = Fold(split.path, modalities, normalize, split.lance_version)
        published = split.dataset
        self.version = published.version if published else fold.version
        key = ("id", lambda: whole(fold.open().to_table(["id"])["id"]))
        self._columns = ItemColumns(split, SEGMENTS, key, columns or (), where, _OWN_KEYS - {"id"})
        self.selection, rows = self._columns.selection, self._columns.rows
        self._rows = np.arange(fold.length) if rows is None else rows
        self._table = PerProcess(fold.reopen)
        self.vocabularies, self.classes = fold.vocabularies, fold.description.classes
        self.dimensions = {name: layout.dimensions for name, layout in fold.layouts.items()}
        self.mean, self.std = _tensors(fold.mean), _tensors(fold.std)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        rows = self._rows[[checked_index(index, len(self)) for index in indices]]
        taken = self._table.get().take(rows.tolist(), self._fold.columns)
        samples = [_tensors(sample) for sample in self._fold.samples(taken)]
        self._columns.add_to(samples, rows)
        return samples


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tensors(each) for key, each in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def collate_sequences(samples: Sequence[Sample], batch_first: bool = False) -> dict[str, Any]:
    """Pad samples at the end with zeros: (T, B, D), or with `batch_first` (B, T, D). Their order is kept.

    The batch has `ids`, `lengths` (B,) in pivot rows, `labels` (B, ...) or None, `intervals`, and by modality
    `features`, `masks` (false for padding and missing data), `own_lengths`, `text`, `own_intervals`
    and `spans`. Other keys, such as those of `columns`, are batched by the default collate function.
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
        **{
            key: default_collate([each[key] for each in samples])
            for key in samples[0]
            if key not in _OWN_KEYS
        },
    }
