"""How the default collate function batches a sample's small values.

torch sends every tensor through a shared memory file of its own, which costs more than reading a hundred small
images. For a few hundred numbers, a copy in the message is far quicker. They arrive as an ordinary tensor.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from datafactory.loaders.private_torch import collate_functions


class UnstackedList(list[Any]):
    """A list whose length differs between samples, such as a video's captions. A batch is a list of these."""


class UnstackedDict(dict[str, Any]):
    """A dict whose values may be missing. A batch is a list of these."""


class _Int(int):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _Float(float):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


class _SentByValue(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """What is computed from it is a plain tensor."""
        return torch.Tensor.__torch_function__(func, (torch.Tensor,), args, kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return torch.from_numpy, (self.numpy(),)


def by_value(numbers: np.ndarray) -> list[Any]:
    """The numbers as ints or floats that the default collate function recognises in a worker."""
    if get_worker_info() is None or numbers.dtype == bool:
        return numbers.tolist()
    return list(map(_Float if numbers.dtype.kind == "f" else _Int, numbers.tolist()))


def _collate_numbers(numbers: Sequence[float], **_: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(numbers)).as_subclass(_SentByValue)


def _collate_as_list(values: Sequence[Any], **_: Any) -> list[Any]:
    return list(values)


collate_functions[_Int] = collate_functions[_Float] = _collate_numbers
collate_functions[UnstackedList] = collate_functions[UnstackedDict] = _collate_as_list
