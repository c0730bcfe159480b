"""Copies of the archive members that workers cannot read in place, each kept only while its rows run."""

import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from datafactory.archives.members import BLOCK_BYTES, MemberPath, Reader
from datafactory.engine.stages import SourceFile
from datafactory.storage.blobs import Blobs
from datafactory.storage.faults import storage_fault


def packed_path(file: SourceFile | None) -> MemberPath | None:
    """The file's path, if it is a member that needs a copy."""
    return file.path if file and isinstance(file.path, MemberPath) and file.path.needs_copy else None


class Unpacker:
    """Given members in their archive's order, it reads the archive once, however many workers there are."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs, self._reader = blobs, Reader()
        self._copies: dict[tuple[str, int], tuple[Path, str | None]] = {}
        self._users: Counter[tuple[str, int]] = Counter()
        self._latest: MemberPath | None = None

    def acquire(self, path: MemberPath) -> None:
        """Give the path its `copy`, or else its `problem`."""
        self._users[path.order] += 1
        if self._latest is None or self._latest.order != path.order:
            # The latest has one more user, since the next batch may have more pieces of that video.
            self._users[path.order] += 1
            self.release([] if self._latest is None else [self._latest])
            self._latest = path
        if path.order not in self._copies:
            self._copies[path.order] = self._unpack(path)
        copy, path.problem = self._copies[path.order]
        path.copy = str(copy)

    def release(self, paths: Iterable[MemberPath]) -> None:
        for path in paths:
            self._users[path.order] -= 1
            if not self._users[path.order]:
                del self._users[path.order]
                self._copies.pop(path.order)[0].unlink(missing_ok=True)

    def close(self) -> None:
        self._reader.close()
        for copy, _ in self._copies.values():
            copy.unlink(missing_ok=True)

    def _unpack(self, path: MemberPath) -> tuple[Path, str | None]:
        copy = self._blobs.draft("")
        with open(copy, "xb") as file:
            try:
                with self._reader.reading(path.member) as stream:
                    shutil.copyfileobj(stream, file, BLOCK_BYTES)
            except OSError as error:
                if storage_fault(error):
                    raise
                return copy, error.strerror
        return copy, None
