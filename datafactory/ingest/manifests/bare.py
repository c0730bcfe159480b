"""Tables that `sources` names with no settings: read them where their meaning is plain, and else say what is open."""

import difflib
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
from datafactory.ingest.manifests.roles import DETAILS, LOCATIONS, SPAN, Roles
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
from datafactory.ingest.tables.headers import Unsettled, Wanted, plain
from datafactory.ingest.tables.reading import read_rows
from datafactory.ingest.tables.table import Table
from datafactory.media.suffixes import JSON_SUFFIXES, PARQUET_SUFFIXES, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.urls import scheme_of

_USUAL = LOCATIONS | SPAN | DETAILS
_LOCATION = re.compile(rf"^(?:https?|s3|gs|az)://|{MEDIA_SUFFIX}$")
_FILE = re.compile(r"[^\s#]\S*(/\S+|\.[A-Za-z]\w{1,4})")
_FILE_THEN_CELL = re.compile(rf'{MEDIA_SUFFIX}"?(?:\s+[^\s#]|[,;|])')
_URL_THEN_CELL = re.compile(r"\S+\s+[^\s#]")
_TIME_WORDS = {"start": {"start", "begin", "onset"}, "end": {"end", "stop", "finish"}}
_TIME_NAMES = {"start": {"from", "t0", "tstart"}, "end": {"to", "t1", "tend", "offset"}}
_SPAN_WORDS = {"segment", "segments", "timestamp", "timestamps", "span", "spans", "interval", "intervals"}
_TIME = r"^\s*(\d[\d.,:]*\s*(s|ms)?)?\s*$"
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
        table = read_rows(path, _USUAL)
        return _name_columns(table) if set(table.others) <= {"id", "value"} else (table, {})
    header, lines = find_header(path, Wanted({}, _USUAL)), first_lines(path)
    separator = find_separator([line for line in lines if not line.startswith("# ")])
    rows = [split_line(line.strip("\n"), separator) for line in lines]
    first = next((at for at, cells in enumerate(rows) if any(map(_LOCATION.search, cells))), None)
    if first:  # What is above the rows is passed over as a title, unless it names a file too.
        first = next(
            at for at, cells in enumerate(rows) if at == first or (cells and _FILE.fullmatch(cells[0]))
        )
    names_location = set(LOCATIONS) & set(Wanted({}, _USUAL).locate(header.cells))
    if first is not None and names_location and header.line <= first:
        return read_rows(path, _USUAL), {}
    if first is None or (first and _could_be_header(rows[first - 1], rows[first], separator)):
        if (
            first is None
            and not names_location
            and any(re.fullmatch(r"[\d.]+", cell) for cell in header.cells)
        ):
            names = ["id", *(f"column{number}" for number in range(2, len(header.cells) + 1))]
            raise Unsettled(
                f"{path} has no header line and no paths. Name its columns",
                header=names,
                path="videos/{id}.*",
            )
        return read_rows(path, _USUAL), {}
    width = max(len(cells) for cells in rows[first:])
    if separator == " ":
        width = 1 if all(_LOCATION.search(cells[-1]) for cells in rows[first:] if any(cells)) else 2
    cells = [f"column{number}" for number in range(1, width + 1)]
    return _name_columns(read_rows(path, {}, header=Header(first, separator, cells)))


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
    header = [names.get(name, name) for name in table.others if name in filled or name < max(filled)]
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
    return 2 * sum(bool(_LOCATION.search(cell)) for cell in cells) > len(cells)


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


