"""Read each VOC file and pair it with its image, without trusting the path that the XML remembers."""

import os
import unicodedata
from collections import defaultdict
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import Mask
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, skip
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, Stage, WorkItem, one_by_one
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.kinds.images.rendering import VERSION, read_file
from datafactory.kinds.images.voc import Annotation, parse
from datafactory.storage.blobs import Blobs


class Annotated(NamedTuple):
    """A VOC file: its row in the sources, its name and its content."""

    row: int
    name: str
    annotation: Annotation


class _Image(NamedTuple):
    row: int
    name: str
    status: str
    reason: str | None
    is_file: bool


def _read(path: str, _: Blobs) -> Annotation:
    return parse(read_file(path))


_READ = Stage("Reading boxes", one_by_one(_read), Annotation, version=("voc", VERSION), preparatory=True)


def pair_annotations(
    build: Build, sources: pa.Table, files: pa.Table, is_xml: Mask
) -> tuple[pa.Table, dict[int, Annotated]]:
    """The sources, and each image's annotation by its row. Whatever has no partner is skipped or failed.

    As in labelImg, `a.xml` belongs to the image named `a`. Only when there is none does `<filename>` count.
    """
    sources, annotations = _read_all(build, sources, files, is_xml)
    described = (sources[name].to_pylist() for name in ("source", "status", "reason"))
    rows = zip(range(len(sources)), *described, files["path"].is_valid().to_pylist(), strict=True)
    images = [_Image(*row) for row in rows if not is_xml[row[0]]]
    by_stem: dict[str, list[_Image]] = defaultdict(list)
    for image in images:
        by_stem[_stem(image.name)].append(image)
    pairs: dict[int, Annotated] = {}
    failed: dict[int, str] = {}
    skipped: dict[int, str] = {}
    for file in sorted(annotations, key=lambda each: _stem(each.name) not in by_stem):
        best = _likeliest(
            by_stem.get(_stem(file.name)) or by_stem.get(_stem(file.annotation.filename), []), file
        )
        if not best:
            failed[file.row] = (
                f"its image ({file.annotation.filename or 'not named'}) is not among the sources"
            )
        elif len(best) > 1:
            failed[file.row] = (
                f"its image could be {best[0].name} or {best[1].name}; keep it beside the right one"
            )
        elif other := pairs.get(best[0].row):
            failed[file.row] = f"it names {best[0].name}, which {other.name} annotates already"
        else:
            pairs[best[0].row] = file
            if best[0].status == "skipped":
                skipped[file.row] = f"its image is {best[0].reason}"
    for row in (image.row for image in images if image.status == "stored"):
        if row not in pairs:
            skipped[row] = "no usable annotation in `boxes`"
        elif not pairs[row].annotation.boxes:
            skipped[row] = f"{pairs[row].name} has no objects"
    sources = fail(sources, list(failed), Reason.BAD_ANNOTATION, list(failed.values()))
    return skip(sources, list(skipped), Reason.NOT_ANNOTATED, list(skipped.values())), pairs


def _read_all(
    build: Build, sources: pa.Table, files: pa.Table, is_xml: Mask
) -> tuple[pa.Table, list[Annotated]]:
    """The files that can be read. The others fail."""
    rows = np.flatnonzero(is_xml & is_stored(sources))
    work = [
        WorkItem(_READ.key(each.sha256), each.path, 2e-4, each)
        for each in source_files(files, rows, sources["sha256"])
    ]
    found = list(
        map(Annotated, rows.tolist(), sources["source"].take(rows).to_pylist(), build.compute(_READ, work))
    )
    failed: dict[int, Any] = {
        each.row: each.annotation for each in found if isinstance(each.annotation, Failure)
    }
    return fail_rows(sources, failed, failed.values(), Reason.BAD_ANNOTATION), [
        each for each in found if each.row not in failed
    ]


def _likeliest(images: list[_Image], file: Annotated) -> list[_Image]:
    """Of the images that share a name, those with the most in common with the XML's place and words."""
    if len(images) < 2:
        return images
    annotation, folders = file.annotation, PurePath(file.name).parent.parts

    def likeness(image: _Image) -> tuple[int, ...]:
        path = PurePath(image.name)
        return (
            image.is_file or path.suffix.lower() == PurePath(annotation.filename).suffix.lower(),
            path.parent.parts == folders,
            len(set(path.parent.parts) & set(folders)),
            path.name == annotation.filename,
            path.parent.name == annotation.folder,
            image.status == "stored",
        )

    most = max(map(likeness, images))
    return [image for image in images if likeness(image) == most]


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(os.path.basename(name))
    if not suffix[1:].isalnum() or suffix[1:].isdigit():  # Some tools leave the suffix out of <filename>.
        stem += suffix
    return unicodedata.normalize("NFC", stem).casefold()
