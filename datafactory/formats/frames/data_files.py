"""Lance data files that hold only the `frame` column. The cache and the published tables share them."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from lance.file import LanceFileReader, LanceFileWriter

from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.tables import FILE_VERSION

PACK_ROWS = 8192
PACK_BYTES = 64_000_000
"""Where a file that several short videos share is closed."""

_BATCH_ROWS = 32
# JPEGs do not compress, and stored plainly each one is a single read.
# Keep to one key: Lance writes several in a random order, so the same frames would give other bytes.
_PLAIN = {"lance-encoding:compression": "none"}
_SCHEMA = pa.schema([pa.field("frame", pa.binary(), metadata=_PLAIN)])


class FrameFile:
    """A data file being written."""

    def __init__(self, blobs: Blobs) -> None:
        self.rows = self.size_bytes = 0
        self._blobs = blobs
        self._path = blobs.draft(".lance")
        self._writer = LanceFileWriter(str(self._path), _SCHEMA, version=FILE_VERSION)
        self._waiting: list[bytes] = []

    @property
    def is_full(self) -> bool:
        return self.rows >= PACK_ROWS or self.size_bytes >= PACK_BYTES

    def add(self, jpeg: bytes) -> None:
        self._waiting.append(jpeg)
        self.rows += 1
        self.size_bytes += len(jpeg)
        if len(self._waiting) == _BATCH_ROWS:
            self._write()

    def keep(self) -> Blob:
        self._write()
        self._writer.close()
        return self._blobs.keep(self._path)

    def _write(self) -> None:
        if self._waiting:
            self._writer.write_batch(pa.record_batch([pa.array(self._waiting, pa.binary())], _SCHEMA))
            self._waiting = []


def read_frames(path: Path, first_row: int, rows: int) -> Iterator[bytes]:
    for batch in LanceFileReader(str(path)).read_range(first_row, rows, batch_size=256).to_batches():
        yield from batch["frame"].to_pylist()
