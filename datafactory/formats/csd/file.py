"""Reading and writing .csd files: HDF5, with `intervals` and `features` under `<root>/data/<key>`."""

import ast
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import deflate
import h5py
import numpy as np

from datafactory.errors import BadInput
from datafactory.formats.csd.entries import Entry, Sequence, about, as_entry, check_times, split_key
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate

# The SDK warns when one of these is absent, and asks for it on the terminal before saving.
# The fused key is its own typing slip.
_EXPECTED_METADATA = {
    "computational sequence description": "",
    "dimension names": [],
    "computational sequence version": 1.0,
    "dimension namescomputational sequence version": "",
    "alignment compatible": True,
    "dataset name": "",
    "dataset version": 1.0,
    "creator": "",
    "contact": "",
    "featureset bib citation": "",
    "dataset bib citation": "",
}
_ARRAYS = (b"intervals", b"features", b"mask")
_HDF5_ERRORS = (OSError, RuntimeError, KeyError, TypeError, UnicodeError)


class CsdFile(Sequence):
    """An open .csd file. An entry is read and checked when it is asked for, and is not kept."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path) if is_bucket_url(path) else Path(path)
        if not self.path.is_file():
            raise BadInput(f"{path}: there is no such file")
        if not h5py.is_hdf5(self.path):
            raise BadInput(
                f"{path} is not a .csd file: it is not HDF5. If it was downloaded, fetch it again."
            )
        with self._reading(f"{path}"):
            self._file = _with_small_cache(h5py.File(os.fspath(self.path), "r"))
            roots = [item for item in self._file.values() if isinstance(item, h5py.Group) and "data" in item]
            if len(roots) != 1 or not isinstance(roots[0]["data"], h5py.Group):
                raise BadInput(f"{path} is not a .csd file: it needs one top-level group that holds `data`")
            self._data = roots[0]["data"]
            stored = {key: _metadata_value(value) for key, value in roots[0].get("metadata", {}).items()}
            self.metadata = {"root name": roots[0].name[1:], **stored}

    @cached_property
    def _keys(self) -> dict[str, None]:
        with self._reading(f"{self.path}"):
            return dict.fromkeys(sorted(self._data, key=split_key))

    def __getitem__(self, key: str) -> Entry:
        if key not in self._keys:
            raise KeyError(key)
        with about(f"{self.path}, video {key}"):
            entry = self.unchecked(key)
            check_times(entry.intervals)
        return entry

    def unchecked(self, key: str) -> Entry:
        """An entry whose times may be reversed or NaN, for a caller that checks or repairs them."""
        with self._reading("it"):
            group = h5py.h5o.open(self._data.id, key.encode())
            names = filter(group.links.exists, _ARRAYS) if isinstance(group, h5py.h5g.GroupID) else ()
            items = {name.decode(): h5py.h5o.open(group, name) for name in names}
            arrays = {
                name: read_array(item) for name, item in items.items() if isinstance(item, h5py.h5d.DatasetID)
            }
        entry, mask = as_entry(arrays), arrays.get("mask")
        if mask is None or mask.shape != (len(entry.intervals),):
            return entry
        return Entry(entry.intervals, entry.features, mask.astype(bool))

    def count_rows(self, key: str) -> int:
        """An entry's number of rows, without reading them."""
        with self._reading(f"{self.path}, video {key}"):
            return h5py.h5d.open(self._data.id, f"{key}/features".encode()).shape[0]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @staticmethod
    @contextmanager
    def _reading(where: str) -> Iterator[None]:
        try:
            yield
        except _HDF5_ERRORS as error:
            raise BadInput(f"{where} is damaged or incomplete: {error}") from error


def read_csd(path: str | os.PathLike[str]) -> CsdFile:
    """Open a .csd file, old or new, as a mapping from key to `Entry`, in order of video id and then of k."""
    return CsdFile(path)


def _with_small_cache(file: h5py.File) -> h5py.File:
    """HDF5's cache of the file's structure takes about ten times its nominal size, and we pass through once."""
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = 1 << 20
    file.id.set_mdc_config(cache)
    return file


