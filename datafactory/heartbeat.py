"""How long-running code tells the worker pool that it has not hung."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []
"""A worker process adds the function that reports to its pool."""


def beat() -> None:
    """Show that the running task is alive. Call it freely in long loops; outside a worker it does nothing."""
    for listener in listeners:
        listener()
