"""The cached work: reading annotations and decoding images."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from datafactory.images import rendering
from datafactory.images.annotations import Annotated, read_annotation
from datafactory.images.geometry import Size
from datafactory.images.packs import Packed, drop_unused
from datafactory.images.rendering import Recipe, pack_images
from datafactory.images.samples import SIGNAL_BYTES, Sample
from datafactory.images.voc import Annotation
from datafactory.images.writing import stored_bytes
from datafactory.pipeline.build import Build
from datafactory.pipeline.items import Failure, Item, Stage, one_by_one
from datafactory.pipeline.source import Source
from datafactory.store.cache import Key, cache_key

_READ = Stage("Reading boxes", one_by_one(read_annotation), Annotation, preparatory=True, counts=False)
_PIXELS_PER_FILE_BYTE = 5  # Usual for JPEG photos.


class Photo(msgspec.Struct, gc=False):
    """A decoded image file."""

    source: Source
    key: Key
    packed: Packed
    annotated: Annotated | None
    dropped: tuple[int, ...] = ()
    """The numbers, from 1, of the boxes that a filter leaves out."""

    def samples(self, sizes: Sequence[Size | None]) -> Iterator[Sample]:
        offset, signals, pack = self.packed.offset, self.packed.signals, self.packed.pack
        for number, region in enumerate(self.packed.regions, 1):
            if region and self.annotated:
                own, signals = signals[:SIGNAL_BYTES], signals[SIGNAL_BYTES:]
                if number not in self.dropped:
                    file, name = self.annotated.file, self.annotated.annotation.boxes[number - 1].name
                    yield Sample(self.source, name, region, pack, offset, own, file.name, number)
                offset += stored_bytes(region, sizes)
            elif region:
                yield Sample(self.source, self.source.label, region, pack, offset, signals)

    def class_names(self) -> list[str | None]:
        """A class name for each sample."""
        if self.annotated is None:
            return [self.source.label]
        boxes = zip(self.annotated.annotation.boxes, self.packed.regions, strict=True)
        return [box.name for at, (box, region) in enumerate(boxes, 1) if region and at not in self.dropped]

    def empty_boxes(self) -> Iterator[Source]:
        """An entry in the account of sources for each box that has no area."""
        for number, region in enumerate(self.packed.regions):
            if self.annotated and not region:
                name, rect = self.annotated.annotation.boxes[number]
                reason = f"the '{name}' box {tuple(rect)} has zero area inside {self.source.name}"
                yield Source(
                    f"{self.annotated.file.name}, object {number + 1}", status="skipped", reason=reason
                )


def read_annotations(build: Build, files: Sequence[Source]) -> list[Annotated]:
    """The files that can be read. The others fail."""
    files = [file for file in files if file.usable]
    items = [Item(cache_key("voc", rendering.VERSION, file.sha256), file.path, 2e-4, file) for file in files]
    found = []
    for file, annotation in zip(files, build.compute(_READ, items), strict=True):
        if isinstance(annotation, Failure):
            file.fail(annotation.reason)
        else:
            found.append(Annotated(file, annotation))
    return found


def decode_photos(
    build: Build, recipe: Recipe, images: Sequence[Source], pairs: Mapping[int, Annotated]
) -> list[Photo]:
    """The images that decode, in order. The others fail."""
    images = [image for image in images if image.usable]
    settings = cache_key("images", rendering.VERSION, recipe)
    fixed_bytes = sum(3 * size.height * size.width for size in recipe.sizes if size)

    def item(image: Source) -> Item:
        annotation = pairs[id(image)].annotation if pairs else None
        rects = [box.rect for box in annotation.boxes] if annotation else []
        drawn = annotation and (annotation.size, rects)  # Renaming a class decodes nothing.
        size_bytes = fixed_bytes * max(len(rects), 1)
        if None in recipe.sizes:
            size_bytes += 3 * (
                sum(math.prod(rect.size) for rect in rects) or image.size * _PIXELS_PER_FILE_BYTE
            )
        seconds = 5e-5 + image.size * 8e-9 + size_bytes * 2e-9
        return Item(
            cache_key(settings, image.sha256, drawn),
            (image.path, annotation),
            seconds,
            image,
            1,
            3 * size_bytes,
        )

    items = [item(image) for image in images]
    stage = Stage("Decoding", partial(pack_images, recipe), Packed, "images", batch_seconds=(0.25, 1))
    photos = []
    shared: dict[Any, Any] = {}  # Many images have one pack and one shape: keep a single copy of each.
    for image, each, packed in zip(images, items, build.compute(stage, items), strict=True):
        if isinstance(packed, Failure):
            image.fail(packed.reason)
        else:
            packed.pack = shared.setdefault(packed.pack, packed.pack)
            packed.regions = shared.setdefault(packed.regions, packed.regions)
            image.reason = packed.warning
            photos.append(Photo(image, each.key, packed, pairs.get(id(image))))
    return photos


def release_unused_pixels(build: Build, photos: Sequence[Photo]) -> None:
    for moved in drop_unused(build.blobs, [photo.packed for photo in photos]):
        build.revise((photos[position].key, photos[position].packed) for position in moved)
