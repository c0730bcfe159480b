"""Finding what no dataset needs any more, and removing it."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import lance

from datafactory.archives.index import stale_indexes
from datafactory.storage.cache import Cache, Key
from datafactory.storage.edits import has_refs
from datafactory.storage.files import remove, walk_files
from datafactory.storage.layout import Layout
from datafactory.storage.ownership import other_owner
from datafactory.storage.receipt import read_receipt
from datafactory.storage.tables import changed_by_others, data_files, latest_version, open_table
from datafactory.storage.uses import Uses
from datafactory.storage.versions import is_held, is_pending, kept_versions, outdated


@dataclass
class Garbage:
    """What would go. Nothing is touched until `remove`."""

    layout: Layout
    versions: dict[str, list[Path]] = field(default_factory=dict)
    in_use: dict[str, list[Path]] = field(default_factory=dict)
    """Old versions that stay, since a loader has them open or another dataset points into them."""
    tagged: list[Path] = field(default_factory=list)
    """Tables whose earlier Lance versions stay, since a user's tags or branches may need them."""
    others: list[str] = field(default_factory=list)
    """Datasets of other projects with this root, whose versions stay."""
    damaged: list[Path] = field(default_factory=list)
    table_files: dict[Path, list[Path]] = field(default_factory=dict)
    """For each published table, the data files that only its earlier Lance versions use."""
    keys: list[Key] = field(default_factory=list)
    blobs: list[Path] = field(default_factory=list)
    leftovers: list[Path] = field(default_factory=list)
    downloads: list[Path] = field(default_factory=list)

    def paths(self) -> Iterator[Path]:
        for paths in (
            *self.versions.values(),
            *self.table_files.values(),
            self.blobs,
            self.leftovers,
            self.damaged,
            self.downloads,
        ):
            yield from paths

    def freed_bytes(self) -> int:
        """A file's space is freed only when its last hard link goes."""
        stats = [
            stat
            for path in self.paths()
            for stat in ([stat for _, stat in walk_files(path)] if path.is_dir() else [path.lstat()])
        ]
        links = Counter(stat.st_ino for stat in stats)
        return sum(
            {stat.st_ino: stat.st_size for stat in stats if links[stat.st_ino] >= stat.st_nlink}.values()
        )

    def remove(self) -> None:
        """Files go before anything is written, so that this works on a full disk."""
        trash = self.layout.state / "trash"
        remove(trash)
        in_tables = {path for paths in self.table_files.values() for path in paths}
        for path in self.paths():
            if path not in in_tables and path != trash:
                # A folder is renamed first, so that a kill leaves no half of a version.
                remove(path.rename(trash) if path.is_dir() else path)
        for table, paths in self.table_files.items():
            lance.dataset(table).cleanup_old_versions(retain_versions=1)
            for path in paths:
                remove(path)
        if self.keys or self.blobs:
            with closing(_cache(self.layout)) as cache:
                cache.forget(self.keys, [path.name for path in self.blobs])


def find_garbage(
    layout: Layout,
    config: Path,
    configured: Collection[str],
    running: Collection[str],
    keep: int,
    only_cache: bool = False,
    needed: Collection[tuple[str, int]] = (),
) -> Garbage:
    """The versions before the newest `keep`, and cache entries that no dataset under the root uses.

    Running datasets are left alone, and while there are any so is the cache. Hold `locks.gate` meanwhile.
    So are the datasets of other projects than the one whose config is `config`.
    `only_cache` says that this is the working folder of a bucket, where datasets leave no versions.
    `needed` has the name and number of versions that must stay.
    """
    garbage = Garbage(layout)
    parts = ("versions", "uses", "scratch", "steps", "damaged")
    known = {path.name for part in parts for path in (layout.state / part).glob("[!.]*")}
    used: set[Key] = set()
    garbage.leftovers += _existing(layout.state / "trash")
    for name in sorted(known.difference(running)):
        folder = layout.published(name)
        receipt, versions = read_receipt(folder), kept_versions(folder)
        garbage.leftovers += _existing(layout.scratch(name))
        is_others = receipt is not None and other_owner(config, folder, receipt) is not None
        old: list[int] = []
        if is_others:
            garbage.others.append(name)
        else:
            garbage.damaged += _existing(layout.damaged(name))
        is_publishing = any(map(is_pending, versions.values()))
        if not (name in configured or os.path.lexists(folder) or is_publishing) and (versions or only_cache):
            old = list(versions)
            garbage.leftovers += _existing(layout.uses(name), layout.steps(name))
        else:
            used |= Uses(layout, name).read()
            if receipt and not is_others and not is_publishing:
                # A folder that was copied in may have a higher number than any that is kept.
                old = outdated(versions, min(receipt.version, max(versions, default=0)), keep)
                _find_in_tables(garbage, folder, receipt.tables)
        for number in old:
            stays = (name, number) in needed or is_held(versions[number])
            (garbage.in_use if stays else garbage.versions).setdefault(name, []).append(versions[number])
    if not running:
        garbage.leftovers += stale_indexes(layout.archives)
    if not running and layout.cache.exists():
        _find_in_cache(garbage, used)
    return garbage


def _existing(*paths: Path) -> list[Path]:
    return [path for path in paths if path.exists()]


def _find_in_tables(garbage: Garbage, folder: Path, tables: dict[str, int]) -> None:
    """The data files that the current version does not use. A table that a user has changed is left alone."""
    for name, version in tables.items():
        table = folder / name
        if latest_version(table) == version and not changed_by_others(table):
            current = set(data_files(open_table(table)))
            files = sorted(path for path in (table / "data").glob("*") if path.name not in current)
            if files and has_refs(table):
                garbage.tagged.append(table)
            elif files:
                garbage.table_files[table] = files


def _find_in_cache(garbage: Garbage, used: set[Key]) -> None:
    """A blob goes if an unused record has data in it, even when that costs its neighbours a new decode."""
    with closing(_cache(garbage.layout)) as cache:
        live: set[str] = set()
        live_records: set[bytes] = set()
        dead: list[tuple[bytes, list[str]]] = []
        for key, record, blobs in cache.entries():
            if key not in used:
                garbage.keys.append(key)
                dead.append((record, blobs))
            elif blobs:
                live.update(blobs)
                live_records.add(record)
        live.difference_update(blob for record, blobs in dead if record not in live_records for blob in blobs)
        garbage.blobs = [path for path in cache.blobs.folder.glob("*/*") if path.name not in live]


def _cache(layout: Layout) -> Cache:
    return Cache(layout.cache, layout.state / "trash")
