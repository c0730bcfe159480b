"""Recognise what datafactory wrote, so that it never becomes a source."""

import os
import re
import struct
from collections.abc import Collection
from typing import BinaryIO

from datafactory.storage.bucket.path import locate
from datafactory.storage.layout import CARD, CARD_PAGE, RECEIPT, SOURCES

_SIZE_MODULUS, _SIZE_REMAINDER = 1021, 397
"""A preview is padded to such a size, so that a listing opens one file in a thousand to find them all."""

_PREVIEW_NAME = re.compile(r"(.+)-preview(?:-\d+)?\.jpg")
_PREVIEW_MARK = b"A preview written by datafactory, format 1\n"


def mark_preview(file: BinaryIO) -> None:
    """End a finished picture or clip with our mark. It is an MP4 `free` box, and other formats ignore it."""
    least = file.seek(0, os.SEEK_END) + 8 + len(_PREVIEW_MARK)
    body = bytes((_SIZE_REMAINDER - least) % _SIZE_MODULUS) + _PREVIEW_MARK
    file.write(struct.pack(">I4s", 8 + len(body), b"free") + body)


def is_preview(path: str, size: int) -> bool:
    """Whether `mark_preview` ended this file."""
    if size % _SIZE_MODULUS != _SIZE_REMAINDER:
        return False
    try:
        with open(path, "rb") as file:
            file.seek(size - len(_PREVIEW_MARK))
            return file.read() == _PREVIEW_MARK
    except OSError:  # It then fails as a source, with its reason.
        return False


def named_like_preview(name: str, dataset_names: Collection[str]) -> bool:
    """Whether `datafactory preview` gives this name by default. Release 0.2.0 did not mark its previews."""
    match = _PREVIEW_NAME.fullmatch(name)
    return match is not None and match[1] in dataset_names


def is_dataset(folder: str, names: Collection[str]) -> bool:
    """Whether a folder with these files is a dataset that any release published, even one that lost its receipt."""
    if all(name in names for name in (SOURCES, CARD, CARD_PAGE)):
        return True
    try:
        return RECEIPT in names and b'"datafactory_format"' in (locate(folder) / RECEIPT).read_bytes()
    except OSError:
        return False
