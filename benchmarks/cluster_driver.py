"""Whether one driver can hand out, collect and cache enough empty tasks for 1,000 cores.

First on two real nodes. Then on eight Ray nodes that claim 125 cores each, where everything in the driver and in Ray is
real, but a node only pretends to run a task, since a thousand worker processes need more than a small machine.
"""

import argparse
import os
import pickle
import tempfile
import time
from operator import is_not
from pathlib import Path
from queue import Empty, SimpleQueue
from unittest.mock import patch

from benchmarks import harness
from benchmarks.harness import report
from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.engine.stages import Stage, WorkItem, encode, one_by_one
from datafactory.engine.workers.pool import Task
from datafactory.storage.cache import cache_key
from tests.cluster.nodes import Cluster, wait_for

CORES, NODES = 1000, 8
SHORTEST_TASK_SECONDS = 0.25
"""Builds batch their items into tasks at least this long."""
NEEDED_PER_SECOND = CORES / SHORTEST_TASK_SECONDS


def pretending(task_seconds):
    import ray

    from datafactory.engine.cluster.node import NodePool

    values = [pickle.dumps((encode(True), 0.0))]

    class Pretender(NodePool):
        def __init__(self, workers):
            super().__init__(0)
            self.running, self.next = SimpleQueue(), None

        def start(self, tasks):
            for number, *_ in tasks:
                self.running.put((time.monotonic() + task_seconds, number))

        def collect(self):
            reports = []
            try:
                while True:
                    due, number = self.next = self.next or self.running.get(not reports, 0.5)
                    if reports and due > time.monotonic():
                        return reports
                    time.sleep(max(due - time.monotonic(), 0))
                    reports.append((number, values, True, None))
                    self.next = None
            except Empty:
                return reports

    return patch("datafactory.engine.cluster.actor._RemotePool", ray.remote(Pretender))


def hold_all(pool, cores):
    """Run empty tasks until Ray has granted every core."""
    queue = pool.beside()
    while queue.slots.cores.total() < cores:
        for _ in range(cores):
            queue.submit(Task(iter, ((),)))
        left = cores
        while left:
            left -= bool((report := queue.wait()) and report.finished)


def measure(cluster, cores, tasks):
    """Tasks for each second that passes, and for each second of the driver's CPU."""
    stage = Stage("Nothing", one_by_one(is_not), bool, batch_seconds=(1, 1))
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        (Path(folder) / "datafactory.yaml").write_text("datasets: {empty: {kind: video, sources: [none]}}")
        with (
            Session(load_project(folder), cluster=cluster.address) as session,
            session.open("empty") as runner,
        ):
            wait_for(lambda: session.pool.size == cores)
            hold_all(session.pool, cores)
            for count in (cores, tasks):  # The first round starts the workers.
                items = [WorkItem(cache_key(count, number), number, 1) for number in range(count)]
                started, cpu = time.perf_counter(), time.process_time()
                records = runner.build.compute(stage, items)
                seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu
                if list(records) != [True] * count:
                    raise SystemExit("Some tasks did not give their result.")
    return tasks / seconds, tasks / cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=50_000)
    tasks = parser.parse_args().tasks
    os.makedirs(harness.WORK, exist_ok=True)
    with Cluster() as cluster:
        for name in "ab":
            cluster.add(name, 8)
        rate, cpu_rate = measure(cluster, 16, tasks // 5)
    report(f"empty tasks on 16 real workers, all on {harness.CORES} cores", rate, "tasks/s")
    report("  for each second of the driver's CPU", cpu_rate, "tasks/s")
    with Cluster() as cluster:
        for number in range(NODES):
            cluster.add(str(number), CORES // NODES)
        with pretending(0):
            rate, cpu_rate = measure(cluster, CORES, tasks)
        report(f"empty tasks on {CORES:,} pretended cores", rate, "tasks/s", at_least=NEEDED_PER_SECOND)
        report("  for each second of the driver's CPU", cpu_rate, "tasks/s")
        for task_seconds in (SHORTEST_TASK_SECONDS, 3):
            with pretending(task_seconds):
                rate, _ = measure(cluster, CORES, CORES * max(round(6 / task_seconds), 3))
            report(f"pretended cores kept busy by tasks of {task_seconds:g} s", rate * task_seconds, "cores")


if __name__ == "__main__":
    main()
