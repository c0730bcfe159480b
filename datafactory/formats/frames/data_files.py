"""Lance data files that hold only JPEGs, or only MP4 files. The cache and the published tables share them."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from lance.file import LanceFileReader, LanceFileWriter

from datafactory.formats.frames.schema import MP4_SCHEMA, SCHEMA
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.tables import FILE_VERSION

PACK_ROWS = 8192
PACK_BYTES = 64_000_000
"""Where a file that several short videos share is closed."""

_BATCH_ROWS = {"jpeg": 32, "mp4": 1}
# JPEGs do not compress, and stored plainly each one is a single read.
# Keep to one key: Lance writes several in a random order, so the same frames would give other bytes.
_PLAIN = {"lance-encoding:compression": "none"}
_FIELDS = {"jpeg": SCHEMA.field("frame"), "mp4": MP4_SCHEMA.field("video")}


class FrameFile:
    """A data file being written. A row is a frame, or with `storage: mp4` an episode."""

    def __init__(self, blobs: Blobs, storage: str) -> None:
        self._schema, self._batch_rows = (
            pa.schema([_FIELDS[storage].with_metadata(_PLAIN)]),
            _BATCH_ROWS[storage],
        )
        self.rows = self.size_bytes = 0
        self._blobs = blobs
        self._path = blobs.draft(".lance")
        self._writer = LanceFileWriter(str(self._path), self._schema, version=FILE_VERSION)
        self._waiting: list[bytes] = []

    @property
    def is_full(self) -> bool:
        return self.rows >= PACK_ROWS or self.size_bytes >= PACK_BYTES

    def add(self, value: bytes) -> None:
        self._waiting.append(value)
        self.rows += 1
        self.size_bytes += len(value)
        if len(self._waiting) == self._batch_rows:
            self._write()

    def keep(self) -> Blob:
        self._write()
        self._writer.close()
        return self._blobs.keep(self._path)

    def _write(self) -> None:
        if self._waiting:
            self._writer.write_batch(pa.record_batch([self._waiting], self._schema))
            self._waiting = []


def read_rows(path: Path, first_row: int, rows: int, storage: str) -> Iterator[bytes]:
    found = LanceFileReader(str(path)).read_range(first_row, rows, batch_size=8 * _BATCH_ROWS[storage])
    for batch in found.to_batches():
        yield from batch[0].to_pylist()
