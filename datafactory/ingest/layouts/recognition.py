"""Find the annotation files that plain entries of `sources` would pass over or misread."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.errors import ConfigError
from datafactory.ingest.layouts.known import is_known_file, match_known
from datafactory.ingest.layouts.masks import without_masks
from datafactory.ingest.layouts.proposal import Proposal
from datafactory.ingest.layouts.survey import Survey, is_within
from datafactory.ingest.layouts.unknown import ANNOTATION_NAME, match_unknown
from datafactory.ingest.listed import Listing
from datafactory.ingest.listing import list_sources
from datafactory.ingest.own_output import is_dataset
from datafactory.media.suffixes import (
    ANNOTATION_SUFFIXES,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    is_hidden,
    split_suffix,
)
from datafactory.urls import scheme_of

SUFFIXES = {"video": VIDEO_SUFFIXES, "images": IMAGE_SUFFIXES}
"""The kinds of dataset that have layouts."""
_ANNOTATION_FOLDER = re.compile(
    rf"{ANNOTATION_NAME.pattern}|imagesets|^main$|^data$|^charades$", re.IGNORECASE
)
_NAMES_SCANNED = 500

Lister = Callable[[Sequence[str], frozenset[str]], Listing]


def recognise(entries: Sequence[str], base: Path, kind: str) -> Proposal | None:
    """The settings for a new dataset of these entries, if they alone would not read its annotations."""

    def list_files(own: Sequence[str], suffixes: frozenset[str]) -> Listing:
        return list_sources(own, base=base, suffixes=suffixes)

    recogniser = Recogniser(entries, Path(os.path.abspath(base)), kind, list_files)
    if not (found := recogniser.before_listing()):
        try:
            found = recogniser.after_listing(without_masks(list_files(entries, SUFFIXES[kind])))
        except ConfigError:
            found = recogniser.after_failure()
    if not found:
        return None
    sources = [*found.settings["sources"], *recogniser.unused(entries, found)]
    return replace(found, settings=found.settings | {"sources": sources})


class Recogniser:
    """Looks at the plain `entries` of one dataset, which start at `base`. Each method gives settings, or None.

    `list_files(entries, suffixes)` lists sources. Annotation files that `is_ignored` count only if they are entries.
    """

    def __init__(
        self,
        entries: Sequence[str],
        base: Path,
        kind: str,
        list_files: Lister,
        is_ignored: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self._base, self._kind, self._list_files, self._is_ignored = base, kind, list_files, is_ignored
        local = [self._name(entry) for entry in entries if not scheme_of(entry)]
        self._tables = [
            name
            for name in local
            if split_suffix(name)[1] in ANNOTATION_SUFFIXES and archives.is_file(base / name)
        ]
        self._folders = [name for name in local[:_NAMES_SCANNED] if archives.is_dir(base / name)]
        self._parents = {
            posixpath.dirname(each) for each in self._folders if each and not each.endswith("..")
        }

    def before_listing(self) -> Proposal | None:
        """For an entry that is an annotation file of a known layout."""
        for name in self._tables:
            if is_known_file(Survey(self._base, _no_media(), [name]), self._kind):
                return match_known(self._around(name), self._kind, expect_media=False)
        return None

    def after_failure(self) -> Proposal | None:
        """For a table that does not say where its files are, and a folder that has nothing but annotations."""
        for name in self._tables:
            found = match_unknown(self._around(name))
            entries = found.settings["sources"] if found else ()
            if any(isinstance(entry, dict) and "{" in entry["path"] for entry in entries):
                return found
        for folder in self._folders:
            survey = self._survey(folder)
            if not len(survey.media) and (found := match_known(survey, self._kind, expect_media=False)):
                return replace(found, is_optional=False)
        return None

    def after_listing(self, listing: Listing, look_beside: bool = True) -> Proposal | None:
        """For the annotation files in the listed folders, and those beside them."""
        if self._tables and not pc.any(pc.equal(listing.table["status"], "stored")).as_py():
            return self.after_failure()
        beside = self._beside() if look_beside and not self._tables else []
        inside, beside = (
            [name for name in each if not self._is_ignored(name)] for each in (listing.sidecars, beside)
        )
        if not inside and not beside:
            return None
        media = _media(listing)
        survey = Survey(self._base, media, inside + beside)
        found = match_known(survey, self._kind, expect_media=True)
        if found and "boxes" in found.settings and set(found.files).isdisjoint(inside):
            # Boxes fit any pictures, and these could be for another dataset's.
            stems = [split_suffix(posixpath.basename(name))[0] for name in beside]
            if not (survey.named(stems) or any(map(survey.is_about_media, found.files))):
                found = None
        beside = [name for name in beside if self._is_named_like_annotations(name)]
        return found or match_unknown(Survey(self._base, media, inside + beside))

    def unused(self, entries: Sequence[str], found: Proposal) -> list[str]:
        """The entries that a proposal does not take the place of."""
        paths = [
            each if isinstance(each, str) else each.get("path", "") for each in found.settings["sources"]
        ]
        return [
            entry
            for entry in entries
            if scheme_of(entry) in ("http", "https")
            or not any(
                is_within(each, self._name(entry)) or is_within(self._name(entry), each)
                for each in [*found.files, *filter(None, paths)]
            )
        ]

    def _name(self, entry: str) -> str:
        """As the listing names it. The config's own folder is the empty text."""
        if scheme_of(entry):
            return entry.rstrip("/")
        name = posixpath.normpath(Path(os.path.expanduser(entry)).as_posix())
        name = f"{name}/".removeprefix(posixpath.join(self._base.as_posix(), "")).removesuffix("/")
        return "" if name == "." else name

    def _around(self, table: str) -> Survey:
        """The dataset that this annotation file belongs to: its folder, or one above a folder like `annotations`."""
        folder = posixpath.dirname(table)
        for _ in range(2):
            if folder and _ANNOTATION_FOLDER.search(posixpath.basename(folder)):
                folder = posixpath.dirname(folder)
        return self._survey(folder, table)

    def _survey(self, folder: str, subject: str | None = None) -> Survey:
        media, annotations = _no_media(), [subject] if subject else []
        try:
            listing = without_masks(self._list_files([folder or "."], SUFFIXES[self._kind]))
            media, annotations = _media(listing), annotations + listing.sidecars
        except ConfigError:
            with suppress(ConfigError):
                annotations += _media(self._list_files([folder or "."], ANNOTATION_SUFFIXES)).to_pylist()
        return Survey(self._base, media, annotations, subject)

    def _beside(self) -> list[str]:
        """The annotation files next to the listed folders, and in neighbours like `annotations/`."""
        return [name for parent in sorted(self._parents) for name in self._annotations_in(parent, 2)]

    def _is_named_like_annotations(self, name: str) -> bool:
        folder, file = posixpath.split(name)
        return folder not in self._parents or ANNOTATION_NAME.search(file) is not None

    def _annotations_in(self, folder: str, depth: int) -> Iterator[str]:
        names = _first_names(self._base / folder)
        if folder in self._folders or is_dataset(str(self._base / folder), names):
            return
        for name in names:
            if split_suffix(name)[1] in ANNOTATION_SUFFIXES:
                yield posixpath.join(folder, name)
            elif depth and _ANNOTATION_FOLDER.search(name) and not archives.is_archive_name(name):
                yield from self._annotations_in(posixpath.join(folder, name), depth - 1)


def _first_names(folder: Path) -> list[str]:
    """Some of a folder's visible files and folders. It is not listed, so it may be huge or closed."""
    names: list[str] = []
    with suppress(OSError):
        if os.path.isdir(folder):
            with os.scandir(folder) as scan:
                names = [entry.name for entry in islice(scan, _NAMES_SCANNED)]
        else:
            files, folders = archives.scan(folder)
            names = [*folders, *files][:_NAMES_SCANNED]
    return [name for name in names if not is_hidden(name)]


def _no_media() -> pa.ChunkedArray:
    return pa.chunked_array([], pa.string())


def _media(listing: Listing) -> pa.ChunkedArray:
    table = listing.table
    return table["source"].filter(pc.and_(pc.equal(table["status"], "stored"), pc.is_null(table["url"])))
