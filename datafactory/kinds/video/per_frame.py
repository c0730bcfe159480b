"""What workers make to go with the stored frames: rows of a table beside the video, and sound.

Each result is an Arrow file in the cache, with a row for each selected frame.
"""

import re
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from datafactory import archives
from datafactory.errors import BadInput
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import read_table
from datafactory.kinds.video.survey import Cut
from datafactory.media.video.audio import has_audio, read_audio
from datafactory.media.video.index import VideoIndex
from datafactory.storage.blobs import Blob, Blobs

VERSION = 1
SECONDS, AUDIO = "seconds", "audio"

_CLOCKS = {
    "time": ("seconds", "timestamp", "t", "time_stamp"),
    "frame": ("frame_index", "frame_idx", "frame_number", "frame_id"),
}
_OURS = ("episode_idx", "step_idx", SECONDS)
_PART_OF_VECTOR = re.compile(r"(.*?[^\W\d_])[ _.\[]*(\d+)\]?")
_MOST_MISSED_ROWS = 3


class PerFrame(msgspec.Struct, frozen=True, array_like=True, gc=False):
    blob: Blob
    widths: dict[str, int]
    """Of each column of numbers. For sound, empty if the video has none."""

    @property
    def blobs(self) -> tuple[Blob]:
        return (self.blob,)


def sound(job: tuple[str, bytes, Cut, int, int, int], blobs: Blobs) -> PerFrame:
    """For some of the selected frames, the sound from each until the next, as mono int16."""
    path, encoded, cut, first, stop, rate = job
    index = VideoIndex.from_bytes(encoded)
    seconds = index.seconds[cut.positions(index)]
    last_step = np.median(np.diff(seconds)) if len(seconds) > 1 else 1 / (index.rate or cut.fps)
    edges = np.rint(np.append(seconds, seconds[-1] + last_step)[first : stop + 1] * rate).astype(np.int64)
    samples, is_heard = np.zeros(edges[-1] - edges[0], np.int16), has_audio(path)
    if is_heard:
        start, end = index.start_seconds + edges[[0, -1]] / rate
        samples[:] = np.rint(read_audio(path, start, end, rate, mono=True)[0][0] * 32768).clip(-32768, 32767)
    column = pa.ListArray.from_arrays((edges - edges[0]).astype(np.int32), samples)
    return PerFrame(_keep(pa.table({AUDIO: column}), blobs), {AUDIO: 1} if is_heard else {})


def steps(job: tuple[str, str, bytes, Cut], blobs: Blobs) -> PerFrame:
    """For each selected frame, its row of the table at `path`, which is called `name`."""
    path, name, encoded, cut = job
    index = VideoIndex.from_bytes(encoded)
    positions = cut.positions(index)
    try:
        clock, ticks, values = (
            _read_arrays(path) if name.lower().endswith((".npy", ".npz")) else _read_table(path, name)
        )
    except BadInput as error:
        raise BadInput(str(error).replace(path, name)) from None
    if not values:
        raise BadInput(f"{name} has no column of numbers")
    if clock == "time":
        rows = _by_time(name, ticks, index.seconds[positions], index)
    else:
        rows = _by_frame(name, ticks, positions, len(index), is_numbered=clock == "frame")
    columns = {SECONDS: pa.array(index.seconds[positions])}
    for key, each in sorted(values.items()):
        columns[f"input_{key}" if key in _OURS else key] = pa.FixedSizeListArray.from_arrays(
            each[rows].ravel(), each.shape[1]
        )
    widths = {key: each.type.list_size for key, each in columns.items() if key != SECONDS}
    return PerFrame(_keep(pa.table(columns), blobs), widths)


Read = tuple[str | None, np.ndarray, dict[str, np.ndarray]]
"""Which of `_CLOCKS` a table has, if any; each row's tick on it; and the other columns as float64 (rows, width)."""


def _read_table(path: str, name: str) -> Read:
    table = read_table(Path(path), {}, _CLOCKS)
    clock = next((each for each in ("frame", "time") if each in table), None)
    if clock == "frame":
        ticks = table.numbers(clock, required=True)
    else:
        ticks = table.seconds(clock, required=True) if clock else np.arange(len(table))
    if all(re.fullmatch(r"[-+.,\deE]*", heading) for heading in table.headings.values()):
        raise BadInput(f"{name} has no header. Start it with a line such as: time,action_0,action_1")
    values, parts = {}, defaultdict[str, dict[int, str]](dict)
    for heading in table.others:
        cells = table.columns[heading]
        if pa.types.is_nested(cells.type):
            values[heading] = _vectors(name, heading, cells.to_pylist())
        elif _holds_numbers(cells):
            values[heading] = table.numbers(heading)[:, None]
            if found := _PART_OF_VECTOR.fullmatch(heading):
                parts[found[1]][int(found[2])] = heading
    for stem, numbered in parts.items():
        if stem not in values and len(numbered) > 1:
            values[stem] = np.hstack([values.pop(numbered[number]) for number in sorted(numbered)])
    return clock, ticks, values


