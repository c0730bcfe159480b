"""Recognise the tables of any dataset by the pictures or videos that they name.

This covers Hugging Face's `metadata.csv`, Kaggle's `train.csv`, and the lists of MMAction2 and V-JEPA.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any, NamedTuple

from datafactory import archives
from datafactory.errors import DataFactoryError
from datafactory.formatting import counted, some
from datafactory.ingest.layouts.columns import Roles, column_roles, unnamed_roles
from datafactory.ingest.layouts.proposal import Proposal
from datafactory.ingest.layouts.survey import (
    Survey,
    common_folder,
    folder_template,
    split_folder,
    usual_split,
)
from datafactory.ingest.split_folders import split_word
from datafactory.ingest.tables.delimited import MEDIA_SUFFIX, find_separator, split_line
from datafactory.ingest.tables.headers import plain
from datafactory.ingest.tables.reading import read_rows
from datafactory.media.suffixes import split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.text import open_text

ANNOTATION_NAME = re.compile(r"annot|label|meta|caption|split|list|train|val|test", re.IGNORECASE)
_NOT_ANNOTATIONS = re.compile(
    r"(?:submission[^/]*|_boxes\.txt|\.info\.json|\.xml|\.ya?ml|(?:sums?|readme|licen[sc]e)\.txt)\Z",
    re.IGNORECASE,
)
_KEY_NAME = re.compile(r"id|file|name|path|image|img|video|clip")
_ORDER = {"train": 0, "val": 1, None: 3}
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_FILES_TRIED = 32
_SAMPLE_ROWS = 1000
_MOST_PARQUET_BYTES = 1 << 26


class _Cells(NamedTuple):
    keys: list[str]
    """What each row calls its file."""
    key: str
    """The name of that column."""
    form: dict[str, Any]
    """`header` and `separator`, where the file needs them."""
    roles: Roles


class _Table(NamedTuple):
    name: str
    cells: _Cells
    path: str
    """The setting of that name."""
    media: set[str]
    folders: frozenset[str]


def match_unknown(survey: Survey) -> Proposal | None:
    """The settings for the tables that plainly annotate the survey's media, if there are any."""
    tables = _find_tables(survey)
    top = (
        common_folder([*survey.folders(), *(posixpath.dirname(each.name) for each in tables)])
        if tables
        else ""
    )
    splits = {each.name: _split_of(each, top) for each in tables}
    has_rivals = len(set(splits.values()) - {None}) > 1
    tables = [each for each in tables if each.cells.roles.annotates or (has_rivals and splits[each.name])]
    used = _one_for_each_file(tables, splits)
    if not used or (survey.subject and all(each.name != survey.subject for each in used)):
        return None
    files = [each.name for each in used]
    named, folders = (
        set().union(*(each.media for each in used)),
        frozenset().union(*(each.folders for each in used)),
    )
    unnamed = sum(posixpath.dirname(name) in folders for name in survey.media.to_pylist()) - len(named)
    is_named = any(ANNOTATION_NAME.search(posixpath.basename(name)) for name in files)
    if (
        2 * len(named) < len(survey.media)
        and not is_named
        and not any(each.cells.roles.settings for each in used)
    ):
        return None
    if used[0].cells.roles.has_boxes:
        boxes = (
            {splits[name]: name for name in files} if has_rivals and all(map(splits.get, files)) else files[0]
        )
        return Proposal(None, files, {"sources": [common_folder(folders) or "."], "boxes": boxes})

    others = [(each, split_folder(each, top)) for each in survey.folders() if each not in folders]
    held_out = dict(sorted(place for _, place in others if place))
    taken = {splits[name] for name in files}
    held_out = {folder: split for folder, split in held_out.items() if usual_split(split) not in taken}
    if len((taken | set(held_out.values())) - {None}) < 2:
        splits, held_out = dict.fromkeys(splits), {}
    left_out = [each or "." for each, place in others if not place or place[0] not in held_out]
    unused = [each.name for each in tables if each not in used]
    notes = [*dict.fromkeys(note for each in used for note in each.cells.roles.notes)]
    notes += [f"Left out, as no row names them: {counted(unnamed, 'file')} beside the others."] * bool(
        unnamed
    )
    notes += [f"Left out, as no row names their files: {some(left_out)}."] * bool(left_out)
    notes += [f"Not used, as they name the same files: {some(unused)}."] * bool(unused)
    return Proposal(None, files, {"sources": [*_entries(used, splits), *held_out]}, notes)


