"""A manifest's spans in seconds, from seconds, clock times or frames."""

import numpy as np
import pyarrow.compute as pc

from datafactory.catalog.columns import mask
from datafactory.config.sources import TableSource
from datafactory.ingest.manifests.roles import Roles
from datafactory.ingest.tables.headers import Unsettled, plain
from datafactory.ingest.tables.reshaping import no_such_column


def read_spans(roles: Roles, source: TableSource) -> tuple[np.ndarray, np.ndarray]:
    """Each row's start and end. NaN stands for the video's own. An end may be before its start."""
    table = roles.table
    starts, ends, durations = (_read(roles, role, source) for role in ("start", "end", "duration"))
    if isinstance(source.duration, float):
        durations = np.full(len(table), source.duration)
    starts = starts - source.first_frame
    if "start" in roles:
        first = f"frames from {source.first_frame}" if source.fps else "seconds from 0"
        table.refuse(
            roles.of["start"], (starts < 0) | (starts == np.inf), f"is outside the video. Count {first}"
        )
    ends = ends - source.first_frame + source.end_included
    if source.duration:
        ends = np.nan_to_num(starts) + durations
    if "fps" in roles:
        rates = table.numbers(roles.of["fps"])
        has_span = ~(np.isnan(starts) & np.isnan(ends))
        table.refuse(roles.of["fps"], has_span & ~((rates > 0) & np.isfinite(rates)), "is not a frame rate")
        starts, ends = starts / rates, ends / rates
    elif isinstance(source.fps, float):
        starts, ends = starts / source.fps, ends / source.fps
    elif source.fps and ("start" in roles or "end" in roles):
        raise no_such_column(table, source.fps, "fps")
    return starts, np.where(ends == np.inf, np.nan, ends)


def _read(roles: Roles, role: str, source: TableSource) -> np.ndarray:
    table = roles.table
    if role not in roles:
        return np.full(len(table), np.nan)
    column = roles.of[role]
    if not source.fps and "frame" in plain(column):
        raise Unsettled(
            f"{table.path}: the column {column!r} is in frames. Give their rate, or its column", fps=30
        )
    values = table.numbers(column) if source.fps else table.seconds(column)
    if (unknown := np.isnan(values)).any():
        meaning = "from the beginning" if role == "start" else "to the end"
        table.refuse(
            column,
            unknown & mask(pc.not_equal(table.strings(column), "")),
            f"is not a time. Fill it in, or leave it empty for {meaning!r}",
        )
    return values
