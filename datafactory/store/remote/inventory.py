"""Whether the objects in a bucket are still those that were published."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from datafactory.bucket import objects
from datafactory.bucket.path import BucketPath
from datafactory.store.layout import RECEIPT


def damaged_objects(
    folder: BucketPath, inventory: Sequence[tuple[str, int, int, str]], deep: bool
) -> Iterator[tuple[str, str]]:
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

    problems = list(objects.concurrently(problem, inventory))
    return ((row[0], found) for row, found in zip(inventory, problems, strict=True) if found)


def suspicion(folder: BucketPath) -> Path | None:
    """A local file that `verify` leaves when it finds damage, so that the next build hashes everything too."""
    return folder.home.downloads.with_name("suspect") / folder.name if folder.home else None
