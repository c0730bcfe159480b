"""One version of a table of JPEG frames or of MP4 files, readable from any process."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.dataset import Split
from datafactory.errors import BadInput, DataFactoryError
from datafactory.formats.frames.schema import PLACES, storage_of
from datafactory.loaders.crops import Box
from datafactory.loaders.episodes import (
    MP4_COLUMNS,
    SMALL_COLUMNS,
    Decode,
    episodes_of,
    find_episodes,
    listed_episodes,
)
from datafactory.loaders.jpeg import decode_into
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
            is_mp4 = storage_of(dataset.schema) == "mp4"
            _check_columns(dataset.schema, self.name, is_mp4)
            listed = (
                listed_episodes(uri, MP4_COLUMNS + PLACES.names * is_mp4) if split and split.is_kept else None
            )
            if (
                listed
                and (len(listed) if is_mp4 else pc.sum(listed["frames"]).as_py()) != dataset.count_rows()
            ):
                listed = None
            if listed or is_mp4:
                self.episodes = episodes_of(listed or dataset.to_table(MP4_COLUMNS), self.name)
            else:
                scan = dataset.to_batches(SMALL_COLUMNS, batch_size=SCAN_ROWS, strict_batch_size=True)
                self.episodes = find_episodes(scan, self.name)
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
        self._mp4 = None
        if is_mp4:
            from datafactory.loaders.mp4_clips import Mp4Clips  # Jobs that read JPEGs need no PyAV.

            self._mp4 = Mp4Clips(self.name, uri, self._dataset, listed)

    def fetch(self, episodes: Sequence[int], steps: Sequence[Sequence[int]]) -> list[Decode]:
        """Read a batch: for each clip, these steps of the episode at this position."""
        try:
            if self._mp4:
                return self._mp4.fetch(episodes, steps)
            rows = self.episodes.first_row[list(episodes), None] + np.array(steps)
            jpegs = self._read(rows)
        except BadInput:
            raise
        except (ValueError, OSError) as error:
            raise DataFactoryError(
                f"Cannot read frames from {self.name}. Was the version that this job opened deleted, or "
                f"freed by `datafactory gc`? {error}"
            ) from error
        return [partial(self._decode, *clip, jpegs) for clip in zip(episodes, rows.tolist(), strict=True)]

    def _read(self, rows: np.ndarray) -> dict[int, pa.Buffer | None]:
        """The JPEG in each of `rows`, uncopied. One read, unless its bytes could overflow a binary column."""
        distinct = np.unique(rows).tolist()
        jpegs: list[pa.Buffer | None] = []
        for first in range(0, len(distinct), self._rows_per_read):
            taken = self._dataset.get().take(distinct[first : first + self._rows_per_read], ["frame"])
            jpegs.extend(cell.as_buffer() for cell in taken["frame"])
        return dict(zip(distinct, jpegs, strict=True))

    def _decode(
        self, episode: int, rows: list[int], jpegs: Mapping[int, pa.Buffer | None], out: np.ndarray, box: Box
    ) -> None:
        shape = (self.episodes.height[episode], self.episodes.width[episode], 3)
        whole = None if out.shape[1:] == shape else np.empty(shape, np.uint8)
        for row, pixels in zip(rows, out, strict=True):
            try:
                if not (jpeg := jpegs[row]):
                    raise ValueError("it is empty")
                decode_into(
                    memoryview(jpeg).cast("B"), pixels if whole is None else whole, box.top + box.height
                )
            except ValueError as error:
                raise BadInput(f"{self.name}: the JPEG in row {row} cannot be used: {error}") from error
            if whole is not None:
                pixels[:] = whole[box.top : box.top + box.height, box.left : box.left + box.width]


def _check_columns(schema: pa.Schema, name: str, is_mp4: bool) -> None:
    small, large, what = (MP4_COLUMNS, "video", "MP4") if is_mp4 else (SMALL_COLUMNS, "frame", "JPEG")
    if missing := [column for column in (*small, large) if column not in schema.names]:
        raise BadInput(f"{name} is not a table of video frames: it has no column {', '.join(missing)}.")
    for column in small:
        if not pa.types.is_integer(found := schema.field(column).type):
            raise BadInput(f"{name}: column {column} must hold integers, not {found}.")
    if (found := schema.field(large).type) not in (pa.binary(), pa.large_binary()):
        raise BadInput(f"{name}: column {large} must hold {what} bytes, not {found}.")
