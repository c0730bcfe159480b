"""The results of finished tasks, by key. Only the driving process opens it; workers write blobs."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from datafactory.storage.blobs import Blob, Blobs, blob_bytes, blob_sha256
from datafactory.storage.files import sha256_of

Key = bytes
KEY_BYTES = 16
_KEYS_PER_QUERY = 5000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, record BLOB NOT NULL, blobs TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS blobs (name TEXT PRIMARY KEY, mtime_ns INTEGER NOT NULL);
"""
_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def cache_key(*parts: object) -> Key:
    """A key from a stage's name and version, the source's content, and the settings that affect the result."""
    return hashlib.sha256(_encode(parts)).digest()[:KEY_BYTES]


class Cache:
    """Records in SQLite, each with the blobs that it refers to. Anything damaged counts as absent."""

    def __init__(self, folder: Path, drafts: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.blobs = Blobs(folder / "blobs", drafts)
        path = folder / "results-v1.sqlite"
        try:
            self._db = _connect(path)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            path.unlink()
            self._db = _connect(path)
        (self._last_old_row,) = self._db.execute("SELECT coalesce(max(rowid), 0) FROM results").fetchone()

    def close(self) -> None:
        self._db.close()

    def get(self, keys: Sequence[Key]) -> Iterator[tuple[Key, bytes, bool]]:
        """The records that are present with all their blobs whole, and whether each was put since this opened."""
        whole: dict[str, bool] = {"": True}
        for first in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[first : first + _KEYS_PER_QUERY]
            query = (
                f"SELECT key, record, blobs, rowid FROM results WHERE key IN ({','.join('?' * len(some))})"
            )
            for key, record, blobs, row in self._db.execute(query, some).fetchall():
                if blobs not in whole:
                    whole[blobs] = all(self.is_whole(blob) for blob in blobs.split())
                if whole[blobs]:
                    yield key, record, row > self._last_old_row

    def has(self, key: Key) -> bool:
        """Whether there is a record, without reading it or looking at its blobs."""
        return bool(self._db.execute("SELECT 1 FROM results WHERE key = ?", (key,)).fetchall())

    def put(self, entries: Sequence[tuple[Key, bytes, Sequence[Blob]]]) -> None:
        rows = sorted((key, record, " ".join(blobs)) for key, record, blobs in entries)
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", rows)
            for blob in {blob for _, _, blobs in entries for blob in blobs}:
                self._trust(blob, self.blobs.path(blob).stat().st_mtime_ns)

    def entries(self) -> Iterator[tuple[Key, bytes, list[Blob]]]:
        for key, record, blobs in self._db.execute("SELECT key, record, blobs FROM results"):
            yield key, record, blobs.split()

    def forget(self, keys: Iterable[Key], blobs: Iterable[Blob]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM results WHERE key = ?", ((key,) for key in keys))
            self._db.executemany("DELETE FROM blobs WHERE name = ?", ((blob,) for blob in blobs))
        self._db.execute("VACUUM")

    def is_whole(self, blob: Blob) -> bool:
        """Whether a blob is there and unchanged. It is hashed only if its modification time is new."""
        path = self.blobs.path(blob)
        try:
            stat = path.stat()
        except FileNotFoundError:
            return False
        if stat.st_size != blob_bytes(blob):
            return False
        if self._db.execute("SELECT mtime_ns FROM blobs WHERE name = ?", (blob,)).fetchone() != (
            stat.st_mtime_ns,
        ):
            if sha256_of(path) != blob_sha256(blob):
                return False
            with self._db:
                self._trust(blob, stat.st_mtime_ns)
        return True

    def _trust(self, blob: Blob, mtime_ns: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?)", (blob, mtime_ns))


def _connect(path: Path) -> sqlite3.Connection:
    # A rollback journal, unlike a write-ahead log, also works on network file systems.
    db = sqlite3.connect(path, timeout=600)
    try:
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the cache index is damaged")
        db.executescript("PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-65536;")
        db.executescript(_SCHEMA)
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db
