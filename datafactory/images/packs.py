"""Packs: cached files that hold the pixels of many images end to end, so that the cache has few files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from datafactory.errors import DataFactoryError
from datafactory.images.geometry import Rect
from datafactory.store.blobs import Blob, Blobs, blob_bytes

PACK_BYTES = 32 * 2**20


class Packed(msgspec.Struct, array_like=True, gc=False):
    """Where one file's samples are: each region that has an area, at each size, as (3, H, W) bytes.

    The file's fingerprint follows them.
    """

    pack: Blob
    offset: int
    size_bytes: int
    regions: tuple[Rect | None, ...]
    warning: str | None
    signals: bytes = b""
    """The picture signals of each region that has an area, as float32."""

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
    used: dict[Blob, dict[int, int]] = defaultdict(dict)
    for record in records:
        used[record.pack][record.offset] = record.size_bytes
    moving: dict[Blob, list[int]] = {
        pack: [] for pack, spans in used.items() if sum(spans.values()) < blob_bytes(pack)
    }
    for position, record in enumerate(records):
        if record.pack in moving:
            moving[record.pack].append(position)
    for pack, positions in moving.items():
        draft, offsets = blobs.draft(".pack"), {}
        spans = [(pack, offset, size) for offset, size in used[pack].items()]
        with open(draft, "xb") as file:
            for offset, data in zip(used[pack], read_spans(blobs, spans), strict=True):
                offsets[offset] = file.tell()
                file.write(data)
        smaller = blobs.keep(draft)
        for position in positions:
            if records[position].pack == pack:  # Identical files share one record.
                records[position].pack, records[position].offset = smaller, offsets[records[position].offset]
        yield positions
