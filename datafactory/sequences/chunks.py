"""Read an HDF5 array, inflating gzip chunks with libdeflate, which is faster than the zlib inside HDF5."""

import deflate
import h5py
import numpy as np


def read_array(dataset: h5py.Dataset) -> np.ndarray:
    """The same values as `dataset[()]`. Damage raises OSError."""
    if not _is_plain_gzip(dataset):
        return dataset[()]
    (rows, columns), (chunk_rows, chunk_columns) = dataset.shape, dataset.chunks
    dtype, read = dataset.dtype, dataset.id.read_direct_chunk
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


def _is_plain_gzip(dataset: h5py.Dataset) -> bool:
    """A matrix of ordinary numbers, with gzip as its only filter and every chunk written."""
    properties = dataset.id.get_create_plist()
    if properties.get_nfilters() != 1 or properties.get_filter(0)[0] != h5py.h5z.FILTER_DEFLATE:
        return False
    if dataset.ndim != 2 or dataset.dtype.kind not in "fiu" or not dataset.size:
        return False
    down, across = (-(-length // chunk) for length, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    ordinary = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return ordinary and dataset.id.get_num_chunks() == down * across
