"""One version of a six-column frame table, readable from any process."""

import os
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from datafactory.dataset import Split
from datafactory.errors import BadInput, DataFactoryError
from datafactory.loaders.episodes import SMALL_COLUMNS, find_episodes, listed_episodes
from datafactory.loaders.process import PerProcess
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.tables import open_table, reopener

SCAN_ROWS = 1 << 16
METADATA_CACHE_BYTES = 64 << 20
SMALL_CACHE_BYTES = 2 << 20
BINARY_COLUMN_BYTES = 1 << 31
MOST_JPEG_BYTES_PER_PIXEL = 2


class FrameTable:
    def __init__(self, path: str | os.PathLike[str], version: int | None = None) -> None:
        self.name = str(path) if is_bucket_url(path) else os.fspath(path)
        elsewhere = "://" in self.name and not is_bucket_url(
            path
        )  # Lance itself reads other kinds of storage.
        self.split = split = None if elsewhere else Split(path, version)
        uri, lance_version = (split.path, split.lance_version) if split else (cast(Path, self.name), version)
        try:
            dataset = open_table(uri, lance_version)
            _check_columns(dataset.schema, self.name)
            listed = listed_episodes(uri, dataset.count_rows()) if split and split.is_kept else None
            self.episodes = listed or find_episodes(
                dataset.to_batches(SMALL_COLUMNS, batch_size=SCAN_ROWS, strict_batch_size=True), self.name
            )
        except BadInput:
            raise
        except (ValueError, OSError) as error:
            wanted = self.name if version is None else f"version {version} of {self.name}"
            cause = "there is none" if "was not found" in str(error) else error
            raise BadInput(
                f"Cannot open {wanted} as a Lance table, such as data/NAME/train.lance: {cause}"
            ) from error
        self.version: int = split.dataset.version if split and split.dataset else dataset.version
        # A build's many small files are quick to reopen from a disk: caching them would only grow a worker.
        cache_bytes = SMALL_CACHE_BYTES if listed and not is_bucket_url(path) else METADATA_CACHE_BYTES
        self._dataset = PerProcess(reopener(uri, dataset, metadata_cache_size_bytes=cache_bytes))
        most_pixels = int((self.episodes.height * self.episodes.width).max(initial=1))
        self._rows_per_read = max(1, BINARY_COLUMN_BYTES // (MOST_JPEG_BYTES_PER_PIXEL * most_pixels))

    def read(self, rows: np.ndarray) -> dict[int, pa.Buffer | None]:
        """The JPEG in each of `rows`, uncopied. One read, unless its bytes could overflow a binary column."""
        distinct = np.unique(rows).tolist()
        jpegs: list[pa.Buffer | None] = []
        try:
            for first in range(0, len(distinct), self._rows_per_read):
                taken = self._dataset.get().take(distinct[first : first + self._rows_per_read], ["frame"])
                jpegs.extend(cell.as_buffer() for cell in taken["frame"])
        except (ValueError, OSError) as error:
            raise DataFactoryError(
                f"Cannot read frames from {self.name}. Was the version that this job opened deleted, or "
                f"freed by `datafactory gc`? {error}"
            ) from error
        return dict(zip(distinct, jpegs, strict=True))


def _check_columns(schema: pa.Schema, name: str) -> None:
    if missing := [column for column in (*SMALL_COLUMNS, "frame") if column not in schema.names]:
        raise BadInput(f"{name} is not a table of video frames: it has no column {', '.join(missing)}.")
    for column in SMALL_COLUMNS:
        if not pa.types.is_integer(found := schema.field(column).type):
            raise BadInput(f"{name}: column {column} must hold integers, not {found}.")
    if (found := schema.field("frame").type) not in (pa.binary(), pa.large_binary()):
        raise BadInput(f"{name}: column frame must hold JPEG bytes, not {found}.")
