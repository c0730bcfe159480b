"""File operations that leave either the old state or the new one, whenever the process is killed."""

import ctypes
import hashlib
import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from datafactory.archives.members import MemberPath
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.threads import concurrently

_AT_FDCWD, _EXCHANGE = -100, 2  # 2 is RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
_HASHED_AT_ONCE = 1 << 17
_FILES_AHEAD, _BYTES_AHEAD = 32, 1 << 20
DAMAGED_MTIME_NS = 946_684_800 * 10**9
"""The time (1 January 2000) that `verify` gives a file whose content changed although nothing wrote to it."""


def sha256_of(path: str | Path | int, on_block: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_HASHED_AT_ONCE):
            digest.update(block)
            on_block()
    return digest.hexdigest()


def sha256_of_each(sizes: Mapping[str, int]) -> dict[str, str]:
    """The hash of each path. Large files share the cores; for small ones, threads only get in each other's way."""
    large = [path for path, size_bytes in sizes.items() if size_bytes > _HASHED_AT_ONCE]
    hashes = dict(zip(large, concurrently(sha256_of, large, min(os.cpu_count() or 1, 16)), strict=True))
    return {path: hashes.get(path) or sha256_of(path) for path in sizes}


def read_ahead(paths: Iterable[str]) -> Iterator[str | int]:
    """For each path, something that `open` takes, while the system already reads the next few files.

    Small files that are not in memory then wait for the disk together. Each descriptor is the caller's to close.
    """
    opened: deque[str | int] = deque()
    try:
        for path in paths:
            opened.append(_start_reading(path))
            if len(opened) > _FILES_AHEAD:
                yield opened.popleft()
        while opened:
            yield opened.popleft()
    finally:
        for each in opened:
            if isinstance(each, int):
                os.close(each)


def _start_reading(path: str) -> str | int:
    """A file that cannot be opened is left for its reader to report."""
    if sys.platform != "linux" or isinstance(path, MemberPath):
        return path
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return path
    with suppress(OSError):
        os.posix_fadvise(descriptor, 0, _BYTES_AHEAD, os.POSIX_FADV_WILLNEED)
    return descriptor


def flush(path: str | Path) -> None:
    """Wait until a file's content is on disk, so that a power cut cannot leave its name without it."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def release_pages(path: Path, offset: int, size_bytes: int) -> None:
    """Tell the system that this part of a file will not be read again soon."""
    if sys.platform == "linux":
        with open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), offset, size_bytes, os.POSIX_FADV_DONTNEED)


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    parts = [content] if isinstance(content, bytes) else content
    if isinstance(path, BucketPath):  # An object always changes in one step.
        path.write_bytes(b"".join(parts))
        return
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "wb", buffering=2**20) as file:
        file.writelines(parts)
    flush(draft)
    draft.replace(path)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, by copying it on file systems that have no hard links."""
    try:
        os.link(source, target)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:
        shutil.copy2(source, target)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def replace(new: Path, target: Path) -> None:
    """Move a file or a folder over `target`.

    A folder takes one atomic step where the file system can exchange two names. Elsewhere it takes two
    renames, between which `target` is absent but never partial.
    """
    if not target.is_dir():
        new.replace(target)
    elif not exchange(new, target):
        old = target.rename(new.with_name(new.name + ".old"))
        new.rename(target)
        remove(old)
    remove(new)


def walk_files(folder: str | Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Every file under `folder`, as a relative POSIX path with its stat."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from walk_files(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.stat(follow_symlinks=False)


def is_clutter(name: str) -> bool:
    """Whether a relative path is a hidden file, or one that a file manager leaves in any folder."""
    return "/." in f"/{name}" or name.rpartition("/")[2].lower() in ("thumbs.db", "desktop.ini")


def exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step, and return whether the file system could."""
    if sys.platform not in ("linux", "darwin"):
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _EXCHANGE) == 0
