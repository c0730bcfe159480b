"""Read an HDF5 array, inflating gzip chunks with libdeflate, which is faster than the zlib inside HDF5."""

from collections.abc import Callable

import deflate
import h5py
import numpy as np


def read_array(dataset: h5py.h5d.DatasetID) -> np.ndarray:
    """The same values as `h5py.Dataset(dataset)[()]`, at a fraction of its cost for each call. Damage raises OSError."""
    properties, shape, dtype = dataset.get_create_plist(), dataset.shape, dataset.dtype
    if (
        properties.get_nfilters() == 1
        and properties.get_filter(0)[0] == h5py.h5z.FILTER_DEFLATE
        and len(shape) == 2
        and all(shape)
        and dtype.kind in "fiu"
        and dataset.get_type() == h5py.h5t.py_create(dtype)
    ):
        chunk_shape = properties.get_chunk()
        down, across = (-(-length // chunk) for length, chunk in zip(shape, chunk_shape, strict=True))
        if dataset.get_num_chunks() == down * across:  # One that was never written stands for the fill value.
            return _inflate(dataset.read_direct_chunk, shape, chunk_shape, dtype)
    return h5py.Dataset(dataset)[()]


def _inflate(
    read: Callable[[tuple[int, int]], tuple[int, bytes]],
    shape: tuple[int, int],
    chunk_shape: tuple[int, int],
    dtype: np.dtype,
) -> np.ndarray:
    (rows, columns), (chunk_rows, chunk_columns) = shape, chunk_shape
    across = -(-columns // chunk_columns)
    # A chunk is a tall strip a few values wide. Moving each of its rows as one item makes the copy fast.
    strip = np.dtype((np.void, chunk_columns * dtype.itemsize))
    strips, padded = np.empty((across, chunk_rows), strip), np.empty((rows, across), strip)
    size = chunk_rows * strip.itemsize
    for row in range(0, rows, chunk_rows):
        for index in range(across):
            unfiltered, stored = read((row, index * chunk_columns))
            try:
                chunk = stored if unfiltered else deflate.zlib_decompress(stored, size)
                strips[index] = np.frombuffer(chunk, strip, chunk_rows)
            except (deflate.DeflateError, ValueError) as error:
                raise OSError(f"the compressed data at row {row} is corrupt") from error
        padded[row : row + chunk_rows] = strips.T[: rows - row]
    return padded.view(dtype)[:, :columns]
