"""Staging the Zarr groups and TFRecord files. Their pixels are cached work, so an unchanged file is only linked."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from datafactory.engine.build import Build
from datafactory.engine.items import Failure, Item, Stage, one_by_one
from datafactory.errors import DataFactoryError
from datafactory.formats.tfrecord.records import CLASSES_FILE
from datafactory.formats.zarr.shards import images_per_shard, shard_name
from datafactory.formats.zarr.store import create_split
from datafactory.kinds.images import copying
from datafactory.kinds.images.copying import Part, Written, write_part
from datafactory.kinds.images.photos import Photos
from datafactory.kinds.images.stores import Store
from datafactory.media.image.geometry import Size
from datafactory.storage.cache import cache_key

BYTES_A_SECOND = 4e8
"""What one worker writes."""

_WRITE = Stage("Writing", one_by_one(write_part), Written, "images", (0.1, 1), counts=False, knows_bytes=True)


@dataclass(frozen=True)
class Stores:
    """`splits` has the positions of each one's samples, and `labels` every sample's class number."""

    photos: Photos
    stores: Sequence[Store]
    sizes: Sequence[Size | None]
    splits: Mapping[str, np.ndarray]
    labels: np.ndarray

    @cached_property
    def items(self) -> dict[str, Item]:
        """The work for each file of pixels, by its path. Small splits go first, while all the packs are in memory."""
        return {
            name: item
            for store in self.stores
            for split in sorted(self.splits, key=lambda split: len(self.splits[split]))
            for name, item in self._files(store, split)
        }

    def write(self, build: Build, folder: Path, classes: list[str]) -> None:
        written = build.compute(_WRITE, list(self.items.values()))
        for store in self.stores:
            (folder / store.folder_name).mkdir(exist_ok=True)
            if store.format == "zarr":
                for split, members in self.splits.items():
                    size, per_shard = self._size(store), self._per_shard(store, split)
                    create_split(folder / store.name(split), size, per_shard, self.labels[members], classes)
            else:
                (folder / store.folder_name / CLASSES_FILE).write_text(json.dumps(classes, indent=2) + "\n")
        for name, result in zip(self.items, written, strict=True):
            if isinstance(result, Failure):
                raise DataFactoryError(f"Writing {name} {result.reason}")
            build.link(result.blobs[0], folder / name)

    def _files(self, store: Store, split: str) -> Iterator[tuple[str, Item]]:
        members = self.splits[split]
        if store.format != "zarr":
            yield store.name(split), self._item(store, members, labels=self.labels[members])
            return
        per_shard = self._per_shard(store, split)
        for shard, first in enumerate(range(0, len(members), per_shard)):
            item = self._item(store, members[first : first + per_shard], per_shard=per_shard)
            yield f"{store.name(split)}/{shard_name(shard)}", item

    def _item(
        self, store: Store, members: np.ndarray, labels: np.ndarray | None = None, per_shard: int = 0
    ) -> Item:
        files, samples = self.photos.files[self.photos.file_of[members]], self.photos.samples[members]
        regions = self.photos.shapes(members)
        *before, shapes = (
            np.broadcast_to(size or regions, regions.shape) for size in self.sizes[: store.slot + 1]
        )
        offsets = files["offset"] + samples["offset"] + sum(3 * each.prod(axis=1) for each in before)
        packs = {number: self.photos.packs[number] for number in np.unique(files["pack"]).tolist()}
        part = Part(packs, files["pack"].copy(), offsets, shapes, labels, per_shard, store == self.stores[-1])
        content = [each.tobytes() for each in (files["key"], samples["object"], labels) if each is not None]
        size_bytes = 3 * int(shapes.prod(axis=1).sum())
        key = cache_key("image file", copying.VERSION, store.slot, per_shard, content)
        return Item(key, part, 1e-3 + size_bytes / BYTES_A_SECOND, units=len(members), disk_bytes=size_bytes)

    def _size(self, store: Store) -> Size:
        """Originals go into Zarr only when they all have one shape."""
        first = next(members[:1] for members in self.splits.values() if len(members))
        return store.size or Size(*self.photos.shapes(first)[0].tolist())

    def _per_shard(self, store: Store, split: str) -> int:
        height, width = self._size(store)
        return images_per_shard(len(self.splits[split]), 3 * height * width)
