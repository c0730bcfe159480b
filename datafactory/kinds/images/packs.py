"""Packs: cached files that hold the pixels of many images end to end, so that the cache has few files."""

import os
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from datafactory.errors import DataFactoryError
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.blobs import Blob, Blobs

PACK_BYTES = 32 * 2**20


SAMPLE = np.dtype(
    [("object", "<i4"), ("region", "<i4", 4), ("signals", "<f4", len(PICTURE_SIGNALS)), ("offset", "<i8")]
)
"""A sample's box, counted from 1; its `Rect` in the upright picture; and where it starts, from its file's offset."""


class Packed(msgspec.Struct, array_like=True, gc=False):
    """Where one file's samples are: each at every size in turn, as (3, H, W) bytes. Its thumbnail follows."""

    pack: Blob
    offset: int
    size_bytes: int
    samples: bytes
    """A `SAMPLE` for each region that has an area."""
    perceptual_hash: bytes = b""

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


def repack(blobs: Blobs, records: Sequence[Packed]) -> None:
    """Move records of one pack into a pack of their own, and point them at it."""
    sizes = {record.offset: record.size_bytes for record in records}  # Identical files share one span.
    draft, offsets = blobs.draft(".pack"), {}
    with open(draft, "xb") as file:
        spans = read_spans(blobs, [(records[0].pack, offset, size) for offset, size in sizes.items()])
        for offset, data in zip(sizes, spans, strict=True):
            offsets[offset] = file.tell()
            file.write(data)
    pack = blobs.keep(draft)
    for record in records:
        record.pack, record.offset = pack, offsets[record.offset]
