"""Joining a running cluster, quickly or not at all. Left alone, Ray retries for many minutes."""

import atexit
import logging
import os
import socket
import threading
from concurrent.futures import Future
from ipaddress import ip_address

import ray

from datafactory.errors import DataFactoryError, Outage

CONNECT_SECONDS = 15
_REACH_SECONDS = 5


def connect(address: str) -> str:
    """Join the cluster at `HOST:PORT` or `auto` for the rest of this process's life. Returns the head's address."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not ray.is_initialized():
        _join(address)
    elif address != "auto":
        joined = ray.get_runtime_context().gcs_address
        if _endpoint(address) != _endpoint(joined):
            raise DataFactoryError(
                f"This process already uses the Ray cluster at {joined}, and cannot join {address}."
            )
    return ray.get_runtime_context().gcs_address


def reach(head: str) -> tuple[str, int]:
    """The IP address and port that accept a connection to `HOST:PORT`. Raises if none does."""
    host, _, port = head.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _REACH_SECONDS) as connection:
            return connection.getpeername()[:2]
    except OSError as error:
        raise Outage(
            f"Cannot reach the Ray cluster at {head}: {error.strerror or error}. Check the address with "
            "`ray status`, or build on this machine with `--cluster local`. Finished work is kept."
        ) from None


def _endpoint(head: str) -> tuple[str, int]:
    """The same for every name of one head."""
    ip, port = reach(head)
    return ray.util.get_node_ip_address() if ip_address(ip).is_loopback else ip, port


def _join(head: str) -> None:
    if head != "auto":
        reach(head)
    joined: Future[object] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(head, log_to_driver=False, logging_level=logging.CRITICAL))
        except Exception as error:
            joined.set_exception(error)

    # In a thread it can be given up, and it leaves our signal handlers alone.
    threading.Thread(target=join, daemon=True).start()
    try:
        joined.result(CONNECT_SECONDS)
    except TimeoutError:
        raise Outage(
            f"Cannot join the Ray cluster at {head} in {CONNECT_SECONDS} s. The port must be the one that "
            "`ray start --head` printed, and this machine must be a node: "
            "`ray start --address HOST:PORT --num-cpus 0` makes it one."
        ) from None
    except Exception as error:
        if head == "auto" and type(error) is ConnectionError:
            raise Outage(
                "cluster: auto found no Ray cluster on this machine. Start one with `ray start --head`."
            ) from None
        cause = " ".join(str(error.__cause__ or error).split())
        fix = ". Use the same Python and Ray everywhere." if "Version mismatch" in cause else ""
        raise DataFactoryError(f"Cannot join the Ray cluster at {head}. {cause}{fix}") from None
    atexit.register(ray.shutdown)  # Ray's own hook first sleeps for logs, which we do not forward.
