"""`datafactory preview`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import count as numbers
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from datafactory.cli.targets import resolve
from datafactory.cli.terminal import err, out, print_table, say
from datafactory.config.dataset import nearest
from datafactory.dataset import Dataset, kind_reader
from datafactory.errors import ConfigError
from datafactory.formatting import counted, some
from datafactory.report.choosing import varied
from datafactory.report.contents import Contents
from datafactory.report.previews import SUFFIXES, write_preview

MOST_ITEMS = 100
_ITEM = re.compile(r"(?:([^:]+):)?([0-9]{1,18})(?:-([0-9]{1,18}))?")


@dataclass(frozen=True)
class Choice:
    """The options that say which items to show."""

    names: Sequence[str] = ()
    count: int | None = None
    split: str | None = None
    label: str | None = None
    source: str | None = None
    lowest: str | None = None
    highest: str | None = None
    seed: int | None = None


def run(target: str, output: Path | None, version: int | None, choice: Choice) -> None:
    suffix = output.suffix.lower() if output else ".jpg"
    if suffix not in SUFFIXES:
        raise ConfigError(f"{output} is neither a sheet nor a clip. End it in one of {', '.join(SUFFIXES)}.")
    contents = _open(target, version)
    items = contents.items(_named(contents, choice) if choice.names else _drawn(contents, choice))
    with _new_file(output, contents.receipt.name) as file:
        write_preview(contents, items, file, suffix)
    measure = choice.lowest or choice.highest
    rows = [
        (contents.name(i), i.get(measure or ""), i["class_name"], contents.origin(i), i["text"])
        for i in items
    ]
    say(
        f"{counted(len(items), contents.UNIT)} of {contents.receipt.name}, version {contents.receipt.version}"
    )
    print_table([""] * 5, rows, console=err, most=MOST_ITEMS)
    say(file.name, console=out)


def _open(target: str, version: int | None) -> Contents:
    _, dataset = resolve(target, version)
    if not isinstance(dataset, Dataset):
        raise ConfigError(f"{target} was not published by datafactory. Name a dataset, or its folder.")
    contents = kind_reader(dataset.kind).contents(dataset)
    if not contents.has_pictures:
        raise ConfigError(
            f"{target} has no Lance tables to draw from. Add lance to its `formats`, and build."
        )
    return contents


def _named(contents: Contents, choice: Choice) -> list[int]:
    if choice != Choice(choice.names, split=choice.split):
        raise ConfigError(f"Name {contents.UNIT}s or choose them with options, not both.")
    positions: list[int] = []
    for name in choice.names:
        match = _ITEM.fullmatch(name)
        if not match or int(match[3] or match[2]) < int(match[2]):
            raise ConfigError(f"'{name}' names no {contents.UNIT}. Write it like 3, val:3 or train:0-7.")
        split = match[1] or choice.split or next(iter(contents.receipt.splits))
        own, first, last = (
            np.flatnonzero(_in_split(contents, split)),
            int(match[2]),
            match[3] or match[2],
        )
        if int(last) >= len(own):
            raise ConfigError(f"'{name}' is past the end: {split} has {contents.UNIT}s 0 to {len(own) - 1}.")
        positions += own[first : int(last) + 1].tolist()
    if len(positions) > MOST_ITEMS:
        raise ConfigError(
            f"That is {len(positions):,} {contents.UNIT}s. A preview holds {MOST_ITEMS} at most."
        )
    return positions


def _drawn(contents: Contents, choice: Choice) -> list[int]:
    wanted = np.ones(len(contents.table), bool)
    if choice.split is not None:
        wanted &= _in_split(contents, choice.split)
    if choice.label is not None:
        wanted &= _in_class(contents, choice.label)
    if choice.source is not None:
        names = contents.table["source"].unique().to_pylist()
        matches = [name == choice.source or fnmatchcase(name, choice.source) for name in names]
        if not any(matches):
            raise ConfigError(f"No stored source matches '{choice.source}'. They are {some(names)}.")
        wanted &= np.array(matches)[contents.source_numbers]
    if choice.lowest and choice.highest:
        raise ConfigError("Give --lowest or --highest, not both.")
    count = choice.count or (contents.TYPICAL_ROWS if contents.MOVES else 4 * contents.COLUMNS)
    if measure := choice.lowest or choice.highest:
        if measure not in contents.measures:
            raise ConfigError(f"'{measure}' was not measured. {nearest(measure, list(contents.measures))}")
        values = contents.values(measure) * (1 if choice.lowest else -1)
        order = np.argsort(values, kind="stable")
        chosen = order[(wanted & ~np.isnan(values))[order]][:count].tolist()
    else:
        order = np.random.default_rng(choice.seed).permutation(np.flatnonzero(wanted))
        chosen = sorted(varied(order, contents.source_numbers, count))
    if not chosen:
        raise ConfigError(f"No {contents.UNIT} fits all of these options. Leave one out.")
    return chosen


def _in_split(contents: Contents, split: str) -> np.ndarray:
    _require_known(contents, "split", split, contents.table["split"].unique().to_pylist())
    return pc.equal(contents.table["split"], split).to_numpy()


def _in_class(contents: Contents, name: str) -> np.ndarray:
    (positions, numbers), classes = contents.class_pairs, contents.receipt.classes
    _require_known(contents, "class", name, [classes[number] for number in np.unique(numbers)])
    return np.bincount(positions[numbers == classes.index(name)], minlength=len(contents.table)) > 0


def _require_known(contents: Contents, what: str, value: str, known: list[str]) -> None:
    if value not in known:
        hint = f"There are {some(known, 12)}." if known else "The dataset has no labels."
        raise ConfigError(f"No {contents.UNIT} is in the {what} '{value}'. {hint}")


@contextmanager
def _new_file(output: Path | None, name: str) -> Iterator[BinaryIO]:
    """A file that did not exist before, and that goes again unless it is finished."""
    free = (Path(f"{name}-preview{f'-{number}' * (number > 1)}.jpg") for number in numbers(1))
    for path in [output] if output else free:
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    else:
        raise ConfigError(f"{output} exists, and is left untouched. Name a new file.")
    try:
        with path.open("wb") as file:
            yield file
    except BaseException:
        path.unlink()
        raise
