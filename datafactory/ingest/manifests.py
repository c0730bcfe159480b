"""Manifests: tables with a file or URL in each row, and optionally its label, span, split and group."""

import difflib
import re
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.errors import BadInput
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import Table, read_table
from datafactory.urls import SCHEME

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
_CONTROL = r"[\x00-\x08\n-\x1f]"
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def read_manifest(path: Path) -> pa.Table:
    """The manifest's `line, source, label, start, end, split, group`, or `BadInput` naming a bad line."""
    table = read_table(path, {}, _LOCATIONS | _DETAILS, ragged=True)
    if not any(column in table for column in _LOCATIONS):
        raise BadInput(
            f"{path} has no `path` or `url` column. Start it with a header line such as: path,label,start,end"
        )
    _refuse_near_misses(table)
    starts, ends = _spans(table)
    return pa.table(
        {
            "line": table.lines,
            "source": _sources(table),
            "label": _names(table, "label"),
            "start": starts,
            "end": ends,
            "split": _names(table, "split"),
            "group": _names(table, "group"),
        }
    )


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


def _refuse(table: Table, column: str, wrong: pa.Array | pa.ChunkedArray, problem: str) -> None:
    if (row := pc.index(wrong, True).as_py()) >= 0:
        raise table.error(row, column, problem)


def _refuse_controls(table: Table, column: str, cells: pa.ChunkedArray) -> None:
    _refuse(table, column, pc.match_substring_regex(cells, _CONTROL), "holds a control character. Remove it")


def _sources(table: Table) -> pa.ChunkedArray:
    """Each row's path, or else its URL, or else the URL of its YouTube id."""
    sources = None
    for column in (column for column in _LOCATIONS if column in table):
        cells = table.strings(column)
        unused = pc.equal(cells, "") if sources is None else pc.or_(pc.equal(cells, ""), sources.is_valid())
        cells = pc.if_else(unused, None, cells)
        _refuse_controls(table, column, cells)
        if column != "path":
            is_url = pc.match_substring_regex(cells, f"^{SCHEME.pattern}", ignore_case=True)
        if column == "url":
            _refuse(
                table,
                column,
                pc.invert(is_url),
                "is not a URL. Start it with https://, or put it under `path`",
            )
        if column == "youtube_id":
            usable = pc.or_(is_url, pc.match_substring_regex(cells, r"^[\w-]{11}$"))
            _refuse(
                table, column, pc.invert(usable), "is not a YouTube id, which has 11 characters. Restore it"
            )
            pages = pc.binary_join_element_wise("https://www.youtube.com/watch?v=", cells, "")
            cells = pc.if_else(is_url, cells, pages)
        sources = cells if sources is None else pc.coalesce(sources, cells)
    assert sources is not None
    if sources.null_count:
        row = pc.index(sources.is_null(), True).as_py()
        raise BadInput(f"{table.where(row)}: the row has no path or URL. Fill it in, or remove it.")
    return sources


def _names(table: Table, column: str) -> pa.Array | pa.ChunkedArray:
    """Labels and the like, with one spelling for what looks the same: accents, spaces, and `3.0` for `3`."""
    if column not in table:
        return pa.nulls(len(table), pa.string())
    cells = table.strings(column)
    _refuse_controls(table, column, cells)
    distinct, names = pc.unique(cells), []
    for cell in distinct.to_pylist():
        whole = _WHOLE_NUMBER.fullmatch(cell)
        name = whole[1] if whole else " ".join(unicodedata.normalize("NFC", cell).split())
        names.append((unicodedata.normalize("NFKC", name).lower() if column == "split" else name) or None)
    return pa.array(names, pa.string()).take(pc.index_in(cells, distinct))


def _spans(table: Table) -> tuple[pa.Array, pa.Array]:
    starts, ends = (
        table.seconds(column) if column in table else np.full(len(table), np.nan)
        for column in ("start", "end")
    )
    _refuse(
        table,
        "start",
        pa.array((starts < 0) | (starts == np.inf)),
        "is outside the video. Count seconds from 0",
    )
    _refuse(
        table,
        "end",
        pa.array((ends <= 0) | (ends <= starts)),
        "is not after the start. Correct it, or leave it empty for the whole rest",
    )
    return pa.array(starts, mask=~np.isfinite(starts)), pa.array(ends, mask=~np.isfinite(ends))
