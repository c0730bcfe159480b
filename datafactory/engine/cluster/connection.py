"""Joining a running cluster, quickly or not at all. Left alone, Ray retries for many minutes."""

import atexit
import logging
import os
import socket
import threading
from concurrent.futures import Future

import ray
from ray._private.services import canonicalize_bootstrap_address

from datafactory.errors import DataFactoryError

CONNECT_SECONDS = 15
_KNOCK_SECONDS = 5


def connect(address: str) -> str:
    """Join the cluster at `HOST:PORT` or `auto` for the rest of this process's life. Returns the head's address."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        head = canonicalize_bootstrap_address(address)
    except ConnectionError:
        head = None
    if head is None:
        raise DataFactoryError(
            f"cluster: {address} found no Ray cluster on this machine. Start one with `ray start --head`."
        )
    knock(head)
    if not ray.is_initialized():
        _join(head)
    elif (joined := ray.get_runtime_context().gcs_address) != head:
        raise DataFactoryError(
            f"This process already uses the Ray cluster at {joined}, and cannot join {head}."
        )
    return head


def knock(head: str) -> None:
    """Raise unless something listens at the address."""
    host, _, port = head.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _KNOCK_SECONDS).close()
    except OSError as error:
        raise DataFactoryError(
            f"Cannot reach the Ray cluster at {head}: {error.strerror or error}. Check the address with "
            "`ray status`, or build on this machine with `--cluster local`. Finished work is kept."
        ) from None


def _join(head: str) -> None:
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
        raise DataFactoryError(
            f"Cannot join the Ray cluster at {head} in {CONNECT_SECONDS} s. The port must be the one that "
            "`ray start --head` printed, and this machine must be a node: "
            f"`ray start --address {head} --num-cpus 0` makes it one."
        ) from None
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split())
        fix = ". Use the same Python and Ray everywhere." if "Version mismatch" in cause else ""
        raise DataFactoryError(f"Cannot join the Ray cluster at {head}. {cause}{fix}") from None
    atexit.register(ray.shutdown)  # Ray's own hook first sleeps for logs, which we do not forward.
