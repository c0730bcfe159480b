"""The driver's hold on some cores of one node."""

import pickle
import shutil
import threading
import uuid
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from datafactory.engine.cluster.node import News, Node, Unseen, pack
from datafactory.engine.cluster.sameness import difference
from datafactory.engine.workers.pool import Report, Task
from datafactory.errors import DataFactoryError

_SILENCE_SECONDS = 60
_MOST_FALSE_STARTS = 3
_Actor: Any = ray.remote(Node)

Inbox = SimpleQueue[tuple["Crew", Report]]


@dataclass
class Terms:
    """What is asked of every node."""

    folder: Path
    """A folder that it must share with the driver."""
    libraries: Sequence[str]
    software: dict[str, str]
    module: str = "datafactory"
    """What its workers import while they wait."""
    faults: list[DataFactoryError] = field(default_factory=list)
    """How nodes have fallen short. The first one ends the build."""
    false_starts: Counter[str] = field(default_factory=Counter)
    """For each node, the crews that ended before they were ready."""


class Crew:
    """An actor that reserves the cores, and the thread that listens to it.

    Every task that it is given ends in a finished report, which says `lost` if the node went first.
    """

    def __init__(self, node_id: str, name: str, cores: int, terms: Terms) -> None:
        self.node_id, self.name, self.cores = node_id, name, cores
        self.ready = self.gone = False
        self.running: dict[int, tuple[Task, Inbox]] = {}
        self._terms = terms
        self._numbers = count()
        self._lock = threading.Lock()
        self._unconfirmed: deque[Any] = deque()
        self._probe = terms.folder / f"probe-{uuid.uuid4().hex}"
        self._probe.mkdir(parents=True)
        placement = NodeAffinitySchedulingStrategy(node_id, soft=False)
        self._actor = _Actor.options(num_cpus=cores, max_concurrency=2, scheduling_strategy=placement).remote(
            cores
        )
        self._thread = threading.Thread(target=self._listen, name=f"crew {name}", daemon=True)
        self._thread.start()

    def give(self, tasks: Sequence[Task], inbox: Inbox) -> None:
        numbered = {next(self._numbers): task for task in tasks}
        orders = [(number, pack(task), task.stall_seconds) for number, task in numbered.items()]
        with self._lock:
            self.running.update((number, (task, inbox)) for number, task in numbered.items())
            if self.gone:
                self._report_lost()
            else:
                self._unconfirmed.append(self._actor.start.remote(orders))

    def dismiss(self) -> None:
        """Free the cores. The workers die with their actor, whatever they are doing."""
        with self._lock:
            was_gone, self.gone = self.gone, True
            if not was_gone and ray.is_initialized():  # Once Ray is shut down, a call would start a new one.
                ray.kill(self._actor)
            self._report_lost()
        shutil.rmtree(self._probe, ignore_errors=True)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _listen(self) -> None:
        try:
            self._greet()
            self.ready = True
            while not self.gone:
                sent = [self._unconfirmed.popleft() for _ in range(len(self._unconfirmed))]
                *_, batch = ray.get([*sent, self._actor.collect.remote()], timeout=_SILENCE_SECONDS)
                for news in batch:
                    self._pass_on(news)
        except RayTaskError as error:
            self._fail(f"The node {self.name} cannot run tasks: {error.cause!r}")
        except RayError as error:  # The node, or our actor on it, is lost or silent.
            self._terms.false_starts[self.node_id] += not self.ready and not self.gone
            if self._terms.false_starts[self.node_id] >= _MOST_FALSE_STARTS:
                self._fail(f"The node {self.name} cannot start our workers: {' '.join(str(error).split())}")
        except DataFactoryError as error:
            self._fail(str(error))
        except Exception as error:
            self._fail(f"Cannot work with the node {self.name}: {error!r}")
        finally:
            self.dismiss()

    def _fail(self, message: str) -> None:
        if not self.gone:
            self._terms.faults.append(DataFactoryError(message))

    def _greet(self) -> None:
        terms, answer = self._terms, self._probe / "answer"
        try:
            greeting = self._actor.greet.remote(terms.libraries, answer, terms.module)
            software, refusal = ray.get(greeting, timeout=_SILENCE_SECONDS)
        except RayError as error:
            if not isinstance(error, RayTaskError) and not getattr(error, "actor_init_failed", False):
                raise
            raise DataFactoryError(
                f"The node {self.name} cannot load this datafactory: {str(error).strip().splitlines()[-1]}. "
                "Install the same version on every node."
            ) from None
        differences = [
            f"{name} is {software.get(name)} there and {version} here"
            for name, version in terms.software.items()
            if software.get(name) != version
        ]
        if differences:
            raise DataFactoryError(
                f"The node {self.name} could give other bytes than this machine: {'; '.join(differences)}. "
                "Install the same versions on every node."
            )
        if refusal or not answer.exists():
            raise DataFactoryError(
                f"The node {self.name} cannot write in {terms.folder}: {refusal or 'its files do not show here'}. "
                "Put `root` on storage that every node has mounted at the same path."
            )
        shutil.rmtree(self._probe, ignore_errors=True)

    def _pass_on(self, news: News) -> None:
        number, pickled, finished, error = news
        values = list(map(pickle.loads, pickled))
        if values and isinstance(values[0], Unseen):
            for file, reason in (value for value in values if isinstance(value, Unseen)):
                if not difference(
                    file
                ):  # Otherwise the fault is the file's, and is handled as it is locally.
                    raise DataFactoryError(
                        f"The node {self.name} cannot read {file[0]}: {reason}. "
                        "Put the sources on storage that every node has mounted at the same path."
                    )
            values = [value for value in values if not isinstance(value, Unseen)]
        with self._lock:
            if not self.gone:
                task, inbox = self.running.pop(number) if finished else self.running[number]
                inbox.put((self, Report(task, values, finished, error)))

    def _report_lost(self) -> None:
        for task, inbox in self.running.values():
            inbox.put((self, Report(task, [], True, f"the node {self.name} was lost", lost=True)))
        self.running.clear()
