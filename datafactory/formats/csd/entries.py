"""Timed rows: one video's `Entry`, a modality's `Sequence`, and the checks that both must pass."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from datafactory.errors import BadInput

_NUMBERED_KEY = re.compile(r"([^\[]*)\[(\d+)\]")


@dataclass(frozen=True, eq=False)
class Entry:
    """`intervals` (n, 2) in seconds and `features` (n, d, ...). `entry["features"]` works too, as in the SDK.

    Aligned entries have a `mask` (n,), which is false for rows that hold no data.
    """

    intervals: np.ndarray
    features: np.ndarray
    mask: np.ndarray | None = None

    def __getitem__(self, key: str) -> np.ndarray:
        return vars(self)[key]


class Sequence(Mapping[str, Entry]):
    """One modality: entries by key (`id` or `id[k]`), and the metadata of its .csd file."""

    def __init__(self, entries: Mapping[str, Entry], metadata: Mapping[str, Any] | None = None) -> None:
        self._entries = entries
        self.metadata = dict(metadata or {})

    def __getitem__(self, key: str) -> Entry:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def for_export(self) -> Iterable[tuple[str, Entry]]:
        """The entries as a .csd file holds them."""
        return self.items()


@contextmanager
def about(where: str) -> Iterator[None]:
    """Say where the bad input was found."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from error.__cause__


def is_text(features: np.ndarray) -> bool:
    return features.dtype.kind == "S"


def decode(features: np.ndarray) -> list[str]:
    """Every cell as text. A fixed width can have cut a word's last character in two."""
    return [cell.decode(errors="replace") for cell in features.ravel().tolist()]


def split_key(key: str) -> tuple[str, int]:
    """`id[k]` as (id, k), and a plain id as (id, -1). Sorting by this gives the order used everywhere."""
    match = _NUMBERED_KEY.fullmatch(key)
    return (match[1], int(match[2])) if match else (key.partition("[")[0], -1)


def keys_by_video(keys: Iterable[str]) -> dict[str, list[str]]:
    videos: dict[str, list[str]] = {}
    for key in sorted(keys, key=split_key):
        videos.setdefault(split_key(key)[0], []).append(key)
    return videos


def as_entry(raw: Any) -> Entry:
    """Check the shapes and types of anything with `intervals` and `features`. Text becomes UTF-8 bytes."""
    try:
        intervals, features = np.asarray(raw["intervals"]), np.asarray(raw["features"])
    except KeyError as error:
        raise BadInput(f"it has no {error.args[0]}") from None
    if intervals.shape[:1] == features.shape[:1] == (0,):
        intervals = intervals.reshape(0, 2)
        features = features if features.ndim > 1 else features.reshape(0, 0)
    if intervals.ndim != 2 or intervals.shape[1] != 2 or intervals.dtype.kind not in "fiu":
        raise BadInput(f"intervals must be numbers of shape (n, 2), not {intervals.dtype} {intervals.shape}")
    if features.ndim < 2 or (len(features) and not features.size):
        raise BadInput(f"features must have shape (n, d), not {features.shape}")
    if len(features) != len(intervals):
        raise BadInput(f"it has {len(intervals)} rows of intervals but {len(features)} rows of features")
    if intervals.dtype.kind != "f":
        intervals = intervals.astype(np.float64)
    return Entry(_storable(intervals), _storable(features), getattr(raw, "mask", None))


def _storable(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "OUT":
        cells = array.ravel().tolist()
        if not all(isinstance(cell, str | bytes) for cell in cells):
            raise BadInput("features must be all numbers or all text, with one width for every row")
        encoded = [cell.encode() if isinstance(cell, str) else cell for cell in cells]
        return np.array(encoded, dtype="S").reshape(array.shape)
    if array.dtype.kind == "S":
        return array.view(array.dtype.str)  # without h5py's note of the encoding
    if array.dtype.kind not in "fiub":
        raise BadInput(f"features must be numbers or text, not {array.dtype}")
    if array.dtype.kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def check_times(intervals: np.ndarray) -> None:
    """Unsorted, overlapping, negative and zero-length rows are fine. Reversed and non-finite ones are not."""
    starts, ends = intervals.T
    good = (starts <= ends) & (starts > -np.inf) & (ends < np.inf)
    if not good.all():
        row = int(good.argmin())
        fault = "ends before it starts" if starts[row] > ends[row] else "has a time that is not a number"
        raise BadInput(f"row {row} {fault}: [{starts[row]}, {ends[row]}]")


def load_video(sequence: Mapping[str, Any], keys: list[str]) -> Entry:
    """One video's rows, checked. Rows that were aligned before, under `id[k]`, are joined in order of k."""
    read = getattr(sequence, "unchecked", sequence.__getitem__)
    entries = [as_entry(read(key)) for key in keys]
    filled = [entry for entry in entries if len(entry.intervals)] or entries[:1]
    if len({(entry.features.shape[1:], is_text(entry.features)) for entry in filled}) > 1:
        raise BadInput("its entries differ in width or type")
    joined = filled[0]
    if len(filled) > 1:
        masks = [np.ones(len(e.intervals), bool) if e.mask is None else e.mask for e in filled]
        joined = Entry(
            np.concatenate([entry.intervals for entry in filled]),
            np.concatenate([entry.features for entry in filled]),
            np.concatenate(masks),
        )
    check_times(joined.intervals)
    return joined


def row_numbers(keys: list[str], rows: int) -> np.ndarray:
    """The k that names each pivot row or label. Rows already stored one to an `id[k]` keep theirs."""
    numbers = np.array([split_key(key)[1] for key in keys])
    return numbers if len(keys) == rows and numbers.min() >= 0 else np.arange(rows)


def row_kind(text: bool, shape: tuple[int, ...]) -> str:
    return f"{'text' if text else 'numbers'} of width {' x '.join(map(str, shape))}"


def unlike_most(kinds: Mapping[str, str]) -> dict[str, str]:
    """Given a description of each video's rows, the videos that have not the commonest, each with what is wrong."""
    usual = next((kind for kind, _ in Counter(kinds.values()).most_common(1)), None)
    example = next((video for video, kind in kinds.items() if kind == usual), None)
    return {
        video: f"from row 0 it has {kind}, but video {example} has {usual}"
        for video, kind in kinds.items()
        if kind != usual
    }
