"""How many of a sampler's indices the training loop has received.

A DataLoader with workers takes indices several batches before it delivers them, and torch has no public way to
ask how far behind delivery is. So this file reads the private counters of its iterator. Where they are missing,
or something else may be reading ahead, it asks the user for the count instead of guessing.
"""

import threading
from collections import deque
from itertools import takewhile
from typing import Any

from torch.utils.data import BatchSampler

from datafactory.loaders.frameworks import (
    ACCELERATE,
    DATA_LOADER,
    callers,
    calling_objects,
    module_of,
    training_trainer,
)

_COUNTERS = {"_send_idx", "_num_yielded"}


class Progress:
    """One pass over a sampler. Make it while the first index is being asked for."""

    def __init__(self) -> None:
        self.handed_out = 0
        self._delivered = 0
        self._batch_of_pending: deque[int] = deque()
        self._thread = threading.get_ident()
        self._trainer = training_trainer()
        self._prepared = next(
            (each for each in calling_objects(ACCELERATE) if hasattr(each, "end_of_dataloader")), None
        )
        batchers = [
            each for each in calling_objects(BatchSampler.__module__) if isinstance(each, BatchSampler)
        ]
        self._batch_size = batchers[0].batch_size if batchers else 1
        self._counters: dict[str, Any] | None = None
        self._reads_ahead: str | None = None
        if loaders := calling_objects(DATA_LOADER):
            self._follow(loaders[0])

    def _follow(self, iterator: object) -> None:
        # Holding the iterator's attributes, and not itself, lets it stop its workers when a loop breaks.
        attributes = vars(iterator)
        if attributes.keys() >= _COUNTERS:
            self._counters = attributes
        elif attributes.get("_num_workers") != 0:
            self._reads_ahead = "this release of torch's DataLoader"
        for frame in takewhile(lambda frame: module_of(frame) != DATA_LOADER, callers()):
            if module_of(frame) != BatchSampler.__module__:
                self._reads_ahead = frame.f_code.co_qualname

    def hand_out(self) -> None:
        self.handed_out += 1
        self._thread = threading.get_ident()
        if self._counters is not None:
            self._batch_of_pending.append(self._counters["_send_idx"])
            self._settle(self._counters["_num_yielded"])

    def only_prefetched(self) -> bool:
        """Whether workers were given batches, of which none has been delivered."""
        return (
            self._counters is not None and self._counters["_send_idx"] > self._counters["_num_yielded"] == 0
        )

    def ended_by_framework(self) -> bool:
        """Whether this was the epoch's last batch. With `drop_last` or a limit, samples may be left."""
        if self._prepared is not None:
            return self._prepared.end_of_dataloader
        return self._trainer is not None and self._trainer.is_last_batch and not self.only_prefetched()

    def delivered(self) -> int:
        reads_ahead = self._reads_ahead if self._thread == threading.get_ident() else "another thread"
        if reads_ahead:
            raise ValueError(
                f"The sampler cannot tell how far {reads_ahead} has read ahead of training. Pass "
                "state_dict(consumed=n), with the number of samples that this rank has trained on in this pass."
            )
        count = self.handed_out
        if self._counters is not None:
            if not self._counters.get("_in_order", True):
                raise ValueError(
                    "A DataLoader with in_order=False has no exact place to resume from: remove it."
                )
            self._settle(self._counters["_num_yielded"])
            count = self._delivered
        if self._prepared is not None and not self._prepared.end_of_dataloader:
            # Accelerate holds back one batch, which may be a short one.
            return max(count - 1, 0) // self._batch_size * self._batch_size
        return count

    def _settle(self, batches_delivered: int) -> None:
        while self._batch_of_pending and self._batch_of_pending[0] < batches_delivered:
            self._batch_of_pending.popleft()
            self._delivered += 1
