"""What a dataset must know afresh in each process: its open handles and its rank."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch.distributed as dist

Handle = TypeVar("Handle")


class PerProcess(Generic[Handle]):
    """Calls `opener` once in each process that asks. It must pickle: a `functools.partial`, not a lambda."""

    def __init__(self, opener: Callable[[], Handle]) -> None:
        self._opener = opener
        # A forked child keeps its parent's handle untouched: closing it could wait on threads that are gone.
        self._by_pid: dict[int, Handle] = {}

    def get(self) -> Handle:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid[pid] = self._opener()
        return self._by_pid[pid]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._opener,)


def rank_and_world_size() -> tuple[int, int]:
    """From the process group, or before there is one from the variables that `torchrun` sets."""
    if _in_process_group():
        return dist.get_rank(), dist.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Rank:
    """This process's rank. A spawned DataLoader worker has no process group, so pickling carries it there."""

    def __init__(self, inherited: int = 0) -> None:
        self._inherited = inherited

    def get(self) -> int:
        if self._inherited and not _in_process_group():
            return self._inherited
        return rank_and_world_size()[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Rank, (self.get(),)


def _in_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()
