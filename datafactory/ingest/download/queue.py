"""The threads that download, and the account that they give of every URL."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from datafactory.errors import BadInput, DataFactoryError
from datafactory.ingest.download.captions import note_failure
from datafactory.ingest.download.copies import Download, Need, Slot, stored_playlist
from datafactory.ingest.download.hosts import FetchError, Host, HostQueue, Stopped
from datafactory.ingest.download.request import Elsewhere, Found, Request
from datafactory.urls import display_names, host_of, public_url, redact, url_key

if TYPE_CHECKING:
    from datafactory.ingest.download.client import Client

THREADS = 8
VIDEOS_PER_HOST = 2
FILES_PER_HOST = 4
_TICK_SECONDS = 0.5
_IMPORTING = threading.Lock()


class _Job(msgspec.Struct, frozen=True):
    listed_url: str
    url: str
    position: int = 0
    entry: dict[str, Any] | None = None
    item_name: str | None = None

    def outcome(self, path: str | None, error: str | None = None, fresh: bool = False) -> Download:
        name = self.item_name or public_url(self.url)
        return Download(self.listed_url, self.position, name, path, error, fresh, self.item_name is not None)


class Pool:
    """Daemon threads that work through URLs until `close`, whether or not anyone is collecting."""

    def __init__(
        self,
        folder: Path,
        need: Need,
        cookies: str | None,
        exclude: Callable[[str], str | None] | None,
        elsewhere: Elsewhere | None = None,
    ) -> None:
        self._run = elsewhere.run if elsewhere else self._run_here
        self._at_once = max(THREADS, elsewhere.at_once) if elsewhere else THREADS
        self._fatal: DataFactoryError | None = None
        self._folder, self._need, self._cookies, self._exclude = folder, need, cookies, exclude
        self._stop = threading.Event()
        self._jobs: HostQueue[_Job] = HostQueue(
            FILES_PER_HOST if need.short_edge is None else VIDEOS_PER_HOST
        )
        self._hosts: defaultdict[str, Host] = defaultdict(lambda: Host(self._stop))
        self._threads: list[threading.Thread] = []
        self._clients: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[list[Download]] = queue.SimpleQueue()
        self._counting = threading.Lock()
        self._jobs_given = self._jobs_collected = 0
        self.bytes_done = self.bytes_total = 0

    @property
    def finished(self) -> bool:
        return self._jobs_collected == self._jobs_given

    def start(self, urls: list[str]) -> None:
        for url in urls:
            self._add(_Job(url, url))
        for _ in range(self._at_once):
            thread = threading.Thread(target=self._work, name="download", daemon=True)
            thread.start()
            self._threads.append(thread)

    def collect(self) -> list[Download]:
        """What has finished since the last call, after waiting up to half a second for something to."""
        results = []
        with suppress(queue.Empty):
            results.append(self._results.get(timeout=_TICK_SECONDS))
            while True:
                results.append(self._results.get_nowait())
        if self._fatal:
            raise self._fatal
        self._jobs_collected += len(results)
        return [download for result in results for download in result]

    def close(self) -> None:
        """A thread that waits on a silent server is left behind, and ends at its next byte or timeout."""
        self._stop.set()
        self._jobs.close()
        deadline = time.monotonic() + _TICK_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _add(self, job: _Job) -> None:
        with self._counting:
            self._jobs_given += 1
        self._jobs.put(host_of(job.url), job)

    def _work(self) -> None:
        with suppress(Stopped):
            while taken := self._jobs.take():
                host, job = taken
                try:
                    result = self._fetch(job, self._hosts[host])
                except Exception as error:  # an extractor can raise anything, and it must fail only its URL
                    if isinstance(error, DataFactoryError) and not isinstance(error, BadInput):
                        self._fatal = error  # such as a cluster that has gone: no URL is to blame
                        break
                    result = self._fall_back(job, error)
                self._jobs.finish(host)
                self._results.put(result)
        with suppress(queue.Empty):
            self._clients.get_nowait().close()

    def _run_here(self, request: Request, host: Host, on_bytes: Callable[[int, int], None]) -> Found:
        with _IMPORTING:  # yt-dlp's modules import each other, and its first client loads plugins
            from datafactory.ingest.download.client import Client

            try:
                client = self._clients.get_nowait()
            except queue.Empty:
                client = Client(self._stop, self._cookies, extractors=self._need.short_edge is not None)
        try:
            return request.run(client, host, on_bytes)
        finally:
            self._clients.put(client)

    def _fetch(self, job: _Job, host: Host) -> list[Download]:
        counted = [0, 0]

        def count(done: int, total: int) -> None:
            with self._counting:
                self.bytes_total += total - counted[1]
                self.bytes_done += done - counted[0]
            counted[:] = done, total

        slot = Slot(self._folder, url_key(job.url))
        try:
            found = self._run(Request(slot, self._need, job.url, job.entry, self._cookies), host, count)
        finally:
            count(counted[0], counted[0])
        host.failures_in_a_row = 0
        if isinstance(found, tuple):
            return [job.outcome(found[0], fresh=found[1])]
        ready, names = [], display_names(entry.url for entry in found)
        for position, entry in enumerate(found):
            item = _Job(job.listed_url, entry.url, position, entry.info, names[entry.url])
            if self._exclude and (reason := self._exclude(entry.url)):
                ready.append(item.outcome(None, reason))
            elif path := Slot(self._folder, url_key(entry.url)).complete(self._need):
                ready.append(item.outcome(path))
            else:
                self._add(item)
        return ready

    def _fall_back(self, job: _Job, error: Exception) -> list[Download]:
        """What we have of a URL that failed: the playlist as it was, a smaller copy, or only the reason."""
        expected = isinstance(error, FetchError | BadInput | OSError)
        reason = redact(
            str(error) if expected else f"{type(error).__name__}: {error}", job.url, job.listed_url
        )
        transient = isinstance(error, FetchError) and error.transient
        if job.entry is None and (stored := stored_playlist(job.url, self._folder, self._need, reason)):
            return [msgspec.structs.replace(each, transient=transient) for each in stored]
        gone = isinstance(error, FetchError) and not transient
        slot = Slot(self._folder, url_key(job.url))
        if path := slot.find(self._need, or_smaller=gone):
            with suppress(OSError):
                note_failure(slot.path, self._need.captions, reason)
            return [job.outcome(path)]
        return [msgspec.structs.replace(job.outcome(None, reason), transient=transient)]
