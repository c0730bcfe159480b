"""Manifests: tables with a file or URL in each row, and optionally its label, span, split and group."""

import difflib
import math
import re
import unicodedata
from pathlib import Path

import msgspec

from datafactory.errors import BadInput
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import Table, read_table
from datafactory.ingest.urls import scheme_of

_LOCATIONS = {
    "path": ("file_path", "video_path", "image_path", "file", "file_name", "video", "image"),
    "url": ("video_url", "image_url", "link"),
    "youtube_id": ("ytid",),
}
_DETAILS = {
    "label": ("class", "label_name", "class_name", "category", "labels", "label_id", "class_id"),
    "start": ("time_start", "start_time"),
    "end": ("time_end", "end_time", "stop", "stop_time"),
    "split": ("subset",),
    "group": ("group_id",),
}
_CONTROL = re.compile(r"[\x00-\x08\n-\x1f]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


class Row(msgspec.Struct, frozen=True, gc=False):
    line: int
    source: str
    label: str | None
    start: float | None
    end: float | None
    split: str | None
    group: str | None

    def details(self) -> dict[str, str | float]:
        """What the row says about its source."""
        return {name: value for name in _DETAILS if (value := getattr(self, name)) is not None}


def read_manifest(path: Path) -> list[Row]:
    """The manifest's rows, or `BadInput` naming the first line that makes no sense."""
    table = read_table(path, {}, _LOCATIONS | _DETAILS, ragged=True)
    if not any(column in table for column in _LOCATIONS):
        raise BadInput(
            f"{path} has no `path` or `url` column. Start it with a header line such as: path,label,start,end"
        )
    _refuse_near_misses(table)
    starts, ends = _spans(table)
    splits = [split and unicodedata.normalize("NFKC", split).lower() for split in _names(table, "split")]
    labels, groups = _names(table, "label"), _names(table, "group")
    return list(map(Row, table.lines.tolist(), _sources(table), labels, starts, ends, splits, groups))


def _refuse_near_misses(table: Table) -> None:
    """Other columns are ignored, so a misspelt one would lose its labels or spans without a word."""
    absent = [column for column in _DETAILS if column not in table]
    for heading in table.others:
        if close := difflib.get_close_matches(plain(heading), absent, n=1, cutoff=0.8):
            raise BadInput(
                f"{table.path}: is the column {heading!r} meant to be `{close[0]}`? "
                "Rename it to that, or to something unlike it to have it ignored."
            )
        if plain(heading) in ("duration", "length") and "start" in table and "end" in absent:
            raise BadInput(
                f"{table.path}: {heading!r} could be the clip's or the whole video's. Add an `end` column."
            )


def _sources(table: Table) -> list[str]:
    """Each row's path, or else its URL, or else the URL of its YouTube id."""
    sources = [""] * len(table)
    for column in (column for column in _LOCATIONS if column in table):
        for row, cell in enumerate(table.text(column)):
            if sources[row] or not cell:
                continue
            if _CONTROL.search(cell):
                raise table.error(row, column, "holds a control character. Remove it")
            if column == "url" and not scheme_of(cell):
                raise table.error(row, column, "is not a URL. Start it with https://, or put it under `path`")
            if column == "youtube_id" and not scheme_of(cell):
                if not re.fullmatch(r"[\w-]{11}", cell, re.ASCII):
                    raise table.error(row, column, "is not a YouTube id, which has 11 characters. Restore it")
                cell = f"https://www.youtube.com/watch?v={cell}"
            sources[row] = cell
    if "" in sources:
        raise BadInput(
            f"{table.where(sources.index(''))}: the row has no path or URL. Fill it in, or remove it."
        )
    return sources


def _names(table: Table, column: str) -> list[str | None]:
    """Labels and the like, with one spelling for what looks the same: accents, spaces, and `3.0` for `3`."""
    if column not in table:
        return [None] * len(table)
    cells = table.text(column)
    names = {}
    for cell in dict.fromkeys(cells):
        if _CONTROL.search(cell):
            raise table.error(cells.index(cell), column, "holds a control character. Remove it")
        whole = _WHOLE_NUMBER.fullmatch(cell)
        names[cell] = whole[1] if whole else " ".join(unicodedata.normalize("NFC", cell).split()) or None
    return [names[cell] for cell in cells]


def _spans(table: Table) -> tuple[list[float | None], list[float | None]]:
    starts, ends = (
        table.seconds(column).tolist() if column in table else [math.nan] * len(table)
        for column in ("start", "end")
    )
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if start < 0 or start == math.inf:
            raise table.error(row, "start", "is outside the video. Count seconds from 0")
        if end <= 0 or end <= start:
            raise table.error(
                row, "end", "is not after the start. Correct it, or leave it empty for the whole rest"
            )
    return (
        [start if math.isfinite(start) else None for start in starts],
        [end if math.isfinite(end) else None for end in ends],
    )
