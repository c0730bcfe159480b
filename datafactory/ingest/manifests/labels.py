"""A manifest's labels, splits and groups, with one spelling for what looks the same."""

import ast
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column, distinct, mask, whole, with_columns
from datafactory.config.sources import TableSource
from datafactory.errors import BadInput
from datafactory.formatting import some
from datafactory.ingest.manifests.roles import Roles
from datafactory.ingest.tables.column_types import NO_NUMBER, is_list
from datafactory.ingest.tables.headers import Unsettled, plain
from datafactory.ingest.tables.reshaping import split_cells, with_elements
from datafactory.ingest.tables.table import Table

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
_NUMBER = re.compile(r"[-+]?(\d+|\d*[.,]\d+)([eE][-+]?\d+)?")
_NO_NUMBER = frozenset(NO_NUMBER.to_pylist())
_UNLABELLED = "-1"
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no", None)


def _each(cells: Column, change: Callable[[str], str | None]) -> Any:
    """`change` is called once for each distinct cell."""
    values = pc.unique(cells).drop_null()
    return pa.array(list(map(change, values.to_pylist())), pa.string()).take(pc.index_in(cells, values))


def tidy(cell: str) -> str | None:
    """The same for other accents and spaces, and `3` for `3.0`."""
    number = _WHOLE_NUMBER.fullmatch(cell)
    return number[1] if number else " ".join(unicodedata.normalize("NFC", cell).split()) or None


def _spelling(name: str) -> str:
    """Equal for names that differ only in case, spaces or a final point. `a` and `A` are two letters."""
    if len(name) == 1 or name.replace(" ", "").isdigit():
        return name
    return "".join(unicodedata.normalize("NFKC", name).casefold().rstrip(". ").split()) or name


def groups(roles: Roles) -> Column:
    return _each(roles.cells("group"), tidy)


def splits(roles: Roles) -> Column:
    return _each(roles.cells("split"), lambda cell: _spelling((tidy(cell) or "").lower()) or None)


def labels(roles: Roles, names: Mapping[str, str] | None) -> Column:
    """Each row's class name, or null. Raises `Unsettled` for a column of measurements, or of lists in text."""
    column, cells = roles.of["label"], _each(roles.cells("label"), tidy)
    found = set(distinct(cells))
    none = {_UNLABELLED}
    if "{" not in column and not names:
        if (numbers := found - _NO_NUMBER) and all(map(_NUMBER.fullmatch, numbers)):
            none |= _NO_NUMBER
            if odd := sorted(each for each in numbers - none if not each.removeprefix("+").isdigit()):
                row = pc.index(pc.is_in(cells, pa.array(odd)), True).as_py()
                error = roles.table.error(
                    row, column, "is no class: classes are names, or whole numbers from 0"
                )
                raise Unsettled(
                    f"{error} To keep the column as numbers, for a loader's `columns=`", label=False
                )
        _refuse_lists(roles.table, column, found)
    return _named(roles.table, column, _each(cells, lambda name: None if name in none else name), names)


def _refuse_lists(table: Table, column: str, found: set[str]) -> None:
    """A cell such as `cat;dog` is no class of its own, if `cat` is one too or the heading is a plural."""
    is_plural = plain(column).endswith(("labels", "tags"))
    for cell in sorted(found):
        if re.fullmatch(r"\[(['\"\d].*)?\]", cell):
            raise Unsettled(f"{table.path}: {column} holds lists, such as {cell[:80]!r}", multi_label=column)
        for separator in (each for each in ";|, " if each in cell):
            parts = [part.strip() for part in cell.split(separator)]
            are_known = all(part in found for part in parts) and (is_plural or separator != " ")
            if are_known or all(map(str.isdigit, parts)) or (is_plural and separator != " "):
                raise Unsettled(
                    f"{table.path}: {column} {cell[:80]!r} looks like several classes. If it is one, write "
                    f'label: "{{{column}}}". Otherwise say so',
                    multi_label={"column": column, "separator": separator},
                )


def _named(table: Table, column: str, cells: Column, names: Mapping[str, str] | None) -> Column:
    if names is None:
        return cells
    if unknown := [each for each in distinct(cells) if each not in names]:
        raise BadInput(
            f"{table.path}: {column} has {some(list(map(repr, unknown)))}, which `label_names` lacks."
        )
    return _each(cells, names.__getitem__)


