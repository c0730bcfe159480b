"""What workers do to publish images: copy cached samples into one shard or TFRecord file. Nothing is decoded."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from PIL import Image

from datafactory.formats.tfrecord.records import image_example, write_examples
from datafactory.formats.zarr.shards import write_shard
from datafactory.heartbeat import beat
from datafactory.kinds.images.packs import read_spans
from datafactory.storage.blobs import Blob, Blobs
from datafactory.storage.files import release_pages

VERSION = 1
"""Raise it when the same samples give another file."""


@dataclass(frozen=True)
class Part:
    """The samples of one file. Each array has a row for each."""

    packs: dict[int, Blob]
    pack_numbers: np.ndarray
    offsets: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray | None = None
    """A TFRecord file has these, and a shard has `per_shard`."""
    per_shard: int = 0
    is_last_use: bool = False
    """Whether the copy may take the place of the packs in the system's memory."""


class Written(msgspec.Struct, frozen=True):
    blobs: tuple[Blob]


def write_part(part: Part, blobs: Blobs) -> Written:
    if part.labels is None:
        with open(draft := blobs.draft(".shard"), "xb", buffering=2**20) as file:
            write_shard(file, _images(part, blobs), part.per_shard)
    else:
        pixels = map(_interleaved, _images(part, blobs), part.shapes.tolist())
        write_examples(draft := blobs.draft(".tfrecords"), map(image_example, pixels, part.labels.tolist()))
    return Written((blobs.keep(draft),))


def _images(part: Part, blobs: Blobs) -> Iterator[bytes]:
    packs, sizes = map(part.packs.__getitem__, part.pack_numbers.tolist()), 3 * part.shapes.prod(axis=1)
    for image in read_spans(blobs, zip(packs, part.offsets.tolist(), sizes.tolist(), strict=True)):
        beat()
        yield image
    if part.is_last_use:
        for number, pack in part.packs.items():
            own = part.pack_numbers == number
            first, stop = int(part.offsets[own].min()), int((part.offsets + sizes)[own].max())
            if 2 * sizes[own].sum() > stop - first:
                release_pages(blobs.path(pack), first, stop - first)


def _interleaved(planes: bytes, shape: list[int]) -> np.ndarray:
    """(3, H, W) bytes as an (H, W, 3) array. Pillow does it in a fraction of NumPy's time."""
    bands, (height, width) = np.frombuffer(planes, np.uint8).reshape(3, -1), shape
    return np.asarray(Image.merge("RGB", [Image.frombuffer("L", (width, height), band) for band in bands]))
