"""Giving each source that is in a bucket a local copy, here or on the nodes of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import mask, update
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, skip
from datafactory.engine.build import Build
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.progress import Activity
from datafactory.engine.stages import Failure, Stage, Work, WorkItem
from datafactory.errors import DataFactoryError, Outage
from datafactory.heartbeat import beat
from datafactory.ingest.fetch_urls import NOT_DOWNLOADED
from datafactory.ingest.hashing import stat_columns
from datafactory.storage.blobs import Blobs
from datafactory.storage.bucket.errors import Conflict
from datafactory.storage.bucket.transfers import Copies
from datafactory.storage.threads import concurrently

Object = tuple[str, str, int]
"""The address, the ETag and the size."""
Fetch = Callable[[Object], str | None]
"""Gives the reason why an object could not be fetched, and raises when no object is to blame."""

_MOST_TASKS = 64
_THREADS = 4
_STALL_SECONDS = 60


def fetch_objects(build: Build, listing: pa.Table) -> pa.Table:
    """The listing with a local file for each object. An outage or a refusal stops the build: no source is to blame."""
    rows = np.flatnonzero(mask(listing["etag"].is_valid()))
    if not len(rows):
        return listing
    wanted = listing.select(["source", "etag", "bytes"]).take(rows)
    objects: dict[int, Object] = dict(
        zip(rows.tolist(), zip(*wanted.to_pydict().values(), strict=True), strict=True)
    )
    copies = Copies(build.layout.downloads)
    missing = [each for each in dict.fromkeys(objects.values()) if not copies.has(*each)]
    reasons = dict.fromkeys(missing, NOT_DOWNLOADED) if build.planned else _fetch(build, copies, missing)
    lacking = {row: reasons[each] for row, each in objects.items() if each in reasons}
    paths = {row: copies.path(*each) for row, each in objects.items() if each not in reasons}
    listing = update(update(listing, rows, url=wanted["source"]), list(paths), **stat_columns(paths.values()))
    if build.planned:
        return skip(listing, list(lacking), Reason.NOT_DOWNLOADED, NOT_DOWNLOADED)
    return fail(listing, list(lacking), Reason.CHANGED, list(lacking.values()))


def _fetch(build: Build, copies: Copies, missing: list[Object]) -> dict[Object, str]:
    """Returns why some could not be fetched."""
    fetch = partial(_fetch_one, copies)
    if missing and build.workers.beside():
        arrivals = _fetch_on_nodes(build, fetch, missing)
    else:
        arrivals = zip(missing, concurrently(fetch, missing), strict=True)
    activity = Activity(f"{build.name}: Fetching", sum(size for _, _, size in missing), "bytes")
    failures = {}
    for number, (each, reason) in enumerate(arrivals, 1):
        if reason:
            failures[each] = reason
        activity.done += each[2]
        activity.finished = number == len(missing)
        build.tell(activity)
    return failures


def _fetch_one(copies: Copies, each: Object) -> str | None:
    try:
        copies.fetch(*each)
    except Conflict:
        return "changed during the build; build again when it is complete"
    except FileNotFoundError:
        return "vanished during the build"
    return None


def _fetch_on_nodes(
    build: Build, fetch: Fetch, objects: Sequence[Object]
) -> Iterator[tuple[Object, str | None]]:
    """Each object as it arrives, with what `fetch` gave for it. Each node uses its own credentials."""
    stage = Stage("Fetching", partial(_fetch_batch, fetch), str | None)
    work = Work.of([WorkItem(b"", each, 0.01 + each[2] / 5e7) for each in objects])
    dispatcher = Dispatcher(build.workers, lambda: min(build.workers.size, _MOST_TASKS), _STALL_SECONDS)
    with closing(dispatcher.run(stage, work, np.arange(len(objects)), build.blobs)) as arrivals:
        for finished in arrivals:
            for position, _, outcome, _ in finished:
                if isinstance(outcome, Failure):
                    error = Outage if outcome.code == Reason.UNAVAILABLE else DataFactoryError
                    raise error(f"A node of the cluster cannot fetch sources. {outcome.reason}")
                yield objects[position], msgspec.msgpack.decode(outcome[0])


def _fetch_batch(fetch: Fetch, objects: list[Object], _: Blobs) -> Iterator[str | Failure | None]:
    with ThreadPoolExecutor(_THREADS) as threads:
        for future in [threads.submit(fetch, each) for each in objects]:
            while wait([future], 1).not_done:
                beat()  # The client has timeouts of its own.
            try:
                yield future.result()
            except DataFactoryError as error:
                yield Failure(str(error), Reason.UNAVAILABLE if isinstance(error, Outage) else None)