def _find_tables(survey: Survey) -> list[_Table]:
    """Those among the likeliest files, and their namesakes in other folders."""
    names = [name for name in survey.annotations if not _NOT_ANNOTATIONS.search(name)]
    names.sort(
        key=lambda name: name != survey.subject and not ANNOTATION_NAME.search(posixpath.basename(name))
    )
    # A file that is named after a picture or a video is about that one alone.
    stems = {name: split_suffix(posixpath.basename(name))[0] for name in names[:_FILES_TRIED]}
    own = (
        {split_suffix(posixpath.basename(each))[0] for each in survey.named(stems.values())}
        if stems
        else set()
    )
    found = [table for name, stem in stems.items() if stem not in own and (table := _table(survey, name))]
    namesakes = {posixpath.basename(each.name) for each in found}
    rest = (name for name in names[_FILES_TRIED:] if posixpath.basename(name) in namesakes)
    return found + [table for name in rest if (table := _table(survey, name))]


def _table(survey: Survey, name: str) -> _Table | None:
    suffix = split_suffix(name)[1]
    with suppress(DataFactoryError, OSError):
        if suffix == ".parquet":
            is_likely = archives.stat(survey.path(name)).st_size <= _MOST_PARQUET_BYTES
        else:
            is_likely = survey.is_about_media(name)
        if is_likely and (cells := _without_header(survey, name) or _with_header(survey, name)):
            return _locate(survey, name, cells)
    return None


def _count_named(survey: Survey, cells: Sequence[str]) -> int:
    """How many of these cells name a picture or a video. One alone may do so by chance."""
    names = {re.split(r"[/\\]", cell)[-1] for cell in cells}
    found = {posixpath.basename(each) for each in survey.named(names)}
    count = len(names & (found | {split_suffix(each)[0] for each in found}))
    return count if count > 1 or (count and names & found) or len(survey.media) == 1 else 0


def _without_header(survey: Survey, name: str) -> _Cells | None:
    if split_suffix(name)[1] not in _TEXT_SUFFIXES:
        return None
    lines = [line.strip() for line in survey.excerpt(name).splitlines() if line.strip()][:_SAMPLE_ROWS]
    separator = find_separator(lines)

    def split(line: str) -> list[str]:
        if separator != " ":
            return split_line(line, separator) or [""]
        match = re.match(rf"(.+?{MEDIA_SUFFIX})(?:\s|$)", line)
        return [match[1], *line[match.end() :].split()] if match else line.split()

    rows = list(map(split, lines))
    counts = [
        _count_named(survey, [row[at] for row in rows if at < len(row)])
        for at in range(min(len(rows[0]), 1 if separator == " " else 8))
    ]
    key = counts.index(max(counts))
    first = rows[0][key]
    is_file = re.search(f"{MEDIA_SUFFIX}$", first) is not None
    if not counts[key] or not (is_file or survey.named([posixpath.basename(first)])):
        return None
    if first.isdecimal() and (key or not ANNOTATION_NAME.search(posixpath.basename(name))):
        return None
    header, roles = unnamed_roles(rows, key, separator)
    with open_text(survey.path(name)) as file:
        keys = [row[key] for line in file if line.strip() and key < len(row := split(line.strip()))]
    return _Cells(
        keys, "file", {"header": header} | ({"separator": separator} if len(header) > 1 else {}), roles
    )


def _likely_headings(survey: Survey, name: str) -> list[str]:
    """The cells of the first line that has as many as most lines do, so that a title is passed over."""
    if split_suffix(name)[1] not in _TEXT_SUFFIXES:
        return ["file_name", "file", "path", "label"]
    lines = [line for line in survey.excerpt(name).splitlines()[:_SAMPLE_ROWS] if line.strip()]
    separator = find_separator(lines)
    rows = [[cell for cell in split_line(line, separator) if cell] for line in lines]
    width = mode(map(len, rows))
    return next((row for row in rows if len(row) >= max(width, 1) and not row[0].endswith(":")), [])


def _with_header(survey: Survey, name: str) -> _Cells | None:
    table = read_rows(survey.path(name), dict.fromkeys(_likely_headings(survey, name), ()))
    columns = {
        heading: ["" if cell is None else str(cell).strip() for cell in cells[:_SAMPLE_ROWS].to_pylist()]
        for heading, cells in table.columns.items()
    }
    # Pictures are often numbered, and so are epochs and classes.
    counts = {
        heading: _count_named(survey, cells)
        for heading, cells in columns.items()
        if _KEY_NAME.search(plain(heading)) or not cells[0].isdecimal()
    }
    key = max(counts, key=lambda heading: (counts[heading], "." in columns[heading][0]), default=None)
    if key is None or not counts[key] or not re.fullmatch(r"[^{}:!]+", key):
        return None
    del columns[key]
    return _Cells(table.text(key), key, {}, column_roles(columns, survey.has_videos))


