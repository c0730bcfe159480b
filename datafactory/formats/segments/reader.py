"""Read a published fold as NumPy samples."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from datafactory.errors import ConfigError
from datafactory.formats import Item
from datafactory.formats.segments.schema import Description, Layout
from datafactory.storage.tables import open_table, reopener

PADDING, UNKNOWN = "<pad>", "<unk>"

Sample = dict[str, Any]


class Fold:
    """One table, pinned to a version. It holds no handle, so it can be sent to another process."""

    def __init__(
        self,
        path: Path,
        modalities: Sequence[str] | None = None,
        normalize: bool | Sequence[str] = False,
        lance_version: int | None = None,
    ) -> None:
        self.path, self.version = path, lance_version
        if not (path / "_versions").is_dir():
            tables = sorted(table.name for folder in (path, path.parent) for table in folder.glob("*.lance"))
            raise ConfigError(
                f"{path} is not a Lance table. Name a fold's: {', '.join(tables) or 'train.lance'}."
            )
        table = self.open()
        self.version, self.length = table.version, table.count_rows()
        self.reopen = reopener(self.path, table)
        self.description = description = Description.of(table.schema, path)
        names = _chosen(
            "modalities", True if modalities is None else modalities, list(description.modalities)
        )
        self.layouts = {name: description.modalities[name] for name in names}
        self._normalized = _chosen("normalize", normalize, [n for n in names if not self.layouts[n].text])

        statistics = description.statistics
        if self._normalized and not (statistics and statistics.mean):
            raise ConfigError(f"{path} was built with no training split, so it has no statistics.")
        self.vocabularies = {
            name: _vocabulary(statistics.words[name] if statistics else [])
            for name, layout in self.layouts.items()
            if layout.text
        }
        self.mean, self.std = (
            {
                name: np.array(row, np.float32).reshape(self.layouts[name].shape)
                for name, row in by.items()
                if name in names
            }
            for by in ((statistics.mean, statistics.std) if statistics else ({}, {}))
        )
        own = [name + part for name in names for part in ("", "_mask", "_intervals", "_spans")]
        self.columns = [name for name in ("id", "intervals", "label", *own) if name in table.schema.names]
        self._class_numbers = {name: number for number, name in enumerate(description.classes)}

    def open(self) -> lance.LanceDataset:
        return open_table(self.path, version=self.version)

    def samples(self, rows: pa.Table | pa.RecordBatch) -> list[Sample]:
        """Rows of `columns` as samples: numbers in float32, and text as word ids beside the words."""
        columns = {name: _whole(rows[name]) for name in self.columns}
        samples: list[Sample] = [
            {
                "id": id,
                "intervals": intervals,
                "features": {},
                "masks": {},
                "text": {},
                "own_intervals": {},
                "spans": {},
            }
            for id, intervals in zip(columns["id"].to_pylist(), _pairs(columns["intervals"]), strict=True)
        ]
        if label := self.description.label:
            for sample, value in zip(samples, self._labels(columns["label"], label), strict=True):
                sample["label"] = value
        for name, layout in self.layouts.items():
            column, mask = columns[name], flat_cells(columns[f"{name}_mask"]).copy()
            parts = {
                "features": _split(column, self._values(name, column, mask)),
                "masks": _split(column, mask),
            }
            if layout.text:
                parts["text"] = column.to_pylist()
            if not layout.in_step:
                parts["own_intervals"] = _pairs(columns[f"{name}_intervals"])
                parts["spans"] = _pairs(columns[f"{name}_spans"])
            for part, values in parts.items():
                for sample, value in zip(samples, values, strict=True):
                    sample[part][name] = value
        return samples

    def read(self, item: Item) -> Sample:
        return self.samples(self.open().take([item["index"]], self.columns))[0]

    def __iter__(self) -> Iterator[Sample]:
        for batch in self.open().to_batches(self.columns, batch_size=64, batch_readahead=2):
            yield from self.samples(batch)

    def _labels(self, column: pa.Array, layout: Layout) -> list[np.ndarray]:
        if layout.text:
            numbers = np.array([self._class_numbers[name] for name in flat_cells(column)], np.int64)
            return [np.array(row) for row in numbers.reshape(-1, *_text_shape(layout))]
        return list(flat_cells(column).astype(np.float32).reshape(-1, *layout.shape))

    def _values(self, name: str, column: pa.Array, mask: np.ndarray) -> np.ndarray:
        layout = self.layouts[name]
        if layout.text:
            ids = self.vocabularies[name]
            values: np.ndarray = np.array([ids.get(word, 1) or 1 for word in flat_cells(column)], np.int64)
            values = values.reshape(-1, *_text_shape(layout))
        else:
            values = flat_cells(column).astype(np.float32).reshape(-1, *layout.shape)
        if name in self._normalized:
            values -= self.mean[name]
            values /= np.where(self.std[name] > 0, self.std[name], 1)
        values[~mask] = 0
        return values


def _chosen(argument: str, given: bool | Sequence[str], choices: list[str]) -> list[str]:
    names = (
        (choices if given else [])
        if isinstance(given, bool)
        else [given]
        if isinstance(given, str)
        else given
    )
    for name in names:
        if name not in choices:
            raise ConfigError(f"{argument} names {name!r}. Choose from: {', '.join(choices)}.")
    return list(names)


def _vocabulary(words: list[str]) -> dict[str, int]:
    return {word: number for number, word in enumerate(dict.fromkeys([PADDING, UNKNOWN, *words]))}


def _text_shape(layout: Layout) -> tuple[int, ...]:
    return layout.shape if layout.width > 1 else ()


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flat_cells(column: pa.Array) -> np.ndarray:
    while pa.types.is_nested(column.type):
        column = column.flatten()
    return column.to_numpy(zero_copy_only=False)


def _split(column: pa.ListArray, values: np.ndarray) -> list[np.ndarray]:
    offsets = column.offsets.to_numpy()
    return [values[first:stop] for first, stop in pairwise((offsets - offsets[0]).tolist())]


def _pairs(column: pa.ListArray) -> list[np.ndarray]:
    return _split(column, flat_cells(column).reshape(-1, 2).copy())
