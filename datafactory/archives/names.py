"""The names of archives, and of the files in them."""

import os
import re

SUFFIX_PATTERN = r"\.(?:zip|tar|tar\.(?:gz|bz2|xz|zst)|tgz|tbz2?|txz|tzst)"
ARCHIVE_IN_PATH = re.compile(rf"{SUFFIX_PATTERN}(?=[/{re.escape(os.sep)}]|\Z)", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(rf"(?<=[^/]){SUFFIX_PATTERN}\Z", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_MOST_FOLDERS = 100


def is_archive_name(name: str) -> bool:
    return _ARCHIVE_NAME.search(name, max(len(name) - 9, 0)) is not None


def archive_stem(name: str) -> str:
    """`train` for `train.tar.gz`."""
    return _ARCHIVE_NAME.sub("", name)


def inner_path(written: str) -> str:
    """A member's name as a path below its archive. Raises `ValueError` with the reason if it would not stay there."""
    parts = [part for part in written.split("/") if part not in ("", ".")]
    if _ABSOLUTE.match(written):
        raise ValueError("its name in the archive is an absolute path")
    if ".." in parts:
        raise ValueError("its name in the archive has `..` in it")
    if not parts or "\0" in written:
        raise ValueError("its name in the archive is not a file name")
    if len(parts) > _MOST_FOLDERS:
        raise ValueError(f"its name in the archive is past the limit of {_MOST_FOLDERS} folders")
    return "/".join(parts)
