"""Pair annotations with images, give those their official splits, and account for whatever has no partner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.annotations import LABELS, PREFIX
from datafactory.catalog.classes import refuse_lookalikes
from datafactory.catalog.columns import Mask, Rows
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, skip
from datafactory.catalog.splits import is_training
from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.engine.build import Build
from datafactory.errors import ConfigError
from datafactory.formatting import counted, some
from datafactory.ingest.class_file import fixed_classes
from datafactory.ingest.folder_labels import label_images
from datafactory.kinds.images.boxes import splits, yolo
from datafactory.kinds.images.boxes.annotations import Annotations
from datafactory.kinds.images.boxes.files import (
    COCO,
    ROLE,
    TABLE,
    VOC,
    YOLO,
    describes_many,
    format_of,
    split_of_list,
)
from datafactory.kinds.images.boxes.matching import File, Finder, Mention, parts, stem
from datafactory.kinds.images.boxes.reading import AnnotationFiles

_FOLDER_SPLIT = "folder_split"


@dataclass(frozen=True)
class Paired:
    sources: pa.Table
    is_image: Mask
    annotations: Annotations
    described_by: Rows
    """For each source, its row of `annotations.images`, or -1."""
    left_out: list[dict[str, Any]]
    """More rows for `sources`: the parts of files that are failed or skipped."""
    notes: list[str]


def with_folder_splits(listing: pa.Table, project: Project, config: ImagesConfig) -> pa.Table:
    """Note the split of each image's folder, which counts only if the annotations turn out to give none."""
    is_image = columns.mask(listing[ROLE].is_null())
    images, files = listing.filter(is_image), listing.filter(~is_image)
    try:
        found = label_images(images, project, config)["given_split"]
    except ConfigError:
        may_settle = (yolo.is_yaml(name) or split_of_list(name) for name in files["source"].to_pylist())
        if files["given_split"].null_count == len(files) and not any(may_settle):
            raise
        found = images["given_split"]
    by_row = columns.take(found, np.where(is_image, np.cumsum(is_image) - 1, -1))
    listing = listing.select([name for name in listing.column_names if name != LABELS])
    return columns.with_columns(listing, label=pa.nulls(len(listing), pa.string()), **{_FOLDER_SPLIT: by_row})


def pair_annotations(build: Build, sources: pa.Table, files: pa.Table) -> Paired:
    """From the first step's tables. Images without boxes are skipped, and annotations without an image fail."""
    reader = AnnotationFiles(build, sources, files)
    annotations = reader.read()
    sources, is_image = reader.sources, columns.mask(sources[ROLE].is_null())
    described = (sources["source"], sources["status"], files["path"].is_valid())
    listed = list(map(File, range(len(sources)), *(each.to_pylist() for each in described)))
    images = [listed[row] for row in np.flatnonzero(is_image).tolist()]
    pairs = _Pairs(sources, annotations, listed, Finder(images), build.config)
    sources = pairs.accounted(is_image)

    lists, notes = reader.image_lists(), [*_summary(sources, annotations), *annotations.notes]
    given = pairs.splits()
    if given.null_count == len(given):
        if with_splits := [each for each in reader.metadata if each.splits]:
            official = splits.from_yaml(with_splits, lists, images, pairs.finder)
        elif lists and len(xml := reader.rows(VOC)):  # VOC's lists name the XML files.
            official = splits.from_lists(lists, Finder(listed[row] for row in xml.tolist()))
            for split, rows in official.members.items():
                official.members[split] = {pairs.image_of_file.get(row, row) for row in rows}
        else:
            official = splits.from_lists(lists, pairs.finder)
        sources, given = _listed_splits(sources, is_image, official, build.config)
        notes += official.notes
    annotations = _with_class_names(build, annotations, pairs.described_by[is_stored(sources)], listed)
    own = pc.if_else(is_image, pc.coalesce(sources["given_split"], given), None)
    sources = columns.with_columns(sources.drop_columns([ROLE, _FOLDER_SPLIT]), given_split=own)
    return Paired(sources, is_image, annotations, pairs.described_by, pairs.left_out, notes)


