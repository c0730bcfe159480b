"""`datafactory gc`."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import cast

import click

from datafactory.cli.terminal import out, print_table, say, short_path
from datafactory.config import Project, load_project
from datafactory.errors import DataFactoryError
from datafactory.formatting import counted, size, some
from datafactory.storage import locks
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.faults import storage_fault
from datafactory.storage.garbage import Garbage, find_garbage
from datafactory.storage.layout import Layout, published_folder
from datafactory.storage.ownership import has_built
from datafactory.storage.remote.garbage import BucketGarbage, find_bucket_garbage
from datafactory.storage.remote.lease import Lease


def run(keep: int, downloads: bool, yes: bool, dry_run: bool) -> None:
    project = load_project()
    collection = _Collection(project, Layout(project.root), keep, _pointed_into(project), yes, dry_run)
    if project.bucket:
        collection.tidy_bucket()
        say(f"\nIn the working folder, {short_path(project.root)}:", "bold", out)
    try:
        collection.tidy_folder(downloads)
    except Exception as error:  # The cache's index, Lance and Dagster each have errors of their own.
        if fault := storage_fault(error):
            raise DataFactoryError(
                f"gc could not finish under {project.root}: {fault}. It has removed what it could. "
                "Make room there, or make it writable, then run gc again."
            ) from error
        raise


@dataclass(frozen=True)
class _Collection:
    """Builds are free to run while a question is open, so what goes is found again after the answer."""

    project: Project
    layout: Layout
    keep: int
    needed: set[tuple[str, int]]
    yes: bool
    dry_run: bool

    def tidy_folder(self, downloads: bool) -> None:
        if not self.layout.state.exists():
            say("Nothing to free.")
            return
        with locks.gate(self.layout):
            if running := locks.running(self.layout):
                say(
                    f"Being built now: {', '.join(running)}. The cache and the downloads are left alone meanwhile."
                )
            shown = self._find(downloads)
            if not _show(shown):
                return
            if self.yes and self._agreed():
                self._remove(shown)
                return
        if self._agreed():
            with locks.gate(self.layout):
                if self._find(downloads) == shown:
                    self._remove(shown)
                else:
                    say("A build has run meanwhile, so nothing was removed. Run gc again.")

    def tidy_bucket(self) -> None:
        """Only this config's datasets are touched, since others may share the prefix."""
        shown = []
        for name in self.project.datasets:
            folder = published_folder(self.project, name)
            found = find_bucket_garbage(cast(BucketPath, folder), self.keep, self.needed)
            if found.sizes and has_built(self.project.file, folder):
                shown.append(found)
            elif found.sizes:
                say(
                    f"{folder} is left alone, since it may be another project's: the lock file here pins "
                    f"none of its versions. If it is yours, run `datafactory build {name}` first."
                )
        if not shown:
            say(f"Nothing to free in {self.project.bucket}.", "bold", out)
            return
        freed_bytes = sum(sum(each.sizes.values()) for each in shown)
        say(f"This frees {size(freed_bytes)} in {self.project.bucket}:", "bold", out)
        rows = [(each.folder.name, counted(len(each.sizes), "object"), _old(each.versions)) for each in shown]
        print_table(["", "", ""], rows, most=len(rows))
        for garbage in shown if self._agreed() else ():
            say(f"{garbage.folder.name}: {self._remove_objects(garbage)}")

    def _agreed(self) -> bool:
        if self.dry_run or self.yes:
            return not self.dry_run
        if sys.stdin.isatty():
            return click.confirm("Remove these?", err=True)
        say("Nothing was removed. Add --yes to remove these.")
        return False

    def _find(self, downloads: bool) -> Garbage:
        running, only_cache = locks.running(self.layout), bool(self.project.bucket)
        garbage = find_garbage(
            self.layout, self.project.file, self.project.datasets, running, self.keep, only_cache, self.needed
        )
        if downloads and not running and self.layout.downloads.exists():
            garbage.downloads.append(self.layout.downloads)
        return garbage

    def _remove(self, garbage: Garbage) -> None:
        garbage.remove()  # First, since on a full disk the run history cannot be written.
        for name, paths in garbage.versions.items():
            self._forget_previews(name, [int(path.name) for path in paths])
        say("Removed.")

    def _remove_objects(self, garbage: BucketGarbage) -> str:
        self.layout.locks.mkdir(parents=True, exist_ok=True)
        lease, name = Lease(garbage.folder, self.layout), garbage.folder.name
        with locks.gate(self.layout):
            if name in locks.running(self.layout) or lease.try_acquire():
                return "being built now, so it is left alone."
            try:
                if find_bucket_garbage(garbage.folder, self.keep, self.needed) != garbage:
                    return "a build has run meanwhile, so nothing was removed. Run gc again."
                self._forget_previews(name, garbage.versions)
                garbage.remove(lease)
            finally:
                lease.release()
        return "removed."

    def _forget_previews(self, name: str, versions: list[int]) -> None:
        if versions:
            from datafactory.orchestration.previews import forget_previews  # loads Dagster

            forget_previews(self.project, name, versions)


def _pointed_into(project: Project) -> set[tuple[str, int]]:
    if not any(dataset.upstream for dataset in project.datasets.values()):
        return set()
    from datafactory.kinds.sequences.extraction.tracing import versions_pointed_into  # loads the decoders

    return versions_pointed_into(project)


def _old(versions: Collection[object]) -> str:
    return (
        f"{counted(len(versions), 'old version')}: {some(list(map(str, versions)), 10)}" if versions else ""
    )


def _show(garbage: Garbage) -> bool:
    """List what goes, and return whether there is anything."""
    for name, paths in garbage.in_use.items():
        numbers = some([path.name for path in paths], 10)
        say(f"{name} keeps version {numbers}, which a loader or another dataset still uses.")
    if garbage.others:
        say(f"The versions of {some(garbage.others)} stay: run gc in the project that builds them.")
    for table in garbage.tagged:
        say(
            f"{short_path(table)} keeps the files of its earlier versions until its Lance tags and branches go."
        )
    rows = [(name, _old([path.name for path in paths])) for name, paths in garbage.versions.items() if paths]
    if table_files := sum(map(len, garbage.table_files.values())):
        rows.append(("tables", f"{counted(table_files, 'file')} of earlier Lance versions"))
    if garbage.keys or garbage.blobs:
        rows.append(
            ("cache", f"{counted(len(garbage.keys), 'unused result')}, {counted(len(garbage.blobs), 'file')}")
        )
    if garbage.leftovers:
        rows.append(("leftovers", "of stopped builds and removed datasets"))
    rows += [
        (path.name, f"damaged files that were set aside in {short_path(path)}") for path in garbage.damaged
    ]
    if garbage.downloads:
        rows.append(("downloads", "all of them"))
    say(f"This frees {size(garbage.freed_bytes())}:" if rows else "Nothing to free.", "bold", out)
    print_table(["", ""], rows, most=len(rows))
    return bool(rows)
