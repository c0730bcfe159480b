"""A split as a Zarr 3 group: `images` (N, 3, H, W), `labels` (N,) and the attribute `classes`.

zarr-python writes the metadata and the labels. The shards of images are written and read with plain file
calls, which is a hundred times quicker for one small image than going through the library.
"""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BytesCodec, ShardingCodec

from datafactory.errors import BadInput
from datafactory.formats.zarr.shards import index_bytes, read_index
from datafactory.media.image.geometry import Size
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.bucket.ranges import Span, read_spans
from datafactory.storage.bucket.zarr_store import BucketStore
from datafactory.storage.threads import for_each

FORMAT_VERSION = 1


def create_split(path: Path, size: Size, per_shard: int, labels: np.ndarray, classes: Sequence[str]) -> None:
    """Write all of a split but its shards."""
    count, shape = len(labels), (3, *size)
    attributes = {"classes": list(classes), "datafactory_format": FORMAT_VERSION}
    zarr.create_group(path, zarr_format=3, attributes=attributes)
    # Arrays are made by path: through the group, zarr-python needs a file system with hard links.
    zarr.create_array(
        path / "labels",
        shape=(count,),
        dtype="int32",
        chunks=(max(1, min(count, 2**20)),),
        fill_value=-1,
        dimension_names=["sample"],
        config={"write_empty_chunks": True},
    )[:] = np.asarray(labels, np.int32)
    zarr.create_array(
        path / "images",
        shape=(count, *shape),
        dtype="uint8",
        chunks=(1, *shape),
        shards=(per_shard, *shape),
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=["sample", "channel", "height", "width"],
    )


class ZarrSplit:
    """Reads a group of `images` and `labels`. It keeps no file open, so it can be forked and pickled.

    Groups made elsewhere, which may be compressed or in Zarr 2, are read through zarr-python.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            group = zarr.open_group(BucketStore(path) if isinstance(path, BucketPath) else path, mode="r")
            images, labels = group["images"], group["labels"]
            if not (isinstance(images, zarr.Array) and isinstance(labels, zarr.Array)):
                raise ValueError("they are not arrays")
            self.labels = np.asarray(labels[:]).astype(np.int64)
        except (KeyError, OSError, ValueError, RuntimeError) as error:
            raise BadInput(
                f"{path} cannot be read as a Zarr group of `images` and `labels`, such as "
                f"data/NAME/96x96/train.zarr: {error}"
            ) from error
        if images.ndim != 4 or images.dtype != np.uint8 or self.labels.shape != images.shape[:1]:
            raise BadInput(
                f"{path} holds {images.dtype} images {images.shape} and labels {labels.shape}; "
                "uint8 (N, 3, H, W) and (N,) are needed"
            )
        attributes: dict = dict(group.attrs)
        if attributes.get("datafactory_format", 0) > FORMAT_VERSION:
            raise BadInput(f"{path} was written by a newer datafactory; upgrade to read it")
        self.classes: list[str] = list(attributes.get("classes", []))
        self.image_shape: tuple[int, ...] = images.shape[1:]
        self._images = images
        self._per_shard = _raw_images_per_shard(images) if "datafactory_format" in attributes else None
        self._shards: dict[int, tuple[str, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Sequence[int] | np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The images at `indices`, in that order, in `out` (contiguous) or a new array."""
        rows = np.asarray(indices, np.int64)
        if len(outside := rows[(rows < -len(self)) | (rows >= len(self))]):
            raise IndexError(f"index {outside[0]} is out of range for the {len(self)} images of {self.path}")
        rows = np.where(rows < 0, rows + len(self), rows)
        if out is None:
            out = np.empty((len(rows), *self.image_shape), np.uint8)
        if self._per_shard is None:
            out[:] = self._images.oindex[rows]
            return out
        shards = rows // self._per_shard
        if isinstance(self.path, BucketPath):
            for_each(self._shard, set(shards.tolist()).difference(self._shards))
            places = zip(map(self._shard, shards.tolist()), rows % self._per_shard, out, strict=True)
            read_spans(
                Span(url, int(offsets[at]), image.data.cast("B")) for (url, offsets), at, image in places
            )
            return out
        for shard in set(shards.tolist()):
            name, offsets = self._shard(shard)
            slots = np.flatnonzero(shards == shard)
            descriptor = os.open(name, os.O_RDONLY)
            try:
                for slot, offset in zip(
                    slots.tolist(), offsets[rows[slots] % self._per_shard].tolist(), strict=True
                ):
                    if os.preadv(descriptor, [image := out[slot]], offset) != image.size:
                        raise BadInput(f"{name} is truncated")
            finally:
                os.close(descriptor)
        return out

    def check_shards(self) -> None:
        """Raise `BadInput` unless every image has its place in a shard. zarr-python would show black."""
        if self._per_shard is not None:
            for shard in range(math.ceil(len(self) / self._per_shard)):
                self._shard(shard)

    def _shard(self, shard: int) -> tuple[str, np.ndarray]:
        """A shard's file name, and the byte offset of each of its images."""
        if shard not in self._shards:
            assert self._per_shard
            path = self.path / "images" / self._images.metadata.encode_chunk_key((shard, 0, 0, 0))
            try:
                tail = _tail(path, index_bytes(self._per_shard))
            except OSError as error:
                raise BadInput(f"{path} is missing or truncated: {error.strerror}") from error
            if (index := read_index(tail)) is None:
                raise BadInput(f"{path} is truncated or damaged: its index fails its checksum")
            index = index[: len(self) - shard * self._per_shard]
            if (index[:, 1] != math.prod(self.image_shape)).any():
                raise BadInput(f"{path} lacks some of its images")
            self._shards[shard] = (str(path), index[:, 0].astype(np.int64))
        return self._shards[shard]


def _tail(path: Path, size_bytes: int) -> bytes:
    if isinstance(path, BucketPath):
        return path.read_tail(size_bytes)
    with open(path, "rb") as file:
        file.seek(-size_bytes, os.SEEK_END)
        return file.read()


def _raw_images_per_shard(images: zarr.Array) -> int | None:
    """How many images a shard holds, when the array is laid out as `create_split` does it."""
    shape = images.shape[1:]
    ours = ShardingCodec(chunk_shape=(1, *shape), codecs=[BytesCodec(endian=None)]).to_dict()
    codecs = [codec.to_dict() for codec in getattr(images.metadata, "codecs", ())]
    return images.shards[0] if codecs == [ours] and images.shards and images.shards[1:] == shape else None
