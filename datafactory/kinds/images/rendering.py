"""What workers do: decode each image once, and append its samples at every size to a pack."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import msgspec
import numpy as np

from datafactory.archives import open_file
from datafactory.engine.stages import Failure
from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.kinds.images.boxes.geometry import Drawn, Frame, place
from datafactory.kinds.images.packs import PACK_BYTES, SAMPLE, Packed
from datafactory.media.image.colour import Colour
from datafactory.media.image.decode import Picture, Planes
from datafactory.media.image.geometry import Cut, Fit, Rect, Size, fit_to
from datafactory.media.perceptual_hash import perceptual_hashes
from datafactory.media.signals import Pictures, picture_signals
from datafactory.media.thumbnails import thumbnail
from datafactory.storage.blobs import Blobs
from datafactory.storage.files import read_ahead

if TYPE_CHECKING:
    from datafactory.config.images import ImagesConfig

VERSION = 9
"""Raise it when the same file and settings give other pixels."""
MAX_FILE_BYTES = 2**31
THUMBNAIL_SIDE = 32

_MEASURED_AT_ONCE = 48  # More would not stay in the processor's cache.
_THUMBNAIL_SIZE = Size(THUMBNAIL_SIDE, THUMBNAIL_SIDE)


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


def regions_of(picture: Picture, boxes: Drawn | None, recipe: Recipe) -> dict[int, Rect]:
    """The whole picture, or each box that has an area, by its number from 1."""
    if boxes is None:
        return {1: Rect.whole(picture.size)}
    placed = place(boxes, picture.size, picture.orientation, recipe.boxes_drawn)
    return {number: region for number, region in enumerate(placed, 1) if region}


def render(picture: Picture, regions: Iterable[Rect], recipe: Recipe) -> Iterator[Planes]:
    """Each region at each size in turn, and last the whole picture at the size of a thumbnail."""
    cuts = [fit_to(region, size, recipe.fit) for region in regions for size in recipe.sizes]
    cuts.append(Cut(Rect.whole(picture.size), _THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
    return picture.render(cuts, recipe.background, recipe.padding)


def read_file(path: str | Path | int) -> bytes:
    try:
        with open_file(path) as file:
            if file.seek(0, 2) > MAX_FILE_BYTES:
                raise BadInput(f"it is past the limit of {MAX_FILE_BYTES >> 30} GiB for one file")
            file.seek(0)
            return file.read()
    except OSError as error:
        raise BadInput(f"it cannot be read: {error.strerror}") from None


def pack_images(
    recipe: Recipe, payloads: list[tuple[str, Drawn | None]], blobs: Blobs
) -> Iterator[Packed | Failure]:
    """A stage function. Records come in bursts, since a pack has no name until it is complete."""
    waiting = zip(read_ahead(path for path, _ in payloads), (boxes for _, boxes in payloads), strict=True)
    while True:
        draft = blobs.draft(".pack")
        records: list[Packed | Failure] = []
        samples: list[_Sample] = []
        thumbnails: list[Pictures] = []
        with open(draft, "xb", buffering=2**20) as file:
            for path, boxes in waiting:
                beat()
                offset = file.tell()
                try:
                    record, small = _pack(Picture(read_file(path)), boxes, recipe, file, samples)
                    records.append(record)
                    thumbnails.append(small)
                except BadInput as error:
                    records.append(Failure(str(error)))
                    file.truncate(file.seek(offset))
                if file.tell() >= PACK_BYTES:
                    break
        if not thumbnails:
            draft.unlink()
            yield from records
            return
        _describe(samples)
        pack = blobs.keep(draft)
        hashes = perceptual_hashes(np.stack(thumbnails)).view("V8").tolist()
        for record, hashed in zip(
            (each for each in records if isinstance(each, Packed)), hashes, strict=True
        ):
            record.pack, record.perceptual_hash = pack, hashed
        yield from records


class _Sample(NamedTuple):
    record: Packed
    number: int
    region: Rect
    offset: int
    grey: Pictures
    """Of its largest size."""


def _pack(
    picture: Picture, boxes: Drawn | None, recipe: Recipe, file: BinaryIO, samples: list[_Sample]
) -> tuple[Packed, Pictures]:
    """Append one image's pixels and thumbnail to the file, and its samples to the list. Returns the thumbnail too."""
    record, regions = Packed("", file.tell(), 0, b""), regions_of(picture, boxes, recipe)
    images = render(picture, regions.values(), recipe)
    for number, region in regions.items():
        offset, sizes = file.tell() - record.offset, list(islice(images, len(recipe.sizes)))
        file.writelines([planes.data for planes in sizes])
        grey = _grey(max(sizes, key=lambda planes: planes.size))
        samples.append(_Sample(record, number, region, offset, grey))
    whole = grey if not boxes and _shows_all(grey, picture.size) else _grey(next(images))
    file.write((small := thumbnail(whole, THUMBNAIL_SIDE)).tobytes())
    record.size_bytes = file.tell() - record.offset
    return record, small


def _shows_all(sample: Pictures, size: Size) -> bool:
    """Whether an image's own sample has its shape and a fitting size, which spares its thumbnail a resize."""
    height, width = sample.shape
    return (
        height * size.width == width * size.height and min(THUMBNAIL_SIDE, *size) <= min(height, width) <= 512
    )


def _grey(planes: Planes) -> Pictures:
    """BT.601's weights, in 256ths."""
    red, green, blue = planes
    return ((red * np.uint16(77) + green * np.uint16(150) + blue * np.uint16(29) + 128) >> 8).astype(np.uint8)


def _describe(samples: list[_Sample]) -> None:
    """Samples of one shape are measured together, which costs far less than one at a time."""
    for _, alike in groupby(
        enumerate(samples), lambda each: (each[1].grey.shape, each[0] // _MEASURED_AT_ONCE)
    ):
        records, numbers, regions, offsets, greys = zip(*(sample for _, sample in alike), strict=True)
        rows = np.empty(len(records), SAMPLE)
        rows["object"], rows["region"], rows["offset"] = numbers, regions, offsets
        rows["signals"] = picture_signals(np.stack(greys))
        for record, row in zip(records, rows.view(f"V{SAMPLE.itemsize}").tolist(), strict=True):
            record.samples += row
