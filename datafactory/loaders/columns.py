"""What `columns=` and `where=` mean for every dataset: the items to serve, and their values in a form that batches."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from datafactory.catalog.columns import Rows, equals, find_values, whole
from datafactory.catalog.query import matching, mentioned
from datafactory.dataset import Dataset, Split
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import some
from datafactory.loaders.collating import UnstackedDict, UnstackedList, by_value

LABELS = "labels"
Values = Callable[[Rows], Sequence[Any]]


class ItemColumns:
    """Columns of one split's items, held as arrays, which forked workers share.

    Attributes:
        rows: The positions in the split that `where` selects, or None for all.
        selection: A digest of `rows`, for a sampler's state.
        names: The keys that `add_to` gives each sample.
    """

    def __init__(
        self,
        split: Split | None,
        file: str,
        key: tuple[str, Callable[[], Any]],
        columns: str | Sequence[str] | None,
        where: str | None,
        taken: Collection[str],
        always: Sequence[str] = (),
    ) -> None:
        """`key` is a column of `file` and what gives its value for each of the split's rows.

        A column that is named like one of the sample's own keys, `taken`, is given as `input_<name>`. Without
        `columns`, a dataset's `labels` are given. Those of `always` are given in any case.
        """
        self.rows: Rows | None = None
        self.selection: str | None = None
        self._values: dict[str, Values] = {}
        wanted = list(dict.fromkeys([*always, *([columns] if isinstance(columns, str) else columns or ())]))
        if where is not None and not isinstance(where, str):
            raise TypeError(f'where must be SQL text, such as "brightness > 0.1", not {where!r}')
        dataset = split.dataset if split else None
        if split is None or dataset is None or not (dataset.path / file).exists():
            if wanted or where is not None:
                raise BadInput(
                    f"`columns` and `where` need the {file} that was published with the data. "
                    "Open the split inside its dataset's folder, such as data/NAME."
                )
            return
        with pq.ParquetFile(dataset.path / file) as opened:
            known = list(dict.fromkeys([*opened.schema_arrow.names, "id"]))
        if columns is None and LABELS in known:
            wanted.append(LABELS)
        if not wanted and where is None:
            return
        if unknown := [repr(name) for name in wanted if name not in known]:
            raise ConfigError(
                f"{dataset.name} has no column {some(unknown)}. Choose from: {', '.join(known)}."
            )
        asked = mentioned(where or "", known)
        table = _read(dataset, file, list(dict.fromkeys(["split", key[0], *wanted, *asked])))
        own = np.flatnonzero(equals(table["split"], split.path.stem))
        places = find_values(pa.array(key[1]()).cast(table[key[0]].type), table[key[0]].take(own))
        if (places < 0).any():
            raise BadInput(f"{split.path} has rows that {file} does not list, so they have no columns.")
        own = own[places]
        if where is not None:
            self.rows = np.flatnonzero(matching(table.select(asked), where, known)[own])
            self.selection = hashlib.sha256(self.rows.astype("<i8").tobytes()).hexdigest()[:16]
            if not len(self.rows):
                raise BadInput(
                    f"where={where!r} selects none of the {len(own):,} items in {split.path.name}."
                )
        for name in wanted:
            # The form follows from all splits, so that it is the same in each.
            values = _multi_hot(table[name], own, dataset) if name == LABELS else _batchable(table[name], own)
            self._values[f"input_{name}" if name in taken else name] = values

    @property
    def names(self) -> list[str]:
        return list(self._values)

    def add_to(self, samples: Sequence[dict[str, Any]], rows: Sequence[int] | Rows) -> None:
        """Give each sample the values of its row in the split. What it has under a column's name stays."""
        for name, values in self._values.items():
            for sample, value in zip(samples, values(np.asarray(rows, np.intp)), strict=True):
                sample.setdefault(name, value)


def _read(dataset: Dataset, file: str, names: list[str]) -> pa.Table:
    table = dataset.table(file, names)
    return table if table.num_columns == len(names) else dataset.items.select(names)  # 0.2.0 stored no `id`.


def _multi_hot(column: pa.ChunkedArray, rows: Rows, dataset: Dataset) -> Values:
    return partial(_ones_at, whole(column.take(rows)), len(dataset.classes))


def _ones_at(lists: pa.Array, count: int, rows: Rows) -> Sequence[torch.Tensor]:
    some_lists, vectors = lists.take(rows), np.zeros((len(rows), count), np.float32)
    vectors[pc.list_parent_indices(some_lists).to_numpy(), some_lists.flatten().to_numpy()] = 1
    return torch.from_numpy(vectors).unbind()


def _batchable(column: pa.ChunkedArray, rows: Rows) -> Values:
    """None cannot be collated, so a missing number is NaN, and a missing text or list is empty."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _batchable(column.cast(kind.value_type), rows)
    if _is_number(kind):
        return partial(_numbers, _as_numbers(column)[rows])
    if pa.types.is_struct(kind):
        return partial(_objects, whole(column.take(rows)), UnstackedDict)
    if pa.types.is_nested(kind):
        if not pa.types.is_map(kind) and _is_number(kind.value_type) and not column.null_count:
            lengths = pc.unique(pc.list_value_length(column))
            if len(lengths) == 1 and lengths[0].as_py():
                return partial(_vectors, _as_numbers(pc.list_flatten(column)).reshape(len(column), -1)[rows])
        return partial(_objects, whole(column.take(rows)), UnstackedList)
    is_bytes = (
        pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)
    )
    texts = column.cast(pa.large_binary() if is_bytes else pa.large_string()).take(rows)
    return partial(_texts, whole(texts.fill_null("")))


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _as_numbers(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_floating(column.type) or not (column.null_count or pa.types.is_decimal(column.type)):
        values = column.to_numpy()
        return values.astype(np.int64) if values.dtype.kind in "iu" else values
    return column.cast(pa.float64(), safe=False).to_numpy()


def _numbers(values: np.ndarray, rows: Rows) -> Sequence[Any]:
    return by_value(values[rows])


def _vectors(values: np.ndarray, rows: Rows) -> Sequence[torch.Tensor]:
    return torch.from_numpy(values[rows]).unbind()


def _texts(values: pa.Array, rows: Rows) -> Sequence[Any]:
    return values.take(rows).to_numpy(zero_copy_only=False).tolist()


def _objects(values: pa.Array, container: type, rows: Rows) -> Sequence[Any]:
    return [container(each or ()) for each in values.take(rows).to_pylist()]
