"""What workers do: decode each image once, and append its samples at every size to a pack."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec
import numpy as np
from PIL import Image

from datafactory.curation.fingerprints import fingerprint
from datafactory.curation.signals import Pictures, picture_signals
from datafactory.errors import BadInput
from datafactory.images.colour import Colour
from datafactory.images.decode import Picture
from datafactory.images.geometry import Fit, Rect, Size, fit_to
from datafactory.images.packs import PACK_BYTES, Packed
from datafactory.images.voc import Annotation, Frame, place
from datafactory.pipeline.items import Failure
from datafactory.store.blobs import Blobs
from datafactory.workers import beat

if TYPE_CHECKING:
    from datafactory.config.images import ImagesConfig

VERSION = 7
"""Raise it when the same file and settings give other pixels."""
MAX_FILE_BYTES = 2**31
PRINT_SIDE = 32


class Recipe(msgspec.Struct, frozen=True):
    """The settings that decide a sample's pixels. A size of None is the original."""

    sizes: tuple[Size | None, ...]
    fit: Fit
    background: Colour
    padding: Colour
    boxes_drawn: Frame

    @classmethod
    def of(cls, config: "ImagesConfig") -> "Recipe":
        sizes = tuple(Size(*size) if isinstance(size, tuple) else None for size in config.sizes)
        return cls(sizes, config.fit, config.background, config.padding, config.boxes_drawn)


def render(
    picture: Picture, annotation: Annotation | None, recipe: Recipe
) -> tuple[list[Rect | None], Iterator[Image.Image]]:
    """The region of each sample (None for a box with no area), and each real region at each size in turn.

    Last comes the whole picture at the size of a fingerprint.
    """
    regions: list[Rect | None] = [Rect.whole(picture.size)]
    if annotation:
        rects = [box.rect for box in annotation.boxes]
        regions = place(rects, annotation.size, picture.size, picture.orientation, recipe.boxes_drawn)
    cuts = [fit_to(region, size, recipe.fit) for region in regions if region for size in recipe.sizes]
    cuts.append(fit_to(Rect.whole(picture.size), Size(PRINT_SIDE, PRINT_SIDE), "stretch"))
    return regions, picture.render(cuts, recipe.background, recipe.padding)


def read_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if file.seek(0, 2) > MAX_FILE_BYTES:
                raise BadInput(f"it is past the limit of {MAX_FILE_BYTES >> 30} GiB for one file")
            file.seek(0)
            return file.read()
    except OSError as error:
        raise BadInput(f"it cannot be read: {error.strerror}") from None


def pack_images(
    recipe: Recipe, payloads: list[tuple[str, Annotation | None]], blobs: Blobs
) -> Iterator[Packed | Failure]:
    """A stage function. Records come in bursts, since a pack has no name until it is complete."""
    waiting = iter(payloads)
    while True:
        draft = blobs.draft(".pack")
        records: list[Packed | Failure] = []
        greys: list[tuple[Packed, Pictures]] = []
        with open(draft, "xb", buffering=2**20) as file:
            for path, annotation in waiting:
                beat()
                offset = file.tell()
                try:
                    picture = Picture(read_file(path))
                    regions, images = render(picture, annotation, recipe)
                    own = [_append(file, islice(images, len(recipe.sizes))) for region in regions if region]
                    is_whole = not annotation and own[0].shape == picture.size  # It spares a resize.
                    file.write(fingerprint(own[0] if is_whole else _grey(next(images)), PRINT_SIDE).tobytes())
                    packed = Packed("", offset, file.tell() - offset, tuple(regions), picture.warning)
                    records.append(packed)
                    greys += [(packed, grey) for grey in own]
                except BadInput as error:
                    records.append(Failure(str(error)))
                    file.truncate(file.seek(offset))
                if file.tell() >= PACK_BYTES:
                    break
        if not any(isinstance(record, Packed) for record in records):
            draft.unlink()
            yield from records
            return
        _measure(greys)
        pack = blobs.keep(draft)
        for record in records:
            if isinstance(record, Packed):
                record.pack = pack
        yield from records


def _append(file: BinaryIO, sizes: Iterable[Image.Image]) -> Pictures:
    """Write one sample at every size, and return the largest in grey."""
    images = list(sizes)
    file.writelines([image.tobytes("raw", plane) for image in images for plane in "RGB"])
    return _grey(max(images, key=lambda image: image.height * image.width))


def _grey(image: Image.Image) -> Pictures:
    return np.frombuffer(image.convert("L").tobytes(), np.uint8).reshape(image.height, image.width)


def _measure(greys: list[tuple[Packed, Pictures]]) -> None:
    """Samples of one shape are measured together, which costs far less than one at a time."""
    for _, alike in groupby(greys, lambda each: each[1].shape):
        records, pictures = zip(*alike, strict=True)
        for record, values in zip(records, picture_signals(np.stack(pictures)), strict=True):
            record.signals += values.tobytes()
