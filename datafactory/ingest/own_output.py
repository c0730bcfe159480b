"""Recognise what datafactory wrote, so that it never becomes a source."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

_SIZE_MODULUS, _SIZE_REMAINDER = 1021, 397
"""A preview is padded to such a size, so that a listing opens one file in a thousand to find them all."""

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


def is_receipt(path: Path) -> bool:
    """Whether this is the `receipt.json` of a dataset, in any version of the format."""
    try:
        return b'"datafactory_format"' in path.read_bytes()
    except OSError:
        return False
