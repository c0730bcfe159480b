"""Finding what no dataset needs any more, and removing it."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import lance

from datafactory.storage.cache import Cache, Key
from datafactory.storage.files import remove, walk_files
from datafactory.storage.inventory import read_inventory
from datafactory.storage.layout import Layout
from datafactory.storage.publish import is_pending
from datafactory.storage.receipt import read_receipt
from datafactory.storage.tables import latest_version
from datafactory.storage.uses import Uses
from datafactory.storage.versions import is_held, kept_versions, outdated


@dataclass
class Garbage:
    """What would go. Nothing is touched until `remove`."""

    layout: Layout
    versions: dict[str, list[Path]] = field(default_factory=dict)
    in_use: dict[str, list[Path]] = field(default_factory=dict)
    """Old versions that stay, since a loader has them open or another dataset points into them."""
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
        for table in self.table_files:
            lance.dataset(table).cleanup_old_versions(retain_versions=1, error_if_tagged_old_versions=False)
        if self.keys or self.blobs:
            with closing(_cache(self.layout)) as cache:
                cache.forget(self.keys, [path.name for path in self.blobs])
        trash = self.layout.state / "trash"
        remove(trash)
        for path in self.paths():
            # A folder is renamed first, so that a kill leaves no half of a version.
            remove(path.rename(trash) if path.is_dir() else path)


def find_garbage(
    layout: Layout,
    configured: Collection[str],
    running: Collection[str],
    keep: int,
    only_cache: bool = False,
    needed: Collection[tuple[str, int]] = (),
) -> Garbage:
    """The versions before the newest `keep`, and cache entries that no dataset under the root uses.

    Running datasets are left alone, and while there are any so is the cache. Hold `locks.gate` meanwhile.
    `only_cache` says that this is the working folder of a bucket, where datasets leave no versions.
    `needed` has the name and number of versions that must stay.
    """
    garbage = Garbage(layout)
    known = {
        path.name for part in ("versions", "uses", "scratch") for path in (layout.state / part).glob("[!.]*")
    }
    used: set[Key] = set()
    for name in sorted(known.difference(running)):
        folder = layout.published(name)
        receipt, versions = read_receipt(folder), kept_versions(folder)
        garbage.leftovers += [path for path in [layout.scratch(name)] if path.exists()]
        if name not in configured and not folder.exists() and (versions or only_cache):
            garbage.versions[name] = list(versions.values())
            garbage.leftovers += [path for path in [layout.uses(name)] if path.exists()]
            continue
        used |= Uses(layout, name).read()
        if receipt and not any(map(is_pending, versions.values())):
            for number in outdated(versions, receipt.version, keep):
                stays = (name, number) in needed or is_held(versions[number])
                (garbage.in_use if stays else garbage.versions).setdefault(name, []).append(versions[number])
            garbage.table_files |= _superseded_files(folder, receipt.tables)
    if not running and layout.cache.exists():
        _find_in_cache(garbage, used)
    return garbage


def _superseded_files(folder: Path, tables: dict[str, int]) -> dict[Path, list[Path]]:
    current = {row[0] for row in read_inventory(folder)}
    found: dict[Path, list[Path]] = {}
    for name, version in tables.items():
        table = folder / name
        if latest_version(table) == version and not lance.dataset(table).tags.list():
            files = [path for path in (table / "data").iterdir() if f"{name}/data/{path.name}" not in current]
            found |= {table: files} if files else {}
    return found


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
