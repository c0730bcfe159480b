"""`datafactory init`: a first config, with a dataset for each kind of source that it is given."""

import json
import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

import yaml

from datafactory.archives.names import archive_stem
from datafactory.cli.terminal import say, short_path
from datafactory.config import KINDS, find_config
from datafactory.config.project import dataset_name
from datafactory.engine.steps import kind_of
from datafactory.errors import ConfigError
from datafactory.formatting import some
from datafactory.ingest.layouts.proposal import Proposal
from datafactory.ingest.layouts.recognition import SUFFIXES, recognise
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import ANNOTATION_SUFFIXES, split_suffix
from datafactory.urls import scheme_of

_HEAD = """\
# `datafactory build` publishes each dataset under <root>/<name>/. Paths start at this file.
root: data
datasets:
"""
_EVERY_KIND = """\
# exclude: ["*/drafts/*"]
# max_failed: 0           # how many items may fail and be left out
# schedule: "0 3 * * *"   # rebuild at 03:00 while `datafactory ui` runs
# watch: true             # rebuild when the sources change
"""


def run(sources: Sequence[str]) -> None:
    file = find_config()
    if file.exists():
        raise ConfigError(f"{short_path(file)} exists already. Edit it, or name another file with -c.")
    starters = {kind: kind_of(model).starter for kind, model in KINDS.items()}
    entries: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        entries[_kind(source, starters)].append(_entry(source, file.parent))
    if not sources:
        try:
            entries[_kind(".", starters)].append(_entry(".", file.parent))
        except ConfigError:
            entries["video"].append("videos/")
            say("No sources were found here. Put videos in videos/, or edit `sources`.")

    text, names = _HEAD, list[str]()
    for kind, own in entries.items():
        name = _name(own, kind)
        while name in names or (file.parent / "data" / name).exists():
            name += "_set"
        names.append(name)
        if kind in SUFFIXES and (found := recognise(own, file.parent, kind)):
            say(_recognised(found))
            settings = f"kind: {kind}\n{found.text()}{starters[kind].AFTER_LAYOUT}{_EVERY_KIND}"
        else:
            settings = f"kind: {kind}\n{starters[kind].settings(own, file.parent)}{_EVERY_KIND}"
        text += f"  {json.dumps(name) if yaml.safe_load(name) != name else name}:\n{textwrap.indent(settings, '    ')}"
    file.write_text(text, encoding="utf-8")
    datasets = ", ".join(f"{name} ({kind})" for name, kind in zip(names, entries, strict=True))
    say(f"Wrote {short_path(file)} with {datasets}. Next: datafactory build")


def _recognised(found: Proposal) -> str:
    files = some(found.files)
    return f"Recognised {found.layout} by {files}." if found.layout else f"Found annotations in {files}."


def _kind(source: str, starters: dict[str, ModuleType]) -> str:
    """An annotation file, or a folder with nothing else, has the kind of its layout."""
    kinds = (kind for kind in SUFFIXES if recognise([source], Path.cwd(), kind))
    if split_suffix(source)[1] in ANNOTATION_SUFFIXES and (kind := next(kinds, None)):
        return kind
    try:
        return _commonest_kind(source, starters)
    except ConfigError:
        if kind := next(kinds, None):
            return kind
        raise


def _commonest_kind(source: str, starters: dict[str, ModuleType]) -> str:
    """The kind that most of a source's bytes belong to. A URL without a known suffix is a video."""
    kinds = {suffix: kind for kind, starter in starters.items() for suffix in starter.SUFFIXES}
    weights = dict.fromkeys(starters, 0)
    table = list_sources([source], base=Path.cwd(), suffixes=frozenset(kinds)).table
    for batch in table.select(["source", "url", "bytes", "status"]).to_batches():
        for name, url, size, status in zip(*batch.to_pydict().values(), strict=True):
            if status != "skipped":
                suffix = os.path.splitext(urlsplit(url).path if url else name)[1].lower()
                weights[kinds.get(suffix, "video")] += size or 1
    return max(weights, key=lambda kind: weights[kind])


def _entry(source: str, base: Path) -> str:
    """The source as the config names it: from the config's folder, unless it was given as an absolute path."""
    if scheme_of(source) or os.path.isabs(source) or source.startswith("~"):
        return source
    return Path(os.path.relpath(source, base)).as_posix() + ("/" if os.path.isdir(source) else "")


def _name(entries: Sequence[str], kind: str) -> str:
    single = len(entries) == 1 and not scheme_of(entries[0]) and "*" not in entries[0]
    fallback = "videos" if kind == "video" else kind
    name = (
        dataset_name(Path(archive_stem(os.path.basename(os.path.abspath(entries[0])))).stem)
        if single
        else fallback
    )
    return fallback if name == dataset_name("") else name
