"""Keeping writers on different machines apart, with one object that is only ever written conditionally."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from datafactory.errors import ConfigError, DataFactoryError, Outage
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.errors import BucketError, Conflict
from datafactory.storage.bucket.objects import Revision
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import Layout
from datafactory.storage.remote.layout import Places

LEASE_SECONDS = 60.0
"""A lease that has not been renewed for this long may be taken. Its holder renews it six times as often."""
_LONGEST_POLL_SECONDS = 2.0


class Lease:
    """The right to write one dataset. Take the working folder's lock for that dataset first."""

    def __init__(self, folder: BucketPath, layout: Layout) -> None:
        self._folder, self._url = folder, str(Places(folder).lease)
        self._note = layout.locks / f"{folder.name}.lease"
        self._token, self._renewed_at = uuid.uuid4().hex, 0.0
        self._revision: Revision | None = None
        self._writing, self._released = threading.RLock(), threading.Event()

    def acquire(self, on_wait: Callable[[str], None]) -> None:
        """Wait until the lease is free. `on_wait` is told, once, which machine holds it."""
        if holder := self.try_acquire():
            on_wait(holder)
            while self.try_acquire():
                time.sleep(min(LEASE_SECONDS / 10, _LONGEST_POLL_SECONDS))

    def try_acquire(self) -> str | None:
        """Take the lease, or return the name of the machine that holds it."""
        while True:
            held, revision, written_ns = self._read()
            # The local lock is ours, so a holder that this working folder has noted is dead.
            noted = self._note.read_text() if self._note.exists() else None
            if held.get("token") and noted != self._signed(held["token"]) and self._is_recent(written_ns):
                return str(held.get("machine"))
            self._note.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._note, self._signed(self._token).encode())
            with suppress(Conflict):
                self._write(self._token, revision)
                break
        self._require_conditions()
        threading.Thread(target=self._keep_alive, daemon=True).start()
        return None

    def require(self) -> None:
        """Call this before each write. A holder that was asleep or cut off finds out here that it is too late."""
        with self._writing:
            if not 0 <= time.time() - self._renewed_at < LEASE_SECONDS / 6:
                try:
                    self._write(self._token, self._revision)
                except Conflict:
                    raise Outage(
                        f"Another build took over {self._folder} while this one was out of touch. "
                        "Build again: finished work is kept."
                    ) from None

    def release(self) -> None:
        self._released.set()
        with self._writing, suppress(DataFactoryError):  # Then it runs out by itself.
            self._write(None, self._revision)

    def _keep_alive(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 12):
            with self._writing, suppress(DataFactoryError):
                if not self._released.is_set():
                    self.require()

    def _read(self) -> tuple[dict[str, str], Revision | None, int]:
        try:
            content, revision, stat = objects.read_revision(self._url)
        except FileNotFoundError:
            return {}, None, 0
        return json.loads(content), revision, stat.st_mtime_ns

    def _is_recent(self, written_ns: int) -> bool:
        """By the server's clock alone, which a new object's time shows."""
        clock = Places(self._folder).lease.with_name(f".{self._folder.name}.clock")
        clock.write_bytes(uuid.uuid4().bytes)
        return clock.stat().st_mtime_ns - written_ns <= LEASE_SECONDS * 1e9

    def _write(self, token: str | None, revision: Revision | None) -> None:
        began = time.time()  # A monotonic clock stands still while a laptop sleeps.
        fields = {"datafactory_format": 1, "token": token, "machine": socket.gethostname(), "time": began}
        try:
            self._revision = objects.put(self._url, json.dumps(fields).encode(), revision or "create")
        except (Conflict, FileNotFoundError):
            held, latest, _ = self._read()
            if held.get("token") != self._token or latest == revision:
                raise Conflict(self._url) from None
            self._write(token, latest)  # An earlier write of ours arrived, though its answer did not.
        else:
            self._renewed_at = began

    def _require_conditions(self) -> None:
        """Some servers ignore a condition, and would let every writer hold the lease."""
        try:
            objects.put(self._url, b"{}", "create")
        except Conflict:
            return
        except BucketError:
            self.release()
            raise
        raise ConfigError(
            f"The server of {self._folder} ignores conditional writes (If-None-Match), so two builds could "
            "overwrite each other. Upgrade it, or use a folder as `root`."
        )

    def _signed(self, token: str) -> str:
        """A copy of the working folder, here or on another machine, does not inherit the note."""
        return f"{token} {socket.gethostname()} {self._note}"
