"""Labels that leave a DataLoader worker by value.

torch sends every tensor through a shared memory file of its own, which costs more than reading a hundred small
images. For a few hundred labels, a copy in the message is far quicker. They arrive as an ordinary tensor.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from datafactory.loaders.private_torch import collate_functions


class _Label(int):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _SentByValue(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """What is computed from it is a plain tensor."""
        return torch.Tensor.__torch_function__(func, (torch.Tensor,), args, kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return torch.from_numpy, (self.numpy(),)


def batch_labels(labels: Iterable[int]) -> list[int]:
    """The labels as ints that the default collate function recognises."""
    return list(labels if get_worker_info() is None else map(_Label, labels))


def _collate(labels: Sequence[int], **_: Any) -> torch.Tensor:
    return torch.from_numpy(np.fromiter(labels, np.int64)).as_subclass(_SentByValue)


collate_functions[_Label] = _collate
