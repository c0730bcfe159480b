"""Packs: cached files that hold the pixels of many images end to end, so that the cache has few files."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from datafactory.errors import DataFactoryError
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.blobs import Blob, Blobs, blob_bytes

PACK_BYTES = 32 * 2**20


SAMPLE = np.dtype(
    [("object", "<i4"), ("region", "<i4", 4), ("signals", "<f4", len(PICTURE_SIGNALS)), ("offset", "<i8")]
)
"""A sample's box, counted from 1; its `Rect` in the upright picture; and where it starts, from its file's offset."""


class Packed(msgspec.Struct, array_like=True, gc=False):
    """Where one file's samples are: each at every size in turn, as (3, H, W) bytes. Its fingerprint follows."""

    pack: Blob
    offset: int
    size_bytes: int
    samples: bytes
    """A `SAMPLE` for each region that has an area."""
    warning: str | None

    def __post_init__(self) -> None:
        self.pack = sys.intern(self.pack)

    @property
    def blobs(self) -> tuple[Blob]:
        return (self.pack,)


def read_spans(blobs: Blobs, spans: Iterable[tuple[Blob, int, int]]) -> Iterator[bytes]:
    """The bytes of each `(pack, offset, size)`. A pack stays open while spans follow each other in it."""
    current, descriptor = None, os.open(os.devnull, os.O_RDONLY)
    try:
        for pack, offset, size in spans:
            if pack != current:
                current, previous, descriptor = pack, descriptor, os.open(blobs.path(pack), os.O_RDONLY)
                os.close(previous)
            data = os.pread(descriptor, size, offset)
            if len(data) != size:
                raise DataFactoryError(f"{blobs.path(pack)} was cut short during the build. Build again.")
            yield data
    finally:
        os.close(descriptor)


def drop_unused(blobs: Blobs, records: Sequence[Packed]) -> Iterator[list[int]]:
    """Move `records` out of packs that also hold other images, and yield the positions of each lot moved.

    `gc` can then remove those packs, and with them the pixels of images that were excluded or deleted.
    """
    members: dict[Blob, list[int]] = defaultdict(list)
    for position, record in enumerate(records):
        members[record.pack].append(position)
    for pack, positions in members.items():
        used = {records[position].offset: records[position].size_bytes for position in positions}
        if sum(used.values()) == blob_bytes(pack):
            continue
        draft, offsets = blobs.draft(".pack"), {}
        spans = [(pack, offset, size) for offset, size in used.items()]
        with open(draft, "xb") as file:
            for offset, data in zip(used, read_spans(blobs, spans), strict=True):
                offsets[offset] = file.tell()
                file.write(data)
        smaller = blobs.keep(draft)
        for position in positions:
            if records[position].pack == pack:  # Identical files share one record.
                records[position].pack, records[position].offset = smaller, offsets[records[position].offset]
        yield positions
