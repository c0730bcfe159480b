"""Match a folder against the published datasets that `layouts.yaml` describes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
import yaml

from datafactory.ingest.layouts.proposal import Proposal
from datafactory.ingest.layouts.survey import (
    Survey,
    common_folder,
    folder_template,
    is_within,
    split_folder,
    usual_split,
)
from datafactory.ingest.split_folders import split_word
from datafactory.ingest.tables.delimited import MAX_TITLE_LINES
from datafactory.ingest.tables.headers import plain

_FILES_TRIED = 16


class KnownLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `layouts.yaml`, which explains the fields."""

    name: str
    tables: dict[str, str]
    settings: dict[str, Any]
    headings: list[str] = []
    contains: str = ""
    extras: dict[str, str] = {}
    media: dict[str, str | None] = {}
    by_split: bool = False
    manifest: bool = False
    local: dict[str, Any] = {}
    download: dict[str, Any] | None = None
    notes: list[str] = []


@cache
def known_layouts() -> dict[str, list[KnownLayout]]:
    """By kind of dataset."""
    text = files(__package__).joinpath("layouts.yaml").read_text(encoding="utf-8")
    data = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return msgspec.convert(data, dict[str, list[KnownLayout]])


def is_known_file(survey: Survey, kind: str) -> bool:
    """Whether one of the annotation files belongs to a known layout, wherever its media are."""
    return any(_tables(layout, survey) for layout in known_layouts()[kind])


def match_known(survey: Survey, kind: str, expect_media: bool) -> Proposal | None:
    """The settings of the first layout that fits. Without `expect_media`, its files may all be elsewhere."""
    for layout in known_layouts()[kind]:
        tables = _tables(layout, survey)
        if not tables or (survey.subject and all(each.string != survey.subject for each in tables.values())):
            continue
        located = ((survey.folders(pattern), template) for pattern, template in layout.media.items())
        folders, template = next((each for each in located if each[0]), ([], None))
        if folders or not expect_media:
            return _Filler(layout, survey, tables, folders, template).proposal()
    return None


def _matching(survey: Survey, pattern: str) -> list[re.Match[str]]:
    ending = re.compile(rf"(?:^|/)(?:{pattern})\Z", re.IGNORECASE)
    return [match for name in survey.annotations if (match := ending.search(name))]


def _tables(layout: KnownLayout, survey: Survey) -> dict[str, re.Match[str]]:
    """For each role, the outermost file with the right name and content. No file has two roles."""
    found: dict[str, re.Match[str]] = {}
    for role, pattern in layout.tables.items():
        for match in _matching(survey, pattern)[:_FILES_TRIED]:
            is_taken = any(match.string == other.string for other in found.values())
            if not is_taken and _fits(layout, survey.excerpt(match.string)):
                found[role] = match
                break
    return found


def _fits(layout: KnownLayout, excerpt: str) -> bool:
    lines = map(plain, excerpt.splitlines()[: MAX_TITLE_LINES + 1])
    has_headings = any(all(plain(name) in line for name in layout.headings) for line in lines)
    return has_headings and re.search(layout.contains, excerpt, re.IGNORECASE) is not None


class _Filler:
    """Puts the files and folders that were found into a layout's settings."""

    def __init__(
        self,
        layout: KnownLayout,
        survey: Survey,
        tables: Mapping[str, re.Match[str]],
        folders: list[str],
        template: str | None,
    ) -> None:
        self._layout, self._folders, self._template = layout, folders, template
        self._tables = {role: match.string for role, match in tables.items()}
        role, first = next(iter(tables.items()))
        suffix = posixpath.splitext(first.string)[1]
        alike = [
            each.string for each in _matching(survey, layout.tables[role]) if each.string.endswith(suffix)
        ]
        folder = common_folder(map(posixpath.dirname, alike))
        self._all_folders = survey.folders()
        self._dataset = common_folder([folder, *self._all_folders])
        self._values = (
            self._tables
            | first.groupdict()
            | {
                "top": first.string[: first.start()] or ".",
                "folder": folder or ".",
                "dataset": self._dataset or ".",
            }
        )
        for role, pattern in layout.extras.items():
            if matches := _matching(survey, pattern):
                self._values[role] = matches[0].string
        for each in self._all_folders:
            outer = self._dataset
            for name in each[len(outer) :].split("/"):
                outer = posixpath.join(outer, name)
                if split := split_word(name):
                    self._values.setdefault(f"{usual_split(split)}_folder", outer)
                    break

    def proposal(self) -> Proposal:
        layout = self._layout
        settings, notes = _filled(layout.settings, self._values | {"media": "$media"}), list(layout.notes)
        settings["sources"] = [each for entry in settings.get("sources", ()) for each in self._entries(entry)]
        if not self._folders and layout.download is None:
            notes.append("Its pictures or videos were not found. Put their folder in place of `media/`.")
            settings["sources"] = settings["sources"] or ["media/"]
        elif not self._folders and layout.media:
            notes = ["No file here has the usual name of one of its videos, so these are downloaded."]
        is_optional = layout.manifest and not self._folders
        return Proposal(layout.name, list(self._tables.values()), settings, notes, is_optional)

    def _by_split(self, folders: list[str]) -> dict[str, list[tuple[str, str]]]:
        """For train, val and test: each of these folders that is in that split's folder, after that folder."""
        found = defaultdict(list)
        for folder in folders:
            if place := split_folder(folder, self._dataset):
                found[usual_split(place[1])].append((place[0], folder))
        return found

    def _entries(self, entry: str | dict[str, Any]) -> list[Any]:
        layout, folders = self._layout, self._folders
        by_split = self._by_split(folders) if layout.by_split else {}
        by_split = {split: by_split[split] for split in self._tables if split in by_split}
        if entry == "$media":
            if len(by_split) == len(self._tables):
                return sorted({outer for own in by_split.values() for outer, _ in own})
            return [common_folder(folders) or "."] if folders else []
        if isinstance(entry, str):
            return (
                [entry] if entry == "." or any(is_within(each, entry) for each in self._all_folders) else []
            )
        if not folders and layout.download is not None:
            return [entry | layout.download]
        if not by_split:
            return [self._with_path(entry, folders)]
        return [
            self._with_path(entry | {"table": {split: self._tables[split]}}, [inner for _, inner in own])
            for split, own in by_split.items()
        ]

    def _with_path(self, entry: dict[str, Any], folders: list[str]) -> dict[str, Any]:
        template = self._template if folders else next(iter(self._layout.media.values()))
        path = {"path": folder_template(folders or ["media"]) + template} if template else {}
        return entry | path | self._layout.local


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    """The value with its placeholders replaced, or None if nothing is left without those that are missing."""
    if isinstance(value, str) and "$" in value:
        try:
            return Template(value).substitute(values).removeprefix("./")
        except KeyError:
            return None
    if isinstance(value, list):
        return [each for item in value if (each := _filled(item, values)) is not None] or None
    if isinstance(value, dict):
        kept = {key: each for key, item in value.items() if (each := _filled(item, values)) is not None}
        return kept if "table" in kept or (kept and "table" not in value) else None
    return value
