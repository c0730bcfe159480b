"""List the files that `boxes` stands for, and tell from their names what each one is."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog import columns
from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import some
from datafactory.ingest.globs import has_wildcard
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.listed import Listing
from datafactory.ingest.split_folders import SPLIT_NAMES
from datafactory.kinds.images.boxes import yolo
from datafactory.kinds.images.boxes.table import has_boxes
from datafactory.media.suffixes import split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate
from datafactory.urls import scheme_of

ROLE = "annotation_role"
"""A column of the listing and of the first step's `sources`: null for an image, a format, or one of the next two."""
METADATA, IMAGE_LIST = "metadata", "image list"
VOC, YOLO, COCO, TABLE = "Pascal VOC", "YOLO", "COCO", "table"

_FORMATS = {".xml": VOC, ".txt": YOLO, ".json": COCO} | dict.fromkeys(
    (".csv", ".tsv", ".parquet", ".jsonl"), TABLE
)
_SUFFIXES = frozenset({*_FORMATS, ".yaml", ".yml", ".names", ".labels"})
_USUAL_YAML = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml")
_ROBOFLOW = ("_annotations.coco.json", "_annotations.csv")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(sorted({*SPLIT_NAMES, 'trainval'}))})(?![a-z])")
_PROSE = re.compile(r"(readme|licen[cs]e|notes?|requirements|copying)\b")


def format_of(file: str) -> str | None:
    return _FORMATS.get(split_suffix(file.partition("?")[0] if scheme_of(file) else file)[1])


def describes_many(file: str) -> bool:
    """Whether an annotation file is about many images, and not one."""
    return format_of(file) in (COCO, TABLE)


def split_of_list(file: str) -> str | None:
    """The split that a list such as `val.txt` is named after. VOC's `train_val.txt` is about trains."""
    stem = split_suffix(posixpath.basename(file))[0].lower()
    return stem if _SPLIT_WORD.fullmatch(stem) else None


def with_annotation_files(project: Project, name: str, images: Listing) -> Listing:
    """The images, and then the files of `boxes`, which have a `ROLE`. What was skipped of either comes last."""
    boxes = cast(ImagesConfig, project.datasets[name]).boxes
    assert boxes
    tables, unmatched = [], set(images.unmatched)
    for split, entry in boxes.items() if isinstance(boxes, dict) else [(None, boxes)]:
        try:
            found = _list(project, name, entry, images)
        except ConfigError as error:
            raise ConfigError(str(error).replace("sources:", "boxes:", 1)) from None
        unmatched &= set(found.unmatched)
        roles = pa.array(_roles(entry, found.table, images), pa.string())
        table = columns.with_columns(
            found.table, given_split=pa.repeat(pa.scalar(split, pa.string()), len(roles)), **{ROLE: roles}
        )
        tables.append(table.filter(pc.not_equal(roles, IMAGE_LIST) if split else roles.is_valid()))
    files = pa.concat_tables(tables)
    is_repeat = columns.find_values(files["source"], files["source"]) != np.arange(len(files))
    if repeats := files["source"].filter(is_repeat & ~columns.equals(files[ROLE], METADATA)).to_pylist():
        raise ConfigError(
            f"boxes: {some(repeats)} cannot be in two splits. Give each split files of its own."
        )
    own = images.table.filter(columns.find_values(images.table["source"], files["source"]) < 0)
    table = pa.concat_tables([own, files.filter(~is_repeat)], promote_options="default")
    table = table.take(np.argsort(columns.equals(table["status"], "skipped"), kind="stable"))
    return replace(images, table=table, unmatched=[each for each in images.unmatched if each in unmatched])


def refuse_box_tables(project: Project, entries: Iterable[object]) -> None:
    """Raise `ConfigError` for a table of boxes that is listed as a manifest, which would give whole pictures."""
    for entry in entries:
        if isinstance(entry, str) and split_suffix(entry)[1] in (".csv", ".tsv") and _exists(project, entry):
            with suppress(BadInput):  # Listing it says what is wrong.
                path = locate(entry) if is_bucket_url(entry) else project.path(entry)
                if has_boxes(path):
                    folder, table = (
                        json.dumps(each, ensure_ascii=False)
                        for each in (posixpath.dirname(entry) or ".", entry)
                    )
                    raise ConfigError(
                        f"sources: {entry} has columns of boxes. For a sample from each box, name the folder of "
                        f"the images, and the table:\n  sources: [{folder}]\n  boxes: {table}\n"
                        f"For whole pictures:\n  sources: [{{table: {table}}}]"
                    )


def _list(project: Project, name: str, entry: str, images: Listing) -> Listing:
    """The entry's files that may be annotations, with those that its format keeps beside it."""
    if scheme_of(entry) and not is_bucket_url(entry):
        entries = [entry]
    elif has_wildcard(posixpath.basename(entry)):
        entries = [entry, *_companions(project, posixpath.dirname(entry))]
    elif yolo.is_yaml(entry):
        entries = _around_yaml(project, entry, images)
    elif format_of(entry) == YOLO:  # A list of VOC files.
        return list_inputs(project, name, [entry], frozenset({".xml"}))
    else:
        entries = [entry, *([] if format_of(entry) else _companions(project, entry))]
    return list_inputs(project, name, entries, _SUFFIXES)


