"""Read the annotation files of a build, whatever their format, into `Annotations`."""

import hashlib
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from datafactory.catalog import columns
from datafactory.catalog.columns import Rows
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored, names
from datafactory.config.images import ImagesConfig
from datafactory.engine.build import Build
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.errors import BadInput, ConfigError, DataFactoryError
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.kinds.images.boxes import coco, table, voc, yolo
from datafactory.kinds.images.boxes.annotations import Annotations
from datafactory.kinds.images.boxes.files import COCO, IMAGE_LIST, METADATA, ROLE, TABLE, VOC, YOLO, format_of
from datafactory.kinds.images.boxes.geometry import Annotation
from datafactory.kinds.images.rendering import read_file

VERSION = 1
"""Raise it when the same files give other boxes or splits."""

_READ = {
    kind: Stage("Reading boxes", one_by_one(read), Annotation, version=(kind, VERSION), preparatory=True)
    for kind, read in ((VOC, voc.read), (YOLO, yolo.read))
}


def parse_file(
    file: str, path: str, data: bytes, config: ImagesConfig, metadata: list[yolo.Metadata], row: int = 0
) -> Annotations:
    """One annotation file of any format. `file` is its name in `sources`, and `data` is what `path` holds."""
    if (kind := format_of(file)) == COCO:
        return coco.parse(data, file, row)
    if kind == TABLE:
        return table.read(Path(path), row, config.box_columns, config.first_pixel)
    if kind == VOC:
        return Annotations.of_files([(row, voc.parse(data))], False, config.first_pixel)
    own = yolo.metadata_for(posixpath.dirname(file), metadata)
    return Annotations.of_files(
        [(row, yolo.named(yolo.parse(data, own.keypoint_values if own else 0), own))], True
    )


class AnnotationFiles:
    """A bad file that describes one image fails in `sources`. One that describes many stops the build."""

    def __init__(self, build: Build, sources: pa.Table, files: pa.Table) -> None:
        self.build, self.sources, self._files = build, sources, files

    def read(self) -> Annotations:
        parts = [self._read_each(kind) for kind in _READ]
        for row, name, file in self._whole(COCO, TABLE):
            with _stopping(name):
                parts.append(parse_file(name, file.path, _content(name, file), self.build.config, [], row))
        return Annotations.join(parts)

    @cached_property
    def metadata(self) -> list[yolo.Metadata]:
        found = []
        for _, name, file in self._whole(METADATA):
            with _stopping(name):
                found.append(yolo.parse_metadata(name, _content(name, file)))
        return list(filter(None, found))

    def image_lists(self) -> dict[str, list[str]]:
        """The lines of each list of images, by its name."""
        lists = {}
        for _, name, file in self._whole(IMAGE_LIST):
            with _stopping(name):
                lists[name] = [line.strip() for line in yolo.text_lines(_content(name, file)) if line.strip()]
        return lists

    def rows(self, role: str) -> Rows:
        return np.flatnonzero(columns.equals(self.sources[ROLE], role))

    def _whole(self, *roles: str) -> Iterator[tuple[int, str, SourceFile]]:
        for row in np.concatenate([self.rows(role) for role in roles]).tolist():
            source = self.sources.slice(row, 1).to_pylist()[0]
            if source["status"] == "stored":
                yield (
                    row,
                    source["source"],
                    source_files(self._files, np.array([row]), self.sources["sha256"])[0],
                )
            elif source["status"] == "failed" and not self.build.planned:
                raise ConfigError(f"boxes: {source['source']}: {source['reason']}.")

    def _read_each(self, kind: str) -> Annotations:
        @cache
        def metadata(folder: str) -> yolo.Metadata | None:
            with _stopping(""):
                return yolo.metadata_for(folder, self.metadata) if kind == YOLO else None

        rows, stage = self.rows(kind), _READ[kind]
        rows = rows[is_stored(self.sources)[rows]]
        own = [metadata(posixpath.dirname(name)) for name in names(self.sources, rows)]
        work = []
        for file, each in zip(source_files(self._files, rows, self.sources["sha256"]), own, strict=True):
            extra = each.keypoint_values if each else 0
            payload = file.path if kind == VOC else (file.path, extra)
            work.append(WorkItem(stage.key(file.sha256, extra), payload, 2e-4, file))
        failed: dict[int, Failure] = {}

        def readable() -> Iterator[tuple[int, Annotation]]:
            for row, result, each in zip(rows.tolist(), self.build.compute(stage, work), own, strict=True):
                try:
                    if isinstance(result, Failure):
                        failed[row] = result
                    else:
                        yield row, yolo.named(result, each)
                except BadInput as error:
                    failed[row] = Failure(str(error))

        found = Annotations.of_files(readable(), kind == YOLO, self.build.config.first_pixel * (kind == VOC))
        self.sources = fail_rows(self.sources, failed, failed.values(), Reason.BAD_ANNOTATION)
        return found


def _content(name: str, file: SourceFile) -> bytes:
    if hashlib.sha256(data := read_file(file.path)).digest() != file.sha256:
        raise DataFactoryError(f"boxes: {name} changed during the build. Build again when it is complete.")
    return data


@contextmanager
def _stopping(name: str) -> Iterator[None]:
    """Turn `BadInput` into an error that stops the build. Those about tables have their file's name already."""
    try:
        yield
    except BadInput as error:
        subject = f"{name}: " * bool(name and format_of(name) != TABLE)
        raise ConfigError(f"boxes: {subject}{error}" + "." * bool(subject)) from None
