"""Fetching sources from a bucket on the nodes of a cluster, each with its own AWS settings."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import msgspec

from datafactory.engine.build import Build
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.items import Failure, Item, Stage
from datafactory.engine.workers import beat
from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blobs

Object = tuple[str, str, int]
"""The address, the ETag and the size."""
Fetch = Callable[[Object], str | None]
"""Gives the reason why an object could not be fetched, and raises when no object is to blame."""

_MOST_TASKS = 64
_THREADS = 4
_STALL_SECONDS = 60


def fetch_on_nodes(
    build: Build, fetch: Fetch, objects: Sequence[Object]
) -> Iterator[tuple[Object, str | None]]:
    """Each object as it arrives, with what `fetch` gave for it."""
    stage = Stage("Fetching", partial(_fetch_batch, fetch), str | None)
    items = [Item(b"", each, 0.01 + each[2] / 5e7) for each in objects]
    dispatcher = Dispatcher(build.workers, lambda: min(build.workers.size, _MOST_TASKS), _STALL_SECONDS)
    with closing(dispatcher.run(stage, items, build.blobs)) as arrivals:
        for results in arrivals:
            for item, outcome, _ in results:
                if isinstance(outcome, Failure):
                    raise DataFactoryError(f"A node of the cluster cannot fetch sources. {outcome.reason}")
                yield item.payload, msgspec.msgpack.decode(outcome[0])


def _fetch_batch(fetch: Fetch, objects: list[Object], _: Blobs) -> Iterator[str | Failure | None]:
    with ThreadPoolExecutor(_THREADS) as threads:
        for future in [threads.submit(fetch, each) for each in objects]:
            while wait([future], 1).not_done:
                beat()  # The client has timeouts of its own.
            try:
                yield future.result()
            except DataFactoryError as error:
                yield Failure(str(error))
