"""What the columns of an unknown table are for, going by their names and their values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datafactory.formatting import some
from datafactory.ingest.tables.headers import plain

_LABEL = re.compile(
    r"(?:label|class|category)(?:name|id|idx|index)?|labels|tags|target|species|breed|diagnosis|action"
)
_TEXT = re.compile(r"captions?|text|prompt|description|sentence")
_SPLIT = re.compile(r"split|subset")
_UNIT = "(?:time|timestamp|frame|s|secs?|seconds|ms)?"
_START = re.compile(rf"{_UNIT}(?:start|begin|onset){_UNIT}")
_END = re.compile(rf"{_UNIT}(?:end|stop|offset){_UNIT}")
_ABOUT_THE_FILE = re.compile(
    r"|unnamed\d+|index|(?:file|image|video)?(?:id|name|path|size)|file|url|link|bytes|md5|sha\d+|hash|checksum|crc\d*"
    r"|width|height|resolution|duration\w*|length|fps|(?:n|num)?frames|codec|bitrate|format|status|error"
    r"|date|created|modified|mtime"
)
_BOX = {"xmin", "ymin", "xmax", "ymax"}


class Roles(NamedTuple):
    settings: dict[str, Any]
    """Those of a table in `sources`."""
    notes: list[str]
    annotates: bool
    """Whether any column says more than how large a file is, and the like."""
    has_boxes: bool = False
    has_splits: bool = False


def column_roles(columns: Mapping[str, Sequence[str]], has_spans: bool) -> Roles:
    """`columns` are some cells of each column but the one that names the files."""
    if set(map(plain, columns)) >= _BOX:
        return Roles({}, [], True, has_boxes=True)
    own = {name: cells for name, cells in columns.items() if not _ABOUT_THE_FILE.fullmatch(plain(name))}
    annotates, settings, notes = bool(own), dict[str, Any](), []

    def take(pattern: re.Pattern[str]) -> str | None:
        names = [name for name in own if pattern.fullmatch(plain(name))]
        return min(names, key=lambda name: (plain(name) != "label", "frame" in plain(name)), default=None)

    if text := take(_TEXT):
        settings["text"] = text
    start, end, split = take(_START), take(_END), take(_SPLIT)
    if start and end and has_spans:
        settings |= {"start": start, "end": end}
        notes.append("If the files are cut already, replace `start` and `end` with `precut: true`.")
        if "frame" in plain(start):
            settings["fps"] = next((name for name in columns if plain(name) == "fps"), "FRAME_RATE")
            notes.append("The spans are in frames, so `fps` has to be their rate: a number or a column.")
    rest = [name for name in own if name not in (text, split, start, end)]
    if (label := take(_LABEL)) and _has_fractions(own[label]):
        settings["label"] = False
        notes.append(f"{label} holds fractions, so it is kept as a number and not as a class.")
    elif label and plain(label) in ("labels", "tags") and (separator := _separator(own[label])) is not None:
        settings["multi_label"] = {"column": label, "separator": separator} if separator else label
    elif label:
        settings["label"] = label
    elif len(rest) > 1 and all(set(own[name]) <= {"0", "1", "0.0", "1.0"} for name in rest):
        settings["multi_label"] = rest
    elif rest:
        notes.append(
            f"No column is named like a class. To make one of {some(rest, 8)} the class, add `label: NAME`."
        )
    return Roles(settings, notes, annotates, has_splits=split is not None)


def unnamed_roles(rows: Sequence[Sequence[str]], key: int, separator: str) -> tuple[list[str], Roles]:
    """The header and the roles for a table with no header line, whose cells at `key` name the files."""
    widths = set(map(len, rows))
    others = [[cell for at, cell in enumerate(row) if at != key] for row in rows]
    are_numbers = all(re.fullmatch(r"-?\d+", cell) for row in others for cell in row)
    if max(widths) == 1:
        return ["file"], Roles({}, [], False)
    if separator == " " and len(widths - {1}) > 1 and are_numbers:
        return ["file", "labels"], Roles({"multi_label": {"column": "labels", "separator": " "}}, [], True)
    if max(widths) > 2 and (separator != " " or are_numbers):
        header = ["file" if at == key else f"column_{at + 1}" for at in range(max(widths))]
        return header, Roles({}, ["Name its columns in `header`, and say which is the `label`."], True)
    cells = [" ".join(row) for row in others]
    is_prose = sum(len(cell.split()) for cell in cells) > 3 * len(cells) and 2 * len(set(cells)) > len(cells)
    name = "text" if is_prose else "value" if _has_fractions(cells) else "label"
    return [name, "file"] if key else ["file", name], Roles({} if name == "value" else {name: name}, [], True)


def _has_fractions(cells: Sequence[str]) -> bool:
    return any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", cell) for cell in cells)


def _separator(cells: Sequence[str]) -> str | None:
    """What is between the classes in cells that hold several: the empty text for lists, and None for one class."""
    distinct = set(cells)
    if any(cell.startswith("[") for cell in distinct):
        return ""
    for separator in ";|, ":
        lists = [[name.strip() for name in cell.split(separator)] for cell in distinct if separator in cell]
        # `golden retriever` is one class, unless `golden` or `retriever` is one too.
        if lists and (separator in ";|" or any(name in distinct for names in lists for name in names)):
            return separator
    return None
