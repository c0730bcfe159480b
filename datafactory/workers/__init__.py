"""Running pure tasks in other processes."""

from datafactory.workers.child import beat

__all__ = ["beat"]