def mention_of(file: str, name: str, folder: str = "", split: str | None = None) -> Mention:
    """As in labelImg, `a.xml` belongs to the image named `a`. Only when there is none does `<filename>` count."""
    if (kind := format_of(file)) == VOC:
        return Mention((stem(file), stem(name)), file, (), name, folder)
    if kind == YOLO:
        return Mention((stem(file),), file, yolo.image_folders(parts(file)[0]))
    return Mention.of(name, file, split or "")


def left_out_row(name: str, status: str, code: Reason, reason: str) -> dict[str, Any]:
    return {"source": name, "bytes": 0, "status": status, "reason": reason, "reason_code": str(code)}


class _Pairs:
    """Each image gets the annotation that fits it best, of the rows of `annotations.images`."""

    def __init__(
        self,
        sources: pa.Table,
        annotations: Annotations,
        listed: list[File],
        finder: Finder,
        config: ImagesConfig,
    ) -> None:
        self.finder, self._sources, self._listed = finder, sources, listed
        described = annotations.images
        self._given = pc.coalesce(
            sources["given_split"].take(described["annotation_row"]), described["split"]
        )
        self._files, self._names = described["annotation_row"].to_pylist(), described["name"].to_pylist()
        self._counts, given = described["boxes"].to_pylist(), self._given.to_pylist()
        self.described_by = np.full(len(sources), -1)
        self.image_of_file: dict[int, int] = {}
        self.left_out = [
            left_out_row(name, "failed", Reason.BAD_ANNOTATION, why) for name, why in annotations.failed
        ]
        self._failed: dict[int, str] = {}
        self._skipped: dict[int, str] = {}

        files = [listed[row].name for row in self._files]
        mentions = list(map(mention_of, files, self._names, described["folder"].to_pylist(), given))
        matches = list(finder.find(mentions))
        is_held_out = {split: bool(split) and not is_training(split, config.splits) for split in set(given)}
        ranks = [
            (match.quality[:1], False, False)  # Of two XML files for one image, the first stays.
            if format_of(file) == VOC
            else (match.quality, count > 0, is_held_out[split])
            for file, match, count, split in zip(files, matches, self._counts, given, strict=True)
        ]
        for at in sorted(range(len(matches)), key=ranks.__getitem__, reverse=True):
            if len(best := matches[at].files) > 1:
                self._fail(
                    at, f"its image could be {best[0].name} or {best[1].name}; keep it beside the right one"
                )
            elif not best:
                self._fail(at, f"its image ({self._names[at] or stem(files[at])}) is not among the sources")
            elif (other := self.described_by[best[0].row]) < 0:
                self._pair(at, best[0])
            elif ranks[other][:2] == ranks[at][:2] and given[other] != given[at] and self._is_part(at):
                reason = f"{best[0].name} is also in '{given[other]}'"
                self.left_out.append(left_out_row(self._part_name(at), "skipped", Reason.WOULD_LEAK, reason))
            else:
                self._fail(at, f"it names {best[0].name}, which {files[other]} annotates already")

    def accounted(self, is_image: Mask) -> pa.Table:
        """The sources, in which all that gives no box is failed or skipped."""
        for row in np.flatnonzero(is_image & is_stored(self._sources)).tolist():
            if (at := self.described_by[row]) < 0:
                self._skipped[row] = "no usable annotation in `boxes`"
            elif not self._counts[at]:
                self._skipped[row] = (
                    f"{self._listed[self._files[at]].name} has no objects" + " for it" * self._is_part(at)
                )
        sources = fail(self._sources, list(self._failed), Reason.BAD_ANNOTATION, list(self._failed.values()))
        return skip(sources, list(self._skipped), Reason.NOT_ANNOTATED, list(self._skipped.values()))

    def splits(self) -> pa.Array:
        """For each source, the split of its annotation: the key in `boxes`, or else a table's column."""
        return columns.take(self._given, self.described_by)

    def _pair(self, at: int, image: File) -> None:
        self.described_by[image.row] = at
        if not self._is_part(at):
            self.image_of_file[self._files[at]] = image.row
            if image.status == "skipped":
                self._skipped[self._files[at]] = f"its image is {self._sources['reason'][image.row]}"

    def _fail(self, at: int, reason: str) -> None:
        if not self._is_part(at):
            self._failed[self._files[at]] = reason
        elif self._counts[at]:
            self.left_out.append(left_out_row(self._part_name(at), "failed", Reason.BAD_ANNOTATION, reason))
        else:
            self.left_out.append(left_out_row(self._part_name(at), "skipped", Reason.NOT_ANNOTATED, reason))

    def _is_part(self, at: int) -> bool:
        return describes_many(self._listed[self._files[at]].name)

    def _part_name(self, at: int) -> str:
        return f"{self._listed[self._files[at]].name}, image {self._names[at]}"