def _holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Going by the first cells, so that a stray word among numbers is an error and does not lose the column."""
    first = [str(each).strip() for each in cells.drop_null()[:20].to_pylist()]
    is_number = [
        bool(re.fullmatch(r"[-+]?[\d., ]*\d[\d.]*(e[-+]?\d+)?|nan", each, re.I)) for each in first if each
    ]
    return cells.type == pa.bool_() or 2 * sum(is_number) > len(is_number)


def _read_arrays(path: str) -> Read:
    try:
        with archives.open_file(path) as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"values": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, OSError, EOFError) as error:
        raise BadInput(f"{path} is not a NumPy file of numbers, and nothing is unpickled ({error})") from None
    if list(arrays) == ["values"] and arrays["values"].dtype.names:
        arrays = {key: arrays["values"][key] for key in arrays["values"].dtype.names}
    values = {
        key: _vectors(path, key, each)
        for key, each in arrays.items()
        if each.ndim and each.dtype.kind in "biuf"
    }
    if len(lengths := {key: len(each) for key, each in values.items()}) and len(set(lengths.values())) > 1:
        raise BadInput(f"{path} has arrays of different lengths: {lengths}")
    clocks = {
        clock: values.pop(key)[:, 0]
        for clock, others in _CLOCKS.items()
        for key in list(values)
        if plain(key) in map(plain, (clock, *others))
    }
    clock = next((each for each in ("frame", "time") if each in clocks), None)
    return clock, clocks[clock] if clock else np.arange(max(lengths.values(), default=0)), values


def _vectors(name: str, column: str, cells: object) -> np.ndarray:
    try:
        values = np.asarray(cells, np.float64)
        return values.reshape(len(values), -1)
    except (ValueError, TypeError):
        raise BadInput(f"{name}: {column} must have equally many numbers in every row") from None


def _by_time(name: str, ticks: np.ndarray, seconds: np.ndarray, index: VideoIndex) -> np.ndarray:
    """The nearest row. It may be a row or a frame away at the table's ends, and further where a few were missed."""
    order = np.argsort(ticks, kind="stable")
    ticks = ticks[order]
    step = max(
        float(np.median(np.diff(np.unique(ticks)))) if ticks[0] < ticks[-1] else 0, 1 / (index.rate or np.inf)
    )
    nearest = np.searchsorted((ticks[:-1] + ticks[1:]) / 2, seconds)
    is_inside = (ticks[0] <= seconds) & (seconds <= ticks[-1])
    is_near = np.abs(ticks[nearest] - seconds) <= np.where(is_inside, _MOST_MISSED_ROWS, 1.01) * step
    if not is_near.all():
        raise BadInput(
            f"{name} has no row near {seconds[is_near.argmin()]:.2f} s: its times run from {ticks[0]:.2f} to "
            f"{ticks[-1]:.2f} s, and the video's from 0 to {index.seconds[-1]:.2f} s"
        )
    return order[nearest]


def _by_frame(
    name: str, ticks: np.ndarray, positions: np.ndarray, frames: int, is_numbered: bool
) -> np.ndarray:
    """Rows that are not numbered must be as many as the frames, give or take the last, or they may be at any rate."""
    lengths = f"it has {len(ticks):,} rows, and the video {frames:,} frames"
    if not is_numbered and abs(len(ticks) - frames) > 1:
        raise BadInput(f"{name} does not fit the video: {lengths}. Give it a `time` or a `frame` column")
    if len(np.unique(ticks)) < len(ticks):
        raise BadInput(f"{name} has several rows for one frame")
    ticks = ticks - ((ticks.min(), ticks.max()) == (1, frames))
    order = np.argsort(ticks)
    rows = order[np.searchsorted(ticks[order], positions).clip(max=len(ticks) - 1)]
    if (missing := ticks[rows] != positions).any():
        raise BadInput(
            f"{name} has no row for frame {positions[missing.argmax()]:,}, counted from 0: {lengths}"
        )
    return rows


def _keep(table: pa.Table, blobs: Blobs) -> Blob:
    with pa.ipc.new_file(str(draft := blobs.draft(".arrow")), table.schema) as writer:
        writer.write_table(table)
    return blobs.keep(draft)
