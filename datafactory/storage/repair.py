"""Finding damage in a published dataset and its kept versions, and repairing the kept versions.

The published version is repaired by building it again. Kept versions share most of their files with it, so
the good files then replace the damaged ones there too.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from datafactory.formatting import some
from datafactory.storage import tables
from datafactory.storage.blobs import Blobs
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.edits import Changes
from datafactory.storage.files import DAMAGED_MTIME_NS, link_or_copy, remove, sha256_of
from datafactory.storage.inventory import (
    Hashes,
    damaged_files,
    output_of,
    rows_or_none,
    write_inventory,
)
from datafactory.storage.layout import RECEIPT, Layout, root_of
from datafactory.storage.receipt import Check, read_receipt
from datafactory.storage.remote.edits import BucketChanges
from datafactory.storage.remote.inventory import damage_mark
from datafactory.storage.versions import kept_versions


def files_intact(folder: Path, deep: bool) -> Check:
    """Check the published files and the kept versions, and mark any damage for the next build to repair."""
    hashes: Hashes = {}
    damage = {folder: dict(damaged_files(folder, deep, hashes))}
    kept = list(kept_versions(folder).values())
    damage |= {version: damage_in(version, deep, hashes) for version in (kept if deep else kept[-1:])}
    if not any(damage.values()):
        return Check("files_intact", True, f"every file has its recorded {'hash' if deep else 'size'}")
    with suppress(OSError):  # A root that is read-only can still be verified.
        _mark(folder, damage)
    problems = [
        f"{name} {problem}{'' if place == folder else f' in version {place.name}'}"
        for place, found in damage.items()
        for name, problem in found.items()
        if place == folder or name not in damage[folder]
    ]
    advice = "`datafactory build` repairs this."
    changes = (
        BucketChanges(folder, kept[-1:])
        if isinstance(folder, BucketPath)
        else Changes(folder, kept[-1:], hashes)
    )
    if edited := sorted(filter(changes.is_edited, set(map(output_of, damage[folder])))):
        advice = f"Another program changed {some(edited)}: `datafactory build` says how to keep that."
    return Check("files_intact", False, f"{some(problems)}. {advice}")


def damage_in(version: Path, deep: bool = False, hashes: Hashes | None = None) -> dict[str, str]:
    """What is wrong with a kept version, by file or table."""
    found, receipt = dict(damaged_files(version, deep, hashes)), read_receipt(version)
    if receipt is None:
        return found | {RECEIPT: "is missing or unreadable"}
    # In a copy of a bucket, the kept tables have no data files of their own.
    if not isinstance(version, BucketPath) and any(
        (version / name).is_dir() and not (version / name / "data").exists() for name in receipt.tables
    ):
        found = {name: problem for name, problem in found.items() if ".lance/data/" not in name}
    return found | {
        name: "cannot be opened" for name in receipt.tables if not tables.is_table(version / name)
    }


def repair_versions(layout: Layout, name: str) -> Iterator[str]:
    """Repair the damaged kept versions, or withdraw those that cannot be. Yields a message for each."""
    folder = layout.published(name)
    kept = kept_versions(folder)
    copies: dict[str, list[Path]] = {}
    for place in (folder, *reversed(kept.values())):
        for file, _, _, sha256 in rows_or_none(place) or ():
            copies.setdefault(sha256, []).append(place / file)
    for number, version in kept.items():
        if not (damage := damage_in(version)):
            continue
        recorded = {file: sha256 for file, _, _, sha256 in rows_or_none(version) or ()}
        good = {file: _good_copy(layout, recorded[file], copies) for file in damage if file in recorded}
        if lost := [file for file in damage if not good.get(file)]:
            yield (
                f"Version {number} of {name} is damaged beyond repair ({some(lost)}), so it no longer opens. "
                f"What is left of it is in {set_aside(layout, name, version)} until `datafactory gc`."
            )
            continue
        draft = layout.scratch(name) / "repaired-file"
        draft.parent.mkdir(parents=True, exist_ok=True)
        for file, source in good.items():
            # A published table holds the data files of its earlier Lance versions too.
            in_table = ".lance/data/" in file and (folder / file).exists()
            for target in [version / file, folder / file] if in_table else [version / file]:
                assert source is not None
                target.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(source, draft)
                draft.replace(target)
                remove(draft)  # Renaming one link of a file over another leaves both.
        write_inventory(version, {os.path.join(version, file): sha256 for file, sha256 in recorded.items()})
        yield f"Repaired version {number} of {name}: {some(list(damage))}."
    remove(layout.damage_mark(name))


def set_aside(layout: Layout, name: str, path: Path) -> Path:
    """Move something out of the way without losing it, and return where to."""
    target = new_aside_folder(layout, name) / path.name
    return path.rename(target)


def new_aside_folder(layout: Layout, name: str) -> Path:
    folder = next(each for number in count(1) if not (each := layout.damaged(name) / str(number)).exists())
    folder.mkdir(parents=True)
    return folder


def _good_copy(layout: Layout, sha256: str, copies: dict[str, list[Path]]) -> Path | None:
    candidates = [*copies[sha256], *_cached(layout, sha256)]
    return next((path for path in candidates if path.is_file() and sha256_of(path) == sha256), None)


def _cached(layout: Layout, sha256: str) -> Iterator[Path]:
    return Blobs(layout.cache / "blobs", layout.cache).path(sha256).parent.glob(f"{sha256}-*")


def _mark(folder: Path, damage: dict[Path, dict[str, str]]) -> None:
    """A build hashes only the files whose time has changed, so change it on those that have rotted."""
    if isinstance(folder, BucketPath):
        if mark := damage_mark(folder):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        return
    layout = Layout(root_of(folder))
    for place, found in damage.items():
        for name, _, mtime_ns, sha256 in rows_or_none(place) or ():
            # Without hard links, the cache has a copy of its own, which may be where the damage came from.
            for path in [place / name, *_cached(layout, sha256)] if name in found else ():
                if path.is_file() and path.stat().st_mtime_ns == mtime_ns and sha256_of(path) != sha256:
                    os.utime(path, ns=(DAMAGED_MTIME_NS, DAMAGED_MTIME_NS))
    is_kept = folder.parent == layout.versions(folder.parent.name)
    layout.damage_mark(folder.parent.name if is_kept else folder.name).touch()
