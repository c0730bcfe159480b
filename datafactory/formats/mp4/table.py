"""Writing a table of MP4 files around data files that exist already, and reading parts of its files."""

import mmap
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from datafactory.formats.frames.schema import MP4_SCHEMA, PLACES
from datafactory.formats.frames.write import write_around
from datafactory.media.video.mp4 import Read, file_size
from datafactory.storage.blobs import Blob
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.remote.layout import data_home

_SIGNATURE = b"ftypisom"  # It follows the four bytes of the first box's size.


class Place(NamedTuple):
    """Lance reads only whole values, so part of one is read from its data file."""

    file: str
    offset: int
    size_bytes: int

    def reader(self, table: Path) -> Read:
        return partial(
            self._read, (data_home(table) if isinstance(table, BucketPath) else table) / "data" / self.file
        )

    def _read(self, path: Path, offset: int, size: int) -> bytes:
        start, stop = (self.offset + min(each, self.size_bytes) for each in (offset, offset + size))
        if isinstance(path, BucketPath):
            return bytes(objects.read(str(path), (start, stop))) if stop > start else b""
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), stop - start, start)


def write(
    path: Path, episodes: pa.Table, files: Iterable[tuple[Blob, int]], link: Callable[[Blob, Path], None]
) -> pa.Table:
    """As `formats.frames.write.write`. Returns each episode's `PLACES`."""
    files = list(files)
    write_around(path, MP4_SCHEMA, "video", episodes, files, link, dict)
    places = [place for blob, count in files for place in _places(path / "data" / blob, count)]
    return pa.table(list(zip(*places, strict=True)), schema=PLACES)


def _places(path: Path, count: int) -> list[tuple[object, ...]]:
    """Nulls if Lance has not stored each value once and as it is, as when many are the same."""
    found: list[tuple[object, ...]] = []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (start := data.find(_SIGNATURE, end) - 4) >= 0:
            end = start + file_size(partial(_part, data, start))
            found.append((path.name, start, end - start))
    return found if len(found) == count else [(None, None, None)] * count


def _part(data: mmap.mmap, start: int, offset: int, size: int) -> bytes:
    return data[start + offset : start + offset + size]
