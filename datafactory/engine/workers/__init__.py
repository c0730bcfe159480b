"""Running pure tasks in other processes."""

from datafactory.engine.workers.child import beat

__all__ = ["beat"]