def _with_class_names(build: Build, annotations: Annotations, used: Rows, listed: list[File]) -> Annotations:
    """With each label as `classes` spells it. Only the labels of the `used` images have to be classes."""
    is_used = np.zeros(len(annotations.images), bool)
    is_used[used[used >= 0]] = True
    labels = columns.whole(annotations.boxes["class_name"]).dictionary_encode()
    in_use = np.repeat(is_used, np.diff(annotations.starts))
    found = columns.distinct(annotations.boxes["class_name"].filter(in_use))
    if not (fixed := fixed_classes(build.project, build.config)):
        refuse_lookalikes(found)
        return annotations
    if unknown := [label for label in found if fixed.name_of(label) is None]:
        box = np.argmax(in_use & columns.equals(annotations.boxes["class_name"], unknown[0]))
        file = annotations.images["annotation_row"][
            np.searchsorted(annotations.starts, box, "right") - 1
        ].as_py()
        raise ConfigError(fixed.refusal(unknown, listed[file].name))
    names = pa.array(map(fixed.name_of, labels.dictionary.to_pylist()), pa.string()).take(labels.indices)
    return replace(annotations, boxes=columns.with_columns(annotations.boxes, class_name=names))


def _listed_splits(
    sources: pa.Table, is_image: Mask, official: splits.Official, config: ImagesConfig
) -> tuple[pa.Table, pa.Array | pa.ChunkedArray]:
    """Each source's split by the lists, or else by its folder. An image that the lists leave out is skipped."""
    assigned, by_folder = splits.assign(official, config.splits), sources[_FOLDER_SPLIT]
    free = np.flatnonzero(is_image & is_stored(sources) & columns.mask(sources["given_split"].is_null()))
    if not any(assigned.values()) and (not official.origins or by_folder.take(free).null_count < len(free)):
        return sources, by_folder
    if official.origins and len(free) and not assigned:
        raise ConfigError(
            f"boxes: none of the images is in a split of {official.origin}. Correct its paths, or give each "
            "split's annotations:\n  boxes: {train: FOLDER, val: FOLDER}\nTo deal the splits afresh, "
            "add those lists to `exclude`, or remove the paths from a data.yaml."
        )
    unlisted = [row for row in free.tolist() if row not in assigned]
    sources = skip(sources, unlisted, Reason.NO_FOLD, f"in none of the splits of {official.origin}")
    return sources, pa.array(map(assigned.get, range(len(sources))), pa.string())


def _summary(sources: pa.Table, annotations: Annotations) -> list[str]:
    kinds = [kind for kind in columns.distinct(sources[ROLE]) if kind in (VOC, YOLO, COCO, TABLE)]
    kept = [name.removeprefix(PREFIX) for name in annotations.attributes]
    boxes = f"{len(annotations.boxes):,} {'box' if len(annotations.boxes) == 1 else 'boxes'}"
    return [
        f"read {boxes} of {counted(len(annotations.images), 'image')} from {' and '.join(kinds)} annotations"
        + f", with {some(kept, 8)}" * bool(kept)
    ]
