"""Finding the objects that no kept version needs, and removing them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from datafactory.storage import tables
from datafactory.storage.bucket import objects, transfers
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.edits import has_refs
from datafactory.storage.inventory import output_of, read_inventory
from datafactory.storage.layout import RECEIPT
from datafactory.storage.receipt import read_receipt
from datafactory.storage.remote.edits import BucketChanges
from datafactory.storage.remote.layout import Claims, Places, is_table_data
from datafactory.storage.remote.lease import Lease
from datafactory.storage.remote.zarr_switch import is_chunk
from datafactory.storage.versions import outdated


@dataclass
class BucketGarbage:
    """What would go of one dataset. Nothing is touched until `remove`."""

    folder: BucketPath
    versions: list[int] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    """By address, in the order in which they are deleted."""

    def remove(self, lease: Lease) -> None:
        urls = list(self.sizes)
        for first in range(0, len(urls), objects.PAGE_KEYS):
            lease.require()
            objects.delete(urls[first : first + objects.PAGE_KEYS])
        for folder in (self.folder, Places(self.folder).versions):
            transfers.abort_unfinished(f"{folder}/")


def find_bucket_garbage(
    folder: BucketPath, keep: int, pointed_into: Collection[tuple[str, int]] = ()
) -> BucketGarbage:
    """The versions before the newest `keep`, the data that only they use, and what stopped builds uploaded."""
    garbage, places, path = BucketGarbage(folder), Places(folder), cast(Path, folder)
    receipt, claims, numbers = read_receipt(path), Claims.read(folder) or Claims(), places.kept_numbers()
    if receipt is None or claims.unexposed in numbers:
        return garbage
    old = outdated(numbers, receipt.version, keep)
    garbage.versions = [number for number in old if (folder.name, number) not in pointed_into]
    staying = [number for number in numbers if number not in garbage.versions]

    in_versions = objects.walk(places.versions).items()
    for name, stat in sorted(in_versions, key=lambda pair: not pair[0].endswith(RECEIPT)):
        if (top := name.partition("/")[0]).isdigit() and int(top) not in staying:
            garbage.sizes[str(places.versions / name)] = stat.st_size

    listed, needed = objects.walk(folder), {row[0] for row in read_inventory(path)}
    for number in staying:
        kept = read_inventory(cast(Path, places.kept(number)))
        needed.update(row[0] for row in kept if is_table_data(row[0]))
    changes = BucketChanges(path, [cast(Path, places.kept(number)) for number in numbers[-1:]])
    stores = (each for each in claims.outputs.union(receipt.outputs) if each.endswith((".lance", ".zarr")))
    ours = {each for each in stores if not (changes.is_edited(each) or has_refs(path / each))}
    unused = [name for name in listed if output_of(name) in ours and name not in needed]
    manifests = [name for name in unused if name.endswith(".manifest")]
    data = [name for name in unused if is_table_data(name) or is_chunk(name)]
    for name in [*_stale_manifests(path, manifests, set(data)), *data]:
        garbage.sizes[str(folder / name)] = listed[name].st_size
    return garbage


def _stale_manifests(folder: Path, manifests: list[str], going: set[str]) -> list[str]:
    """The Lance versions that would be left without some of their data."""
    stale = []
    for name in manifests:
        table = name.partition("/_versions/")[0]
        version = 2**64 - 1 - int(Path(name).stem)  # Lance counts down, so that the newest is listed first.
        files = tables.data_files(tables.open_table(folder / table, version))
        if any(f"{table}/data/{file}" in going for file in files):
            stale.append(name)
    return stale
