"""List the inputs of one dataset of a project, and check that no drive of them has gone missing."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog.reasons import Reason
from datafactory.config import Project
from datafactory.config.sources import TableSource
from datafactory.errors import ConfigError
from datafactory.formatting import printable, some
from datafactory.ingest.folder_labels import source_folders
from datafactory.ingest.listed import BATCH_ROWS, Listing
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import is_hidden, split_suffix
from datafactory.storage.layout import Layout, published_folder
from datafactory.urls import scheme_of


def list_inputs(
    project: Project, name: str, entries: Sequence[str | TableSource], suffixes: frozenset[str]
) -> Listing:
    """The files and URLs that a dataset's entries stand for. Our own output is never among them."""
    layout = Layout(project.root)
    ours = [layout.state]
    if project.bucket:
        ours += [published_folder(project, each) for each in project.datasets]
    archives.keep_indexes_in(layout.archives)
    return list_sources(
        entries,
        base=project.base,
        suffixes=suffixes,
        exclude=project.datasets[name].exclude,
        skip_dirs=ours,
        dataset_names={*project.datasets, *(each.name for each in layout.versions(name).parent.glob("*"))},
    )


def require_folders_not_emptied(
    listing: Listing, previous_names: pa.Array | pa.ChunkedArray, base: Path
) -> None:
    """Raise `ConfigError` if a folder that held sources is still there and has none, as with an unmounted drive.

    `previous_names` are the sources that the published version stored, and `base` is where relative ones start.
    A folder may be deleted, excluded, or no longer listed.
    """
    start, table = printable(os.path.abspath(base)), listing.table
    columns = table.select(["source", "path", "etag", "folder", "label", "given_split"])
    folders = source_folders(columns)
    has_failures = pc.any(pc.equal(table["status"], "failed")).as_py()
    present = source_folders(columns.filter(pc.equal(table["status"], "stored"))) if has_failures else folders
    excluded = table["source"].filter(pc.equal(table["reason_code"], Reason.EXCLUDED.value))
    fine = _with_parents(
        ["/".join(each.node) for each in present] + [_absolute(start, each) for each in _parents(excluded)]
    )
    doubtful = {_absolute(start, each) for each in _parents(previous_names) if not scheme_of(each)} - fine
    if not doubtful:
        return

    listed = {each.listed for each in folders}
    pointed_into = _with_parents(listed)
    nearest = {next(filter(_exists, _lineage(folder)), "/") for folder in doubtful} - fine
    nearest = {each for each in nearest if each in pointed_into or listed.intersection(_lineage(each))}
    if not nearest:
        return
    nearest -= _with_parents(_absolute(start, name) for name in excluded.to_pylist())
    suffixes = set(
        pc.utf8_lower(pc.replace_substring_regex(previous_names, r"(?s).*\.", ".")).unique().to_pylist()
    )
    if emptied := sorted(each for each in nearest if not _holds(_unescaped(each), suffixes)):
        names = some([each.removeprefix(posixpath.join(start, "")) for each in emptied])
        raise ConfigError(
            f"sources: {names} held sources of the published version, and now "
            f"{'holds' if len(emptied) == 1 else 'hold'} none. If a drive belongs there, connect it. "
            "If those sources are meant to go, delete the empty folder or add it to `exclude`."
        )


def _parents(names: pa.Array | pa.ChunkedArray) -> set[str]:
    """The distinct folders of these names, each with a slash at its end unless it is empty."""
    found: set[str] = set()
    for first in range(0, len(names), BATCH_ROWS):
        some_names = names[first : first + BATCH_ROWS]
        heads = pc.list_element(pc.split_pattern(some_names, "/", max_splits=1, reverse=True), 0)
        folders = pc.if_else(pc.equal(heads, some_names), None, heads).unique().to_pylist()
        found.update("" if each is None else f"{each}/" for each in folders)
    return found


def _absolute(start: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(start, name))


def _lineage(path: str) -> Iterator[str]:
    """The path, its parent, and so on."""
    yield path
    while (parent := posixpath.dirname(path)) != path:
        yield (path := parent)


def _with_parents(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        for each in _lineage(path):
            if each in found:
                break
            found.add(each)
    return found


def _unescaped(name: str) -> str:
    """The path that `printable` made this name from."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: os.fsdecode(bytes.fromhex(byte[1])), name)


def _exists(name: str) -> bool:
    return os.path.isdir(_unescaped(name))


def _holds(folder: str, suffixes: set[str]) -> bool:
    """Whether files like the earlier sources are still on the disk, so that the config is what dropped them."""
    for _, subfolders, files in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        visible = (name for name in files if not is_hidden(name))
        if any(split_suffix(name)[1] in suffixes or archives.is_archive_name(name) for name in visible):
            return True
    return False
