"""How many of a sampler's indices the training loop has received.

A DataLoader with workers takes indices several batches before it delivers them, and torch has no public way
to ask how far behind delivery is. So this file, and no other, reads the counters of its iterator.
"""

import inspect
from collections import deque
from typing import Any

from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter


class Progress:
    """One pass over a sampler. Make it while the first index is being asked for."""

    def __init__(self) -> None:
        self._loader = _calling_loader_state()
        self._handed_out = 0
        self._delivered = 0
        self._batch_of_pending: deque[int] = deque()

    def hand_out(self) -> None:
        self._handed_out += 1
        if self._loader is not None:
            self._batch_of_pending.append(self._loader["_send_idx"])
            self._settle(self._loader["_num_yielded"])

    def delivered(self) -> int:
        if self._loader is None:
            return self._handed_out
        if not self._loader.get("_in_order", True):
            raise ValueError("A DataLoader with in_order=False has no exact place to resume from: remove it.")
        self._settle(self._loader["_num_yielded"])
        return self._delivered

    def _settle(self, batches_delivered: int) -> None:
        while self._batch_of_pending and self._batch_of_pending[0] < batches_delivered:
            self._batch_of_pending.popleft()
            self._delivered += 1


def _calling_loader_state() -> dict[str, Any] | None:
    """The attributes of the prefetching iterator that is calling, if one is.

    Holding these rather than the iterator lets it stop its workers when a loop breaks, and still leaves the
    counters to read afterwards.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "_try_put_index":
            caller = frame.f_locals.get("self")
            return vars(caller) if isinstance(caller, _MultiProcessingDataLoaderIter) else None
        frame = frame.f_back
    return None
