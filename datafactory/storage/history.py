"""What changed between two published versions."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.errors import DataFactoryError
from datafactory.storage.layout import SOURCES
from datafactory.storage.receipt import Receipt, read_receipt

_COMPARED = {"sha256": "changed", "status": "status", "split": "moved", "label": "relabelled"}


def changes(old: Path, new: Path, annotations: Callable[[Path], Iterable[int]]) -> list[tuple[str, str, str]]:
    """The sort of change, the setting, count or source that it concerns, and the values before and after.

    `annotations` gives a hash of those of each row of a `sources.parquet`.
    """
    before, after = _receipt(old), _receipt(new)
    found = [
        (sort, key, f"{was.get(key)} -> {now.get(key)}")
        for sort, was, now in (
            ("setting", before.settings, after.settings),
            ("count", before.counts, after.counts),
        )
        for key in was | now
        if was.get(key) != now.get(key)
    ]
    old_sources, new_sources = (_sources(each, annotations(each / SOURCES)) for each in (old, new))
    for key in old_sources | new_sources:
        one, other = old_sources.get(key), new_sources.get(key)
        if one is None or other is None:
            _, status, split, *_ = one or other or ()
            found.append(("added" if other else "removed", key[0], split or status))
        elif one[:-1] == other[:-1]:
            found += [("annotations changed", key[0], "")] * (one != other)
        else:
            sort, was, now = next(
                each for each in zip(_COMPARED.values(), one, other, strict=False) if each[1] != each[2]
            )
            found.append(
                (sort, key[0], f"{was!s:.12} -> {now!s:.12}" if sort == "changed" else f"{was} -> {now}")
            )
    return found


def keeps_splits(old: Path, new: Path) -> bool:
    """Whether it is certain that no content has moved from one split to another."""
    try:
        before, after = (
            pq.ParquetFile(each / SOURCES).read(["sha256", "split"]).drop_null() for each in (old, new)
        )
    except (OSError, ValueError):
        return False
    for split in before["split"].unique():
        inside = before["sha256"].filter(pc.equal(before["split"], split))
        elsewhere = after["sha256"].filter(pc.not_equal(after["split"], split))
        fewer, more = sorted((inside, elsewhere), key=len)
        if pc.any(pc.is_in(more, fewer.combine_chunks())).as_py():
            return False
    return len(before) > 0  # Files of sequences have no split of their own.


def _receipt(folder: Path) -> Receipt:
    if receipt := read_receipt(folder):
        return receipt
    raise DataFactoryError(f"{folder} has lost its receipt.")


def _sources(folder: Path, hashes: Iterable[int]) -> dict[tuple[str, int], tuple[Any, ...]]:
    """Rows by name and occurrence, since a manifest may list a file several times."""
    columns = pq.ParquetFile(folder / SOURCES).read(["source", *_COMPARED]).to_pydict()
    seen: dict[str, int] = {}
    rows = {}
    for name, *values in zip(*columns.values(), hashes, strict=True):
        seen[name] = seen.get(name, 0) + 1
        rows[name, seen[name]] = tuple(values)
    return rows
