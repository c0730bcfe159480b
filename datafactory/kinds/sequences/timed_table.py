"""A modality or labels from a table: `video_id, start, end`, then values."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.annotations import PREFIX
from datafactory.catalog.classes import FixedClasses
from datafactory.catalog.columns import whole
from datafactory.config.sequences import SequenceFile
from datafactory.errors import BadInput
from datafactory.formats.csd.entries import Entry, Sequence, as_entry
from datafactory.ingest.manifests.roles import publishable
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import Table, read_table
from datafactory.ingest.tables.reshaping import select
from datafactory.kinds.sequences.overlap import offsets_of

VIDEO_ID = {"video_id": ("video", "vid", "video_name", "id", "file", "filename")}
_TIMES = {
    "start": ("start_time", "begin", "begin_time", "onset", "interval_start", "from"),
    "end": ("end_time", "stop", "stop_time", "offset", "interval_end", "to"),
}
_REMARKS = ("remark", "comment", "note")
_NUMBER_LIKE = r"(?i)^[^\pL\d]*(\d|inf(inity)?$)"
_NO_VALUE = r"(?i)^(|nan|na|#?n/a|<na>|null|none|-)$"
_LABEL = ("label", "labels")
_ELEMENT = re.compile(r"\[\d+\]$")


def read_timed_table(
    path: str | Path, columns: Collection[str] = (), text: bool | None = None, **settings: Any
) -> Sequence:
    """Read a table as a sequence, for `align`. A video's rows keep the file's order.

    Args:
        columns: Those that hold the values; by default all but remarks. A Parquet column may hold vectors.
        text: Whether the values are text; by default the cells decide.
        settings: `header`, `separator`, `records`, `video_id`, `start` and `end`, as in the config.
    """
    table = TimedTable(SequenceFile(path=str(path), columns=tuple(columns), text=text, **settings))
    return table.sequence(table.value_columns())


class TimedTable:
    """A table whose rows each have a video and a stretch of time."""

    def __init__(self, file: SequenceFile) -> None:
        mapped = {role: name for role in (*VIDEO_ID, *_TIMES) if (name := getattr(file, role))}
        usual = {role: names for role, names in (VIDEO_ID | _TIMES).items() if role not in mapped}
        table = read_table(
            Path(file.path), {_ELEMENT.sub("", name): () for name in mapped.values()} | usual, form=file
        )
        keys = {role: role for role in usual}
        for role, name in mapped.items():
            if not (found := select(table, name)):
                raise BadInput(f"{file.path} has no {name}, which `{role}` names.")
            table, keys[role] = found
        self._file, self._table, self._times = file, table, [keys[role] for role in _TIMES]
        self._ids = video_ids(table, keys["video_id"])

    def value_columns(self) -> list[str]:
        """Those that the config names, or else all but remarks. A `note` that holds numbers is no remark."""
        table = self._table
        if self._file.columns:
            return [_named(table, column) for column in self._file.columns]
        if not table.others:
            raise BadInput(f"{table.path} has no values. Add a column after video_id, start and end.")
        remarks = [name for name in table.others if plain(name).removesuffix("s") in _REMARKS]
        remarks = [name for name in remarks if _is_wordy(table, name) or not any(table.text(name))]
        return [name for name in table.others if name not in remarks] or table.others

    def label_columns(self, has_classes: bool) -> list[str]:
        """As `value_columns`, but a column named `label` is the only one where they cannot be one vector."""
        names = self.value_columns()
        named = [name for name in names if plain(name) in _LABEL]
        is_vector = not has_classes and not any(_is_wordy(self._table, name) for name in names)
        is_open = not self._file.columns and (has_classes or self._file.text is None)
        return named if is_open and not is_vector and len(named) == 1 else names

    def sequence(self, names: list[str], classes: FixedClasses | None = None) -> Sequence:
        """With these columns as the values. With `classes` they are text, and stand for those classes."""
        table, intervals, mask = self._table, self._intervals(), None
        if classes and len(names) > 1:
            raise BadInput(_which_column(table, "`classes` is for one column of labels", names[0]))
        if classes or (self._holds_text(names) if self._file.text is None else self._file.text):
            words = [[normalize("NFC", cell) for cell in table.text(name)] for name in names]
            if classes:
                known = {
                    word: classes.name_of(word) or ("" if word == "-1" else word) for word in set(words[0])
                }
                words = [[known[word] for word in words[0]]]
            cells = np.array(words, dtype=object).T
            features = as_entry({"intervals": intervals, "features": cells}).features
            mask = (cells != "").any(axis=1)
        else:
            parts = [_numbers(table, name, self._ids) for name in names]
            features = np.concatenate(parts, axis=1)
            names = [
                name if part.shape[1] == 1 else f"{name}_{index}"
                for name, part in zip(names, parts, strict=True)
                for index in range(part.shape[1])
            ]
        entries = {
            video: Entry(intervals[rows], features[rows], None if mask is None else mask[rows])
            for video, rows in sorted(self._rows.items())
        }
        return Sequence(entries, {"dimension names": names})

    def annotations(self, labels: Collection[str], videos: Collection[str]) -> pa.Table | None:
        """The segments of these videos by their `id`, each with its columns besides `labels`, if there are any."""
        if not (names := [name for name in self._table.others if name not in labels]):
            return None
        ids = pa.array(
            [f"{video}[{k}]" for video in videos for k in range(len(self._rows[video]))], pa.string()
        )
        rows = np.concatenate([np.zeros(0, np.intp), *map(self._rows.get, videos)])
        kept = {PREFIX + name: publishable(whole(self._table.typed(name).take(rows))) for name in names}
        return pa.table({"id": ids} | kept)

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        videos = pc.unique(self._ids)
        codes = pc.index_in(self._ids, videos).to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))[1:-1])
        return dict(zip(videos.to_pylist(), groups, strict=True))

    def _intervals(self) -> np.ndarray:
        table = self._table
        intervals = np.stack([table.seconds(column, required=True) for column in self._times], axis=1)
        if all(table.columns[column].type == pa.float32() for column in self._times):
            intervals = intervals.astype(np.float32)  # their precision decides the tolerance
        if (bad := ~np.isfinite(intervals).all(axis=1) | (intervals[:, 1] < intervals[:, 0])).any():
            row = int(bad.argmax())
            problem = f"is not a time after {intervals[row, 0]}, its start in video {self._ids[row]}"
            raise table.error(row, self._times[1], problem)
        return intervals

    def _holds_text(self, names: list[str]) -> bool:
        wordy = [name for name in names if _is_wordy(self._table, name)]
        if wordy and len(names) > 1:
            example = next((name for name in names if name not in wordy), wordy[0])
            doubt = f"the column {wordy[0]!r} holds text, beside other columns of values"
            raise BadInput(_which_column(self._table, doubt, example))
        return bool(wordy)


def video_ids(table: Table, column: str = "video_id") -> pa.ChunkedArray:
    ids = table.strings(column, required=True)
    if (row := pc.index(pc.match_substring_regex(ids, r"[/\[\x00-\x1f]|^\.$"), True).as_py()) >= 0:
        raise table.error(
            row, column, "cannot be a video's id. Write it without `/`, `[` and control characters"
        )
    spellings: dict[str, str] = {}
    for video in pc.unique(ids).to_pylist():
        first = spellings.setdefault(normalize("NFKC", video).casefold().rstrip(". "), video)
        if first != video and normalize("NFC", first) == normalize("NFC", video):
            ids = pc.if_else(pc.equal(ids, video), first, ids)
        elif first != video:
            problem = f"is nearly {first!r}. Spell them alike if they are one video, and further apart if not"
            raise table.error(pc.index(ids, video).as_py(), column, problem)
    return ids


def _named(table: Table, column: str) -> str:
    matches = [column] if column in table.others else [n for n in table.others if plain(n) == plain(column)]
    if len(matches) != 1:
        raise BadInput(f"{table.path} has no column {column!r}. Its values are in {', '.join(table.others)}.")
    return matches[0]


def _which_column(table: Table, doubt: str, example: str) -> str:
    return f"{table.path}: {doubt}. Say which to use, as in {{path: FILE, columns: [{example}]}}."


def _is_wordy(table: Table, name: str) -> bool:
    """A column is text when most of its cells do not start like a number, so one slip stays an error."""
    kind = table.columns[name].type
    if pa.types.is_primitive(kind) or pa.types.is_nested(kind):
        return False
    cells = table.strings(name)
    cells = cells.take(np.arange(0, len(cells), 1 + len(cells) // 1000))
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _NO_VALUE)))
    return len(cells) > 0 and pc.mean(pc.match_substring_regex(cells, _NUMBER_LIKE)).as_py() < 0.5


def _numbers(table: Table, name: str, ids: pa.ChunkedArray) -> np.ndarray:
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
        raise BadInput(
            f"{table.where(row)}: {name} has {widths[row]} values in video {ids[row]}, after {width}."
        )
    values = np.full((len(table), width), np.nan, np.float32 if flat.type == pa.float32() else np.float64)
    values[filled] = flat.to_numpy().reshape(-1, width)
    return values
