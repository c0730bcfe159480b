"""The one reader of CSV, TSV, JSON and Parquet tables, as people really save them."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.config.sources import TableFormat
from datafactory.errors import BadInput
from datafactory.ingest.tables.column_types import is_list, plain_type
from datafactory.ingest.tables.delimited import Header, find_header, given_header, read_body
from datafactory.ingest.tables.headers import Aliases, Wanted, plain
from datafactory.ingest.tables.json_rows import read_json
from datafactory.ingest.tables.reshaping import explode
from datafactory.ingest.tables.table import Table
from datafactory.media.suffixes import JSON_SUFFIXES, PARQUET_SUFFIXES
from datafactory.urls import redact

__all__ = ["Table", "read_rows", "read_table"]

_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # what pandas and R call their index
_TOTALS = ("total", "totals", "grandtotal")
_DETECTED = TableFormat()


def read_table(
    path: Path, required: Aliases, optional: Aliases | None = None, *, form: TableFormat = _DETECTED
) -> Table:
    """Read JSON, JSONL or Parquet, going by the suffix, or text separated by commas, semicolons, tabs or bars.

    `required` and `optional` map each wanted column to its other names, as in `{"video_id": ["video", "id"]}`.
    Case, spaces and punctuation in names do not count. Where required columns are inside a list of objects, each
    of those becomes a row. Raises `BadInput`, also when there are no rows.
    """
    wanted = Wanted(required, optional or {})
    table = _read(path, wanted, form, ragged=False)
    for name in table.others:
        kind = table.columns[name].type
        fields = kind.value_type.names if is_list(kind) and pa.types.is_struct(kind.value_type) else []
        if set(wanted.locate(fields)) & set(required) - set(wanted.locate(table.others)):
            table = explode(table, [name])
    names = {
        table.others[position]: name
        for position, name in _name_columns(str(path), table.others, wanted).items()
    }
    return Table(
        path,
        columns={name: table.columns[heading] for heading, name in names.items()},
        headings={name: heading for heading, name in names.items()},
        others=[name for name in names.values() if name not in required and name not in wanted.optional],
        lines=table.lines,
        separator=table.separator,
        untyped=frozenset(names[heading] for heading in table.untyped if heading in names),
    )


def read_rows(
    path: Path, expected: Aliases, form: TableFormat = _DETECTED, header: Header | None = None
) -> Table:
    """As `read_table`, with every column under its own heading. A row may leave off its last cells.

    `expected` columns only help to find the header, unless that is given.
    """
    return _read(path, Wanted({}, expected), form, ragged=True, header=header)


def _read(path: Path, wanted: Wanted, form: TableFormat, ragged: bool, header: Header | None = None) -> Table:
    if (suffix := path.suffix.lower()) in PARQUET_SUFFIXES | JSON_SUFFIXES:
        body = (
            _read_parquet(path)
            if suffix in PARQUET_SUFFIXES
            else read_json(path, form.records, form.header, wanted)
        )
        headings, separator = [name.strip() for name in body.column_names], None
        names = _name_columns(str(path), headings, Wanted({}, {}))
        lines = np.arange(len(body)) + 1
    else:
        if not header:
            header = (
                given_header(path, form.header, form.separator)
                if form.header
                else find_header(path, wanted, form.separator)
            )
        headings, separator, where = header.cells, header.separator, f"{path}, line {header.line}"
        names = _name_columns(where, headings, Wanted({}, {}))
        _name_columns(where, headings, wanted)
        body, lines = read_body(path, header, 0 if ragged else max(names, default=0) + 1)
        if len(filler := _filler_rows(body, headings)):
            keep = np.ones(len(body), bool)
            keep[filler] = False
            last = len(body) - len(filler)
            body, lines = body[:last] if keep[:last].all() else body.filter(keep), lines[keep]
        if not ragged:
            _refuse_unnamed_cells(path, body, lines, names)
    if not len(body):
        raise BadInput(f"{path} has {'a header and ' if separator and not form.header else ''}no rows.")
    return Table(
        path,
        columns={name: body.column(position) for position, name in names.items()},
        headings={name: name for name in names.values()},
        others=list(names.values()),
        lines=lines,
        separator=separator,
        untyped=frozenset(names.values() if separator else ()),
    )


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    try:
        with archives.open_file(path) as file:
            table = pyarrow.parquet.ParquetFile(file).read()
        return table.cast(pa.schema([(field.name, plain_type(field.type)) for field in table.schema]))
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"Cannot read {path} as Parquet: {error}") from None


def _name_columns(where: str, headings: list[str], wanted: Wanted) -> dict[int, str]:
    """Each position's name. Columns with no name of their own are left out."""
    found = wanted.locate(headings)
    if missing := [column for column in wanted.required if column not in found]:
        raise BadInput(
            f"{where}: no column is named {' or '.join(missing)}, among {redact(', '.join(headings))[:200]}. "
            f"The table needs a header with {', '.join(wanted.required)}."
        )
    renamed = {position: column for column, positions in found.items() for position in positions}
    names = {
        position: renamed.get(position, heading)
        for position, heading in enumerate(headings)
        if not _ROW_NUMBERS.fullmatch(heading)
    }
    seen = set()
    for name in names.values():
        if name in seen:
            raise BadInput(f"{where}: two columns are named {name!r}. Rename or remove one.")
        seen.add(name)
    return names


def _filler_rows(body: pa.Table, headings: list[str]) -> list[int]:
    """Blank rows, the header again where files were joined, and a spreadsheet's closing row of totals."""
    first = pc.utf8_trim_whitespace(body.column(0))
    rows = []
    for words in ([""] * len(headings), headings):
        suspects = np.flatnonzero(pc.is_in(first, pa.array([words[0], f"\ufeff{words[0]}"])).to_numpy())
        for cells, word in zip(body.columns[1:], words[1:], strict=True):
            if len(suspects):
                suspects = suspects[pc.equal(pc.utf8_trim_whitespace(cells.take(suspects)), word).to_numpy()]
        rows += suspects.tolist()
    filler = set(rows)
    last = next((row for row in range(len(body) - 1, 0, -1) if row not in filler), None)
    if last and plain(first[last].as_py()) in _TOTALS and first[last] != first[last - 1]:
        rest = "".join(cells[last].as_py() for cells in body.columns[1:])
        if not re.search(r"[^\d\s.,:eE+-]", rest):
            filler.add(last)
    return sorted(filler)


def _refuse_unnamed_cells(path: Path, body: pa.Table, lines: np.ndarray, names: dict[int, str]) -> None:
    for position in range(min(names, default=0), body.num_columns):
        if position not in names:
            row = pc.index(pc.not_equal(pc.utf8_trim_whitespace(body.column(position)), ""), True).as_py()
            if row >= 0:
                raise BadInput(
                    f"{path}, line {lines[row]}: column {position + 1} has a value and no name. "
                    "Name it in the header, or remove it."
                )
