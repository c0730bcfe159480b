"""The one reader of CSV, TSV and Parquet tables, as people really save them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.errors import BadInput
from datafactory.ingest.tables import numerals
from datafactory.ingest.tables.delimited import find_header, read_body
from datafactory.ingest.tables.headers import Aliases, Wanted, plain, split_unit
from datafactory.urls import redact

_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # what pandas and R call their index
_TOTALS = ("total", "totals", "grandtotal")
_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Table:
    """A table's rows, without the blank ones. Wanted columns go by the names that were asked for."""

    path: Path
    columns: dict[str, pa.ChunkedArray]
    """The cells as stored: text from CSV, any type from Parquet."""
    headings: dict[str, str]
    """Each column's name as the file spells it."""
    others: list[str]
    """The columns that were not asked for, in the file's order."""
    lines: np.ndarray
    """Each row's line in a CSV file, or its number from 1 in a Parquet file."""
    separator: str | None

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def where(self, row: int) -> str:
        """`labels.csv, line 12`, to begin a message with."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def error(self, row: int, column: str, problem: str) -> BadInput:
        """An error about one cell. `problem` goes on from the value: "is negative. Count from 0"."""
        cell = self.columns[column][row].as_py()
        value = "" if cell is None else redact(str(cell).strip())[:80]
        return BadInput(
            f"{self.where(row)}: {self.headings[column]} {repr(value) + ' ' if value else ''}{problem}."
        )

    def strings(self, column: str, *, required: bool = False) -> pa.ChunkedArray:
        """The column as trimmed text in Arrow, with "" for an empty cell, which `required` refuses."""
        try:
            cells = pc.utf8_trim_whitespace(self.columns[column].cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            raise BadInput(
                f"{self.path}: the column {self.headings[column]!r} holds {self.columns[column].type}. "
                "Store one number or text in each cell."
            ) from None
        if required and (row := pc.index(cells, "").as_py()) >= 0:
            raise self.error(row, column, "is empty. Fill it in, or remove the row")
        return cells

    def text(self, column: str, *, required: bool = False) -> list[str]:
        """`strings`, as a list."""
        return self.strings(column, required=required).to_pylist()

    def numbers(self, column: str, *, required: bool = False) -> np.ndarray:
        """The column as float64. Empty cells and `n/a` give NaN, which `required` refuses."""
        values = self._plain_numbers(column)
        if values is None:
            values = self._parse(column, numerals.parse_number)
        return self._filled(column, values) if required else values

    def seconds(self, column: str, *, required: bool = False) -> np.ndarray:
        """Like `numbers`, for times. It also reads `1:02.5`, and heeds a heading such as `start (ms)`."""
        unit = split_unit(self.headings[column])[1]
        if (scale := numerals.SECONDS_PER_UNIT.get(unit)) is None:
            raise BadInput(
                f"{self.path}: the column {self.headings[column]!r} is in {unit}. Give it in seconds."
            )
        if pa.types.is_duration(self.columns[column].type):
            values = self.columns[column].to_numpy() / np.timedelta64(1, "s")
        elif scale != 1 or (values := self._plain_numbers(column)) is None:
            values = self._parse(column, lambda cell, mark: numerals.parse_seconds(cell, mark, scale))
        return self._filled(column, values) if required else values

    def _filled(self, column: str, values: np.ndarray) -> np.ndarray:
        if (missing := np.isnan(values)).any():
            raise self.error(int(missing.argmax()), column, "has no number. Fill it in, or remove the row")
        return values

    def _plain_numbers(self, column: str) -> np.ndarray | None:
        """The whole column at Arrow's speed, if every cell is a simple number with the table's mark."""
        cells = self.columns[column]
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type) or cells.type == pa.bool_():
            return cells.cast(pa.float64(), safe=False).to_numpy()
        if self._decimal_mark == "." and cells.type == pa.string():
            try:
                return cells.cast(pa.float64()).to_numpy()
            except pa.ArrowInvalid:
                pass
        cells = self.strings(column)
        if self._decimal_mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if self._decimal_mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        try:
            return (
                pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells).cast(pa.float64()).to_numpy()
            )
        except pa.ArrowInvalid:
            return None

    def _parse(self, column: str, parse: Callable[[str, str | None], float]) -> np.ndarray:
        """The column by way of Python, which reads each distinct cell once."""
        cells = self.strings(column)
        distinct = pc.unique(cells)
        marks = _proven_marks(distinct) or self._table_marks
        # With no proof, a point is a decimal point, and semicolons go with decimal commas.
        mark = next(iter(marks)) if len(marks) == 1 else None
        values = np.empty(len(distinct))
        for position, cell in enumerate(distinct.to_pylist()):
            unproven = "." if "," not in cell else "," if self.separator == ";" else None
            try:
                values[position] = parse(cell, mark if marks else unproven)
            except ValueError as problem:
                raise self.error(pc.index(cells, cell).as_py(), column, str(problem)) from None
        return values[pc.index_in(cells, distinct).to_numpy()]

    @cached_property
    def _table_marks(self) -> set[str]:
        samples = [cells[:_SAMPLE_ROWS] for cells in self.columns.values() if cells.type == pa.string()]
        chunks = [chunk for sample in samples for chunk in sample.chunks]
        return _proven_marks(pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string())))

    @property
    def _decimal_mark(self) -> str | None:
        return None if len(self._table_marks) > 1 else next(iter(self._table_marks), ".")


def _proven_marks(cells: pa.Array | pa.ChunkedArray) -> set[str]:
    """The marks that some cell proves to be decimal marks, as `2,5` does and `2,500` does not."""
    return {
        mark
        for mark, pattern in numerals.FRACTION.items()
        if pc.any(
            pc.and_not(
                pc.match_substring_regex(cells, pattern),
                pc.match_substring_regex(cells, numerals.GROUPED[mark]),
            )
        ).as_py()
    }


def read_table(
    path: Path, required: Aliases, optional: Aliases | None = None, *, ragged: bool = False
) -> Table:
    """Read a `.parquet` file, or text separated by commas, semicolons, tabs or bars.

    `required` and `optional` map each wanted column to its other names, as in `{"video_id": ["video", "id"]}`.
    Case, spaces and punctuation in names do not count. With `ragged`, a row may leave off its last cells;
    otherwise that is taken for a file cut short. Raises `BadInput`, also when there are no rows.
    """
    wanted = Wanted(required, optional or {})
    if path.suffix.lower() in (".parquet", ".pq"):
        body = _read_parquet(path)
        headings, separator = [name.strip() for name in body.column_names], None
        names = _name_columns(str(path), headings, wanted)
        lines = np.arange(len(body)) + 1
    else:
        header = find_header(path, wanted)
        headings, separator = header.cells, header.separator
        names = _name_columns(f"{path}, line {header.line}", headings, wanted)
        body, lines = read_body(path, header, 0 if ragged else max(names, default=0) + 1)
        if len(filler := _filler_rows(body, headings)):
            keep = np.ones(len(body), bool)
            keep[filler] = False
            last = len(body) - len(filler)
            body, lines = body[:last] if keep[:last].all() else body.filter(keep), lines[keep]
        if not ragged:
            _refuse_unnamed_cells(path, body, lines, names)
    if not len(body):
        raise BadInput(f"{path} has a header and no rows.")
    return Table(
        path,
        columns={name: body.column(position) for position, name in names.items()},
        headings={name: headings[position] for position, name in names.items()},
        others=[
            name for name in names.values() if name not in wanted.required and name not in wanted.optional
        ],
        lines=lines,
        separator=separator,
    )


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            return file.read()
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
