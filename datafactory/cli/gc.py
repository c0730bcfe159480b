"""`datafactory gc`."""

import sys

import click

from datafactory.cli import gc_bucket
from datafactory.cli.terminal import out, print_table, say, short_path
from datafactory.config import Project, load_project
from datafactory.store import locks
from datafactory.store.garbage import Garbage, find_garbage
from datafactory.store.layout import Layout
from datafactory.wording import counted, size, some


def run(keep: int, downloads: bool, yes: bool, dry_run: bool) -> None:
    project = load_project()
    layout = Layout(project.root)
    if project.bucket:
        gc_bucket.run(project, keep, yes, dry_run)
        say(f"\nIn the working folder, {short_path(project.root)}:", "bold", out)
    if not layout.state.exists():
        say("Nothing to free.")
        return
    with locks.gate(layout):
        if running := locks.running(layout):
            say(
                f"Being built now: {', '.join(running)}. The cache and the downloads are left alone meanwhile."
            )
        shown = _find(project, keep, downloads)
        if not _show(shown) or dry_run:
            return
        if yes:
            _remove(shown)
            return
    if not sys.stdin.isatty():
        say("Nothing was removed. Add --yes to remove these.")
    elif click.confirm("Remove these?", err=True):
        with locks.gate(layout):  # Builds were free to run while the question was open.
            found = _find(project, keep, downloads)
            if found == shown:
                _remove(found)
            else:
                say("A build has run meanwhile, so nothing was removed. Run gc again.")


def _find(project: Project, keep: int, downloads: bool) -> Garbage:
    layout = Layout(project.root)
    running = locks.running(layout)
    garbage = find_garbage(layout, project.datasets, running, keep, only_cache=bool(project.bucket))
    if downloads and not running and layout.downloads.exists():
        garbage.downloads.append(layout.downloads)
    return garbage


def _show(garbage: Garbage) -> bool:
    """List what goes, and return whether there is anything."""
    rows = [
        (name, f"{counted(len(paths), 'old version')}: {some([path.name for path in paths], 10)}")
        for name, paths in garbage.versions.items()
        if paths
    ]
    if table_files := sum(map(len, garbage.table_files.values())):
        rows.append(("tables", f"{counted(table_files, 'file')} of earlier Lance versions"))
    if garbage.keys or garbage.blobs:
        rows.append(
            ("cache", f"{counted(len(garbage.keys), 'unused result')}, {counted(len(garbage.blobs), 'file')}")
        )
    if garbage.leftovers:
        rows.append(("leftovers", "of stopped builds and removed datasets"))
    if garbage.downloads:
        rows.append(("downloads", "all of them"))
    say(f"This frees {size(garbage.freed_bytes())}:" if rows else "Nothing to free.", "bold", out)
    print_table(["", ""], rows, most=len(rows))
    return bool(rows)


def _remove(garbage: Garbage) -> None:
    garbage.remove()
    say("Removed.")
