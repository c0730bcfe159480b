"""Merge the rows of a listing that name the same file and span."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column, Mask, Rows, first_equal, mask, take, whole
from datafactory.formatting import counted
from datafactory.ingest.listed import BATCH_ROWS, SCHEMA
from datafactory.urls import MAY_HOLD_SECRETS, without_renewable

_SPAN = ("start_seconds", "end_seconds")
_KEPT_APART = ("given_split", "group")


def merge_repeats(table: pa.Table, has_column: Mapping[str, Mask]) -> tuple[pa.Table, list[str]]:
    """Each source once, in its first place, and notes on what was merged.

    What one row leaves empty is taken from another. A column in which merged rows differ becomes a column of lists,
    with a value from each row that `has_column`. Several labels become `labels`. Rows that give one source
    different splits or groups all stay.
    """
    first = _first_rows(table)
    if first is None:
        return table, []
    merge, columns, listed, notes = _Merge(first), {}, [], []
    for name in table.column_names:
        if name in SCHEMA.names:
            columns[name] = merge.first_value(table[name])
        elif name != "labels":
            differs = merge.differing(table[name]).any()
            columns[name] = (
                merge.lists(table[name], has_column[name]) if differs else merge.first_value(table[name])
            )
            listed += [name.removeprefix("input_")] * bool(differs)
    several = merge.differing(table["label"])
    if "labels" in table.column_names:
        lists = whole(table["labels"])
        owners = pc.list_parent_indices(lists).to_numpy()
        columns["labels"] = merge.sets(lists.flatten(), owners, mask(lists.is_valid()))
    elif several.any():
        has_label = mask(table["label"].is_valid())
        columns["labels"] = merge.sets(table["label"].drop_null(), np.flatnonzero(has_label), has_label)
    if several.any():
        columns["label"] = pc.if_else(several, None, columns["label"])
        notes.append(
            f"Rows give {counted(int(several.sum()), 'source')} more than one label, and so no `label`."
            + " `labels` has all the classes of each source." * ("labels" not in table.column_names)
        )
    if listed:
        notes.append(
            f"Rows for the same file and span are one item, so these are lists: {', '.join(listed)}."
        )
    return pa.table(columns), notes


def _keys(rows: pa.RecordBatch | pa.Table) -> pa.Array:
    """Equal for the same file, object or URL, even if its signature was renewed."""
    urls = whole(rows["url"])
    if (signed := mask(pc.match_substring_regex(urls, MAY_HOLD_SECRETS))).any():
        lasting = pa.array(map(without_renewable, urls.filter(signed).to_pylist()), pa.string())
        urls = pc.replace_with_mask(urls, pa.array(signed), lasting)
    return whole(pc.coalesce(rows["path"], urls.cast(pa.binary()), rows["source"].cast(pa.binary())))


def _first_rows(table: pa.Table) -> Rows | None:
    """For each row, the first of those that it is merged with. None if all differ."""
    located = table.select(["source", "path", "url"])
    # Hashes find the rows that may be repeats, in a fraction of the memory that comparing all of them takes.
    hashes = np.concatenate(
        [np.empty(0, np.int64)]
        + [
            np.fromiter(map(hash, _keys(batch).to_pylist()), np.int64)
            for batch in located.to_batches(BATCH_ROWS)
        ]
    )
    for name in _SPAN:
        if table[name].null_count < len(table):
            hashes = (
                hashes * 1_000_003
                + (table[name].fill_null(-1.0).to_numpy() + 0.0).view(np.int64) % 2_147_483_629
            )
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    first = first_equal(hashes)
    is_suspect = np.bincount(first, minlength=len(first))[first] > 1
    suspects = np.flatnonzero(is_suspect)
    same = _equal_in(np.zeros(len(suspects), np.intp), _keys(located.filter(is_suspect)))
    for name in _SPAN:
        same = _equal_in(same, table[name].filter(is_suspect))
    whole_source = _Merge(same)
    for name in _KEPT_APART:
        if (cells := table[name].filter(is_suspect)).null_count < len(cells):
            same = _equal_in(
                same, pc.coalesce(cells, whole_source.first_value(cells).take(whole_source.item_of))
            )
    first[suspects] = suspects[same]
    return first


def _equal_in(first: Rows, cells: Column) -> Rows:
    """For each row, the first that has the same `first` and the same value."""
    if cells.null_count == len(cells):
        return first
    encoded = whole(cells).dictionary_encode(null_encoding="encode")
    return first_equal(first * len(encoded.dictionary) + encoded.indices.to_numpy())


class _Merge:
    """Makes a value for each item from those of its rows."""

    def __init__(self, first: Rows) -> None:
        self._is_first = first == np.arange(len(first))
        self.item_of = (np.cumsum(self._is_first) - 1)[first]
        self._count = int(self._is_first.sum())

    def _first_filled(self, cells: Column) -> Rows:
        rows, first = np.flatnonzero(mask(cells.is_valid())), np.full(self._count, len(cells))
        np.minimum.at(first, self.item_of[rows], rows)
        return np.where(first < len(cells), first, -1)

    def first_value(self, cells: Column) -> Column:
        """The first that is not null."""
        if cells.null_count in (0, len(cells)):
            return cells.filter(self._is_first)
        return take(cells, self._first_filled(cells))

    def differing(self, cells: Column) -> Mask:
        """Whether each item has two values. Null is none."""
        differs = np.zeros(self._count, bool)
        if len(rows := np.flatnonzero(mask(cells.is_valid()) & ~self._is_first)):
            own, first = cells.take(rows), cells.take(self._first_filled(cells)[self.item_of[rows]])
            if pa.types.is_nested(cells.type) or pa.types.is_float16(cells.type):
                unlike = np.array(
                    [] if own.equals(first) else [not a.equals(b) for a, b in zip(own, first, strict=True)],
                    bool,
                )
                unlike = np.flatnonzero(unlike)
            else:  # NaN differs from itself
                unlike = np.flatnonzero(
                    mask(pc.not_equal(own, first)) & mask(pc.or_(pc.equal(own, own), pc.equal(first, first)))
                )
            differs[self.item_of[rows[unlike]]] = True
        return differs

    def lists(self, cells: Column, among: Mask) -> pa.Array:
        rows = np.flatnonzero(among)
        return self._grouped(cells.take(rows), rows, mask(cells.is_valid()))

    def sets(self, values: Column, rows: Rows, has_list: Mask) -> pa.Array:
        """Each item's distinct values. `rows` says whose each value is."""
        is_new = _equal_in(self.item_of[rows], values) == np.arange(len(rows))
        return self._grouped(values.filter(is_new), rows[is_new], has_list)

    def _grouped(self, values: Column, rows: Rows, has_list: Mask) -> pa.Array:
        is_null = np.bincount(self.item_of[has_list], minlength=self._count) == 0
        kept = np.flatnonzero(~is_null[self.item_of[rows]])
        items = self.item_of[rows[kept]]
        offsets = np.concatenate([[0], np.cumsum(np.bincount(items, minlength=self._count))]).astype(np.int32)
        ordered = whole(values.take(kept[np.argsort(items, kind="stable")]))
        return pa.ListArray.from_arrays(offsets, ordered, mask=pa.array(is_null))
