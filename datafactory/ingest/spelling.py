"""What a path means when it is written in a list or a manifest."""

import posixpath
import unicodedata

from datafactory import archives
from datafactory.ingest.globs import absolute
from datafactory.storage.bucket.address import is_bucket_url, split_address
from datafactory.urls import scheme_of


def address_of(entry: str, start: str) -> str | None:
    """The address in a bucket that an entry stands for. Paths in a list that is in a bucket start at that list."""
    if is_bucket_url(entry):
        return entry[:5].lower() + entry[5:]
    if is_bucket_url(start) and not scheme_of(entry):
        bucket, key = split_address(start)
        return bucket + posixpath.normpath(posixpath.join("/", key, entry.replace("\\", "/")))
    return None


def respell(written: str, start: str) -> str:
    """The path as this disk spells it, when it was written with Windows' slashes or macOS's accents."""
    if written.isascii() and "\\" not in written:
        return written
    slashed = written.replace("\\", "/")
    spellings = (
        written,
        slashed,
        unicodedata.normalize("NFC", slashed),
        unicodedata.normalize("NFD", slashed),
    )
    return next((path for path in spellings if archives.exists(absolute(path, start))), written)