def _companions(project: Project, folder: str) -> Iterator[str]:
    """VOC's `ImageSets` beside `Annotations`, and YOLO's class names above `labels`, `train/labels` or the like."""
    path = folder.rstrip("/")
    *_, above, own = ["", "", *path.lower().split("/")]
    parents = [posixpath.dirname(path)] * (own not in ("", ".", "..", "~"))
    if parents and (above in SPLIT_NAMES or above == "labels"):
        parents.append(posixpath.dirname(parents[0]))
    if own.startswith("annotation"):
        names = ["ImageSets/Main"]
    elif "labels" in (above, own) or own.startswith("obj"):
        names = [*_USUAL_YAML, "classes.txt", "obj.names", *(f"{split}.txt" for split in sorted(SPLIT_NAMES))]
    else:
        return
    for path in (posixpath.join(parent, each) for parent in parents for each in names):
        if _exists(project, path) and (split_suffix(path)[1] or _has_lists(project, path)):
            yield path


def _around_yaml(project: Project, entry: str, images: Listing) -> list[str]:
    """Ultralytics finds labels from the images' paths, wherever the YAML is. Lists of images lie beside it."""
    beside = posixpath.dirname(entry) or "."
    folders = pc.extract_regex(images.table["source"], r"^(?P<above>.*/|)images/").combine_chunks()
    labels = [f"{above}labels" for above in columns.distinct(pc.struct_field(folders, "above"))]
    labels = [folder for folder in labels if _exists(project, folder)]
    if not labels:
        return [entry, beside]
    return [entry, *labels, *[f"{beside}/*.txt"] * _has_lists(project, beside)]


def _exists(project: Project, entry: str) -> bool:
    return locate(entry).exists() if is_bucket_url(entry) else archives.exists(str(project.path(entry)))


def _has_lists(project: Project, folder: str) -> bool:
    if is_bucket_url(folder):
        return any(locate(folder).glob("*.txt"))
    with suppress(OSError):
        return any(each.endswith(".txt") for each in archives.scan(str(project.path(folder)))[0])
    return False


def _roles(entry: str, listed: pa.Table, images: Listing) -> list[str | None]:
    """What each file is in the one format that they have, or None if it is no part of that."""
    files, is_skipped = listed["source"].to_pylist(), columns.equals(listed["status"], "skipped").tolist()
    formats, names = list(map(format_of, files)), [posixpath.basename(file).lower() for file in files]
    usable = [
        (file, kind) for file, kind, skipped in zip(files, formats, is_skipped, strict=True) if not skipped
    ]
    if any(kind == VOC for _, kind in usable) and not yolo.is_yaml(entry):
        return [
            VOC if kind == VOC else IMAGE_LIST if _is_image_set(file) else None
            for file, kind in zip(files, formats, strict=True)
        ]
    if any(name in _ROBOFLOW for name in names) and not yolo.is_yaml(entry):
        return [kind if name in _ROBOFLOW else None for name, kind in zip(names, formats, strict=True)]
    roles = _yolo_roles(entry, files, images)
    whole = [file for file, kind in usable if kind in (COCO, TABLE)]
    if YOLO in roles and (not whole or METADATA in roles or any("/labels/" in f"/{file}" for file in files)):
        return roles
    if whole and not yolo.is_yaml(entry) and (len(whole) == 1 or has_wildcard(entry)):
        return [kind if kind in (COCO, TABLE) else None for kind in formats]
    if whole and not yolo.is_yaml(entry):
        best = [file for file in whole if "instances" in file] or whole
        by_split = {
            word[0]: file for file in best if (word := _SPLIT_WORD.search(posixpath.basename(file).lower()))
        }
        raise ConfigError(
            f"boxes: {entry} holds {some(whole)}. Name the file to use, or one for each split, as in:\n"
            f"  boxes: {json.dumps(by_split or best[0], ensure_ascii=False)}"
        )
    raise ConfigError(
        f"boxes: {entry} has no annotations. Give a folder of VOC .xml or YOLO .txt files, a COCO .json file, "
        "or a table with a row for each box."
    )


def _is_image_set(file: str) -> bool:
    folder = posixpath.dirname(file).lower()
    return (
        format_of(file) == YOLO
        and folder.endswith(("imagesets/main", "imagesets"))
        and bool(split_of_list(file))
    )


def _yolo_roles(entry: str, files: Sequence[str], images: Listing) -> list[str | None]:
    """Where there is a folder named `labels`, no file outside one holds labels."""
    names = [posixpath.basename(file).lower() for file in files]
    named_yaml = [posixpath.basename(entry).lower()] if yolo.is_yaml(entry) else {*names} & {*_USUAL_YAML}
    in_labels = ["/labels/" in f"/{file}" for file in files]
    has_labels_folder = any(
        inside and name.endswith(".txt") for inside, name in zip(in_labels, names, strict=True)
    )
    image_names = pc.utf8_lower(pc.replace_substring_regex(images.table["source"], r"^.*/|\.[^./]*$", ""))
    is_image = columns.find_values(pa.array([name[:-4] for name in names], pa.string()), image_names) >= 0
    roles: list[str | None] = []
    for name, inside, has_image in zip(names, in_labels, is_image.tolist(), strict=True):
        if yolo.is_yaml(name):
            roles.append(METADATA if not named_yaml or name in named_yaml else None)
        elif yolo.is_metadata(name):
            roles.append(METADATA)
        elif not name.endswith(".txt") or (_PROSE.match(name) and not has_image):
            roles.append(None)
        elif inside or (has_image and not has_labels_folder):
            roles.append(YOLO)
        else:
            roles.append(IMAGE_LIST if _SPLIT_WORD.search(name) else None if has_labels_folder else YOLO)
    return roles
