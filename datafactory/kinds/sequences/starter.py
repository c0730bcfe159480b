"""What `datafactory init` writes for .csd files."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from datafactory.config.sequences import RESERVED_NAMES
from datafactory.errors import BadInput
from datafactory.formats.csd.entries import is_text
from datafactory.formats.csd.file import CsdFile
from datafactory.ingest.listed import Listed
from datafactory.ingest.listing import list_sources

SUFFIXES = frozenset({".csd"})
_LABELS = re.compile("label|opinion|annotation", re.IGNORECASE)
_FOLDS = re.compile("fold|split", re.IGNORECASE)


def settings(entries: Sequence[str], base: Path) -> str:
    """The dataset's commented settings, without indentation. Files get their roles from their names."""
    found = list_sources(entries, base=base, suffixes=SUFFIXES | {".csv", ".tsv", ".parquet", ".json", ".py"})
    modalities: dict[str, Listed] = {}
    labels, folds = [], []
    for listed in found.sources:
        file = PurePosixPath(urlsplit(listed.url).path if listed.url else listed.name)
        if _FOLDS.search(file.stem) and file.suffix != ".csd":
            folds.append(listed)
        elif _LABELS.search(file.stem) and file.suffix not in (".json", ".py"):
            labels.append(listed)
        elif file.suffix.lower() == ".csd":
            modalities[_name(file.stem, [*modalities, *RESERVED_NAMES])] = listed

    def line(key: str, files: list[Listed], example: str, comment: str) -> str:
        return f"{key}: {_quoted(files[0])}   # {comment}" if files else f"# {key}: {example}   # {comment}"

    listing = "".join(f"  {json.dumps(name)}: {_quoted(listed)}\n" for name, listed in modalities.items())
    pivot = max(modalities, key=lambda name: _like_words(name, modalities[name]), default="words")
    return f"""\
modalities:               # .csd files, or tables of video_id, start, end and values
{listing or "  words: words.csd" + chr(10)}\
pivot: {json.dumps(pivot)}   # the others get one row for each of its rows
collapse: [mean]          # weighted_mean, max, min, std, first, last; [] keeps every row
non_finite: skip          # or propagate (as CMU-MultimodalSDK does), zero, fail
{line("labels", labels, "labels.csv", "segments to group by")}
{line("folds", folds, "folds.csv", "video ids for each split; otherwise `splits`")}
# splits: {{train: 0.8, valid: 0.1, test: 0.1}}
formats: [lance]          # and csd
"""


def _quoted(listed: Listed) -> str:
    return json.dumps(listed.url or listed.name, ensure_ascii=False)


def _name(stem: str, taken: list[str]) -> str:
    name = re.sub(r"^(cmu_)?(mosi|mosei|pom)_(timestamped)?", "", re.sub(r"[^a-z0-9]+", "_", stem.lower()))
    name = name.strip("_")[:50]
    name = name if name[:1].isalpha() else f"modality_{name}"
    while name in taken or name.endswith(("_mask", "_intervals", "_spans")):
        name += "_2"
    return name


def _like_words(name: str, listed: Listed) -> tuple[bool, bool, bool]:
    text = False
    if listed.path:
        with suppress(BadInput, StopIteration), CsdFile(listed.path) as file:
            text = is_text(file[next(iter(file))].features)
    return name == "words", text and "word" in name, text