def refuse_doubts(roles: Roles, has_spans: bool) -> None:
    """Raise `Unsettled` for a column that would be kept as plain data, and may be a label, a span or a split."""
    table = roles.table
    for name in roles.unused:
        kind = table.columns[name].type
        fields = kind.value_type.names if is_list(kind) and pa.types.is_struct(kind.value_type) else []
        if {"label", "start"} & set(Wanted({}, _USUAL).locate(fields)) or _SPAN_WORDS & set(fields):
            pair = next((field for field in fields if field in _SPAN_WORDS), None)
            raise Unsettled(
                f"{table.path}: {name!r} holds several segments in a row", explode=name, **_ends(pair)
            )
        if close := _misspelt(name, roles, has_spans):
            raise Unsettled(
                f"{table.path}: is the column {name!r} meant to be `{close}`? If not, write `{close}: false`. If so",
                **{close: name},
            )
        flag = re.fullmatch(r"is(train|val|test)(ing|id|idation)?(image|img)?", plain(name))
        if flag and "split" not in roles and not pa.types.is_nested(kind):
            other = "val" if flag[1] == "train" else "train"
            values = {
                cell: flag[1] if cell.lower() in ("1", "true", "yes") else other
                for cell in table.text(name)[:_SAMPLE_ROWS]
                if cell
            }
            raise Unsettled(
                f"{table.path}: {name!r} seems to give the splits. Name them",
                split=name,
                replace={name: values},
            )
    if has_spans:
        _refuse_unclear_spans(roles)


def _ends(pair: str | None) -> dict[str, str]:
    return {"start": f"{pair}[0]", "end": f"{pair}[1]"} if pair else {}


def _misspelt(name: str, roles: Roles, has_spans: bool) -> str | None:
    absent = [role for role in (*DETAILS, *(SPAN if has_spans else ())) if role not in roles]
    close = difflib.get_close_matches(plain(name), absent, n=1, cutoff=0.8)
    if not close or (close[0] == "label" and roles.multi_label):
        return None
    # Words such as `stars` and `bend` are close too, so it takes swapped letters or the span's other end.
    is_likely = (
        close[0] not in SPAN or sorted(plain(name)) == sorted(close[0]) or any(role in roles for role in SPAN)
    )
    return close[0] if is_likely else None


def _refuse_unclear_spans(roles: Roles) -> None:
    table, settings = roles.table, dict[str, Any]()
    for name in roles.unused:
        words = set(re.findall(r"[a-z]+\d?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        kind = table.columns[name].type
        if is_list(kind) and words & _SPAN_WORDS and not any(role in roles for role in SPAN):
            settings |= ({"explode": name} if is_list(kind.value_type) else {}) | _ends(name)
        elif _holds_times(table, name):
            for role in (role for role in SPAN if role not in roles):
                if words & _TIME_WORDS[role] or plain(name) in _TIME_NAMES[role]:
                    settings.setdefault(role, name)
            if plain(name) in ("duration", "length") and "start" in roles and "end" not in roles:
                raise Unsettled(
                    f"{table.path}: {name!r} could be the clip's or the whole video's. If the video's, write "
                    "`end: false`. If the clip's",
                    duration=name,
                )
    if settings:
        if any("frame" in plain(name) for name in settings.values()):
            settings["fps"] = 30
        raise Unsettled(
            f"{table.path} seems to hold spans. If the files are whole clips, write `precut: true`. Otherwise "
            f"name the columns{', and give their frame rate' if 'fps' in settings else ''}",
            **settings,
        )
    if "start" in roles and "path" in roles and _named_after_start(roles):
        raise Unsettled(
            f"{table.path}: the files are named after their starts, as clips that were cut already are. If they "
            f"are whole videos, write `start: {roles.of['start']}`. Otherwise",
            precut=True,
        )


def _holds_times(table: Table, name: str) -> bool:
    if not pa.types.is_primitive(kind := table.columns[name].type) and kind != pa.string():
        return False
    cells = table.strings(name)[:_SAMPLE_ROWS]
    return any(cells.to_pylist()) and all_match(cells, _TIME)


def _named_after_start(roles: Roles) -> bool:
    """As in `abc_000417_000427.mp4`. A few small numbers would match by chance."""
    paths, starts = (
        roles.table.strings(roles.of[role])[:_SAMPLE_ROWS].to_pylist() for role in ("path", "start")
    )
    starts = [re.sub(r"\.0*$", "", start) for start in starts]
    return max(map(len, starts)) > 1 and all(
        start.isdigit() and re.search(rf"[_-]0*{start}[_.-][^/]*$", path)
        for path, start in zip(paths, starts, strict=True)
    )
