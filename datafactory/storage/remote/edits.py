"""Telling a user's edit of an output in a bucket from damage."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.client import is_forked
from datafactory.storage.bucket.objects import Stat
from datafactory.storage.edits import CHECKED_SUFFIXES, Changes, is_readable
from datafactory.storage.files import is_clutter
from datafactory.storage.layout import RECEIPT
from datafactory.storage.remote.zarr_switch import is_chunk
from datafactory.storage.threads import concurrently

_SMALL_BYTES = 2**20


class BucketChanges(Changes):
    """Every write makes a new object, which is newer than the receipt and lacks the hash that we note."""

    def __init__(self, folder: Path, versions: Sequence[Path]) -> None:
        super().__init__(folder, versions, {})
        receipt = objects.head(str(folder / RECEIPT))
        self._receipt_ns = receipt.st_mtime_ns if receipt else 0

    def _changed(self, output: str) -> list[tuple[str, Any]]:
        if output.endswith((".lance", ".zarr")):
            listed = objects.walk(self._folder / output).items()
            found = [(f"{output}/{name}", stat) for name, stat in listed if not is_clutter(name)]
        else:
            found = [(output, stat)] if (stat := objects.head(str(self._folder / output))) else []
        are_ours = concurrently(lambda pair: self._is_ours(*pair), found)
        return [pair for pair, is_ours in zip(found, are_ours, strict=True) if not is_ours]

    def _is_ours(self, name: str, stat: Stat) -> bool:
        if name not in self._recorded:
            return is_chunk(name)  # Those of earlier versions stay until `gc`.
        path, hashes = self._folder / name, {row[3] for row in self._recorded[name] if row[1] == stat.st_size}
        if not hashes:
            return False
        if is_forked():  # Only sizes are known there, so only small objects are compared.
            return stat.st_size > _SMALL_BYTES or hashlib.sha256(path.read_bytes()).hexdigest() in hashes
        if stat.st_mtime_ns < self._receipt_ns:
            return True
        noted = stat if stat.sha256 else objects.head(str(path))
        return noted is None or noted.sha256 in hashes or objects.sha256(str(path)) in hashes

    def _is_edit(self, name: str, stat: Any) -> bool:
        if name not in self._recorded:
            return True
        return stat.st_size > 0 and (not name.endswith(CHECKED_SUFFIXES) or is_readable(self._folder / name))
