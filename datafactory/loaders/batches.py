"""Batches that are filled in place, so that the default collate function has nothing to copy.

`__getitems__` makes a `new_batch`, decodes into it, and returns ordinary samples that hold its rows. When
torch's default collate function meets exactly those rows in order, it returns the batch itself. Any other
list of tensors is stacked as usual.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils.data import get_worker_info

from datafactory.loaders.private_torch import base_of, collate_functions
from datafactory.loaders.shared_memory import Memory, shared_memory

_MARK = "_is_datafactory_batch"


def new_batch(shape: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """An unfilled uint8 batch, shared in a DataLoader worker, and a view through which it fills sooner."""
    layout = torch.empty(tuple(shape), dtype=torch.uint8, device="meta")
    batch, target = (_batch_over(storage, layout) for storage in _memory(layout.numel()))
    return batch, target


class ClipMemory(NamedTuple):
    """A (T, 3, H, W) clip, laid out channels-last as decoders write it. Filling `target` fills `frames`."""

    frames: torch.Tensor
    target: torch.Tensor


class ClipBatch:
    """Memory for `count` clips, which several datasets may fill. The first clip decides the batch's shape."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._batches: list[torch.Tensor] = []

    def row(self, position: int, shape: tuple[int, ...]) -> ClipMemory:
        if not self._batches:
            length, channels, height, width = shape
            layout = torch.empty(
                self._count, length, height, width, channels, dtype=torch.uint8, device="meta"
            )
            self._batches = [
                _batch_over(storage, layout.movedim(-1, 2)) for storage in _memory(layout.numel())
            ]
        frames, target = (batch[position] for batch in self._batches)
        return ClipMemory(frames, target) if frames.shape == shape else lone_clip(shape)


def lone_clip(shape: tuple[int, ...]) -> ClipMemory:
    frames = torch.empty(shape, dtype=torch.uint8, device="cpu", memory_format=torch.channels_last)
    return ClipMemory(frames, frames)


def _memory(size_bytes: int) -> Memory:
    if size_bytes and get_worker_info() is not None:
        return shared_memory(size_bytes)
    storage = torch.UntypedStorage(size_bytes, device="cpu")
    return Memory(storage, storage)


def _batch_over(storage: torch.UntypedStorage, layout: torch.Tensor) -> torch.Tensor:
    batch = torch.empty(0, dtype=layout.dtype, device="cpu").set_(storage, 0, layout.shape, layout.stride())
    setattr(batch, _MARK, True)
    return batch


def _whole_batch(rows: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """The batch of which `rows` are all the rows, in order."""
    batch = base_of(rows[0])
    if batch is None or not hasattr(batch, _MARK) or len(batch) != len(rows):
        return None
    shape, (step, *strides) = batch.shape[1:], batch.stride()
    for position, row in enumerate(rows):
        if base_of(row) is not batch or row.storage_offset() != position * step:
            return None
        if row.shape != shape or list(row.stride()) != strides:
            return None
    return batch


def _collate_tensors(
    stack: Callable[..., torch.Tensor], rows: Sequence[torch.Tensor], **options: Any
) -> torch.Tensor:
    batch = _whole_batch(rows)
    if batch is not None:
        return batch
    if hasattr(base_of(rows[0]), _MARK) and len(shapes := {tuple(row.shape) for row in rows}) > 1:
        raise ValueError(
            f"Samples of shapes {sorted(shapes)} cannot share a batch. Give ClipDataset a `size`, such as "
            "size=224, and the datasets of a mixture the same `num_frames`; or pass your own collate_fn."
        )
    return stack(rows, **options)


if torch.Tensor in collate_functions:
    collate_functions[torch.Tensor] = partial(_collate_tensors, collate_functions[torch.Tensor])
