"""A table that has been read: its cells as text, numbers or times, and errors that name a line."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column, whole
from datafactory.errors import BadInput
from datafactory.ingest.tables import numerals
from datafactory.ingest.tables.column_types import all_match, blank_as_null, typed
from datafactory.ingest.tables.headers import split_unit
from datafactory.urls import redact

_CLOCK = r"^(\d{1,6}:)?[0-5]?\d:[0-5]?\d([.,]\d*)?$"
_LOCAL_NUMBER = r"^([-\x{2212}]?(0|[1-9][\d.,' \x{a0}\x{202f}\x{2019}]*|0[.,]\d+)(\d[eE][-+]\d+)?)?$"
_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Table:
    """A table's rows, without the blank ones. Wanted columns go by the names that were asked for."""

    path: Path
    columns: dict[str, pa.ChunkedArray]
    """The cells as stored: text from CSV, any type from JSON and Parquet."""
    headings: dict[str, str]
    """Each column's name as the file spells it."""
    others: list[str]
    """The columns that were not asked for, in the file's order."""
    lines: np.ndarray
    """Each row's line in a CSV file, or its number from 1 in a JSON or Parquet file."""
    separator: str | None
    untyped: frozenset[str] = frozenset()
    """The columns whose file gave them no type, so that their text may stand for numbers."""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def take(self, rows: np.ndarray) -> "Table":
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_column(self, name: str, cells: Column, *, listed: bool = True, untyped: bool = False) -> "Table":
        """Add or replace a column. Only one that is `listed` is among `others`."""
        others = self.others if listed else [each for each in self.others if each != name]
        return replace(
            self,
            columns=self.columns
            | {name: pa.chunked_array([cells]) if isinstance(cells, pa.Array) else cells},
            headings={name: name} | self.headings,
            others=[*others, name] if listed and name not in others else others,
            untyped=self.untyped | {name} if untyped else self.untyped - {name},
        )

    def refuse(self, column: str, wrong: Column | np.ndarray, problem: str) -> None:
        """Raise `error` for the first row that is `wrong`, if there is one."""
        if (row := pc.index(pa.array(wrong) if isinstance(wrong, np.ndarray) else wrong, True).as_py()) >= 0:
            raise self.error(row, column, problem)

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

    def typed(self, column: str) -> pa.ChunkedArray:
        """The column with the type that its file gives it, or else that its cells show."""
        if column not in self.untyped:
            return self.columns[column]
        cells = typed(self.columns[column])
        if cells.type != pa.string() or not all_match(cells, _LOCAL_NUMBER):
            return cells
        # Between commas, a quoted `3,17` is more often two numbers than one.
        if self.separator != "," or all_match(cells, rf"{numerals.GROUPED[',']}|^[^, ]*$"):
            with suppress(BadInput):
                values = pa.chunked_array([pa.array(self.numbers(column), from_pandas=True)])
                return values if pc.max(pc.abs(values)).as_py() < 2**53 else cells
        return cells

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
        elif (values := self._clock_times(column)) is None and (
            scale != 1 or (values := self._plain_numbers(column)) is None
        ):
            values = self._parse(column, lambda cell, mark: numerals.parse_seconds(cell, mark, scale))
        return self._filled(column, values) if required else values

    def _filled(self, column: str, values: np.ndarray) -> np.ndarray:
        if (missing := np.isnan(values)).any():
            raise self.error(int(missing.argmax()), column, "has no number. Fill it in, or remove the row")
        return values

    def _clock_times(self, column: str) -> np.ndarray | None:
        """The whole column at Arrow's speed, if every cell is a clock time or empty."""
        if self.columns[column].type != pa.string() or ":" not in (self.columns[column][0].as_py() or ""):
            return None
        cells = whole(blank_as_null(self.strings(column))).dictionary_encode()
        if not all_match(cells.dictionary, _CLOCK):
            return None
        dotted = pc.binary_join_element_wise(pc.replace_substring(cells.dictionary, ",", "."), "", ".")
        halves = pc.split_pattern(dotted, ".")
        parts = pc.split_pattern(pc.list_element(halves, 0), ":")
        numbers, ends = parts.flatten().cast(pa.int64()).to_numpy(), parts.offsets.to_numpy()[1:]
        hours = np.where(np.diff(ends, prepend=0) == 3, numbers[ends - 3], 0)
        seconds = pa.array(3600 * hours + 60 * numbers[ends - 2] + numbers[ends - 1]).cast(pa.string())
        # Read as one decimal number, 1:02.1 is exactly what 62.1 is.
        times = pc.binary_join_element_wise(seconds, pc.list_element(halves, 1), ".").cast(pa.float64())
        return times.take(cells.indices).to_numpy(zero_copy_only=False)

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
