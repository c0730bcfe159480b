"""Find a table's columns by name or template, and change its rows: explode, extract, join, filter and replace."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column, find_values, mask, whole
from datafactory.config.sources import template_parts
from datafactory.errors import BadInput
from datafactory.formatting import some
from datafactory.ingest.tables.column_types import NO_TEXT, blank_as_null, is_list
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.table import Table
from datafactory.urls import redact

_ELEMENT = re.compile(r"(.+)\[(\d{1,6})\]")


def heading_of(table: Table, name: str) -> str | None:
    """The column of this name, or the only one that differs from it in case, spaces and punctuation."""
    if name in table:
        return name
    alike = [each for each in table.others if plain(each) == plain(name)]
    return alike[0] if len(alike) == 1 and name[0] != "_" and not _ELEMENT.fullmatch(name) else None


def select(table: Table, reference: str) -> tuple[Table, str] | None:
    """A table that has the column, element, field or template, and its name there. None if it is absent."""
    if heading := heading_of(table, reference) if "{" not in reference or reference in table else None:
        return table, heading
    cells = fill_template(table, reference) if "{" in reference else _derived(table, reference)
    return None if cells is None else (table.with_column(reference, cells, listed=False), reference)


def required_column(table: Table, reference: str, setting: str) -> tuple[Table, str]:
    if found := select(table, reference):
        return found
    raise no_such_column(table, reference, setting)


def columns_in(reference: str) -> list[str]:
    return [name for _, name, _ in template_parts(reference) if name] if "{" in reference else [reference]


def no_such_column(table: Table, reference: str, setting: str) -> BadInput:
    absent = next((name for name in columns_in(reference) if not select(table, name)), reference)
    return BadInput(
        f"{table.path} has no column {absent!r}, which `{setting}` names. Its columns are "
        f"{redact(some(table.others, 20))[:400]}. If it has no header line, name them in `header`."
    )


def _derived(table: Table, reference: str) -> Column | None:
    if reference == "_row":
        return pa.array(np.unique(table.lines, return_inverse=True)[1] + 1)
    if reference in ("_file", "_folder"):
        return pa.repeat(table.path.stem if reference == "_file" else table.path.parent.name, len(table))
    element = _ELEMENT.fullmatch(reference)
    outer, _, field = reference.rpartition(".")
    if not (outer := element[1] if element else outer) or not (found := select(table, outer)):
        return None
    cells = whole(found[0].columns[found[1]])
    if not element:
        has_field = pa.types.is_struct(cells.type) and field in cells.type.names
        return pc.struct_field(cells, [field]) if has_field else None
    if not is_list(cells.type):
        return None
    places = cells.offsets.to_numpy()[:-1] + int(element[2])
    return cells.values.take(pa.array(places, mask=_lengths(cells) <= int(element[2])))


def fill_template(table: Table, template: str) -> Column | None:
    """Null for rows where one of its columns is empty, and None if the table lacks one."""
    pieces: list[str | Column] = []
    for text, column, digits in template_parts(template):
        pieces.append(text)
        if column is None:
            continue
        if not (found := select(table, column)):
            return None
        cells = blank_as_null(found[0].strings(found[1]))
        if digits:
            cells = pc.replace_substring_regex(cells, r"\.0*$", "")
            wrong = pc.invert(pc.utf8_is_digit(cells))
            found[0].refuse(found[1], wrong, f"is not a whole number, which {template} needs")
            cells = pc.utf8_lpad(cells, digits, "0")
        pieces.append(cells)
    return pc.binary_join_element_wise(*pieces, pa.repeat("", len(table)))


def split_cells(cells: Column, separator: str) -> pa.ListArray:
    """Each text as a list of its parts, trimmed and without empty ones."""
    lists = whole(pc.split_pattern(cells, separator))
    return with_elements(lists, blank_as_null(pc.utf8_trim_whitespace(lists.flatten())))


def with_elements(lists: pa.ListArray, elements: Column, *, keep_nulls: bool = False) -> pa.ListArray:
    """The lists with these in place of their flattened elements. Null elements are dropped by default."""
    offsets = np.concatenate([[0], np.cumsum(_lengths(lists))])
    if not keep_nulls:
        offsets = np.concatenate([[0], np.cumsum(mask(elements.is_valid()))])[offsets]
        elements = elements.drop_null()
    return pa.ListArray.from_arrays(offsets.astype(np.int32), whole(elements), mask=lists.is_null())


def _lengths(lists: Column) -> np.ndarray:
    return whole(pc.list_value_length(lists).fill_null(0)).to_numpy()


def _spread(firsts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Each row `counts` times and at least once, with positions that run on from `firsts`, or null."""
    repeats = np.maximum(counts, 1)
    rows = np.repeat(np.arange(len(counts)), repeats)
    within = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
    return rows, pa.array(firsts[rows] + within, mask=counts[rows] == 0)