def _metadata_value(dataset: h5py.Dataset) -> Any:
    """Files since July 2020 hold JSON, and older ones Python's plain text."""
    values = np.ravel(dataset[()]).tolist() if isinstance(dataset, h5py.Dataset) else []
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]
    if len(texts) != 1:
        return texts
    with suppress(ValueError, TypeError):
        return json.loads(texts[0])
    with suppress(ValueError, SyntaxError, TypeError):
        return json.loads(json.dumps(ast.literal_eval(texts[0])))
    return texts[0]


class CsdWriter:
    """Writes entries one at a time. The same entries give the same bytes."""

    def __init__(self, path: Path, metadata: Mapping[str, Any], compression: int | None = None) -> None:
        name = str(metadata["root name"])
        if name in ("", ".") or "/" in name:
            raise BadInput(f"{name!r} cannot be the root name of a .csd file: give a name with no `/`")
        self._file = _with_small_cache(h5py.File(path, "w"))
        root = self._file.create_group(name)
        self._data, self._compression = root.create_group("data"), compression
        group = root.create_group("metadata")
        for key, value in {**_EXPECTED_METADATA, **metadata}.items():
            group.create_dataset(key, data=[json.dumps(value)], dtype=h5py.string_dtype(), track_times=False)
        self._plain_group = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
        self._plain_array = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        for properties in (self._plain_group, self._plain_array):
            properties.set_obj_track_times(False)

    def add(self, key: str, entry: Entry) -> None:
        video, number = split_key(key)
        if video in ("", ".") or "/" in key or "\0" in key or (number < 0 and video != key):
            raise BadInput(
                f"{key!r} cannot be a key in a .csd file: write `id` or `id[k]`, with no `/` or `[`"
            )
        # h5py's low-level calls are four times faster, which counts when every word is a group.
        group = h5py.h5g.create(self._data.id, key.encode(), gcpl=self._plain_group)
        for name, array in vars(entry).items():
            if array is None:
                continue
            if self._compression is not None and array.size:
                h5py.Group(group).create_dataset(name, data=array, compression=self._compression)
                continue
            kind, space = h5py.h5t.py_create(array.dtype, logical=True), h5py.h5s.create_simple(array.shape)
            dataset = h5py.h5d.create(group, name.encode(), kind, space, dcpl=self._plain_array)
            dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(array), mtype=kind)

    def close(self) -> None:
        self._file.close()


def write_csd(
    path: str | os.PathLike[str],
    sequence: Mapping[str, Any],
    metadata: Mapping[str, Any] | None = None,
    *,
    compression: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a .csd file that the SDK loads and saves without a prompt. It appears whole or not at all.

    Args:
        sequence: Entries by key, each with `intervals` and `features`.
        metadata: Added to the sequence's own. `root name` defaults to the file's name.
        compression: A gzip level from 1 to 9. It pays for whole videos, and enlarges short aligned entries.
        overwrite: Whether a file that is already there may be replaced.
    """
    path = Path(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    metadata = {"root name": path.stem, **getattr(sequence, "metadata", {}), **(metadata or {})}
    stored = sequence.for_export() if isinstance(sequence, Sequence) else sequence.items()
    try:
        with closing(CsdWriter(partial, metadata, compression)) as writer:
            for key, entry in _checked(stored, path):
                writer.add(key, entry)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _checked(stored: Iterable[tuple[str, Any]], path: Path) -> Iterator[tuple[str, Entry]]:
    first = None
    for key, raw in stored:
        with about(f"{path}, video {key}"):
            entry = as_entry(raw)
            check_times(entry.intervals)
            if len(entry.intervals):
                first = first or (key, entry.features.shape[1:])
                if entry.features.shape[1:] != first[1]:
                    raise BadInput(
                        f"row 0 has shape {entry.features.shape[1:]}, but {first[0]} has {first[1]}"
                    )
        yield str(key), entry


def read_array(dataset: h5py.h5d.DatasetID) -> np.ndarray:
    """The same values as `h5py.Dataset(dataset)[()]`, at a fraction of its cost for each call. Damage raises OSError.

    Gzip chunks are inflated by libdeflate, which is faster than the zlib inside HDF5.
    """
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
