"""Labels and ready-made splits from the folders that sources are in, filled into a listing's table."""

import os
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.formatting import printable
from datafactory.ingest.archived.folder_names import as_unpacked
from datafactory.ingest.listed import BATCH_ROWS
from datafactory.ingest.split_folders import MEDIA_FOLDERS, SPLIT_NAMES, Folder, read_layout
from datafactory.storage.bucket.address import is_bucket_url

_NO_TEXT = pa.scalar(None, pa.string())


class _Folders(NamedTuple):
    distinct: list[Folder]
    of_row: pa.Array
    """Each row's position in `distinct`. Null for URLs and skipped rows."""


def label_videos(table: pa.Table) -> pa.Table:
    """Give each file the class and the split of its folder, unless a table gave it one, or several.

    Raises `ConfigError` if the folders could be either classes or splits.
    """
    filled = _fill(table, _folders(table))
    return _replace(filled, "label", table["label"]) if "labels" in table.column_names else filled


def split_by_folders(table: pa.Table) -> pa.Table:
    """As `label_videos`, for folders that are not classes: only `given_split` is filled in."""
    return _replace(label_videos(table), "label", table["label"])


def label_images(table: pa.Table, project: Project, config: ImagesConfig) -> pa.Table:
    """As `label_videos`, but one flat folder is not a class, and a label that a manifest leaves blank stays so.

    With `boxes` there are no labels.
    """
    folders = _folders(table)
    filled = _fill(table, folders)
    given, labels = table["label"], filled["label"]
    if config.boxes:
        return _replace(filled, "label", pa.nulls(len(table), pa.string()))
    subfolders = {name.lower() for each in as_unpacked(folders.distinct) for name in each.below}
    has_classes = not subfolders <= MEDIA_FOLDERS or pc.count_distinct(labels).as_py() > 1
    if config.labels != "folders" or "labels" in table.column_names or not has_classes:
        return _replace(filled, "label", given)
    if given.null_count == len(given):
        return filled
    listed = {
        entry.rstrip("/") if is_bucket_url(entry) else printable(str(project.path(entry)))
        for entry in config.sources
        if isinstance(entry, str)
    }
    is_class = pa.array([bool(each.below) or each.listed in listed for each in folders.distinct], pa.bool_())
    return _replace(
        filled, "label", pc.if_else(is_class.take(folders.of_row).fill_null(False), labels, given)
    )


def source_folders(table: pa.Table) -> list[Folder]:
    """The folders, on a disk or in a bucket, that the table's sources are in."""
    return _folders(table).distinct


def _fill(table: pa.Table, folders: _Folders) -> pa.Table:
    layout = read_layout(as_unpacked(folders.distinct))
    for position, column in enumerate(("label", "given_split")):
        values = pa.array([meaning[position] for meaning in layout], pa.string())
        if values.null_count < len(values):
            table = _replace(table, column, pc.coalesce(table[column], values.take(folders.of_row)))
    return table


def _replace(table: pa.Table, column: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(column), column, values)


def _folders(table: pa.Table) -> _Folders:
    numbers: dict[bytes, int] = {}
    chunks = [np.empty(0, np.int32)]
    for batch in table.to_batches(BATCH_ROWS):
        keys = _folder_keys(batch).dictionary_encode()
        own = [numbers.setdefault(key, len(numbers)) for key in keys.dictionary.to_pylist()]
        chunks.append(np.array([*own, -1], np.int32)[keys.indices.fill_null(-1).to_numpy()])
    of_row, keys = np.concatenate(chunks), list(numbers)
    return _Folders(list(map(_folder, keys)), pa.array(of_row, mask=of_row < 0))


def _folder_keys(batch: pa.RecordBatch) -> pa.Array:
    """For each row, the fields of its `Folder` in one value."""
    address = pc.if_else(pc.is_valid(batch["etag"]), batch["source"], _NO_TEXT)
    location = pc.coalesce(batch["path"], address.cast(pa.binary()))
    label = pc.utf8_lower(batch["label"])
    fields = [
        pc.list_element(pc.split_pattern(location, "/", max_splits=1, reverse=True), 0),
        batch["folder"].fill_null(""),
        pc.if_else(pc.match_substring_regex(label, "|".join(SPLIT_NAMES)).fill_null(False), label, ""),
        pc.if_else(pc.is_valid(batch["given_split"]), "1", ""),
    ]
    return pc.binary_join_element_wise(*(each.cast(pa.binary()) for each in fields), b"\0")


def _folder(key: bytes) -> Folder:
    path, below, label, has_split = printable(os.fsdecode(key)).split("\0")
    parts = tuple(below.split("/")) if below else ()
    return Folder(path.rsplit("/", len(parts))[0], parts, label or None, bool(has_split))
