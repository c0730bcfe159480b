"""The stable `id` of an episode or a sample: 64 bits that follow from its source's content and its place there.

Ids are published, so this definition must never change. It reads no name, setting or path.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Ids = NDArray[np.uint64]
Column: TypeAlias = pa.Array | pa.ChunkedArray

_SHA256 = pa.binary(32)
# Mixed in first, so that equal numbers with different meanings give different ids.
_EPISODE, _BOX, _REPEAT = 1, 2, 3


def episode_ids(sha256: Column, start_seconds: ArrayLike, end_seconds: ArrayLike) -> Ids:
    """The ids of episodes, in the given order. Times count to the nearest microsecond."""
    start, end = (np.rint(np.asarray(each, np.float64) * 1e6) for each in (start_seconds, end_seconds))
    return _unique(mixed(_first_64_bits(sha256), _EPISODE, start, end))


def sample_ids(sha256: Column, regions: ArrayLike | None = None) -> Ids:
    """The ids of whole pictures, or of boxes when `regions` has a row of xmin, ymin, xmax, ymax for each.

    A whole picture's id is the first 16 hex digits of its sha256.
    """
    ids = _first_64_bits(sha256)
    return _unique(ids if regions is None else mixed(ids, _BOX, *np.asarray(regions).reshape(-1, 4).T))


def hex_ids(ids: Ids) -> pa.Array:
    """Ids as they are published: text of 16 hex digits."""
    digits = ids.astype(">u8").tobytes().hex().encode()
    return pa.Array.from_buffers(pa.binary(16), len(ids), [None, pa.py_buffer(digits)]).cast(pa.string())


def sha256_bytes(digits: Column) -> pa.Array:
    """A published `sha256` column, which is text, as the bytes that the functions here take."""
    data = bytes.fromhex(_bytes_of(digits.cast(pa.binary(64))).tobytes().decode())
    return pa.Array.from_buffers(_SHA256, len(digits), [None, pa.py_buffer(data)])


def _bytes_of(column: Column) -> NDArray[np.uint8]:
    """The values of a fixed-size binary column, one in each row."""
    if column.null_count:
        raise ValueError("an item has no sha256")
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    width = array.type.byte_width
    data = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    return data[array.offset * width :][: len(array) * width].reshape(-1, width)


def _first_64_bits(sha256: Column) -> Ids:
    return _bytes_of(sha256.cast(_SHA256)).view(">u8")[:, 0].astype(np.uint64)


def mixed(ids: Ids, *numbers: ArrayLike) -> Ids:
    """Add each whole number in turn, and scramble the sum with one round of SplitMix64."""
    for number in numbers:
        ids = ids + np.asarray(number).astype(np.int64).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        ids = (ids ^ (ids >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        ids = (ids ^ (ids >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        ids ^= ids >> np.uint64(31)
    return ids


def _unique(ids: Ids) -> Ids:
    """The first item with an id keeps it. Each later one gets an id from it and the number of earlier ones."""
    in_order = np.sort(ids)
    is_repeat = np.flatnonzero(in_order[1:] == in_order[:-1]) + 1
    if not len(is_repeat):
        return ids
    repeated = in_order[is_repeat]
    earlier = is_repeat - np.searchsorted(in_order, repeated)
    ids[np.argsort(ids, kind="stable")[is_repeat]] = mixed(repeated, _REPEAT, earlier)
    return _unique(ids)
