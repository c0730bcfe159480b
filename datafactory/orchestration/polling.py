"""Listing a dataset's sources again and again for a sensor, at a bounded cost."""

import threading
import time
from concurrent.futures import Future, wait

from datafactory.config import Project
from datafactory.engine.steps import kind_of
from datafactory.errors import DataFactoryError
from datafactory.ingest.listed import Listing
from datafactory.storage.bucket.objects import PAGE_KEYS
from datafactory.storage.faults import storage_error

WAIT_SECONDS = 15.0
"""How long a tick waits for a listing. Dagster gives a tick 60 seconds."""
SECONDS_PER_TICK = 0.5
"""The time that listing may take for each tick, on average."""


class Poller:
    """Lists in a thread, so that a listing may take many ticks, and then pauses in proportion to its cost.

    On average a tick costs at most `SECONDS_PER_TICK`, and one page of a bucket's listing.
    """

    def __init__(self, project: Project, name: str, interval_seconds: float) -> None:
        self._project, self._name, self._interval_seconds = project, name, interval_seconds
        self._kind = kind_of(project.datasets[name])
        self._pending: Future[Listing | DataFactoryError] | None = None
        self._seconds, self._pages = 0.0, 0.0
        self.due_at = 0.0
        """No listing starts before this time."""
        self.error: DataFactoryError | None = None
        """That of the latest listing."""

    def poll(self) -> Listing | DataFactoryError | None:
        """A new listing or its error. None during a pause, and while the listing is still being made."""
        if self._pending is None:
            if time.time() < self.due_at:
                return None
            self._pending = Future()
            threading.Thread(target=self._list, args=[self._pending], daemon=True).start()
        if wait([self._pending], WAIT_SECONDS).not_done:
            return None
        finished, self._pending = self._pending, None
        self.charge(0)
        found = finished.result()
        self.error = found if isinstance(found, DataFactoryError) else None
        return found

    def charge(self, seconds: float) -> None:
        """Count time that was spent on the latest listing, and pause from now."""
        self._seconds += seconds
        ticks = max(self._seconds / SECONDS_PER_TICK, self._pages)
        self.due_at = time.time() + ticks * self._interval_seconds if ticks > 1 else 0

    def _list(self, result: Future[Listing | DataFactoryError]) -> None:
        started, self._pages = time.monotonic(), 0
        try:
            try:
                listing = self._kind.listing(self._project, self._name)
            finally:
                self._seconds = time.monotonic() - started
            if listing.table["etag"].null_count < len(listing.table):
                self._pages = len(listing.table) / PAGE_KEYS
            result.set_result(listing)
        except DataFactoryError as error:
            result.set_result(error)
        except OSError as error:
            result.set_result(storage_error(self._project.root, error))
        except Exception as error:
            result.set_exception(error)
