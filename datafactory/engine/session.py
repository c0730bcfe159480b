"""One run's workers and locks, shared by the datasets that it builds."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from datafactory.config import Project
from datafactory.engine.build import Build
from datafactory.engine.builder import Builder, builder_class
from datafactory.engine.destination import bucket_lease
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.draft import Outcome
from datafactory.engine.progress import Activity, Listener
from datafactory.engine.workers.pool import Pool, Workers, usable_cores
from datafactory.engine.workforce import cluster_pool
from datafactory.errors import DataFactoryError
from datafactory.storage import locks
from datafactory.storage.faults import storage_error
from datafactory.storage.layout import Layout

STALL_SECONDS = 60.0


@dataclass
class Result:
    """What a session has learned about one dataset, also when its build stopped early."""

    outcome: Outcome | None = None
    error: DataFactoryError | None = None
    computed: int = 0
    reused: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)


class Session:
    """Hands out one dataset's builder at a time, under that dataset's lock."""

    def __init__(
        self,
        project: Project,
        workers: int | None = None,
        locked: bool = False,
        stall_seconds: float = STALL_SECONDS,
        pool: Workers | None = None,
        cluster: str | None = None,
    ) -> None:
        self.project = project
        pool = pool or cluster_pool(project, cluster, workers, self._tell)
        self.pool = pool or Pool(workers or usable_cores())
        self.listeners: list[Listener] = []
        self.results: dict[str, Result] = {}
        self.publishes = True
        """`plan` clears this, and then only reads from a bucket."""
        self._layout = Layout(project.root)
        self._locked, self._shares_cores = locked, not workers and not pool
        self._dispatcher = Dispatcher(self.pool, self._slots, stall_seconds)
        self._held = ExitStack()
        self._builder: Builder[Any] | None = None
        self._builds, self._counted_at = 1, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()
        self.release()

    @contextmanager
    def open(self, name: str) -> Iterator[Any]:
        """The dataset's builder. It keeps its lock and its results until another dataset is opened."""
        result = self.results.setdefault(name, Result())
        try:
            try:
                if self._builder is None or self._builder.build.name != name:
                    self.release()
                    self._builder = self._start(name)
                yield self._builder
            except (OSError, sqlite3.OperationalError) as error:
                raise storage_error(self.project.root, error) from error
        except DataFactoryError as error:
            result.error = error
            self.release()
            raise
        if "outcome" in vars(self._builder):
            self._record(result, self._builder)

    def build(self, name: str) -> Outcome:
        """Take every step for one dataset. The Dagster job takes the same ones, an asset at a time."""
        if upstream := self.project.datasets[name].upstream:
            self.build(upstream)
            self.require_upstream(name)
        with self.open(name) as builder:
            return builder.outcome

    def require_upstream(self, name: str) -> None:
        """Raise an error unless this session has published the dataset that this one is made from, if any."""
        upstream = self.project.datasets[name].upstream
        outcome = self.results.get(upstream or "", Result()).outcome
        if upstream and not (outcome and outcome.published):
            error = DataFactoryError(f"not built, since it is made from {upstream}, which was not published.")
            self.results.setdefault(name, Result()).error = error
            raise error

    def release(self) -> None:
        self._builder = None
        self._held.close()

    def _start(self, name: str) -> Builder[Any]:
        waiting = f"{name} is being built by another process. Waiting for it to finish."
        self._held.callback(locks.acquire(self._layout, name, lambda: self._tell(waiting)).release)
        build = Build(self.project, name, self._dispatcher, self._tell)
        self._held.callback(build.close)
        if self.project.bucket and self.publishes:
            self._held.enter_context(bucket_lease(build))
        return builder_class(self.project.datasets[name].kind)(build, self._locked)

    def _record(self, result: Result, builder: Builder[Any]) -> None:
        work = [source.work for source in builder.sources if source.status != "failed"]
        result.outcome, result.computed, result.reused = (
            builder.outcome,
            work.count("computed"),
            work.count("reused"),
        )
        result.skipped = [
            (each.name, each.reason or "") for each in builder.sources if each.status == "skipped"
        ]

    def _slots(self) -> int:
        """Unless the number of workers was given, builds under one root share the cores equally."""
        if self._shares_cores and time.monotonic() - self._counted_at > 1:
            self._builds, self._counted_at = max(len(locks.running(self._layout)), 1), time.monotonic()
        return -(-self.pool.size // self._builds)

    def _tell(self, event: Activity | str) -> None:
        for listener in self.listeners:
            listener(event)
