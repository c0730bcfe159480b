"""The part of `datafactory gc` that tidies a root in a bucket."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

import click

from datafactory.bucket.path import BucketPath
from datafactory.cli.terminal import out, print_table, say
from datafactory.config import Project
from datafactory.store import locks
from datafactory.store.layout import Layout, published_folder
from datafactory.store.remote.garbage import BucketGarbage, find_bucket_garbage
from datafactory.store.remote.lease import Lease
from datafactory.wording import counted, size, some


def run(project: Project, keep: int, yes: bool, dry_run: bool) -> None:
    """Only this config's datasets are touched, since others may share the prefix."""
    folders = [cast(BucketPath, published_folder(project, name)) for name in project.datasets]
    shown = [garbage for folder in folders if (garbage := find_bucket_garbage(folder, keep)).sizes]
    if not shown:
        say(f"Nothing to free in {project.bucket}.", "bold", out)
        return
    say(
        f"This frees {size(sum(sum(each.sizes.values()) for each in shown))} in {project.bucket}:",
        "bold",
        out,
    )
    print_table(["", ""], [(each.folder.name, _describe(each)) for each in shown], most=len(shown))
    if dry_run:
        return
    if not yes and not sys.stdin.isatty():
        say("Nothing was removed from the bucket. Add --yes to remove these.")
    elif yes or click.confirm("Remove these?", err=True):
        for garbage in shown:
            say(f"{garbage.folder.name}: {_remove(Layout(project.root), garbage, keep)}")


def _describe(garbage: BucketGarbage) -> str:
    numbers = some([str(number) for number in garbage.versions], 10)
    versions = f", {counted(len(garbage.versions), 'old version')}: {numbers}" if garbage.versions else ""
    return counted(len(garbage.sizes), "object") + versions


def _remove(layout: Layout, garbage: BucketGarbage, keep: int) -> str:
    with _lease_if_idle(layout, garbage.folder) as lease:
        if lease is None:
            return "being built now, so it is left alone."
        if find_bucket_garbage(garbage.folder, keep) != garbage:
            return "a build has run meanwhile, so nothing was removed. Run gc again."
        garbage.remove(lease)
    return "removed."


@contextmanager
def _lease_if_idle(layout: Layout, folder: BucketPath) -> Iterator[Lease | None]:
    layout.locks.mkdir(parents=True, exist_ok=True)
    lease = Lease(folder, layout)
    with locks.gate(layout), ExitStack() as held:
        idle = folder.name not in locks.running(layout) and not lease.try_acquire()
        if idle:
            held.callback(lease.release)
        yield lease if idle else None
