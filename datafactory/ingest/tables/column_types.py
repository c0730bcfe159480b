"""Give columns of text their types, and join tables whose columns differ in type."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column

NO_TEXT = pa.scalar(None, pa.string())
NO_NUMBER = pa.array(["NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "NaN", "nan"])
_WHOLE = r"^(0|-?[1-9]\d*)$"
_NUMBER = r"(?i)^-?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d{1,2}|e[-+]\d+)?|inf)$"
_TRUTH = r"(?i)^(true|false)$"
_FIRST_CELLS = 100


def blank_as_null(cells: Column) -> Any:
    return pc.if_else(pc.equal(cells, ""), NO_TEXT, cells)


def all_match(cells: Column, pattern: str) -> bool:
    """Whether every cell but the nulls matches. Most columns that do not are told by their first cells."""
    return all(
        pc.all(pc.match_substring_regex(some, pattern), min_count=0).as_py()
        for some in (cells[:_FIRST_CELLS], cells)
    )


def typed(cells: Column) -> Any:
    """Text as int64, float64 or bool, if every cell is one. Empty cells are null.

    Ids stay text: those with leading zeros, and whole numbers too long for int64.
    """
    cells = blank_as_null(pc.utf8_trim_whitespace(cells))
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    values = pc.if_else(pc.is_in(cells, NO_NUMBER), NO_TEXT, cells)
    if values.null_count < len(values):
        for pattern, kind in ((_WHOLE, pa.int64()), (_NUMBER, pa.float64()), (_TRUTH, pa.bool_())):
            if all_match(values, pattern):
                with suppress(pa.ArrowInvalid):
                    return values.cast(kind)
                break
    return cells


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without dictionary encoding, views and 64-bit offsets, which differ from one writer to the next."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


def as_text(values: Sequence[Any]) -> pa.Array:
    """Texts as they are, and anything else as JSON."""
    texts = [
        each if each is None or isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str)
        for each in values
    ]
    return pa.array(texts, pa.string())


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of all the tables, with null where one lacks a column.

    A column takes the type that holds all its values: floats over whole numbers, lists over single values, and
    otherwise text.
    """
    if len(tables) == 1:
        return tables[0]
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = _alike(
            [
                table[name] if name in table.schema.names else pa.chunked_array([pa.nulls(len(table))])
                for table in tables
            ]
        )
        columns[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
    return pa.table(columns)


def _alike(parts: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    if len({part.type for part in parts}) == 1:
        return parts
    if any(is_list(part.type) for part in parts):
        parts = [part if is_list(part.type) else _as_lists(part) for part in parts]
    with suppress(pa.ArrowException):
        joined = [pa.table({"": part}) for part in parts]
        return [pa.concat_tables(joined, promote_options="permissive").column(0)]
    with suppress(pa.ArrowException):
        return [part.cast(pa.list_(pa.string()) if is_list(part.type) else pa.string()) for part in parts]
    return [pa.chunked_array([as_text(part.to_pylist())]) for part in parts]


def _as_lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    values = cells.combine_chunks()
    offsets = pc.cumulative_sum(
        pa.concat_arrays([pa.array([0], pa.int32()), values.is_valid().cast(pa.int32())])
    )
    return pa.chunked_array([pa.ListArray.from_arrays(offsets, values.drop_null(), mask=values.is_null())])
