"""Indexing large archives on a build's workers, several at once, before a listing walks them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from datafactory.archives.index import is_indexed
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.progress import Activity
from datafactory.engine.stages import Stage, Work, WorkItem, index_archives

if TYPE_CHECKING:
    from datafactory.engine.build import Build

_WORTH_WORKERS_BYTES = 32 << 20
_STALL_SECONDS = 600  # The directory of a large zip file is read in one call.
_build: ContextVar["Build | None"] = ContextVar("build", default=None)


@contextmanager
def indexing_with(build: "Build") -> Iterator[None]:
    """Let listings in this block use the build's workers, and show their progress."""
    token = _build.set(build)
    try:
        yield
    finally:
        _build.reset(token)


def index_ahead(archives: Iterable[str]) -> None:
    """This only saves time. An archive that it passes over or fails on is indexed when it is first opened."""
    if (build := _build.get()) is None:
        return
    sizes = {}
    for archive in archives:
        with suppress(OSError):
            if not is_indexed(archive):
                sizes[archive] = os.path.getsize(archive)
    if sum(sizes.values()) < _WORTH_WORKERS_BYTES:
        return
    stage = Stage(
        "Indexing archives", partial(index_archives, build.layout.archives), None, "bytes", (0.25, 2)
    )
    work = Work.of([WorkItem(b"", archive, size / 2e8, units=size) for archive, size in sizes.items()])
    activity = Activity(f"{build.name}: {stage.title}", float(work.units.sum()), stage.unit)
    dispatcher = Dispatcher(build.workers, lambda: build.workers.size, _STALL_SECONDS)
    with closing(dispatcher.run(stage, work, np.arange(len(sizes)), build.blobs)) as reports:
        for finished in reports:
            activity.done += sum(work.units[position] for position, *_ in finished)
            build.tell(activity)
    activity.finished = True
    build.tell(activity)
