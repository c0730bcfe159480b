"""Where a sample's randomness comes from: the seed on its index, or else a fresh one."""

import hashlib
import operator
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from datafactory.loaders.process import Rank


class Draw(int):
    """An index that also carries the seed of its sample. Any dataset can use it as the plain `int` it is."""

    seed: int

    def __new__(cls, index: int, seed: int) -> "Draw":
        draw = super().__new__(cls, index)
        draw.seed = seed
        return draw

    def __reduce__(self) -> tuple[Any, ...]:
        return Draw, (int(self), self.seed)

    def __sub__(self, other: int) -> int:
        """Keep the seed when `ConcatDataset` shifts the index."""
        shifted = int(self) - other
        return Draw(shifted, self.seed) if isinstance(shifted, int) else shifted


def mix(*parts: int | str) -> int:
    """A 64-bit seed that depends on every part, the same on every machine."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def checked_index(index: SupportsIndex, length: int) -> int:
    """`index` counted from the start, as a list would take it."""
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for a dataset of {length} samples")
    return position % length


class Seeds:
    """Gives each index its seed. A dataset keeps one.

    A plain index takes its seed from torch's generator, which differs between workers and epochs and follows
    `torch.manual_seed`. The rank is mixed in, because ranks often share one manual seed.
    """

    def __init__(self) -> None:
        self._rank = Rank()

    def of(self, index: SupportsIndex) -> int:
        if isinstance(index, Draw):
            return index.seed
        return mix(int(torch.randint(2**62, (), device="cpu")), self._rank.get())


def call_seeded(transform: Callable[[Any], Any], sample: Any, seed: int) -> Any:
    """Run `transform` with torch's, NumPy's and Python's global generators seeded, then put them back."""
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    torch.default_generator.manual_seed(mix(seed, "torch"))
    np.random.seed(mix(seed, "numpy") % 2**32)
    random.seed(mix(seed, "python"))
    try:
        return transform(sample)
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


class _SeedKeepingIndices(list):
    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Draw(found, index.seed) if isinstance(index, Draw) else found


def keep_seeds_through(datasets: Iterable[object]) -> None:
    """Make every `Subset` among or inside `datasets` pass a `Draw`'s seed on, which a list would drop."""
    for dataset in datasets:
        if isinstance(dataset, Subset):
            indices: Sequence[int] = dataset.indices
            dataset.indices = _SeedKeepingIndices(map(int, indices))
            keep_seeds_through([dataset.dataset])
        elif isinstance(dataset, ConcatDataset):
            keep_seeds_through(dataset.datasets)
