"""Whether the objects in a bucket are still those that were published."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.layout import RECEIPT
from datafactory.storage.remote.layout import is_table_data, published_of
from datafactory.storage.threads import concurrently


def damaged_objects(
    folder: BucketPath,
    inventory: Sequence[tuple[str, int, int, str]],
    deep: bool,
    hashes: dict[tuple[object, ...], str],
) -> Iterator[tuple[str, str]]:
    """A listing gives the sizes. Content is read when `deep`, or when someone else has written it since."""
    found, published = objects.walk(folder), published_of(folder)
    receipt_ns = found[RECEIPT].st_mtime_ns if RECEIPT in found else 0
    if published != folder and any(is_table_data(row[0]) for row in inventory):
        found |= {name: stat for name, stat in objects.walk(published).items() if is_table_data(name)}

    def problem(row: tuple[str, int, int, str]) -> str | None:
        name, size, _, sha256 = row
        path = (published if is_table_data(name) else folder) / name
        if name not in found:
            return "is missing"
        if found[name].st_size != size:
            return f"has {found[name].st_size:,} bytes instead of {size:,}"
        if not deep and (found[name].st_mtime_ns < receipt_ns or path.stat().sha256 == sha256):
            return None
        if (key := (path, found[name])) not in hashes:
            hashes[key] = objects.sha256(str(path))
        return None if hashes[key] == sha256 else "has changed content"

    problems = list(concurrently(problem, inventory))
    return ((row[0], found) for row, found in zip(inventory, problems, strict=True) if found)


def damage_mark(folder: BucketPath) -> Path | None:
    """A local file that `verify` leaves when it finds damage, so that the next build hashes everything too."""
    return folder.home.downloads.with_name("suspect") / published_of(folder).name if folder.home else None
