"""One run's workers and locks, shared by the datasets that it builds."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Self

import msgspec

from datafactory.catalog.columns import equals
from datafactory.catalog.reasons import Reason
from datafactory.config import Project
from datafactory.config.cluster import LOCAL, checked_address
from datafactory.engine.build import Build
from datafactory.engine.destination import bucket_lease, publisher_for
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.progress import Activity, Listener
from datafactory.engine.runner import Runner
from datafactory.engine.steps import COMPUTED, REUSED, kind_of
from datafactory.engine.workers.pool import Pool, Workers, usable_cores
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formatting import how_to_install
from datafactory.storage import locks
from datafactory.storage.faults import storage_error
from datafactory.storage.layout import Layout
from datafactory.storage.receipt import Receipt

STALL_SECONDS = 60.0
_SHARED_LIBRARIES = ("msgspec", "numpy", "pyarrow")
_MOST_SKIPPED = 1000


@dataclass(frozen=True)
class Outcome:
    """How a build ended. `receipt` describes the version that was published, already there, or refused."""

    receipt: Receipt
    published: bool
    """Whether the published version is now what the config asks for."""
    changed: bool
    outage: bool = False
    """Whether sources failed because their host was unavailable."""


@dataclass
class Result:
    """What a session has learned about one dataset, also when its build stopped early."""

    outcome: Outcome | None = None
    error: DataFactoryError | None = None
    computed: int = 0
    reused: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The name and reason of the first skipped sources."""
    skipped_count: int = 0
    columns: list[str] = field(default_factory=list)
    """Sentences that say which columns of its tables were used as what."""


class Session:
    """Hands out one dataset's `Runner` at a time, under that dataset's lock."""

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
        pool = pool or self._cluster_pool(cluster or project.cluster, workers)
        self.pool = pool or Pool(workers or usable_cores())
        self.listeners: list[Listener] = []
        self.results: dict[str, Result] = {}
        self.publishes = True
        """`plan` clears this, and then only reads from a bucket."""
        self._layout = Layout(project.root)
        self._locked, self._shares_cores = locked, not workers and not pool
        self._dispatcher = Dispatcher(self.pool, self._slots, stall_seconds)
        self._held = ExitStack()
        self._runner: Runner | None = None
        self._builds, self._counted_at = 1, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()
        self.release()

    @contextmanager
    def open(self, name: str) -> Iterator[Runner]:
        """The runner of a dataset's steps. Its lock is kept until another dataset is opened."""
        result = self.results.setdefault(name, Result())
        try:
            try:
                if self._runner is None or self._runner.build.name != name:
                    self.release()
                    self._runner = self._start(name)
                yield self._runner
                _summarise(self._runner, result)
            except (OSError, sqlite3.OperationalError) as error:
                raise storage_error(self.project.root, error) from error
        except DataFactoryError as error:
            result.error = error
            self.release()
            raise

    def build(self, name: str) -> Outcome:
        """Run every step of one dataset. The Dagster job runs the same ones, an asset at a time."""
        if upstream := self.project.datasets[name].upstream:
            self.build(upstream)
            self.require_upstream(name)
        with self.open(name) as runner:
            runner.run_all()
        outcome = self.results[name].outcome
        assert outcome
        return outcome

    def require_upstream(self, name: str) -> None:
        """Raise an error unless this session has published the dataset that this one is made from, if any."""
        upstream = self.project.datasets[name].upstream
        outcome = self.results.get(upstream or "", Result()).outcome
        if upstream and not (outcome and outcome.published):
            error = DataFactoryError(f"not built, since it is made from {upstream}, which was not published.")
            self.results.setdefault(name, Result()).error = error
            raise error

    def release(self) -> None:
        self._runner = None
        self._held.close()

    def _start(self, name: str) -> Runner:
        waiting = f"{name} is being built by another process. Waiting for it to finish."
        self._held.callback(locks.acquire(self._layout, name, lambda: self._tell(waiting)).release)
        build = Build(self.project, name, self._dispatcher, self._tell, self._locked)
        self._held.callback(build.close)
        if self.project.bucket and self.publishes:
            self._held.enter_context(bucket_lease(build))
        build.publisher = publisher_for(build)
        build.publisher.claim()
        steps = kind_of(build.config).steps(self.project, name)
        for step in steps:
            step.validate(build)
        return Runner(build, steps)

    def _cluster_pool(self, address: str, most_cores: int | None) -> Workers | None:
        """The pool of the Ray cluster at `address`, or None if that means this machine."""
        try:
            address = checked_address(address)
        except ValueError as error:
            raise ConfigError(f"cluster: {error}") from None
        if address == LOCAL:
            return None
        if not find_spec("ray"):
            raise ConfigError(
                f"A cluster needs Ray: {how_to_install('ray')}, or build on this machine with `--cluster local`."
            )
        from datafactory.engine.cluster.pool import ClusterPool

        own = {name for dataset in self.project.datasets.values() for name in kind_of(dataset).libraries}
        libraries = sorted(own.union(_SHARED_LIBRARIES))
        return ClusterPool(address, Layout(self.project.root).state, libraries, most_cores, self._tell)

    def _slots(self) -> int:
        """Unless the number of workers was given, builds under one root share the cores equally."""
        if self._shares_cores and time.monotonic() - self._counted_at > 1:
            self._builds, self._counted_at = max(len(locks.running(self._layout)), 1), time.monotonic()
        return -(-self.pool.size // self._builds)

    def _tell(self, event: Activity | str) -> None:
        for listener in self.listeners:
            listener(event)


def _summarise(runner: Runner, result: Result) -> None:
    """Fill in the result, if the dataset's last step has just been run."""
    last = list(runner.steps.values())[-1]
    if not (record := runner.records.get(last.name)):
        return
    receipt, changed = msgspec.convert(record.facts["receipt"], Receipt), record.facts["changed"]
    sources = runner.records[last.inputs[-1]]["sources"]
    result.error = None  # That of an earlier try.
    result.outcome = Outcome(
        receipt,
        published=not record.summary.has_failures,
        changed=changed and last.name in runner.made,
        outage=bool(equals(sources["reason_code"], Reason.UNAVAILABLE).any()),
    )
    work = runner.work[~equals(sources["status"][: len(runner.work)], "failed")]
    result.computed, result.reused = int((work == COMPUTED).sum()), int((work == REUSED).sum())
    skipped = sources.select(["source", "reason"]).filter(equals(sources["status"], "skipped"))
    result.skipped = [(row["source"], row["reason"]) for row in skipped[:_MOST_SKIPPED].to_pylist()]
    result.skipped_count = len(skipped)
    result.columns = [note for each in runner.records.values() for note in each.facts.get("columns", ())]
