"""Telling a user's edit of a published output, which stops a build, from damage, which a build repairs."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.errors import ConfigError
from datafactory.storage import tables
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import DAMAGED_MTIME_NS, is_clutter, walk_files
from datafactory.storage.inventory import Hashes, Row, content_hash, output_of, rows_or_none
from datafactory.storage.layout import FILES

CHECKED_SUFFIXES = (".json", ".parquet", ".csd")
"""Files of which `is_readable` can tell whether they are whole."""


class Changes:
    """How a published folder differs from its own inventory and from those of `versions`.

    Several count, since a publish that was interrupted leaves files of two versions.
    """

    def __init__(self, folder: Path, versions: Sequence[Path], hashes: Hashes) -> None:
        self._folder, self._versions, self._hashes = folder, versions, hashes
        self._inventories = list(filter(None, map(rows_or_none, [folder, *versions])))
        self._recorded: dict[str, list[Row]] = defaultdict(list)
        for rows in self._inventories:
            for row in rows:
                self._recorded[row[0]].append(row)

    def outputs(self) -> set[str]:
        """Every output that an inventory lists."""
        return set(map(output_of, self._recorded))

    def is_edited(self, output: str) -> bool:
        """Whether another program has changed this file, table or store, and left it readable."""
        path = self._folder / output
        if output.endswith(".lance"):
            return tables.changed_by_others(path) or self._is_other_table(output)
        if output == FILES or not self._inventories:
            return False
        return any(self._is_edit(name, stat) for name, stat in self._changed(output))

    def written_to(self, outputs: Iterable[str]) -> list[str]:
        """The changed files that may hold someone's work, although they look like damage."""
        return [
            name
            for output in outputs
            for name, stat in self._changed(output)
            if name in self._recorded and stat.st_size and stat.st_mtime_ns != DAMAGED_MTIME_NS
        ]

    @cached_property
    def _linked_to(self) -> Path | None:
        return next((each for each in self._versions if _same_file(each / FILES, self._folder / FILES)), None)

    def _changed(self, output: str) -> list[tuple[str, os.stat_result]]:
        path = self._folder / output
        if path.is_dir():
            found = list(walk_files(path, f"{output}/"))
        else:
            found = [(output, path.stat())] if path.exists() else []
        return [(name, stat) for name, stat in found if not (is_clutter(name) or self._matches(name, stat))]

    def _matches(self, name: str, stat: os.stat_result) -> bool:
        rows = [row for row in self._recorded.get(name, ()) if row[1] == stat.st_size]
        return any(row[2] == stat.st_mtime_ns for row in rows) or any(
            row[3] == content_hash(self._folder / name, self._hashes) for row in rows
        )

    def _is_edit(self, name: str, stat: os.stat_result) -> bool:
        path = self._folder / name
        if name not in self._recorded:
            return True
        if not stat.st_size or stat.st_mtime_ns == DAMAGED_MTIME_NS:
            return False
        if path.suffix in CHECKED_SUFFIXES:
            return all(row[1] != stat.st_size for row in self._recorded[name]) and is_readable(path)
        # Raw pixels cannot show which it is. But libraries put a new file in place, and damage never does.
        kept = self._linked_to / name if self._linked_to else None
        return kept is not None and kept.exists() and not kept.samefile(path)

    def _is_other_table(self, output: str) -> bool:
        """Whether the table has data that we did not publish here, in place of data that we did."""
        path, prefix = self._folder / output, f"{output}/data/"
        if not self._inventories or tables.latest_version(path) is None:
            return False
        if all(prefix + name in self._recorded for name in tables.data_files(tables.open_table(path))):
            return False
        # A table that has lost its newest manifest shows an earlier version, but still has our files.
        return not any(
            all((self._folder / name).exists() for name, *_ in rows if name.startswith(prefix))
            for rows in self._inventories
        )


def has_refs(table: Path) -> bool:
    """Whether a user has made Lance tags or branches, which need the table's earlier versions."""
    return any((table / "_refs").glob("*/*.json"))


def edited_error(
    folder: Path, outputs: Sequence[str], cause: str = "was changed by another program"
) -> ConfigError:
    """The refusal to replace these outputs, with the commands that keep them."""
    commands = []
    for output in outputs:
        path, flat = folder / output, output.replace("/", "-")
        names = (f"{folder.name}-edited{number or ''}-{flat}" for number in count())
        keep = next(each for each in map(folder.with_name, names) if not each.exists())
        for branch in sorted(each.stem for each in (path / "_refs/branches").glob("*.json")):
            # A branch refers to its table by path, so it would not survive the move.
            rows = f"lance.dataset({str(path)!r}).checkout_version(({branch.replace('%2F', '/')!r}, None))"
            target = keep.with_name(f"{keep.stem}.{branch}.lance")
            script = f"import lance; lance.write_dataset({rows}, {str(target)!r})"
            commands.append(shlex.join(["python", "-c", script]))
        if not isinstance(folder, BucketPath):
            commands.append(shlex.join(["mv", str(path), str(keep)]))
    listed = "".join(f"  {command}\n" for command in commands)
    if isinstance(folder, BucketPath):
        advice = (
            "To keep your changes, copy them to a prefix outside the dataset, where they open as before.\n"
            + (f"A branch needs a table of its own:\n{listed}" if listed else "")
            + "Delete them here, but leave a table's data/ folder, which the kept versions share. "
        )
    else:
        advice = (
            f"To keep your changes, move them out of the dataset, where they open as before:\n{listed}"
            "Or delete them. "
        )
    return ConfigError(
        "".join(f"{folder / output} {cause}, so it is left untouched.\n" for output in outputs)
        + f"{advice}Then build again, which publishes the dataset afresh from the cache."
    )


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def is_readable(path: Path) -> bool:
    with suppress(OSError, ValueError, pa.ArrowException):
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".parquet":
            pq.read_metadata(path)
        else:
            import h5py

            h5py.File(path, "r", locking=False).close()
        return True
    return False
