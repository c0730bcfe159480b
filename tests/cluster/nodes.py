"""A real Ray cluster on loopback: a head, and worker nodes that can be added and killed."""

import os
import secrets
import shutil
import socket
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

_EVERY_NODE = {
    "node_ip_address": "127.0.0.1",
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "include_dashboard": False,
    "include_log_monitor": False,
    "object_store_memory": 80_000_000,
}


def refusal():
    """Why Ray may not start here. It looks up outside addresses by itself, so there must be no way out."""
    outside = [name for _, name in socket.if_nameindex() if name != "lo"]
    return (
        outside
        and f"Ray is run only where loopback is the one network interface, and here there is {outside[0]}."
    )


def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return found


class Node:
    def __init__(self, name, started):
        self.name, self.id = name, started.node_id
        self._roots = [
            psutil.Process(each.process.pid) for own in started.all_processes.values() for each in own
        ]

    def processes(self):
        found = []
        for root in self._roots:
            with suppress(psutil.Error):
                found += [root, *root.children(recursive=True)]
        return found

    def workers(self):
        """The processes that run our tasks."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += (
                    [process] if "datafactory.engine.workers.child" in " ".join(process.cmdline()) else []
                )
        return found

    def kill(self):
        """As a power cut would."""
        processes = self.processes()
        for stop in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.Error):
                    stop(process)


class Cluster:
    def __init__(self, head_cores=0, monitor=False):
        if reason := refusal():
            raise SystemExit(reason)
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # Short, since sockets go in it.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=str(self.folder))
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
        from ray import cluster_utils

        self.nodes = []
        self._ray = cluster_utils.Cluster()
        # By default, a node that has vanished is given up after about half a minute.
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
        # Ray would start an idle Python for each core that a node claims.
        quick |= {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
        self.head = self.add("head", head_cores, no_monitor=not monitor, _system_config=quick)
        self.address = self._ray.address

    def __enter__(self):
        return self

    def __exit__(self, *_):
        import ray

        ray.shutdown()
        self._ray.global_state.disconnect()
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def remove(self, node):
        """Kill a node, and wait until the head knows."""
        node.kill()
        wait_for(
            lambda: all(
                each["NodeID"] != node.id or not each["Alive"] for each in self._ray.global_state.node_table()
            )
        )

    def add(self, name, cores=1, cwd=None, python_path=None, **options):
        """Start a node. Its tasks find its name in the variable NODE, and can import the tests."""
        path = os.pathsep.join(map(str, filter(None, [python_path, Path(__file__).parents[2]])))
        with patch.dict(os.environ, NODE=name, PYTHONPATH=path), chdir(cwd or self.folder):
            started = self._ray.add_node(node_name=name, num_cpus=cores, **_EVERY_NODE | options)
        self.nodes.append(Node(name, started))
        return self.nodes[-1]
