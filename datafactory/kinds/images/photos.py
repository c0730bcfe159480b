"""Decoding images through the cache, and what came of it, in columns that stay small for millions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from datafactory.engine.build import Build
from datafactory.engine.items import Failure, Item, Stage
from datafactory.engine.source import Source
from datafactory.kinds.images import rendering
from datafactory.kinds.images.annotations import Annotated
from datafactory.kinds.images.packs import SAMPLE, Packed, drop_unused
from datafactory.kinds.images.rendering import Recipe, pack_images
from datafactory.storage.blobs import Blob
from datafactory.storage.cache import KEY_BYTES, cache_key

_PIXELS_PER_FILE_BYTE = 5  # Usual for JPEG photos.
_PHOTO = np.dtype(
    [("source", "i8"), ("key", f"V{KEY_BYTES}"), ("pack", "i4"), ("offset", "i8"), ("bytes", "i8")]
)


@dataclass(frozen=True)
class Photos:
    """The images that decode, and their samples, in order."""

    sources: Sequence[Source]
    """Every image, also those that were left out."""
    pairs: Mapping[int, Annotated]
    packs: list[Blob]
    files: np.ndarray
    """For each decoded image: its places in `sources` and `packs`, its cache key, and its span in the pack."""
    samples: np.ndarray
    """Of `SAMPLE`."""
    file_of: np.ndarray
    """Each sample's place in `files`."""

    @cached_property
    def owners(self) -> np.ndarray:
        """Each sample's place in `sources`."""
        return self.files["source"][self.file_of]

    @cached_property
    def class_names(self) -> list[str | None]:
        """Of each sample."""
        sources = map(self.sources.__getitem__, self.owners.tolist())
        if not self.pairs:
            return [source.label for source in sources]
        numbered = zip(sources, self.samples["object"].tolist(), strict=True)
        return [self.pairs[id(source)].annotation.boxes[number - 1].name for source, number in numbered]

    def shapes(self, positions: np.ndarray) -> np.ndarray:
        """The height and width of these samples' regions."""
        left, top, right, bottom = self.samples["region"][positions].astype(np.int64).T
        return np.column_stack([bottom - top, right - left])

    def empty_boxes(self) -> Iterator[Source]:
        """An entry in the account of sources for each box that has no area."""
        edges = np.searchsorted(self.file_of, np.arange(len(self.files) + 1))
        for file, place in enumerate(self.files["source"].tolist() if self.pairs else ()):
            source, stored = (
                self.sources[place],
                set(self.samples["object"][edges[file] : edges[file + 1]].tolist()),
            )
            xml, annotation = self.pairs[id(source)]
            for number, (name, rect) in enumerate(annotation.boxes, 1):
                if number not in stored:
                    reason = f"the '{name}' box {tuple(rect)} has zero area inside {source.name}"
                    yield Source(f"{xml.name}, object {number}", status="skipped", reason=reason)


def decode_photos(
    build: Build, recipe: Recipe, images: Sequence[Source], pairs: Mapping[int, Annotated]
) -> Photos:
    """An image that does not decode fails, and one whose boxes have no area is skipped."""
    places = np.flatnonzero([image.usable for image in images])
    keys, results = _decode(build, recipe, [image for image in images if image.usable], pairs)
    for place, result in zip(map(int, places), results, strict=True):
        if isinstance(result, Failure):
            images[place].fail(result.reason)
        elif not result.samples:
            images[place].skip("none of its boxes has an area")
        elif result.warning:
            images[place].reason = result.warning
    decoded = np.array([isinstance(result, Packed) for result in results], bool)
    records, keys = [result for result in results if isinstance(result, Packed)], keys[decoded]
    for moved in () if build.planned else drop_unused(build.blobs, records):
        build.revise((keys[position].tobytes(), records[position]) for position in moved)

    packs: dict[Blob, int] = {}
    files = np.empty(len(records), _PHOTO)
    files["source"], files["key"] = places[decoded], keys
    files["pack"] = [packs.setdefault(record.pack, len(packs)) for record in records]
    files["offset"] = [record.offset for record in records]
    files["bytes"] = [record.size_bytes for record in records]
    samples = bytearray()
    for record in records:
        samples += record.samples
    counts = np.array([len(record.samples) // SAMPLE.itemsize for record in records], np.intp)
    file_of = np.repeat(np.arange(len(records)), counts)
    return Photos(images, pairs, list(packs), files, np.frombuffer(samples, SAMPLE), file_of)


def _decode(
    build: Build, recipe: Recipe, images: Sequence[Source], pairs: Mapping[int, Annotated]
) -> tuple[np.ndarray, list[Packed | Failure]]:
    """Each image's cache key, and its record."""
    settings = cache_key("images", rendering.VERSION, recipe)
    fixed_bytes = sum(3 * size.height * size.width for size in recipe.sizes if size)
    keeps_originals = None in recipe.sizes

    def item(image: Source) -> Item:
        annotation = pairs[id(image)].annotation if pairs else None
        rects = [box.rect for box in annotation.boxes] if annotation else []
        drawn = annotation and (annotation.size, rects)  # Renaming a class decodes nothing.
        size_bytes = fixed_bytes * (len(rects) or 1)
        if keeps_originals:
            size_bytes += 3 * (
                sum(math.prod(rect.size) for rect in rects) or image.size * _PIXELS_PER_FILE_BYTE
            )
        seconds = 1e-4 + image.size * 8e-9 + size_bytes * 2e-9
        key = cache_key(settings, image.sha256, drawn)
        return Item(key, (image.path, annotation), seconds, image, disk_bytes=3 * size_bytes)

    items = list(map(item, images))
    stage = Stage("Decoding", partial(pack_images, recipe), Packed, "images", batch_seconds=(0.25, 1))
    return np.fromiter((item.key for item in items), _PHOTO["key"], len(items)), build.compute(stage, items)