def _locate(survey: Survey, name: str, cells: _Cells) -> _Table | None:
    """Find the folder that the table's names start at."""
    keys, own = {key.replace("\\", "/").removeprefix("./") for key in cells.keys}, posixpath.dirname(name)
    candidates = survey.named({posixpath.basename(key) for key in keys})
    start = survey.path(own or ".")
    written = {os.path.normpath(os.path.join(str(start), key)) for key in keys}
    base = str(survey.path("."))
    if media := {
        each
        for each in candidates
        if os.path.normpath(os.path.join(base, each)) in written or os.path.normpath(each) in written
    }:
        return _Table(name, cells, cells.key, media, frozenset(map(posixpath.dirname, media)))

    if not is_bucket_url(name) and any(archives.is_file(start / key) for key in cells.keys[:3]):
        return None  # It is about files that are not listed.

    depths = {key.count("/") + 1 for key in islice(keys, _SAMPLE_ROWS)}
    found: dict[str, dict[str, str]] = defaultdict(dict)
    """For each folder, the file that each key names in it."""
    for each in candidates:
        parts = each.split("/")
        for depth in depths:
            tail = "/".join(parts[-depth:])
            if (key := tail if tail in keys else split_suffix(tail)[0]) in keys:
                found["/".join(parts[:-depth])][key] = each
    split = split_word(name) or split_word(own)
    top = common_folder([own, *found])

    def preference(folder: str) -> tuple[bool, bool, int]:
        is_in_split = split is not None and usual_split(split) in _split_words(folder[len(top) :])
        return not is_in_split, folder != own and not folder.startswith(f"{own}/"), -len(found[folder])

    chosen: dict[str, str] = {}
    folders = []
    for folder in sorted(
        found, key=preference
    ):  # Class folders each have some, and another size has them again.
        words = _split_words(folder[len(top) :])
        is_held_out = split is not None and usual_split(split) == "train" and words and "train" not in words
        if not is_held_out and chosen.keys().isdisjoint(found[folder]):
            chosen |= found[folder]
            folders.append(folder)
    if not chosen:
        return None
    has_suffix = all(file.endswith(key) for key, file in chosen.items())
    path = f"{folder_template(folders)}{{{cells.key}}}{'' if has_suffix else '.*'}"
    return _Table(name, cells, path, set(chosen.values()), frozenset(map(posixpath.dirname, chosen.values())))


def _split_words(path: str) -> list[str]:
    return [usual_split(word) for part in path.split("/") if (word := split_word(part))]


def _split_of(table: _Table, top: str) -> str | None:
    if table.cells.roles.has_splits:
        return None
    place = split_folder(posixpath.dirname(table.name), top)
    word = split_word(table.name) or (place and place[1])
    return usual_split(word) if word else None


def _one_for_each_file(tables: list[_Table], splits: dict[str, str | None]) -> list[_Table]:
    """Leave out tables such as `trainval.csv` and `train_fold2.csv`, which add nothing to those before them."""
    used: list[_Table] = []
    for table in sorted(
        tables, key=lambda each: (_ORDER.get(splits[each.name], 2), len(each.name), each.name)
    ):
        same_roles = [
            each for each in used if each.cells.roles.settings.keys() >= table.cells.roles.settings.keys()
        ]
        shared = sum(len(table.media & each.media) for each in same_roles)
        if 2 * shared <= len(table.media):
            used.append(table)
    return used


def _entries(tables: list[_Table], splits: dict[str, str | None]) -> list[dict[str, Any]]:
    """One for each set of tables that are read alike."""
    groups: dict[str, tuple[dict[str, Any], dict[str | None, list[str]]]] = {}
    for table in tables:
        settings, split = (
            table.cells.form | {"path": table.path} | table.cells.roles.settings,
            splits[table.name],
        )
        files = groups.setdefault(repr((settings, split is None)), (settings, defaultdict(list)))[1]
        files[split].append(table.name)
    entries = []
    for settings, files in groups.values():
        short = {split: names if len(names) > 1 else names[0] for split, names in files.items()}
        entries.append({"table": short.get(None, short)} | settings)
    return entries
