"""Columns of a table with no settings that would be kept as plain data, and may mean more."""

import difflib
import re
from typing import Any

import pyarrow as pa

from datafactory.ingest.manifests.roles import DETAILS, SPAN, USUAL, Roles
from datafactory.ingest.tables.column_types import all_match, is_list
from datafactory.ingest.tables.headers import Unsettled, Wanted, plain
from datafactory.ingest.tables.table import Table

_TIME_WORDS = {"start": {"start", "begin", "onset"}, "end": {"end", "stop", "finish"}}
_TIME_NAMES = {"start": {"from", "t0", "tstart"}, "end": {"to", "t1", "tend", "offset"}}
_SPAN_WORDS = {"segment", "segments", "timestamp", "timestamps", "span", "spans", "interval", "intervals"}
_TWO_TIMES = r"\W*(?P<start>\d[\d.:]*)[-, ]+(?P<end>\d[\d.:]*)\W*"
_TIME = r"^\s*(\d[\d.,:]*\s*(s|ms)?)?\s*$"
_SAMPLE_ROWS = 1000


def refuse_doubts(roles: Roles, has_spans: bool) -> None:
    """Raise `Unsettled` for a column that would be kept as plain data, and may be a label, a span or a split."""
    table = roles.table
    for name in roles.unused:
        kind = table.columns[name].type
        fields = kind.value_type.names if is_list(kind) and pa.types.is_struct(kind.value_type) else []
        if {"label", "start"} & set(Wanted({}, USUAL).locate(fields)) or _SPAN_WORDS & set(fields):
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
                for cell in table.strings(name)[:_SAMPLE_ROWS].to_pylist()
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
        may_be_span = words & _SPAN_WORDS and not any(role in roles for role in SPAN)
        if may_be_span and is_list(kind):
            settings |= ({"explode": name} if is_list(kind.value_type) else {}) | _ends(name)
        elif may_be_span and kind == pa.string() and re.fullmatch(_TWO_TIMES, table.strings(name)[0].as_py()):
            settings["extract"] = {name: _TWO_TIMES}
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
        if any("frame" in plain(settings.get(role, "")) for role in SPAN):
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
