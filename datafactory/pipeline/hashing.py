"""Hashing a source, in a worker."""

import hashlib

from datafactory.errors import BadInput
from datafactory.store.blobs import Blobs
from datafactory.workers import beat


def hash_file(path: str, _: Blobs) -> str:
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 17):
                digest.update(block)
                beat()
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None
    return digest.hexdigest()
