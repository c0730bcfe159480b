"""Whether the objects in a bucket are still those that were published."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.bucket.threads import concurrently
from datafactory.storage.layout import RECEIPT
from datafactory.storage.receipt import read_receipt
from datafactory.storage.remote.layout import Places, is_table_data

Rows = Sequence[tuple[str, int, int, str]]


def damaged_objects(folder: BucketPath, inventory: Rows, deep: bool) -> Iterator[tuple[str, str]]:
    """Loaders read the kept copy of the current version, so that is checked too."""
    yield from _damaged(folder, inventory, deep)
    receipt = read_receipt(cast(Path, folder))
    if receipt and ((kept := Places(folder).kept(receipt.version)) / RECEIPT).is_file():
        copied = [row for row in inventory if not is_table_data(row[0])]
        yield from ((name, f"{problem} in {kept}") for name, problem in _damaged(kept, copied, deep))


def _damaged(folder: BucketPath, inventory: Rows, deep: bool) -> Iterator[tuple[str, str]]:
    """One listing gives the sizes. Content is read when `deep`, or when someone else has written it since."""
    found = objects.walk(folder)
    published_ns = found[RECEIPT].st_mtime_ns if RECEIPT in found else 0

    def problem(row: tuple[str, int, int, str]) -> str | None:
        name, size, _, sha256 = row
        if name not in found:
            return "is missing"
        if found[name].st_size != size:
            return f"has {found[name].st_size:,} bytes instead of {size:,}"
        if not deep and (found[name].st_mtime_ns < published_ns or (folder / name).stat().sha256 == sha256):
            return None
        return None if objects.sha256(str(folder / name)) == sha256 else "has changed content"

    problems = list(concurrently(problem, inventory))
    return ((row[0], found) for row, found in zip(inventory, problems, strict=True) if found)


def suspicion(folder: BucketPath) -> Path | None:
    """A local file that `verify` leaves when it finds damage, so that the next build hashes everything too."""
    return folder.home.downloads.with_name("suspect") / folder.name if folder.home else None