def explode(table: Table, columns: Sequence[str], separator: str | None = None) -> Table:
    """A row for each element of these columns' lists. A row whose lists are empty stays, with nulls."""
    lists = {}
    for name in columns:
        cells = table.columns[name]
        if is_list(cells.type):
            lists[name] = whole(cells)
        elif separator or cells.null_count == len(cells):
            lists[name] = split_cells(table.strings(name), separator or " ")
        else:
            raise BadInput(
                f"{table.path}: the column {name!r} holds no lists. Say what is between its segments, as in "
                f'explode: {{column: {name}, separator: ";"}}.'
            )
    counts = _lengths(lists[columns[0]])
    for name in columns[1:]:
        table.refuse(name, _lengths(lists[name]) != counts, f"is not as long as {columns[0]}")
    rows, places = _spread(np.cumsum(counts) - counts, counts)
    untyped = table.untyped
    table = replace(table, columns={k: v for k, v in table.columns.items() if k not in lists}).take(rows)
    for name, cells in lists.items():
        elements = cells.flatten().take(places)
        has_fields = pa.types.is_struct(elements.type)
        table = table.with_column(name, elements, listed=not has_fields, untyped=name in untyped)
        for field, values in zip(elements.type.names, elements.flatten(), strict=True) if has_fields else ():
            table = table.with_column(f"{name}.{field}" if field in table else field, values)
    return table


def extract(table: Table, column: str, pattern: str) -> Table:
    """Add a column for each named group. Every cell that is not empty must match."""
    cells = blank_as_null(table.strings(column))
    try:
        groups = pc.extract_regex(cells, pattern)
    except pa.ArrowInvalid as error:
        raise BadInput(f"{table.path}: `extract` cannot use {pattern!r}. {error}") from None
    unmatched = pc.and_(groups.is_null(), cells.is_valid())
    table.refuse(column, unmatched, f"does not match {pattern!r}. Correct the cell or `extract`")
    for name, values in zip(groups.type.names, groups.flatten(), strict=True):
        if name in table and name != column:
            raise BadInput(
                f"{table.path} has a column {name!r} already. Give that group of `extract` another name."
            )
        table = table.with_column(name, values, untyped=True)
    return table


def remove(table: Table, column: str, pattern: str) -> Table:
    try:
        return _with_text(table, column, pc.replace_substring_regex(table.strings(column), pattern, ""))
    except pa.ArrowInvalid as error:
        raise BadInput(f"{table.path}: `remove` cannot use {pattern!r}. {error}") from None


def keep_rows(table: Table, column: str, values: Collection[str]) -> Table:
    return table.take(np.flatnonzero(mask(_places(table.strings(column), values).is_valid())))


def replace_values(table: Table, column: str, values: Mapping[str, str | None]) -> Table:
    cells = table.strings(column)
    places = _places(cells, values)
    new = pa.array(list(values.values()), pa.string()).take(places)
    return _with_text(table, column, pc.if_else(places.is_valid(), new, cells))


def _places(cells: Column, values: Collection[str]) -> Column:
    """Which value each cell is. YAML reads `True` as it does `true`, and pandas writes `1.0` for `1`."""

    def usual(text: str) -> str:
        return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0+$", r"\1", text)

    place_of, found = {usual(value): place for place, value in enumerate(values)}, pc.unique(cells)
    places = pa.array([place_of.get(usual(cell)) for cell in found.to_pylist()], pa.int64())
    return places.take(pc.index_in(cells, found))


def _with_text(table: Table, column: str, cells: Column) -> Table:
    untyped = column in table.untyped or table.columns[column].type != pa.string()
    cells = pc.if_else(table.columns[column].is_null(), NO_TEXT, cells)
    return table.with_column(column, cells, listed=column in table.others, untyped=untyped)


def join(table: Table, key: str, other: Table, other_key: str) -> tuple[Table, int]:
    """A left join in the order of both tables, and how many rows have no match.

    A column whose name is taken is called `FILE.name`, after the other table's file.
    """
    theirs = whole(blank_as_null(other.strings(other_key))).dictionary_encode()
    numbers = theirs.indices.fill_null(len(theirs.dictionary)).to_numpy()
    sizes = np.bincount(numbers, minlength=len(theirs.dictionary) + 1)
    found = find_values(table.strings(key), theirs.dictionary)
    rows, places = _spread((np.cumsum(sizes) - sizes)[found], np.where(found < 0, 0, sizes[found]))
    matches = pa.array(np.argsort(numbers, kind="stable")).take(places)
    if len(rows) > len(table):
        table = table.take(rows)
    for name in (name for name in other.others if name != other_key):
        table = table.with_column(
            f"{other.path.stem}.{name}" if name in table else name,
            other.columns[name].take(matches),
            untyped=name in other.untyped,
        )
    return table, int((found < 0).sum())
