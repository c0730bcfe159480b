"""Several datasets as one, in set proportions."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, count
from os import PathLike
from typing import Any

from torch.utils.data import Dataset

from datafactory.arguments import whole_number
from datafactory.loaders.batches import ClipBatch
from datafactory.loaders.draws import Draw, Seeds, checked_index, keep_seeds_through, mix

GOLDEN_SECTION = (math.sqrt(5) - 1) / 2


class MixtureDataset(Dataset[Any]):
    """An epoch of `length` samples, of which each dataset supplies its share of `weights`: see `counts`.

    Weights default to the datasets' lengths, and `length` to their sum. A dataset gives each sample as
    many times as fit in its share. The rest of the share is spread over the dataset and drawn afresh each
    epoch, so no sample is left out for good. Sources are interleaved, so even unshuffled batches are mixed.
    """

    def __init__(
        self, datasets: Sequence[Any], weights: Sequence[float] | None = None, *, length: int | None = None
    ) -> None:
        if not isinstance(datasets, Sequence) or any(isinstance(d, str | PathLike | tuple) for d in datasets):
            raise TypeError("Pass a list of datasets, then their weights: MixtureDataset([a, b], [3, 1])")
        self.datasets = list(datasets)
        self._sizes = [len(dataset) for dataset in self.datasets]
        if not self._sizes or not all(self._sizes):
            raise ValueError(f"A mixture needs datasets that are not empty; their lengths are {self._sizes}")
        weights = [float(weight) for weight in (self._sizes if weights is None else weights)]
        if len(weights) != len(self.datasets):
            raise ValueError(f"There are {len(self.datasets)} datasets but {len(weights)} weights")
        if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
            raise ValueError(f"weights must be finite, not negative, and not all zero: {weights}")
        self._length = sum(self._sizes) if length is None else whole_number("length", length)
        self.counts = _apportion(self._length, weights)
        for source, weight in enumerate(weights):
            if weight and not self.counts[source]:
                raise ValueError(
                    f"Dataset {source}, of weight {weight}, would get none of the {self._length} samples in "
                    "an epoch. Raise its weight or `length`."
                )
        self._first_slots = list(accumulate(self.counts, initial=0))
        strides = count(round(self._length * GOLDEN_SECTION))
        self._stride = next(stride for stride in strides if math.gcd(stride, self._length) == 1)
        self._seeds = Seeds()
        keep_seeds_through(self.datasets)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        source, draw = self._route(index)
        return self.datasets[source][draw]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """One read for each source. Clips from all of them are decoded into one batch."""
        draws: defaultdict[int, dict[int, Draw]] = defaultdict(dict)
        for position, index in enumerate(indices):
            source, draw = self._route(index)
            draws[source][position] = draw
        batch = ClipBatch(len(indices))
        samples: dict[int, Any] = {}
        for source, wanted in draws.items():
            dataset = self.datasets[source]
            if hasattr(dataset, "load_into"):
                loaded = dataset.load_into(batch, list(wanted), list(wanted.values()))
            elif getattr(dataset, "__getitems__", None):
                loaded = dataset.__getitems__(list(wanted.values()))
            else:
                loaded = [dataset[draw] for draw in wanted.values()]
            samples.update(zip(wanted, loaded, strict=True))
        return [samples[position] for position in range(len(indices))]

    def _route(self, index: int) -> tuple[int, Draw]:
        slot = checked_index(index, self._length) * self._stride % self._length
        source = bisect_right(self._first_slots, slot) - 1
        size, seed = self._sizes[source], self._seeds.of(index)
        whole_passes, rest = divmod(self.counts[source], size)
        passes_before, item = divmod(slot - self._first_slots[source], size)
        if passes_before == whole_passes:
            # One of `rest` equal stretches of the dataset, and a random place in it.
            item = (item * size + mix(seed, "item") % size) // rest
        return source, Draw(item, mix(seed, source))


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares that add up to `total`, by the largest remainders."""
    exact = [Fraction(weight) * total / sum(map(Fraction, weights)) for weight in weights]
    counts = [math.floor(share) for share in exact]
    neediest = sorted(range(len(exact)), key=lambda source: counts[source] - exact[source])
    for source in neediest[: total - sum(counts)]:
        counts[source] += 1
    return counts
