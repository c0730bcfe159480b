"""Asks Ray for the CPUs and GPUs that tasks declare, and starts an actor wherever Ray grants them."""

import threading
import time
from collections import Counter, defaultdict, deque
from typing import Any, NamedTuple

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from datafactory.engine.cluster.actor import Actor, Setup
from datafactory.engine.cluster.connection import reach
from datafactory.errors import DataFactoryError, Outage

IDLE_SECONDS = 15
"""A slot goes back after this long without use. A build that waits for a lock must not starve the lock's holder."""
NO_NODE_SECONDS = 300
"""How long a task waits while no node is large enough for it, which gives an autoscaler time to start one."""

_UPDATE_SECONDS = 0.05
_MOMENT_SECONDS = 0.5
_QUIET_SECONDS = 3
_MOST_REQUESTS_AT_ONCE = 100
_MOST_FAILED_STARTS = 3


class Resources(NamedTuple):
    cpus: float
    gpus: float

    def bundle(self) -> dict[str, float]:
        return {name: amount for name, amount in zip(("CPU", "GPU"), self, strict=True) if amount}

    def __str__(self) -> str:
        return " and ".join(
            f"{amount:g} {name}{'s' * (amount > 1)}" for name, amount in self.bundle().items()
        )


ONE_CPU, NOTHING = Resources(1, 0), Resources(0, 0)


