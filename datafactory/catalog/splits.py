"""Splits by whole units (a source, a group of them, a video id), for every kind of dataset."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

_EXHAUSTIVE_CHOICES = 600_000
_MAX_REFINEMENTS = 50

Floats = NDArray[np.float64]
Choice = NDArray[np.intp]


class Unit(msgspec.Struct, gc=False):
    """What must stay together. A unit that has a `split` keeps it."""

    identity: str
    weight: float = 1
    stratum: str | None = None
    split: str | None = None


def is_training(split: str | None) -> bool:
    return split is not None and split.startswith("train")


def assign_splits(units: Sequence[Unit], shares: Mapping[str, float], seed: int) -> list[str]:
    """A split for each unit, with each stratum's weight as near to `shares` as the free units allow.

    The result depends on the units' identities and not on their order. No split is left empty while a
    free unit can be spared for it.
    """
    names = sorted(shares, key=lambda name: (-shares[name], name))
    wanted = np.array([shares[name] for name in names]) / sum(shares.values())
    result = [unit.split or names[0] for unit in units]
    free = [number for number, unit in enumerate(units) if unit.split is None]
    if len(names) == 1 or not free:
        return result

    free.sort(key=lambda number: _rank(seed, units[number].identity))
    strata: dict[str | None, list[int]] = defaultdict(list)
    for number in free:
        strata[units[number].stratum].append(number)
    held: dict[str | None, Floats] = defaultdict(lambda: np.zeros(len(names)))
    for unit in units:
        if unit.split and unit.split in shares:
            held[unit.stratum][names.index(unit.split)] += unit.weight

    owed = np.zeros(len(names))  # Rounding is carried from one stratum to the next, so small ones add up.
    for stratum in sorted(strata, key=lambda stratum: _rank(seed, stratum or "")):
        weights = np.array([units[number].weight for number in strata[stratum]], dtype=float)
        targets = wanted * (held[stratum].sum() + weights.sum()) - held[stratum] + owed
        must_fill = held[stratum] == 0 if len(held) == len(strata) == 1 else np.zeros(len(names), bool)
        if len(weights) < 20 and len(names) ** len(weights) * len(strata) <= _EXHAUSTIVE_CHOICES:
            choice = _best(weights, targets, must_fill)
        else:
            choice = _refine(_cut(weights, targets), weights, targets)
        owed = np.clip(targets - np.bincount(choice, weights, len(names)), -weights.max(), weights.max())
        for number, chosen in zip(strata[stratum], choice.tolist(), strict=True):
            result[number] = names[chosen]

    sizes = Counter(result)
    for empty in (name for name in names if not sizes[name]):
        spare = [number for number in free if sizes[result[number]] > 1]
        if spare:
            lightest = min(spare, key=lambda number: units[number].weight)
            sizes[result[lightest]] -= 1
            result[lightest] = empty
    return result


def _rank(seed: int, identity: str) -> bytes:
    return hashlib.blake2b(f"{seed}:{identity}".encode(), digest_size=12).digest()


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
