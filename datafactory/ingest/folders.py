"""Walk a folder in sorted order, past hidden files, sidecars and loops of links."""

import os
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from datafactory.errors import ConfigError
from datafactory.ingest.suffixes import clutter, is_hidden

FolderId = tuple[int, int] | str


def printable(name: str) -> str:
    """The name with any bytes that are not UTF-8 written as `\\xe9`, so that Parquet and JSON take it."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def folder_id(path: str | Path) -> FolderId:
    """The same value for every way of reaching one folder."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def folder_ids(paths: Iterable[Path]) -> frozenset[FolderId]:
    return frozenset(folder_id(path) for path in paths if os.path.isdir(path))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed, which then fails as a source
        return False


def walk(
    folder: str,
    suffixes: frozenset[str],
    closed: frozenset[FolderId],
    may_enter: Callable[[tuple[str, ...], str], bool],
    folders: tuple[str, ...] = (),
) -> Iterator[tuple[os.DirEntry[str], tuple[str, ...]]]:
    """Each file worth accounting for, with the folders between the start and it. `closed` is not entered."""
    try:
        identity = folder_id(folder)
        if identity in closed:
            return
        with os.scandir(folder) as scan:
            entries = sorted((entry for entry in scan if not is_hidden(entry.name)), key=attrgetter("name"))
    except OSError as error:
        raise ConfigError(
            f"Cannot read the folder {printable(folder)}: {error.strerror}. "
            "Make it readable, or add it to `exclude`."
        ) from None
    files = {entry.name for entry in entries if not _is_folder(entry)}
    ignored = clutter(files, suffixes)
    closed |= {identity}
    for entry in entries:
        if entry.name not in files:
            if may_enter(folders, entry.path):
                yield from walk(entry.path, suffixes, closed, may_enter, (*folders, printable(entry.name)))
        elif entry.name not in ignored and not (f"{entry.name}.part" in ignored and _is_empty(entry)):
            yield entry, folders


def _is_empty(entry: os.DirEntry[str]) -> bool:
    """Firefox holds the final name with an empty file while it writes the `.part`."""
    return os.path.exists(entry.path) and entry.stat().st_size == 0