class Slot:
    """A placement group that holds one task's resources. It is kept for the next task that needs the same."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.group = placement_group([resources.bundle()])
        self.granted = self.group.ready().future()
        self.actor: Actor | None = None
        self.busy = False
        self.needed_at = time.monotonic()


class Slots:
    """A thread keeps a slot, granted or pending, for each `unfinished` task, until `close`.

    A task that declares `NOTHING`, such as a download, shares a CPU slot with the others.
    """

    def __init__(self, head: str, setup: Setup, most_cores: int | None, warm: bool) -> None:
        self._head, self._setup, self._most_cores = head, setup, most_cores
        self.closed = threading.Event()
        self.messages: deque[str] = deque()
        self.lock = threading.Lock()
        """Guards the next three, and each slot's `busy`."""
        self.unfinished: Counter[Resources] = Counter()
        self.free: dict[Resources, list[Slot]] = defaultdict(list)
        self.cores: Counter[Actor] = Counter()
        """The number of one-CPU slots of each actor that is ready."""
        self._errors: list[DataFactoryError] = []
        self._slots: list[Slot] = []
        self._actors: dict[object, Actor] = {}
        self._failed_starts: Counter[str] = Counter()
        self._waits: dict[tuple[Resources, str], float] = {}
        self._told: set[tuple[Resources, str]] = set()
        self._answered_at = 0.0
        self._list_nodes()
        first = Counter({ONE_CPU: self.limited(self.room(ONE_CPU), ONE_CPU) if warm else 0})
        self._thread = threading.Thread(target=self._run, args=(first,), name="ray slots", daemon=True)
        self._thread.start()

    def room(self, resources: Resources) -> int:
        """How many such tasks the cluster's nodes could run at once, if they ran nothing else."""
        known = self._room
        if resources not in known:
            known[resources] = sum(
                int(
                    min(
                        node["Resources"].get(name, 0) / amount for name, amount in resources.bundle().items()
                    )
                )
                for node in self._nodes.values()
            )
        return known[resources]

    def limited(self, tasks: int, resources: Resources) -> int:
        """That number of tasks, or as many as fit in `most_cores`."""
        return (
            min(tasks, max(int(self._most_cores / (resources.cpus or 1)), 1)) if self._most_cores else tasks
        )

    def check(self) -> None:
        """Raise whatever ends the build."""
        if self._errors:
            raise self._errors[0]
        if self.closed.is_set():
            raise DataFactoryError("The cluster's workers were stopped.")
        if time.monotonic() - self._answered_at > _QUIET_SECONDS:  # Ray's calls block while the head is gone.
            reach(self._head)
            self._answered_at = time.monotonic()

    def close(self) -> None:
        """Stop all remote work, and give the resources back unless the head has stopped answering."""
        self.closed.set()
        actors = list(self._actors.values())
        for actor in actors:
            actor.stop()
        for thread in (self._thread, *(actor.thread for actor in actors)):
            while thread.is_alive() and time.monotonic() - self._answered_at < _QUIET_SECONDS:
                thread.join(_UPDATE_SECONDS)

    def _run(self, first: Counter[Resources]) -> None:
        try:
            try:
                self._request(first)
                while not self.closed.wait(_UPDATE_SECONDS):
                    self._update()
            finally:
                self._release(list(self._actors), self._slots)
        except DataFactoryError as error:
            self._errors.append(error)
        except Exception as error:
            message = f"Cannot use the Ray cluster at {self._head}: {error}. Finished work is kept."
            self._errors.append(Outage(message))

    def _update(self) -> None:
        granted = [slot for slot in self._slots if not slot.actor and slot.granted.done()]
        if granted or time.monotonic() - self._listed_at > _MOMENT_SECONDS:
            self._list_nodes()
        for slot in granted:
            slot.actor = self._actor_for(slot)
        with self.lock:
            wanted = +self.unfinished
            wanted |= Counter({ONE_CPU: self.limited(wanted.pop(NOTHING, 0), ONE_CPU)})
            unneeded = self._drop_unneeded(wanted)
            ready = [slot for slot in self._slots if slot.actor and slot.actor.ready]
            self.cores = Counter(slot.actor for slot in ready if slot.actor and slot.resources == ONE_CPU)
            self.free.clear()
            for slot in reversed(ready):
                self.free[slot.resources] += [] if slot.busy else [slot]
            used = {slot.actor for slot in self._slots}
            unused = [key for key, actor in self._actors.items() if actor not in used and not actor.running]
        self._release(unused, unneeded)
        self._request(wanted - Counter(slot.resources for slot in self._slots))
        self._explain_waits(wanted)

    def _list_nodes(self) -> None:
        self._nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        self._room: dict[Resources, int] = {}
        self._listed_at = self._answered_at = time.monotonic()

    def _request(self, missing: Counter[Resources]) -> None:
        for resources in list(missing.elements())[:_MOST_REQUESTS_AT_ONCE]:
            self._slots.append(Slot(resources))

    def _actor_for(self, slot: Slot) -> Actor | None:
        """A node's CPU slots share an actor. A GPU slot has its own, for which Ray sets CUDA_VISIBLE_DEVICES."""
        slot.granted.result()
        node = self._nodes.get(placement_group_table(slot.group)["bundles_to_node_id"][0])
        if node is None:  # It was lost just now, and Ray is placing the group again.
            return None
        key = slot if slot.resources.gpus else node["NodeID"]
        if key not in self._actors:
            options: dict[str, Any] = {"num_cpus": 0, "num_gpus": slot.resources.gpus}
            if key is slot:
                workers, options["scheduling_strategy"] = 1, PlacementGroupSchedulingStrategy(slot.group)
            else:
                workers = self.limited(max(int(node["Resources"]["CPU"]), 1), ONE_CPU)
                options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            name = node["NodeName"] or node["NodeManagerAddress"]
            self._actors[key] = Actor(name, workers, options, self._setup, self._errors.append)
        return self._actors[key]

    def _drop_unneeded(self, wanted: Counter[Resources]) -> list[Slot]:
        """Keep the best slots for the `wanted` tasks, and others for a while. Returns the rest."""
        now, left = time.monotonic(), wanted.copy()
        slots, self._slots = self._slots, []
        unneeded: list[Slot] = []
        for slot in sorted(slots, key=lambda slot: (not slot.busy, not slot.actor, -slot.needed_at)):
            lost = slot.actor and slot.actor.stopped
            if left[slot.resources] and not lost:
                left[slot.resources] -= 1
                slot.needed_at = now
            in_the_way = bool(wanted) and slot.resources not in wanted
            keep_seconds = IDLE_SECONDS if slot.actor and not in_the_way else _MOMENT_SECONDS
            (unneeded if lost or now - slot.needed_at > keep_seconds else self._slots).append(slot)
        return unneeded

    def _release(self, keys: list[object], slots: list[Slot]) -> None:
        for actor in map(self._actors.pop, keys):
            actor.stop()
            if actor.loss and actor.ready:
                self.messages.append(f"Lost the node {actor.node}. Its running tasks start again elsewhere.")
            elif actor.loss:
                self._failed_starts[actor.node] += 1
                if self._failed_starts[actor.node] >= _MOST_FAILED_STARTS:
                    message = f"The node {actor.node} cannot start our workers: {actor.loss}"
                    self._errors.append(DataFactoryError(message))
        for slot in slots:
            remove_placement_group(slot.group)
            self._answered_at = time.monotonic()

    def _explain_waits(self, wanted: Counter[Resources]) -> None:
        """Say once why tasks have no slot at all, and give up on those that no node is large enough for."""
        now, served = time.monotonic(), {slot.resources for slot in self._slots if slot.actor}
        waits = [(each, "free cores" if self.room(each) else "node") for each in wanted.keys() - served]
        self._waits = {wait: self._waits.get(wait, now) for wait in waits}
        self._told.intersection_update(waits)
        for (resources, lacking), since in self._waits.items():
            cause = f"The Ray cluster at {self._head} has no {lacking} for a task that needs {resources}"
            if lacking == "node" and now - since > NO_NODE_SECONDS:
                raise Outage(
                    f"{cause}, and none joined in {NO_NODE_SECONDS} s. Add one with "
                    f"`ray start --address {self._head}`, or let the autoscaler start one. Finished work is kept."
                )
            if now - since > _QUIET_SECONDS and (resources, lacking) not in self._told:
                self._told.add((resources, lacking))
                self.messages.append(f"{cause}. Waiting.")
