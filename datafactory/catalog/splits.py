"""Dealing whole units (a source, a group of them, a video id) into splits, for every kind of dataset."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_EXHAUSTIVE_CHOICES = 600_000
_MAX_REFINEMENTS = 50

Floats = NDArray[np.float64]
Choice = NDArray[np.intp]


def by_share(shares: Mapping[str, float]) -> list[str]:
    """The names of the splits, largest first. `deal` numbers them in this order."""
    return sorted(shares, key=lambda name: (-shares[name], name))


def training_split(shares: Mapping[str, float]) -> str:
    """The largest split whose name starts with `train`, or else the largest."""
    return min(by_share(shares), key=lambda name: not name.startswith("train"))


def is_training(split: str, shares: Mapping[str, float]) -> bool:
    """Whether models are trained on this split. All others are held out."""
    return split.startswith("train") or split == training_split(shares)


def shuffle_ranks(seed: int, identities: Iterable[str]) -> NDArray[np.uint64]:
    """Numbers that put identities in a seeded random order, whichever others there are."""
    ranks = (hashlib.blake2b(f"{seed}:{each}".encode(), digest_size=12).digest()[:8] for each in identities)
    return np.fromiter(ranks, "S8").view(">u8").astype(np.uint64)


def deal(
    splits: NDArray[np.integer],
    identities: Iterable[str],
    weights: NDArray[np.number],
    strata: NDArray[np.integer],
    stratum_names: Sequence[str],
    shares: Mapping[str, float],
    seed: int,
) -> Choice:
    """A split for each unit, with each stratum's weight as near to `shares` as the free units allow.

    `splits` has -1 for the free units, and `identities` an entry for each of those. Other units keep their
    number, which may lie past those of `by_share`. `strata` are places in `stratum_names`, or -1 for none.
    The result does not depend on the units' order. No split is left empty while a free unit can be spared for it.
    """
    wanted = np.array([shares[name] for name in by_share(shares)]) / sum(shares.values())
    count, result, free = len(wanted), np.maximum(splits, 0).astype(np.intp), np.flatnonzero(splits < 0)
    if count == 1 or not len(free):
        return result
    free = free[np.argsort(shuffle_ranks(seed, identities), kind="stable")]
    strata = np.argsort(np.argsort(shuffle_ranks(seed, [*stratum_names, ""]))).astype(np.int32)[strata]
    fixed = (splits >= 0) & (splits < count)
    held = np.zeros((len(stratum_names) + 1, count))
    np.add.at(held, (strata[fixed], splits[fixed]), weights[fixed])
    sizes = np.bincount(strata[free], minlength=len(held))
    members = np.split(free[np.argsort(strata[free], kind="stable")], np.cumsum(sizes)[:-1])
    dealt = np.flatnonzero(sizes)
    alone = len(dealt) == 1 and (strata[fixed] == dealt[0]).all()
    owed = np.zeros(count)  # Rounding is carried from one stratum to the next, so small ones add up.
    for stratum in dealt.tolist():
        own = weights[members[stratum]].astype(float)
        targets = wanted * (held[stratum].sum() + own.sum()) - held[stratum] + owed
        if len(own) < 20 and count ** len(own) * len(dealt) <= _EXHAUSTIVE_CHOICES:
            choice = _best(own, targets, must_fill=(held[stratum] == 0) & alone)
        else:
            choice = _refine(_cut(own, targets), own, targets)
        owed = np.clip(targets - np.bincount(choice, own, count), -own.max(), own.max())
        result[members[stratum]] = choice
    for empty in np.flatnonzero(np.bincount(result, minlength=count)[:count] == 0):
        if len(spare := free[np.bincount(result)[result[free]] > 1]):
            result[spare[np.argmin(weights[spare])]] = empty
    return result


def _best(weights: Floats, targets: Floats, must_fill: NDArray[np.bool_]) -> Choice:
    """Try every choice. The first of the equally good ones wins, so the seed settles ties."""
    count = len(targets)
    loads = np.zeros((1, count))
    for weight in weights:
        loads = (loads[:, None] + weight * np.eye(count)).reshape(-1, count)
    error = ((loads - targets) ** 2).sum(axis=1).round(6)
    empty = (loads[:, must_fill] == 0).sum(axis=1)
    best = np.argmin(np.where(empty == empty.min(), error, np.inf))
    return np.array(np.unravel_index(best, (count,) * len(weights)))


def _cut(weights: Floats, targets: Floats) -> Choice:
    """Cut the shuffled units into one stretch for each split."""
    room = np.maximum(targets, 0) + 1e-9
    ends = np.cumsum(room)[:-1] * weights.sum() / room.sum()
    return np.searchsorted(ends, np.cumsum(weights) - weights / 2)


def _refine(choice: Choice, weights: Floats, targets: Floats) -> Choice:
    """Move or swap units between two splits for as long as that brings them nearer their targets."""
    for _ in range(_MAX_REFINEMENTS):
        excess = np.bincount(choice, weights, len(targets)) - targets
        pairs = [(over, under) for over in range(len(targets)) for under in range(len(targets))]
        if not any(
            _trade(choice, weights, over, under, excess[over] - excess[under]) for over, under in pairs
        ):
            break
    return choice


def _trade(choice: Choice, weights: Floats, over: int, under: int, gap: float) -> bool:
    """Shift the weight nearest half of `gap` from `over` to `under`, if any trade narrows the gap."""
    give, take = np.flatnonzero(choice == over), np.flatnonzero(choice == under)
    if gap <= 0 or not len(give):
        return False
    take = take[np.argsort(weights[take], kind="stable")]
    returned = np.concatenate([[0], weights[take]])  # Position 0 is a move with nothing in return.
    above = np.searchsorted(returned, weights[give] - gap / 2)
    options = np.clip([above - 1, above], 0, len(take))
    miss = np.abs(weights[give] - returned[options] - gap / 2)
    side, position = np.unravel_index(np.argmin(miss), miss.shape)
    if miss[side, position] >= gap / 2 - 1e-6:
        return False
    choice[give[position]] = under
    if options[side, position]:
        choice[take[options[side, position] - 1]] = over
    return True
