"""A Zarr 3 shard of uncompressed images: the images end to end, then an index with a checksum."""

from collections.abc import Iterable
from typing import BinaryIO

import google_crc32c
import numpy as np

SHARD_IMAGES = 4096
SHARD_BYTES = 2**30

_ABSENT = 2**64 - 1  # The index entry of a chunk that a shard does not hold.
_ENTRY_BYTES, _CHECKSUM_BYTES = 16, 4


def images_per_shard(count: int, image_bytes: int) -> int:
    return max(1, min(count, SHARD_IMAGES, SHARD_BYTES // image_bytes))


def shard_name(shard: int) -> str:
    """From the group's folder."""
    return f"images/c.{shard}.0.0.0"


def write_shard(file: BinaryIO, images: Iterable[bytes], per_shard: int) -> None:
    index, offset = np.full((per_shard, 2), _ABSENT, "<u8"), 0
    for slot, image in enumerate(images):
        index[slot] = offset, len(image)
        offset += file.write(image)
    file.write(index.tobytes() + _checksum(index.tobytes()))


def index_bytes(per_shard: int) -> int:
    return per_shard * _ENTRY_BYTES + _CHECKSUM_BYTES


def read_index(tail: bytes) -> np.ndarray | None:
    """Each image's offset and size, from a shard's last `index_bytes`. None if they fail their checksum."""
    entries, checksum = tail[:-_CHECKSUM_BYTES], tail[-_CHECKSUM_BYTES:]
    return np.frombuffer(entries, "<u8").reshape(-1, 2) if _checksum(entries) == checksum else None


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")
