"""Paths that may lead into zip and tar files, such as `photos.zip/train/1.jpg`.

Each function takes any local path, and raises `OSError` as its namesake in `os` does.
"""

import os
import shutil
import stat as modes
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from datafactory.archives.index import Index, forget_index, index_of, keep_indexes_in
from datafactory.archives.members import ArchiveError, MemberPath, open_member
from datafactory.archives.names import ARCHIVE_IN_PATH, is_archive_name

__all__ = [
    "ArchiveError",
    "MemberPath",
    "as_file",
    "exists",
    "find",
    "forget_index",
    "is_archive_name",
    "is_dir",
    "is_file",
    "keep_indexes_in",
    "located",
    "open_file",
    "reading_order",
    "scan",
    "stat",
]

AnyPath = str | os.PathLike[str]


class MemberStat(NamedTuple):
    """A member's size, with the times and the inode of the archive on the disk."""

    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int
    st_mode: int


def find(path: AnyPath) -> tuple[Index, str] | None:
    """The index of the archive on the disk that the path is or leads into, and the rest of the path."""
    path = os.fspath(path)
    for match in ARCHIVE_IN_PATH.finditer(path):
        archive = path[: match.end()]
        if modes.S_ISREG((found := os.stat(archive)).st_mode):
            return index_of(os.path.abspath(archive), found), path[match.end() :].replace(os.sep, "/").strip(
                "/"
            )
    return None


def located(path: str) -> str:
    """A member's path as a `MemberPath`, which opens with no index. Any other path is returned as it is."""
    if not isinstance(path, MemberPath) and ARCHIVE_IN_PATH.search(path):
        with suppress(OSError):
            if not os.path.exists(path) and (inside := find(path)):
                return MemberPath(path, inside[0].member(inside[1]))
    return path


def open_file(path: AnyPath | int) -> BinaryIO:
    """A seekable file to read.

    Annotation files open quickly in any order. Other members of a compressed tar do so only in `reading_order`.
    """
    if isinstance(path, MemberPath):
        return open_member(path)
    try:
        return open(path, "rb")
    except (NotADirectoryError, FileNotFoundError):
        if isinstance(path, int) or not (inside := find(path)):
            raise
    return open_member(MemberPath(os.fspath(path), inside[0].member(inside[1])))


@contextmanager
def as_file(path: str) -> Iterator[str]:
    """A path on the disk, for a library that takes nothing else. A member is copied for as long as the block runs."""
    if not isinstance(path := located(path), MemberPath):
        yield path
        return
    with open_member(path) as member, tempfile.NamedTemporaryFile(suffix=os.path.splitext(path)[1]) as copy:
        shutil.copyfileobj(member, copy)
        copy.flush()
        yield copy.name


def reading_order(path: str) -> tuple[str, int]:
    """A key to sort paths by, so that reading them takes one pass over each archive."""
    return found.order if isinstance(found := located(path), MemberPath) else ("", 0)


def stat(path: AnyPath) -> os.stat_result | MemberStat:
    if isinstance(path, MemberPath):
        return MemberStat(path.member.spans[-1].size_bytes, *path.member.stamp[1:], modes.S_IFREG)
    try:
        return os.stat(path)
    except (NotADirectoryError, FileNotFoundError):
        if not (inside := find(path)):
            raise
    index, name = inside
    if index.has_folder(name) and not is_archive_name(name):
        return MemberStat(0, *index.stamp[1:], modes.S_IFDIR)
    return MemberStat(index.size_bytes(name), *index.stamp[1:], modes.S_IFREG)


def exists(path: AnyPath) -> bool:
    """True also for a broken link, and for a member that cannot be read."""
    with suppress(OSError, ValueError):
        return os.path.lexists(path) or bool((inside := find(path)) and inside[0].has(inside[1]))
    return False


def is_file(path: AnyPath) -> bool:
    with suppress(OSError, ValueError):
        return modes.S_ISREG(stat(path).st_mode)
    return False


def is_dir(path: AnyPath) -> bool:
    """True also for an archive, which is a file as well."""
    with suppress(OSError, ValueError):
        return modes.S_ISDIR(stat(path).st_mode) or (is_archive_name(os.fspath(path)) and is_file(path))
    return False


def scan(folder: AnyPath) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's files, archives among them, and of its subfolders."""
    if not os.path.isdir(folder) and (inside := find(folder)):
        return inside[0].scan(inside[1])
    _, folders, files = next(os.walk(folder, onerror=_raise))
    return sorted(files), sorted(folders)


def _raise(error: OSError) -> None:
    raise error
