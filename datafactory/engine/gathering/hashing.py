"""Hashing a source once: the result is remembered by its path, size and modification time."""

import os

from datafactory.engine.items import Item, Stage, one_by_one
from datafactory.engine.source import Source
from datafactory.engine.workers import beat
from datafactory.errors import BadInput
from datafactory.storage.blobs import Blobs
from datafactory.storage.cache import cache_key
from datafactory.storage.files import sha256_of


def hash_item(source: Source) -> Item:
    key = cache_key("sha256", os.fsencode(source.path), source.size, source.mtime_ns)
    return Item(key, source.path, 2e-5 + source.size / 1e9, source, units=source.size)


def _hash_file(path: str, _: Blobs) -> str:
    try:
        return sha256_of(path, beat)
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None


HASH = Stage("Hashing", one_by_one(_hash_file), str, "bytes", (0.25, 2), preparatory=True, counts=False)