def names_by_key(table: Table, key: str, name: str) -> dict[str, str]:
    """Classes that share a name, as ImageNet's two cranes do, have their keys added to it."""
    keys, names = (map(tidy, table.text(column, required=True)) for column in (key, name))
    found: dict[str, str] = {}
    for row, (each, own) in enumerate(zip(keys, names, strict=True)):
        if found.setdefault(str(each), str(own)) != own:
            raise table.error(row, key, "has two names. Keep one")
    counts = Counter(map(_spelling, found.values()))
    return {each: f"{own} ({each})" if counts[_spelling(own)] > 1 else own for each, own in found.items()}


def multi_labels(roles: Roles, source: TableSource, names: Mapping[str, str] | None) -> Column:
    """Each row's list of class names."""
    table, column = roles.table, roles.multi_label[0]
    separator = source.multi_label and source.multi_label.separator
    if source.multi_label and len(source.multi_label.column) > 1:
        lists = _from_indicators(table, roles.multi_label)
    elif is_list(table.columns[column].type):
        lists = whole(table.columns[column])
    elif pc.all(pc.match_substring_regex(cells := table.strings(column), r"^(\[.*\])?$")).as_py():
        lists = _from_literals(table, column, cells)
    else:
        if not separator and "{" not in column:
            _refuse_lists(table, column, set(distinct(cells)))
        lists = split_cells(cells, separator or "\0")
    if pa.types.is_nested(lists.type.value_type):
        raise BadInput(f"{table.path}: {column} holds {lists.type}. `explode` it, and name one of its keys.")
    elements = _each(
        lists.flatten().cast(pa.string()), lambda cell: None if tidy(cell) == _UNLABELLED else tidy(cell)
    )
    return with_elements(lists, _named(table, column, elements, names))


def _from_literals(table: Table, column: str, cells: Column) -> pa.Array:
    """Lists as pandas writes them to CSV: `['cat', 'dog']`."""
    values, lists = pc.unique(cells), []
    for cell in values.to_pylist():
        try:
            lists.append([str(each) for each in ast.literal_eval(_with_commas(cell))])
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise table.error(
                pc.index(cells, cell).as_py(), column, 'is not a list like ["cat", "dog"]'
            ) from None
    return whole(pa.array(lists, pa.list_(pa.string())).take(pc.index_in(cells, values)))


def _with_commas(cell: str) -> str:
    """NumPy writes `['cat' 'dog']` and `[3 17]`."""
    return (
        cell.replace("' '", "','") if "'" in cell or '"' in cell else re.sub(r"(?<=\d) +", ",", cell) or "[]"
    )


def _from_indicators(table: Table, columns: list[str]) -> pa.Array:
    """Columns of 0 and 1, or of -1 and 1 as in CelebA."""
    cells = [_each(table.strings(name), lambda cell: tidy(cell.lower())) for name in columns]
    has_zeros = any("0" in distinct(each) for each in cells)
    allowed = pa.array([*_YES, *_NO, *(() if has_zeros else (_UNLABELLED,))], pa.string())
    for name, each in zip(columns, cells, strict=True):
        problem = "is not 0 or 1. Say what it stands for in `replace`"
        table.refuse(name, pc.invert(pc.is_in(each, allowed)), problem)
    has = np.stack([mask(pc.is_in(each, pa.array(_YES))) for each in cells], axis=1)
    offsets = np.concatenate([[0], np.cumsum(has.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(columns).take(np.nonzero(has)[1]))


def unify_spellings(listing: pa.Table) -> tuple[pa.Table, list[str]]:
    """Give each class of a listing its most common spelling. Also returns a note, if any had several."""
    lists = whole(listing["labels"]) if "labels" in listing.column_names else None
    counts: Counter[str] = Counter()
    for cells in (listing["label"], *([] if lists is None else [lists.flatten()])):
        counts.update(
            {each["values"]: each["counts"] for each in pc.value_counts(cells.drop_null()).to_pylist()}
        )
    spellings = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name.endswith("."), name.swapcase())):
        spellings[_spelling(name)].append(name)
    usual = {name: names[0] for names in spellings.values() for name in names[1:]}
    if not usual:
        return listing, []
    listing = with_columns(listing, label=_each(listing["label"], lambda name: usual.get(name, name)))
    if lists is not None:
        elements = _each(lists.flatten(), lambda name: usual.get(name, name))
        listing = with_columns(listing, labels=with_elements(lists, elements))
    pairs = some([f"{name!r} as {other!r}" for name, other in usual.items()], 5)
    return listing, [f"Labels that are nearly alike are one class: {pairs}. `replace` can keep them apart."]
