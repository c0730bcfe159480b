"""Tables that `sources` names with no settings: read them where their meaning is plain, and else say what is open."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.ingest.globs import absolute
from datafactory.ingest.manifests.files import files_under
from datafactory.ingest.manifests.roles import LOCATIONS, USUAL
from datafactory.ingest.split_folders import split_word
from datafactory.ingest.tables.column_types import all_match, is_list
from datafactory.ingest.tables.delimited import (
    MEDIA_SUFFIX,
    Header,
    find_header,
    find_separator,
    first_lines,
    split_line,
)
from datafactory.ingest.tables.headers import Unsettled, Wanted
from datafactory.ingest.tables.reading import read_rows
from datafactory.ingest.tables.table import Table
from datafactory.media.suffixes import JSON_SUFFIXES, PARQUET_SUFFIXES, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.urls import scheme_of

_LOCATION = re.compile(rf"^(?:https?|s3|gs|az)://|{MEDIA_SUFFIX}$")
_FILE = re.compile(r"[^\s#]\S*(/\S+|\.[A-Za-z]\w{1,4})")
_FILE_THEN_CELL = re.compile(rf'{MEDIA_SUFFIX}"?(?:\s+[^\s#]|[,;|])')
_URL_THEN_CELL = re.compile(r"\S+\s+[^\s#]")
_SAMPLE_ROWS = 1000
_FEW_CLASSES = 20
_MOST_FILES_SEARCHED = 3_000_000


def is_table(path: Path, folder: str) -> bool:
    """Whether a `.txt` file has columns, and is no list with a path, a glob or a URL on each line."""
    lines = [line for line in map(str.strip, first_lines(path)) if line and line[0] != "#"]
    for line in lines:
        if (
            not scheme_of(line)
            and not is_bucket_url(folder)
            and archives.exists(absolute(line.strip('"'), folder))
        ):
            continue
        entry = line.split(" #")[0].strip()
        is_one_name = re.search(rf'{MEDIA_SUFFIX}"?$', entry)
        if "\t" in entry or (
            not is_one_name and (_URL_THEN_CELL.match if scheme_of(line) else _FILE_THEN_CELL.search)(entry)
        ):
            return True
    return False


def lists_only_files(path: Path) -> bool:
    return all(
        _LOCATION.search(line) and "*" not in line for line in map(str.strip, first_lines(path)) if line
    )


def splits_by_name(paths: Iterable[str]) -> dict[str, str]:
    """As with folders, tables are splits when two or more are named like different ones."""
    names = {path: split_word(split_suffix(os.path.basename(path))[0]) for path in paths}
    splits = {path: name for path, name in names.items() if name}
    return splits if len(set(splits.values())) > 1 else {}


def read_bare(path: Path) -> tuple[Table, dict[str, Any]]:
    """The table, and the settings that it was found to need."""
    if path.suffix.lower() in JSON_SUFFIXES | PARQUET_SUFFIXES:
        table = read_rows(path, USUAL)
        return _name_columns(table) if set(table.others) <= {"id", "value"} else (table, {})
    header = find_header(path, Wanted({}, USUAL))
    known = Wanted({}, USUAL).locate(header.cells)
    if set(LOCATIONS) & set(known) and not any(map(_LOCATION.search, header.cells)):
        return read_rows(path, USUAL, header=header), {}
    lines = first_lines(path)
    separator = find_separator([line for line in lines if not line.startswith("# ")])
    rows = [split_line(line.strip("\n"), separator) for line in lines]
    first = next((at for at, cells in enumerate(rows) if any(map(_LOCATION.search, cells))), None)
    if first is None and not known and any(re.fullmatch(r"[\d.]+", cell) for cell in rows[header.line - 1]):
        names = ["id", *_numbered(len(rows[header.line - 1]))[1:]]
        raise Unsettled(
            f"{path} has no header line and no paths. Name its columns", header=names, path="videos/{id}.*"
        )
    if first is None:
        return read_rows(path, USUAL, header=header), {}
    # What is above the rows is passed over as a title, unless it names a file too.
    first = next(at for at, cells in enumerate(rows) if at == first or (cells and _FILE.fullmatch(cells[0])))
    if first and _could_be_header(rows[first - 1], rows[first], separator):
        return read_rows(path, USUAL, header=Header(first, separator, rows[first - 1])), {}
    rows = [cells for cells in rows[first:] if any(cells)]
    width = max(map(len, rows))
    if separator == " " and not all(
        cells[0].isdigit() for cells in rows
    ):  # Names and labels may hold spaces.
        width = 1 if all(_LOCATION.search(cells[-1]) for cells in rows) else 2
    return _name_columns(read_rows(path, {}, header=Header(first, separator, _numbered(width))))


def _numbered(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


def _could_be_header(line: list[str], row: list[str], separator: str) -> bool:
    return (
        separator != " "
        and len(line) == len(row) > 1
        and all(line[1:])
        and not line[0].startswith("#")
        and line[0][-1:] != ":"
    )


def _name_columns(table: Table) -> tuple[Table, dict[str, Any]]:
    """With no header, only a path or URL with one label or one caption beside it is plain."""
    if any(pa.types.is_nested(cells.type) for cells in table.columns.values()):
        return table, {}
    filled = [name for name in table.others if pc.any(pc.not_equal(table.strings(name), "")).as_py()]
    located = [name for name in filled if _holds_locations(table, name)]
    if not located and not table.separator:
        return table, {}
    names = {name: "url" if all_match(table.strings(name), "^https?://") else "path" for name in located[:1]}
    others = [name for name in filled if name not in names]
    if len(others) == len(located) == 1:
        cells = (cells := table.strings(others[0])).filter(pc.not_equal(cells, ""))
        words = pc.quantile(pc.count_substring(cells[:_SAMPLE_ROWS], " "))[0].as_py() + 1
        if words <= 3 and pc.count_distinct(cells).as_py() <= max(_FEW_CLASSES, len(cells) // 2):
            names[others[0]] = "label"
        elif words >= 5 and not all_match(cells, r"^[\d\s.-]*$"):
            names[others[0]] = "text"
    header = [names.get(name, name) for name in table.others[: table.others.index(filled[-1]) + 1]]
    if len(names) < len(filled) or not located:
        roles = "`label`, `start`, `end`, `split` or `group`"
        if table.separator:
            raise Unsettled(
                f"{table.path} has no header line. Name its columns, as {roles} where they are", header=header
            )
        raise Unsettled(
            f"{table.path}: its values could be labels or captions. Say `label` or `text`",
            path=located[0],
            label=others[0],
        )
    if not table.separator:
        return table, {role: name for name, role in names.items()}
    renamed = {role: table.columns[name] for name, role in names.items()}
    headings = {role: role for role in renamed}
    table = Table(
        table.path, renamed, headings, list(renamed), table.lines, table.separator, frozenset(renamed)
    )
    return table, {"header": header} | ({"text": "text"} if "text" in renamed else {})


def _holds_locations(table: Table, name: str) -> bool:
    if table.columns[name].type != pa.string():
        return False
    cells = [cell for cell in table.strings(name)[:_SAMPLE_ROWS].to_pylist() if cell]
    return 2 * sum(bool(_LOCATION.search(cell)) for cell in cells) >= max(len(cells), 1)


def where_files_are(
    table: Table, columns: Iterable[str], folder: str, suffixes: frozenset[str]
) -> tuple[str, str] | None:
    """A folder under the table's, and a template for the rest of the path, that lead to the first row's file."""
    wanted = {
        table.strings(name)[0].as_py().replace("\\", "/"): name
        for name in reversed(list(columns))
        if not pa.types.is_nested(table.columns[name].type)
    }
    for file in islice(files_under(folder, 3), _MOST_FILES_SEARCHED):
        stem, suffix = split_suffix(file)
        for text, ending in ((file, ""), (stem, ".*")) if suffix in suffixes else ():
            parts = text.split("/")
            for at in range(len(parts)):
                if name := wanted.get("/".join(parts[at:])):
                    return os.path.join(folder, *parts[:at]), f"{{{name}}}{ending}"
    return None


def location_column(table: Table) -> str | None:
    """A column that holds paths or URLs under an unusual name."""
    return next((name for name in table.others if _holds_locations(table, name)), None)


def refuse_nested_locations(table: Table) -> None:
    """Raise `Unsettled` if the paths are inside a column of lists."""
    for name, cells in table.columns.items():
        if not is_list(cells.type):
            continue
        kind, first = cells.type.value_type, cells[0].as_py() or [None]
        if pa.types.is_struct(kind) and Wanted({}, LOCATIONS).locate(kind.names):
            raise Unsettled(f"{table.path}: {name!r} holds several files in a row", explode=name)
        located = [isinstance(each, str) and bool(_LOCATION.search(each)) for each in first]
        if all(located):
            raise Unsettled(f"{table.path}: {name!r} holds several files in a row", explode=name, path=name)
        if any(located) and table.others == ["value"]:
            header = _numbered(len(first))
            header[located.index(True)] = "path"
            raise Unsettled(f"{table.path} has lists for rows. Name their cells", header=header)
