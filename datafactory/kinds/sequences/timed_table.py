"""A modality or labels from a CSV or Parquet table: `video_id, start, end`, then values."""

from collections.abc import Collection
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.errors import BadInput
from datafactory.formats.csd.entries import Entry, Sequence, as_entry
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import Table, read_table
from datafactory.kinds.sequences.overlap import offsets_of

VIDEO_ID = {"video_id": ("video", "vid", "video_name", "id", "file", "filename")}
_TIMES = {
    "start": ("start_time", "begin", "begin_time", "onset", "interval_start", "from"),
    "end": ("end_time", "stop", "stop_time", "offset", "interval_end", "to"),
}
_REMARKS = ("remark", "comment", "note")
_NUMBER_LIKE = r"(?i)^[^\pL\d]*(\d|inf(inity)?$)"
_NO_VALUE = r"(?i)^(|nan|na|#?n/a|<na>|null|none|-)$"


def read_timed_table(path: str | Path, columns: Collection[str] = (), text: bool | None = None) -> Sequence:
    """Read a table as a sequence, for `align`. A video's rows keep the file's order.

    Args:
        columns: Those that hold the values; by default all but remarks. A Parquet column may hold vectors.
        text: Whether the values are text; by default the cells decide.
    """
    table = read_table(Path(path), VIDEO_ID | _TIMES)
    names = [_named(table, column) for column in columns] or _value_columns(table)
    if not names:
        raise BadInput(f"{path} has no values. Add a column after video_id, start and end.")
    ids = video_ids(table)
    intervals = np.stack([table.seconds(column, required=True) for column in _TIMES], axis=1)
    if all(table.columns[column].type == pa.float32() for column in _TIMES):
        intervals = intervals.astype(np.float32)  # their precision decides the tolerance
    if (bad := ~np.isfinite(intervals).all(axis=1) | (intervals[:, 1] < intervals[:, 0])).any():
        row = int(bad.argmax())
        raise table.error(
            row, "end", f"is not a time after {intervals[row, 0]}, its start in video {ids[row]}"
        )

    mask = None
    if _holds_text(table, names) if text is None else text:
        cells = np.array(
            [[normalize("NFC", cell) for cell in table.text(name)] for name in names], dtype=object
        ).T
        features, mask = (
            as_entry({"intervals": intervals, "features": cells}).features,
            (cells != "").any(axis=1),
        )
    else:
        parts = [_numbers(table, name) for name in names]
        features = np.concatenate(parts, axis=1)
        names = [
            name if part.shape[1] == 1 else f"{name}_{index}"
            for name, part in zip(names, parts, strict=True)
            for index in range(part.shape[1])
        ]

    videos = pc.unique(ids)
    codes = pc.index_in(ids, videos).to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))[1:-1])
    entries = {
        video: Entry(intervals[rows], features[rows], None if mask is None else mask[rows])
        for video, rows in sorted(zip(videos.to_pylist(), groups, strict=True))
    }
    return Sequence(entries, {"dimension names": names})


def video_ids(table: Table) -> pa.ChunkedArray:
    ids = table.strings("video_id", required=True)
    if (row := pc.index(pc.match_substring_regex(ids, r"[/\[\x00-\x1f]|^\.$"), True).as_py()) >= 0:
        raise table.error(
            row, "video_id", "cannot be a video's id. Write it without `/`, `[` and control characters"
        )
    spellings: dict[str, str] = {}
    for video in pc.unique(ids).to_pylist():
        first = spellings.setdefault(normalize("NFKC", video).casefold().rstrip(". "), video)
        if first != video and normalize("NFC", first) == normalize("NFC", video):
            ids = pc.if_else(pc.equal(ids, video), first, ids)
        elif first != video:
            problem = f"is nearly {first!r}. Spell them alike if they are one video, and further apart if not"
            raise table.error(pc.index(ids, video).as_py(), "video_id", problem)
    return ids


def _value_columns(table: Table) -> list[str]:
    """All but a column of remarks. One named so that holds numbers, as a musical `note` may, is kept."""
    remarks = [name for name in table.others if plain(name).removesuffix("s") in _REMARKS]
    remarks = [name for name in remarks if _holds_text(table, [name]) or not any(table.text(name))]
    return [name for name in table.others if name not in remarks] or table.others


def _named(table: Table, column: str) -> str:
    matches = [column] if column in table.others else [n for n in table.others if plain(n) == plain(column)]
    if len(matches) != 1:
        raise BadInput(f"{table.path} has no column {column!r}. Its values are in {', '.join(table.others)}.")
    return matches[0]


def _holds_text(table: Table, names: list[str]) -> bool:
    """A column is text when most of its cells do not start like a number, so one slip stays an error."""
    wordy = []
    for name in names:
        kind = table.columns[name].type
        if not (pa.types.is_primitive(kind) or pa.types.is_nested(kind)):
            cells = table.strings(name)
            cells = cells.take(np.arange(0, len(cells), 1 + len(cells) // 1000))
            cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _NO_VALUE)))
            if len(cells) and pc.mean(pc.match_substring_regex(cells, _NUMBER_LIKE)).as_py() < 0.5:
                wordy.append(name)
    if wordy and len(names) > 1:
        example = next((name for name in names if name not in wordy), wordy[0])
        raise BadInput(
            f"{table.path}: the column {wordy[0]!r} holds text, beside other columns of values. Say which to "
            f"use, as in {{path: FILE, columns: [{example}]}}."
        )
    return bool(wordy)


def _numbers(table: Table, name: str) -> np.ndarray:
    """A column as (rows, width), in float32 only if it is stored so."""
    cells = table.columns[name]
    if not hasattr(cells.type, "value_field"):
        return table.numbers(name).astype(np.float32 if cells.type == pa.float32() else np.float64)[:, None]
    flat = pc.list_flatten(cells)
    if not (pa.types.is_floating(flat.type) or pa.types.is_integer(flat.type)):
        raise BadInput(f"{table.path}: the column {name!r} holds {cells.type}. Store a list of numbers.")
    widths = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = widths > 0
    width = int(widths[filled.argmax()]) or 1
    if (odd := filled & (widths != width)).any():
        row = int(odd.argmax())
        video = table.columns["video_id"][row]
        raise BadInput(
            f"{table.where(row)}: {name} has {widths[row]} values in video {video}, after {width}."
        )
    values = np.full((len(table), width), np.nan, np.float32 if flat.type == pa.float32() else np.float64)
    values[filled] = flat.to_numpy().reshape(-1, width)
    return values
