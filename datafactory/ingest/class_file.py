"""Reading the `classes` setting: a list, or a file of class names as datasets publish them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from datafactory.catalog.classes import FixedClasses
from datafactory.config import DatasetConfig, Project
from datafactory.errors import BadInput, ConfigError
from datafactory.ingest.tables.reading import read_table
from datafactory.text import open_text

_CODED_LINE = re.compile(r"([a-z]?[0-9]+)\s*[\s,;]\s*(\S.*)")
_NAME = {"name": ("class_name", "display_name", "label_name", "class", "label", "key", "category")}
_ID = {"id": ("class_id", "label_id", "category_id", "index", "number")}
_HOLDERS = ("names", "classes", "id2label", "labels")

_Entry = tuple[str | None, str]
"""What the file calls a class besides its name, if anything, and that name."""


def fixed_classes(project: Project, config: DatasetConfig) -> FixedClasses | None:
    """None without a `classes` setting. Raises `ConfigError` for a file that cannot be used."""
    if not isinstance(config.classes, str):
        return None if config.classes is None else FixedClasses(config.classes)
    path = project.path(config.classes)
    try:
        return _numbered(path, _entries(path))
    except BadInput as error:
        raise ConfigError(f"classes: {error}") from None


def _entries(path: Path) -> Sequence[_Entry]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _from_table(path)
    with open_text(path) as file:
        text = file.read()
    if suffix in (".json", ".yaml", ".yml"):
        try:
            # YAML would take the names `no` and `007` for other things, unless all values stay text.
            return _from_value(
                path, json.loads(text) if suffix == ".json" else yaml.load(text, yaml.BaseLoader)
            )
        except (json.JSONDecodeError, yaml.YAMLError, RecursionError) as error:
            raise BadInput(f"{path} cannot be parsed: {str(error).splitlines()[0]}.") from None
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    matches = [match for line in lines if (match := _CODED_LINE.fullmatch(line))]
    if len(matches) == len(lines) == len({match[1] for match in matches}):
        return [(match[1], match[2]) for match in matches]
    return _from_table(path) if suffix in (".csv", ".tsv") else [(None, line) for line in lines]


def _from_table(path: Path) -> Sequence[_Entry]:
    table = read_table(path, _NAME, _ID)
    codes = table.text("id", required=True) if "id" in table else [None] * len(table)
    return list(zip(codes, table.text("name", required=True), strict=True))


def _from_value(path: Path, value: Any) -> Sequence[_Entry]:
    if isinstance(value, dict):
        value = next((value[key] for key in _HOLDERS if isinstance(value.get(key), list | dict)), value)
    values = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(values, list) or not all(type(each) in (str, int) and each != "" for each in values):
        raise BadInput(f"{path} should hold a list of names, or a map between names and numbers.")
    values = [str(each).strip() for each in values]
    if isinstance(value, list):
        return [(None, name) for name in values]
    are_numbers = [all(map(str.isdecimal, each)) for each in (value, values)]
    if are_numbers == [False, True]:
        return list(zip(values, value, strict=True))
    return list(zip(value, values, strict=True))


def _numbered(path: Path, entries: Sequence[_Entry]) -> FixedClasses:
    """In the order of the file's numbers, if it has any. Namesakes are told apart by their codes."""
    if not entries:
        raise BadInput(f"{path} names no class.")
    if all(code and code.isdecimal() for code, _ in entries):
        entries = sorted(
            ((str(int(code or 0)), name) for code, name in entries), key=lambda each: int(each[0])
        )
    counts = Counter(name for _, name in entries)
    names = tuple(f"{name} ({code})" if code and counts[name] > 1 else name for code, name in entries)
    codes = tuple(code for code, _ in entries if code)
    for name, count in (Counter(names) | Counter(codes)).most_common(1):
        if count > 1:
            raise BadInput(f"{path} has {name!r} twice. Give each class a name and a number of its own.")
    return FixedClasses(names, codes)
