"""Walk a tree of folders of any depth, following links, and take each folder's files once."""

import os
from bisect import bisect
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from datafactory import archives
from datafactory.errors import ConfigError
from datafactory.formatting import printable
from datafactory.media.suffixes import is_hidden

FolderId = tuple[int, int] | str

_RUN_FILES = 4096
_MOST_VISITS = 4
"""Where a glob or `exclude` finds no source in a folder, it may by another route. Links can make endless routes."""


def folder_id(path: str | Path) -> FolderId:
    """The same value for every way of reaching one folder."""
    status = archives.stat(path)
    if isinstance(status, os.stat_result) and status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def folder_ids(paths: Iterable[Path]) -> frozenset[FolderId]:
    return frozenset(folder_id(path) for path in paths if os.path.isdir(path))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed, which then fails as a source
        return False


class Folder(NamedTuple):
    """A folder that a walk has reached."""

    path: str
    parts: tuple[str, ...]
    """The names that lead to it from where the walk began."""
    same_as: str | None = None
    """Set instead of entering it, if its files were taken under this other path."""


class Choice(NamedTuple):
    """Which of a folder's files a walk is to give, and whether any is a source."""

    names: list[str]
    has_sources: bool
    archives: Sequence[str] = ()
    """The files to enter as folders."""


def walk(
    start: str,
    closed: frozenset[FolderId],
    may_enter: Callable[[Folder], bool],
    choose: Callable[[Folder, list[str]], Choice | None],
) -> Iterator[tuple[Folder, list[str]]]:
    """The chosen files in sorted order, as runs of names within one folder.

    `choose` gets each folder's sorted file names, and gives None to leave out the folder and all below it. Hidden
    and `closed` folders are not entered. A folder with sources is entered once, by the route with fewest links.
    """
    runs: list[tuple[tuple[str, ...], Folder, str]] = []
    taken: dict[FolderId, str] = {}
    visits: Counter[FolderId] = Counter()
    queue = deque([(Folder(start, ()), closed)])
    while queue:
        folder, above = queue.popleft()
        try:
            identity = folder_id(folder.path)
            if identity in above:
                continue
            if identity in taken:
                runs.append((folder.parts, folder._replace(same_as=taken[identity]), ""))
                continue
            names, subfolders = _scan(folder.path)
        except OSError as error:
            raise ConfigError(
                f"Cannot read the folder {printable(folder.path)}: {error.strerror}. "
                "Make it readable, or add it to `exclude`."
            ) from None
        if (choice := choose(folder, names)) is None:
            continue
        names = choice.names
        subfolders |= {name: os.path.islink(os.path.join(folder.path, name)) for name in choice.archives}
        visits[identity] += 1
        if choice.has_sources or visits[identity] == _MOST_VISITS:
            taken[identity] = folder.path
        for first, end in pairwise(sorted({0, len(names), *(bisect(names, name) for name in subfolders)})):
            for at in range(first, end, _RUN_FILES):  # one string takes a fifth of the memory of a list
                runs.append(
                    ((*folder.parts, names[at]), folder, "/".join(names[at : min(at + _RUN_FILES, end)]))
                )
        del names, choice
        above |= {identity}
        paths = (
            Folder(os.path.join(folder.path, name), (*folder.parts, name)) for name in sorted(subfolders)
        )
        inner = [(each, above) for each in paths if may_enter(each)]
        queue.extendleft(each for each in reversed(inner) if not subfolders[each[0].parts[-1]])
        queue.extend(each for each in inner if subfolders[each[0].parts[-1]])
    for _, folder, joined in sorted(runs, key=lambda run: run[0]):
        yield folder, joined.split("/") if joined else []


def holds_file(
    start: str, closed: frozenset[FolderId], is_wanted: Callable[[Folder, list[str]], bool | None]
) -> bool:
    """Whether `is_wanted` is true of the files of some folder. Where it gives None, the folders below are left out."""
    seen, folders = set(closed), [Folder(start, ())]
    while folders:
        folder = folders.pop()
        with suppress(OSError):  # `walk` reports it.
            if (identity := folder_id(folder.path)) not in seen:
                seen.add(identity)
                names, subfolders = _scan(folder.path)
                if answer := is_wanted(folder, names):
                    return True
                if answer is not None:
                    folders += (
                        Folder(os.path.join(folder.path, name), (*folder.parts, name)) for name in subfolders
                    )
    return False


def _scan(path: str) -> tuple[list[str], dict[str, bool]]:
    """The sorted names of a folder's files, and whether each of its visible subfolders is a link."""
    if not os.path.isdir(path):
        names, inner = archives.scan(path)
        return names, {name: False for name in inner if not is_hidden(name)}
    names, subfolders = [], {}
    with os.scandir(path) as scan:
        for entry in scan:
            if not _is_folder(entry):
                names.append(entry.name)
            elif not is_hidden(entry.name):
                subfolders[entry.name] = entry.is_symlink()
    names.sort()
    return names, subfolders
