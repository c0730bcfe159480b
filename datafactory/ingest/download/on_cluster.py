"""Fetching a URL on a node of the cluster.

The driver's download threads still choose what is fetched when, so the limits on each host hold for the whole cluster.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from datafactory.engine.dispatch import count_loss
from datafactory.engine.workers.pool import Task, Workers
from datafactory.errors import BadInput
from datafactory.ingest.download.hosts import FetchError, Host, Stopped
from datafactory.ingest.download.request import Elsewhere, Found, Request

if TYPE_CHECKING:
    from datafactory.ingest.download.client import Client

_REPORT_SECONDS = 0.25
_MOST_AT_ONCE = 64


@dataclass(frozen=True)
class _State:
    """How far a fetch is, and what it knows of its host. Clocks differ, so the wait is a length of time."""

    wait_seconds: float
    failures_in_a_row: int
    last_reason: str
    counted_bytes: tuple[int, int] = (0, 0)
    found: "Found | None" = None
    error: str | None = None
    transient: bool = True

    @classmethod
    def of(cls, host: Host) -> "_State":
        return cls(host.not_before - time.monotonic(), host.failures_in_a_row, host.last_reason)


def elsewhere(workers: Workers) -> Elsewhere | None:
    """How to download on the workers' machines, unless that is this one."""
    nodes = workers.beside()
    return Elsewhere(partial(_fetch_on, nodes), min(workers.size, _MOST_AT_ONCE)) if nodes else None


def _fetch_on(nodes: Workers, request: Request, host: Host, on_bytes: Callable[[int, int], None]) -> Found:
    """Do what `Fetch.run` does, on a node. A fetch whose node is lost goes on from its partial file on another."""
    os.makedirs(request.slot.path, exist_ok=True)  # Or NFS would remember that we looked and found nothing.
    side, losses, crashed = nodes.beside(), 0, False
    assert side
    while True:
        state = before = _State.of(host)
        side.submit(Task(_fetch, (request, before), cpus=0))
        report = None
        while not (report and report.finished):
            if host.stop.is_set():
                side.close()
                raise Stopped
            report = side.wait()
            for state in report.values if report else ():
                on_bytes(*state.counted_bytes)
                host.not_before = max(host.not_before, time.monotonic() + state.wait_seconds)
        if report.lost:
            losses = count_loss(losses, report)
        elif not report.error:
            break
        elif crashed:
            raise FetchError(f"failed twice: {report.error}", transient=True)
        else:
            crashed = True
    if state.failures_in_a_row > before.failures_in_a_row:
        host.failures_in_a_row += 1
        host.last_reason = state.last_reason
    elif not state.transient:
        host.failures_in_a_row = 0
    if state.found is None:
        raise FetchError(state.error or "the download failed", transient=state.transient)
    return state.found


def _fetch(request: Request, known: _State) -> Iterator[_State]:
    """The task. An error is a value here, so that no traceback with a URL in it is printed on the node."""
    client = _client(request.cookies, request.need.short_edge is not None)
    host = Host(
        client.stop, time.monotonic() + known.wait_seconds, known.failures_in_a_row, known.last_reason
    )
    counted = (0, 0)

    def count(done: int, total: int) -> None:
        nonlocal counted
        counted = (done, total)

    with ThreadPoolExecutor(1) as thread:
        fetching = thread.submit(request.run, client, host, count)
        while wait([fetching], _REPORT_SECONDS).not_done:
            yield replace(_State.of(host), counted_bytes=counted)
    last = replace(_State.of(host), counted_bytes=counted)
    match fetching.exception():
        case None:
            yield replace(last, found=fetching.result())
        case FetchError() as error:
            yield replace(last, error=str(error), transient=error.transient)
        case BadInput() | OSError() as error:
            yield replace(last, error=str(error))
        case error:
            yield replace(last, error=f"{type(error).__name__}: {error}")


@lru_cache(1)
def _client(cookies: str | None, extractors: bool) -> "Client":
    from datafactory.ingest.download.client import Client

    return Client(threading.Event(), cookies, extractors=extractors)
