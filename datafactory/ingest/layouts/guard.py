"""List a dataset's pictures or videos, and stop if its config passes over their annotations."""

import os
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.config.video import VideoConfig
from datafactory.errors import ConfigError
from datafactory.formatting import some
from datafactory.ingest.globs import Exclusions, absolute
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.layouts.masks import without_masks
from datafactory.ingest.layouts.proposal import Proposal, inline
from datafactory.ingest.layouts.recognition import SUFFIXES, Recogniser
from datafactory.ingest.listed import Listing
from datafactory.media.suffixes import ANNOTATION_SUFFIXES, split_suffix


def list_dataset(project: Project, name: str) -> Listing:
    """As `list_inputs` for the dataset's `sources`, without masks.

    Raises `ConfigError`, with the settings to use, if labels, spans, boxes or splits would be lost or misread.
    """
    config = cast(VideoConfig | ImagesConfig, project.datasets[name])
    list_files, base = partial(list_inputs, project, name), str(project.base)
    if getattr(config, "boxes", None):
        return without_masks(list_files(config.sources, SUFFIXES[config.kind]))

    exclusions = Exclusions(config.exclude, base)
    mentions = {each: _mentioned_files(other.model_dump(), base) for each, other in project.datasets.items()}

    def is_mentioned(file: str, dataset: str) -> bool:
        return _is_among(absolute(file, base), mentions[dataset])

    def is_ignored(file: str) -> bool:
        is_excluded = bool(config.exclude and exclusions.reason_for_file(absolute(file, base), file))
        return is_excluded or any(is_mentioned(file, dataset) for dataset in mentions)

    plain = [entry for entry in config.sources if isinstance(entry, str)]
    recogniser = Recogniser(plain, project.base, config.kind, list_files, is_ignored)
    _refuse(recogniser.before_listing(), is_entry=True)
    try:
        listing = without_masks(list_files(config.sources, SUFFIXES[config.kind]))
    except ConfigError:
        _refuse(recogniser.after_failure(), is_entry=True)
        raise
    if not any(is_mentioned(file, name) for file in listing.sidecars):
        is_unlabelled = config.labels == "none" and "labels" in config.model_fields_set
        found = recogniser.after_listing(
            listing, look_beside=len(plain) == len(config.sources) and not is_unlabelled
        )
        _refuse(found, is_entry=bool(found and is_mentioned(found.files[0], name)))
    unmatched = set(exclusions.unmatched())
    return replace(listing, unmatched=[pattern for pattern in listing.unmatched if pattern in unmatched])


def _mentioned_files(settings: Any, base: str) -> set[str]:
    """The annotation files, and globs of them, that any of these settings name."""
    return {absolute(text, base) for text in _texts(settings) if split_suffix(text)[1] in ANNOTATION_SUFFIXES}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, each in value.items():
            if key != "exclude":
                yield from _texts(each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)


def _is_among(path: str, patterns: set[str]) -> bool:
    return path in patterns or any(fnmatchcase(path, each) for each in patterns if "*" in each)


def _refuse(found: Proposal | None, is_entry: bool) -> None:
    if found is None or found.is_optional:
        return
    files, several = some(found.files), len(found.files) > 1
    if found.layout:
        problem = f"this is laid out as {found.layout}, going by {files}, and would not be read as such"
    elif is_entry:
        problem = f"{files} would not be read correctly with no settings"
    else:
        problem = f"{files} {'annotate' if several else 'annotates'} these files, and would not be read"
    suffixes = sorted({f"*{os.path.splitext(file)[1]}" for file in found.files})
    patterns = suffixes if found.layout or several else found.files
    way_out = "" if is_entry else f"\nTo build without the annotations, add `exclude: {inline(patterns)}`."
    settings = textwrap.indent(found.text(), "    ")
    raise ConfigError(f"sources: {problem}. Use these settings:\n\n{settings}{way_out}".rstrip()) from None
