"""Batches that are filled in place, so that the default collate function has nothing to copy.

`__getitems__` makes a `new_batch`, decodes into it, and returns ordinary samples that hold its rows. When
torch's default collate function meets exactly those rows in order, it returns the batch itself. Any other
list of tensors is stacked as usual.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from datafactory.loaders.shared_memory import shared_storage

_MARK = "_is_datafactory_batch"


def new_batch(
    shape: Sequence[int], dtype: torch.dtype = torch.uint8, *, channels_last: bool = False
) -> torch.Tensor:
    """An unfilled tensor, in shared memory when this is a DataLoader worker.

    With `channels_last`, `shape` ends in (C, H, W) and memory is laid out (H, W, C), as decoders write it.
    """
    if channels_last:
        *leading, channels, height, width = shape
        layout = torch.empty((*leading, height, width, channels), device="meta").movedim(-1, -3)
    else:
        layout = torch.empty(tuple(shape), device="meta")
    size_bytes = math.prod(shape) * dtype.itemsize
    if size_bytes and get_worker_info() is not None:
        storage = shared_storage(size_bytes)
    else:
        storage = torch.UntypedStorage(size_bytes, device="cpu")
    batch = torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, layout.shape, layout.stride())
    setattr(batch, _MARK, True)
    return batch


class ClipBatch:
    """Memory for `count` clips, which several datasets may fill. The first clip decides the batch's shape."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._batch: torch.Tensor | None = None

    def row(self, position: int, shape: tuple[int, ...]) -> torch.Tensor:
        if self._batch is None:
            self._batch = new_batch((self._count, *shape), channels_last=True)
        return self._batch[position] if self._batch.shape[1:] == shape else lone_clip(shape)


def lone_clip(shape: tuple[int, ...]) -> torch.Tensor:
    """An unfilled channels-last clip in ordinary memory."""
    return torch.empty(shape, dtype=torch.uint8, device="cpu", memory_format=torch.channels_last)


def _whole_batch(rows: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """The batch of which `rows` are all the rows, in order."""
    batch = rows[0]._base
    if batch is None or not hasattr(batch, _MARK) or len(batch) != len(rows):
        return None
    shape, (step, *strides) = batch.shape[1:], batch.stride()
    for position, row in enumerate(rows):
        if getattr(row, "_base", None) is not batch or row.storage_offset() != position * step:
            return None
        if row.shape != shape or list(row.stride()) != strides:
            return None
    return batch


_stack = default_collate_fn_map[torch.Tensor]


def _collate_tensors(rows: Sequence[torch.Tensor], **options: Any) -> torch.Tensor:
    batch = _whole_batch(rows)
    if batch is not None:
        return batch
    if hasattr(rows[0]._base, _MARK) and len(shapes := {tuple(row.shape) for row in rows}) > 1:
        raise ValueError(
            f"Samples of shapes {sorted(shapes)} cannot share a batch. Give ClipDataset a `size`, such as "
            "size=224, and the datasets of a mixture the same `num_frames`; or pass your own collate_fn."
        )
    return _stack(rows, **options)


# The extension point that `default_collate` documents.
default_collate_fn_map[torch.Tensor] = _collate_tensors
