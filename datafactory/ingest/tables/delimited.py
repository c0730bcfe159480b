"""Split a CSV, TSV or text file into cells: with Arrow when it is regular, and row by row when it is not."""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from datafactory import archives
from datafactory.errors import BadInput
from datafactory.ingest.tables.headers import Wanted
from datafactory.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from datafactory.text import open_text

MAX_TITLE_LINES = 50
MEDIA_SUFFIX = rf"\.(?i:{'|'.join(sorted(suffix[1:] for suffix in VIDEO_SUFFIXES | IMAGE_SUFFIXES))})"
"""A pattern, for Python and for Arrow."""
_SEPARATORS = ",;\t|"
_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Header:
    line: int
    """The last line before the rows, or 0."""
    separator: str
    cells: list[str]


def first_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        lines = list(islice(file, MAX_TITLE_LINES + 1))
    if any("\0" in line for line in lines[:1]):
        raise BadInput(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8").')
    return lines


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line on its own."""
    if separator == "\t":
        return [cell.strip().strip('"') for cell in line.split("\t")]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def find_header(path: Path, wanted: Wanted, separator: str | None = None) -> Header:
    """The line near the top, and the separator, that give the most wanted columns."""
    lines = first_lines(path)
    best, best_score = None, (-1, False)
    for number, line in enumerate(lines, 1):
        for each in sorted(separator or _SEPARATORS, key=line.count, reverse=True):
            cells = split_line(line.removeprefix("# "), each)
            found = wanted.locate(cells)
            score = (len(found), bool(found) and not cells[0].endswith(":"))  # `File:` starts a title
            if any(cells) and score > best_score:
                best, best_score = Header(number, each, cells), score
        if best_score[0] >= max(2, len(wanted.required)) and best_score[1]:
            break
    if best is None:
        raise BadInput(f"{path} is empty. It needs a header line and a row for each item.")
    if not best_score[0] and len(best.cells) == 1 and len(wanted.locate(words := best.cells[0].split())) > 1:
        return Header(best.line, separator or " ", words)
    return best


def given_header(path: Path, names: Sequence[str], separator: str | None = None) -> Header:
    """For a file with no header line. Comments at its top are passed over."""
    lines = first_lines(path)
    skipped = len(
        list(takewhile(lambda line: line.startswith(("# ", "sep=", "```")) or not line.strip(), lines))
    )
    return Header(skipped, separator or find_separator(lines[skipped:], len(names)), list(names))


def find_separator(lines: Sequence[str], width: int | None = None) -> str:
    """The separator that splits the most lines into `width` cells, or else into any one number of cells."""
    lines = [line for line in lines if line.strip()]

    def score(separator: str) -> tuple[int, int]:
        widths = [each for line in lines if (each := len(split_line(line, separator))) > 1]
        return widths.count(width) if width else max(map(widths.count, widths), default=0), len(widths)

    best = max("\t,;|", key=score)
    split_lines = score(best)[1]
    if width == 1 or (best == "\t" and 2 * split_lines > len(lines)):
        return best
    spaced = sum(bool(re.search(rf'{MEDIA_SUFFIX}"? +[^\s,;|]', line)) for line in lines)
    return (
        " " if 2 * spaced > len(lines) or (2 * split_lines < len(lines) and split_lines <= spaced) else best
    )


def read_body(path: Path, header: Header, min_cells: int) -> tuple[pa.Table, np.ndarray]:
    """The cells below the header as text, and each row's line number. Rows may stop after `min_cells`."""
    schema = pa.schema([(str(position), pa.string()) for position in range(len(header.cells))])
    if header.separator == " ":
        return _read_spaced(path, header, schema)
    has_quoting = header.separator != "\t" or _quotes_cells(path, header)
    if (body := _read_regular(path, header, schema, has_quoting)) is not None:
        return body, np.arange(len(body)) + header.line + 1
    batches, lines = [], array("q")
    rows = _rows(path, header, min_cells, has_quoting)
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines.extend(line for line, _ in batch)
        batches.append(pa.record_batch(list(zip(*(cells for _, cells in batch), strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema), np.array(lines, np.int64)


def _read_spaced(path: Path, header: Header, schema: pa.Schema) -> tuple[pa.Table, np.ndarray]:
    """The last column takes the rest of its line. A first column of file names may hold spaces too."""
    with open_text(path) as file:
        lines = pc.split_pattern(pa.array([file.read()], pa.large_string()), "\n").values[header.line :]
    lines = pc.utf8_trim_whitespace(lines).cast(pa.string())
    while len(lines) and lines[-1].as_py() in ("", "```"):
        lines = lines[:-1]
    sample, width = lines[:_BATCH_ROWS], len(schema)
    is_numbered = pc.all(pc.match_substring_regex(sample, r"^(\d+\s|$)")).as_py()  # as in `7 a.mp4 walking`
    has_file = pc.any(pc.match_substring_regex(sample, rf"^\S+{MEDIA_SUFFIX}$|{MEDIA_SUFFIX}\s")).as_py()
    file_first = bool(width > 1 and has_file and not is_numbered)
    plain = r'^[^\s"]+' + MEDIA_SUFFIX * file_first + r'( [^\s"]+)' * (width - 1) + "$"
    if pc.all(pc.match_substring_regex(lines, plain)).as_py():  # splitting is several times quicker
        parts = pc.split_pattern(lines, " ")
        columns = [pc.list_element(parts, position) for position in range(width)]
    else:
        cells = [r'"[^"]*"|\S+'] * (width - 1) + [".*"]
        if file_first:
            cells[0] = rf'"[^"]*"|.+?{MEDIA_SUFFIX}|\S+'
        first, *others = (f"(?P<c{position}>{cell})" for position, cell in enumerate(cells))
        pattern = f"^{first}" + "".join(rf"(?:\s+{cell})?" for cell in others) + "$"
        columns = [
            pc.replace_substring_regex(column.fill_null(""), r'^"([^"]*)"$', r"\1")
            for column in pc.extract_regex(lines, pattern).flatten()
        ]
    return pa.table(columns, schema=schema), np.arange(len(lines)) + header.line + 1


def _quotes_cells(path: Path, header: Header) -> bool:
    """Whether a quote at the start of a cell wraps it. In many tab-separated files it is just a character."""
    with open_text(path) as file:
        for line in islice(file, header.line, None):
            if '"' in line:
                is_whole_row = line.count("\t") >= len(header.cells) - 1
                rest = re.sub(r'(?<![^\t]) *"(?:[^"]|"")*" *(?![^\t\n])', "", line)
                if opened := re.search(r'(?<![^\t]) *"(?:[^"]|"")*("?)', rest):
                    # A quote that is still open at the end of the line wraps a cell of several lines.
                    return not opened[1] and not (is_whole_row and "\t" in opened[0]) and _is_closed(file)
    return True


def _is_closed(lines: Iterator[str]) -> bool:
    """Whether the quoted cell that these lines go on with ends as it should."""
    closing = next((rest for line in lines if '"' in (rest := line.replace('""', ""))), None)
    return closing is not None and closing.partition('"')[2][:1] in ("", "\t", "\n")


def _read_regular(path: Path, header: Header, schema: pa.Schema, has_quoting: bool) -> pa.Table | None:
    """The body, if every line is one whole row and no space comes before a cell's opening quote."""
    line_count, last = 0, "\n"
    spaced_quote = re.compile(rf'[\n{re.escape(header.separator)}] +"')
    with open_text(path) as file:
        while block := file.read(1 << 20):
            if has_quoting and '"' in block and ' "' in last + block and spaced_quote.search(last + block):
                return None
            line_count += block.count("\n")
            last = block[-64:]
    try:
        with archives.open_file(path) as file:
            body = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(skip_rows=header.line, column_names=schema.names, block_size=1 << 22),
                pyarrow.csv.ParseOptions(
                    delimiter=header.separator, quote_char=has_quoting and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
    except pa.ArrowInvalid:
        return None
    return body if len(body) == line_count + (last[-1] != "\n") - header.line else None


def _rows(path: Path, header: Header, min_cells: int, has_quoting: bool) -> Iterator[tuple[int, list[str]]]:
    width = len(header.cells)
    line = header.line + 1
    record: list[str] = []

    def lines() -> Iterator[str]:
        with open_text(path) as file:
            for text in islice(file, header.line, None):
                record.append(text)
                yield text

    try:
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
        for cells in csv.reader(lines(), delimiter=header.separator, skipinitialspace=True, quoting=quoting):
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
