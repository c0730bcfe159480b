"""The rows of a JSON or JSONL file, as an Arrow table."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from datafactory.errors import BadInput
from datafactory.formatting import some
from datafactory.ingest.tables.column_types import as_text, is_list
from datafactory.ingest.tables.headers import Unsettled, Wanted
from datafactory.text import open_text

KEY, VALUE = "id", "value"
"""The columns for a map's keys, and for values that are not objects."""
_MOST_BLOCK_BYTES = 2**31 - 1
_USUAL_RECORDS = frozenset({"data", "database", "rows", "records", "items", "images", "videos"})


def read_json(path: Path, records: str | None, header: Sequence[str], wanted: Wanted) -> pa.Table:
    """A list of rows, a map of them by id, a map of columns, or a row on each line.

    `records` is the key that holds them, and `header` names the cells of rows that are lists.
    """
    with open_text(path) as file:
        text = file.read().strip()
    has_lines = path.suffix.lower() != ".json"
    if not text:
        raise BadInput(f"{path} is empty. It needs a row for each item.")
    if not (records or header) and (table := _read_regular(text, has_lines)) is not None:
        return table
    data = _parse(path, text, has_lines)
    del text
    for key in (
        [] if not records else [records] if isinstance(data, dict) and records in data else records.split(".")
    ):
        if not isinstance(data, dict) or key not in data:
            keys = f" Its keys are {some(list(data), 10)}." if isinstance(data, dict) else ""
            raise BadInput(f"{path} has no key {key!r}, which `records` names.{keys}")
        data = data[key]
    if isinstance(data, dict) and not records:
        data = _rows_within(path, data, wanted)
    if not isinstance(data, list | dict):
        raise BadInput(f"{path} holds one value. It needs a list of rows, or a map of them by id.")
    return _table(path, data, header)


def _read_regular(text: str, has_lines: bool) -> pa.Table | None:
    """With Arrow, if the rows are objects whose values keep to one type."""
    if not has_lines and text[0] != "[":
        return None
    data = (text if has_lines else f'{{"rows":{text}}}').encode()
    block = pyarrow.json.ReadOptions(
        block_size=1 << 24 if has_lines else min(len(data) + 1, _MOST_BLOCK_BYTES)
    )

    def read(schema: pa.Schema | None) -> pa.Table:
        parsing = pyarrow.json.ParseOptions(schema, newlines_in_values=not has_lines)
        return pyarrow.json.read_json(pa.BufferReader(data), block, parsing)

    try:
        table = read(None)
        if (kind := _without_dates(pa.struct(table.schema))) != pa.struct(table.schema):
            table = read(pa.schema(kind))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    if not has_lines:
        if table.shape != (1, 1) or not pa.types.is_struct((rows := pc.list_flatten(table.column(0))).type):
            return None
        table = pa.table(dict(zip(rows.type.names, rows.flatten(), strict=True)))
    floats = (cells for cells in table.columns if pa.types.is_floating(cells.type))
    has_lost_digits = any((pc.max(pc.abs(cells)).as_py() or 0) >= 2**63 for cells in floats)
    return None if has_lost_digits else table


def _without_dates(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text such as `2020-01-01` for a time, and would write it back otherwise."""
    if is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_dates(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _parse(path: Path, text: str, has_lines: bool) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = next(key for key, _ in pairs if found.pop(key, found) is found)
            raise BadInput(f"{path}: the key {repeated[:80]!r} is given twice. Keep one.")
        return found

    decode, before, rows = json.JSONDecoder(object_pairs_hook=once).decode, 0, []
    try:
        if not has_lines or re.match(r"\[\s*\{", text):
            return decode(text)
        for line in text.split("\n"):
            if line.strip():
                rows.append(decode(line))
            before += 1
    except json.JSONDecodeError as error:
        if not has_lines and error.msg == "Extra data":  # Hugging Face's `to_json` writes a row on each line
            return _parse(path, text, True)
        raise BadInput(f"{path}, line {before + error.lineno}: this is not JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise (
            error if isinstance(error, BadInput) else BadInput(f"{path} cannot be read as JSON: {error}.")
        ) from None
    return rows


def _rows_within(path: Path, data: dict[str, Any], wanted: Wanted) -> Any:
    """What a file's outermost object stands for."""
    tables = [key for key, value in data.items() if _holds_objects(value)]
    if wanted.locate(list(data)[:1000]) and not tables:
        values = list(data.values())
        if not any(isinstance(each, list | dict) for each in values) or any(
            isinstance(each, str) for each in values
        ):
            return [data]
        if all(type(each) is type(values[0]) and len(each) == len(values[0]) for each in values):
            columns = [
                [each.get(key) for key in values[0]] if isinstance(each, dict) else each for each in values
            ]
            return [dict(zip(data, row, strict=True)) for row in zip(*columns, strict=True)]
    has_others = any(not isinstance(value, list | dict | None) for value in data.values())
    has_lists = any(isinstance(value, list) and value for key, value in data.items() if key not in tables)
    if len(tables) == 1 and not has_lists and (has_others or tables[0] in _USUAL_RECORDS):
        return data[tables[0]]
    is_mixed = has_others or len({type(value) for value in data.values() if value is not None}) > 1
    if tables and (is_mixed or _USUAL_RECORDS.intersection(tables)):
        largest = max(tables, key=lambda key: (key in _USUAL_RECORDS, len(data[key])))
        raise Unsettled(
            f"{path}: the rows could be under {some(tables, 5, ' or ')}. Say which", records=largest
        )
    return data


def _holds_objects(value: Any) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(inside) and all(isinstance(each, dict) for each in inside)


def _table(path: Path, data: list[Any] | dict[str, Any], header: Sequence[str]) -> pa.Table:
    rows = list(data.values()) if isinstance(data, dict) else data
    columns: dict[str, list[Any]] = {KEY: list(data)} if isinstance(data, dict) else {}
    if header:
        rows = [row if isinstance(row, list) else [row] for row in rows]
        if (width := max(map(len, rows), default=0)) > len(header):
            raise BadInput(f"{path} has rows of {width} cells, and `header` names {len(header)}.")
        rows = [dict(zip(header, row, strict=False)) for row in rows]
    rows = [row if isinstance(row, dict) else {} if row is None else {VALUE: row} for row in rows]
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        if values != columns.get(name):
            columns[f"{VALUE}.{name}" if name in columns else name] = values
    try:
        return pa.table({name: _array(values) for name, values in columns.items()})
    except UnicodeError:
        raise BadInput(
            f"{path} has half of a \\ud800-\\udfff pair, which is no character. Remove it."
        ) from None


def _array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    # Values of several types: only the innermost that differ become text.
    present = [each for each in values if each is not None]
    missing = pa.array([each is None for each in values])
    if all(isinstance(each, dict) for each in present):
        names = list(dict.fromkeys(name for each in present for name in each))
        fields = [_array([(each or {}).get(name) for each in values]) for name in names]
        return pa.StructArray.from_arrays(fields, names, mask=missing)
    if any(isinstance(each, list) for each in present):
        lists = [each if isinstance(each, list) else [] if each is None else [each] for each in values]
        offsets = pc.cumulative_sum(pa.array([0, *map(len, lists)], pa.int32()))
        return pa.ListArray.from_arrays(
            offsets, _array([each for own in lists for each in own]), mask=missing
        )
    return as_text(values)
