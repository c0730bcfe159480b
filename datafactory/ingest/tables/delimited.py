"""Split a CSV or TSV file into cells: with Arrow when it is regular, and row by row when it is not."""

import csv
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from datafactory.errors import BadInput
from datafactory.ingest.tables.headers import Wanted
from datafactory.text import open_text

MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]


def find_header(path: Path, wanted: Wanted) -> Header:
    """The line near the top, and the separator, that give the most wanted columns."""
    with open_text(path) as file:
        lines = list(islice(file, MAX_TITLE_LINES + 1))
    best, best_score = None, (-1, False)
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise BadInput(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8").')
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [cell.strip() for cell in cells]
            found = wanted.locate(cells)
            score = (len(found), bool(found) and not cells[0].endswith(":"))  # `File:` starts a title
            if any(cells) and score > best_score:
                best, best_score = Header(number, separator, cells), score
        if best_score[0] >= max(2, len(wanted.required)) and best_score[1]:
            break
    if best is None:
        raise BadInput(f"{path} is empty. It needs a header line and a row for each item.")
    return best


def read_body(path: Path, header: Header, min_cells: int) -> tuple[pa.Table, np.ndarray]:
    """The cells below the header as text, and each row's line number. Rows may stop after `min_cells`."""
    schema = pa.schema([(str(position), pa.string()) for position in range(len(header.cells))])
    if (body := _read_regular(path, header, schema)) is not None:
        return body, np.arange(len(body)) + header.line + 1
    batches, lines = [], array("q")
    rows = _rows(path, header, min_cells)
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines.extend(line for line, _ in batch)
        batches.append(pa.record_batch(list(zip(*(cells for _, cells in batch), strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema), np.array(lines, np.int64)


def _read_regular(path: Path, header: Header, schema: pa.Schema) -> pa.Table | None:
    """The body, if every line is one whole row and no space comes before a quote."""
    line_count, last = 0, "\n"
    with open_text(path) as file:
        while block := file.read(1 << 20):
            if '"' in block and ' "' in last + block:
                return None
            line_count += block.count("\n")
            last = block[-1]
    try:
        body = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=header.line, column_names=schema.names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return body if len(body) == line_count + (last != "\n") - header.line else None


def _rows(path: Path, header: Header, min_cells: int) -> Iterator[tuple[int, list[str]]]:
    width = len(header.cells)
    line = header.line + 1
    record: list[str] = []

    def lines() -> Iterator[str]:
        with open_text(path) as file:
            for text in islice(file, header.line, None):
                record.append(text)
                yield text

    try:
        for cells in csv.reader(lines(), delimiter=header.separator, skipinitialspace=True):
            if len(record) > 1:  # a stray quote would swallow the rows after it
                list(csv.reader(record, delimiter=header.separator, skipinitialspace=True, strict=True))
            if any(map(str.strip, cells)) and record[0].strip() != "```":  # pasted from Markdown
                if len(cells) < min_cells or any(map(str.strip, cells[width:])):
                    raise BadInput(
                        f"{path}, line {line}: the row has {len(cells)} cells and the header has {width}. "
                        f"Give each column one cell, and quote a cell that holds {header.separator!r}."
                    )
                yield line, cells[:width] + [""] * (width - len(cells))
            line += len(record)
            record.clear()
    except csv.Error:
        raise BadInput(
            f"{path}, line {line}: a quote opens here and is not closed. Close or remove it."
        ) from None
