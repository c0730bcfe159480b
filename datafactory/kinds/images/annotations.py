"""Read each VOC file and pair it with its image, without trusting the path that the XML remembers."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from datafactory.engine.items import Failure, Item, Stage, one_by_one
from datafactory.engine.source import Source
from datafactory.kinds.images.rendering import VERSION, read_file
from datafactory.kinds.images.voc import Annotation, parse
from datafactory.storage.blobs import Blobs
from datafactory.storage.cache import cache_key

if TYPE_CHECKING:
    from datafactory.engine.build import Build


class Annotated(NamedTuple):
    file: Source
    annotation: Annotation


def _read(path: str, _: Blobs) -> Annotation:
    return parse(read_file(path))


_READ = Stage("Reading boxes", one_by_one(_read), Annotation, preparatory=True, counts=False)


def read_annotations(build: "Build", files: Sequence[Source]) -> list[Annotated]:
    """The files that can be read. The others fail."""
    files = [file for file in files if file.usable]
    items = [Item(cache_key("voc", VERSION, file.sha256), file.path, 2e-4, file) for file in files]
    found = []
    for file, annotation in zip(files, build.compute(_READ, items), strict=True):
        if isinstance(annotation, Failure):
            file.fail(annotation.reason)
        else:
            found.append(Annotated(file, annotation))
    return found


def pair(images: Sequence[Source], files: Sequence[Annotated]) -> dict[int, Annotated]:
    """Each image's annotation, by the image's `id`. Whatever has no partner is skipped or failed.

    As in labelImg, `a.xml` belongs to the image named `a`. Only when there is none does `<filename>` count.
    """
    by_stem: dict[str, list[Source]] = defaultdict(list)
    for image in images:
        by_stem[_stem(image.name)].append(image)
    pairs: dict[int, Annotated] = {}
    for annotated in sorted(files, key=lambda each: _stem(each.file.name) not in by_stem):
        file, annotation = annotated
        named = by_stem.get(_stem(file.name)) or by_stem.get(_stem(annotation.filename), [])
        best = _likeliest(named, annotated)
        if not best:
            file.fail(f"its image ({annotation.filename or 'not named'}) is not among the sources")
        elif len(best) > 1:
            file.fail(f"its image could be {best[0].name} or {best[1].name}; keep it beside the right one")
        elif other := pairs.get(id(best[0])):
            file.fail(f"it names {best[0].name}, which {other.file.name} annotates already")
        else:
            pairs[id(best[0])] = annotated
            if best[0].status == "skipped":
                file.skip(f"its image is {best[0].reason}")
    for image in images:
        if image.usable and id(image) not in pairs:
            image.skip("no usable annotation in `boxes`")
        elif image.usable and not pairs[id(image)].annotation.boxes:
            image.skip(f"{pairs[id(image)].file.name} has no objects")
    return pairs


def _likeliest(images: list[Source], annotated: Annotated) -> list[Source]:
    """Of the images that share a name, those with the most in common with the XML's place and words."""
    if len(images) < 2:
        return images
    file, annotation = annotated
    folders = PurePath(file.name).parent.parts

    def likeness(image: Source) -> tuple[int, ...]:
        path = PurePath(image.name)
        return (
            bool(image.path) or path.suffix.lower() == PurePath(annotation.filename).suffix.lower(),
            path.parent.parts == folders,
            len(set(path.parent.parts) & set(folders)),
            path.name == annotation.filename,
            path.parent.name == annotation.folder,
            image.usable,
        )

    most = max(map(likeness, images))
    return [image for image in images if likeness(image) == most]


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(os.path.basename(name))
    if not suffix[1:].isalnum() or suffix[1:].isdigit():  # Some tools leave the suffix out of <filename>.
        stem += suffix
    return unicodedata.normalize("NFC", stem).casefold()
