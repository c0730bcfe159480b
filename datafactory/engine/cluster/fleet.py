"""Following a cluster as it grows and shrinks: taking cores that are free, and giving them back when idle."""

import threading
import time
from collections.abc import Callable

import ray
from ray._private.state import available_resources_per_node

from datafactory.engine.cluster.connection import knock
from datafactory.engine.cluster.crew import Crew, Terms
from datafactory.errors import DataFactoryError

IDLE_SECONDS = 15
"""Cores go back after this long without use. A build that waits for a lock must not starve the lock's holder."""
NO_CORES_SECONDS = 300
"""How long a cluster may have no cores at all, as while lost nodes are replaced."""

_SURVEY_SECONDS = 0.5
_SETTLE_SECONDS = 10
_QUIET_SECONDS = 3


class Fleet:
    """The crews of one build, which a thread keeps up to date until `close`."""

    def __init__(
        self, head: str, terms: Terms, most_cores: int | None, tell: Callable[[str], object]
    ) -> None:
        self.crews: list[Crew] = []
        """Those that are ready. The list is replaced when it changes, and never altered."""
        self.cores = 0
        self._head, self._terms, self._most_cores, self._tell = head, terms, most_cores, tell
        self._hired: list[Crew] = []
        self._lock = threading.Lock()
        self._closed, self._settled = threading.Event(), threading.Event()
        self._used_at = self._surveyed_at = self._cores_seen_at = self._staffed_at = time.monotonic()
        self._hiring_since = self._used_at
        self._told = False
        self._thread = threading.Thread(target=self._follow, name="fleet", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def check(self) -> None:
        """Note that the cores are wanted, and raise whatever ends the build. Call it often: it costs nothing."""
        self._used_at = now = time.monotonic()
        if self._terms.faults:
            raise self._terms.faults[0]
        if self.closed:
            raise DataFactoryError("The cluster's workers were stopped.")
        if now - self._surveyed_at > _QUIET_SECONDS:
            self._surveyed_at = now
            knock(self._head)

    def settle(self) -> None:
        """Wait until the nodes that had free cores are ready, or for as long as that is worth."""
        self.check()
        while not self._settled.wait(0.05):
            self.check()
        if self._terms.faults:
            raise self._terms.faults[0]

    def explain_wait(self) -> None:
        """Say, once for each wait, that there are no cores to be had."""
        if self.crews:
            self._told = False
        elif not self._told and not self._hired and time.monotonic() - self._staffed_at > _QUIET_SECONDS:
            self._told = True
            self._tell(f"The Ray cluster at {self._head} has no free cores. Waiting for some.")

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        for crew in self._hired:
            crew.dismiss()
        deadline = time.monotonic() + 1
        for join in (self._thread.join, *(crew.join for crew in self._hired)):
            join(max(deadline - time.monotonic(), 0))

    def _follow(self) -> None:
        try:
            while not self.closed:
                self._survey()
                starting = len(self.crews) < len(self._hired)
                self._closed.wait(0.05 if starting else _SURVEY_SECONDS)
        except DataFactoryError as error:
            self._terms.faults.append(error)
        except Exception as error:
            message = f"Cannot use the Ray cluster at {self._head}: {error}. Finished work is kept."
            self._terms.faults.append(DataFactoryError(message))

    def _survey(self) -> None:
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        free = available_resources_per_node()
        self._surveyed_at = now = time.monotonic()
        idle = now - self._used_at > IDLE_SECONDS and not any(crew.running for crew in self._hired)
        with self._lock:
            if idle:
                self._settled.clear()
                self._hiring_since = now
                for crew in self._hired:
                    crew.dismiss()
            self._hired = [crew for crew in self._hired if not crew.gone]
            starting = {crew.node_id for crew in self._hired if not crew.ready}
            for node in () if idle or self.closed or self._terms.faults else nodes:
                if node["NodeID"] not in starting:
                    self._hire(node, int(free.get(node["NodeID"], {}).get("CPU", 0)))
        ready = [crew for crew in self._hired if crew.ready]
        if ready != self.crews:
            self.crews, self.cores = ready, sum(crew.cores for crew in ready)
        if not idle and (len(ready) == len(self._hired) or now - self._hiring_since > _SETTLE_SECONDS):
            self._settled.set()
        if self._hired or idle:
            self._staffed_at = now
        if nodes or idle:
            self._cores_seen_at = now
        elif now - self._cores_seen_at > NO_CORES_SECONDS:
            raise DataFactoryError(
                f"The Ray cluster at {self._head} has had no node with a CPU for {NO_CORES_SECONDS} s. "
                f"Add one with `ray start --address {self._head}`. Finished work is kept."
            )

    def _hire(self, node: dict, free_cores: int) -> None:
        # Ray's count of free cores lags, so it may still include those that we have just taken.
        held = sum(crew.cores for crew in self._hired if crew.node_id == node["NodeID"]) if free_cores else 0
        cores = min(free_cores, int(node["Resources"]["CPU"]) - held)
        if cores > 0 and self._most_cores:
            cores = min(cores, self._most_cores - sum(crew.cores for crew in self._hired))
        if cores > 0:
            name = node["NodeName"] or node["NodeManagerAddress"]
            self._hired.append(Crew(node["NodeID"], name, cores, self._terms))
