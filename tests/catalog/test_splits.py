import random
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datafactory.catalog.classes import number_classes
from datafactory.catalog.groups import connected
from datafactory.catalog.splits import by_share, deal

SHARES = st.sampled_from(
    [{"train": 0.9, "val": 0.1}, {"a": 0.5, "b": 0.5}, {"train": 0.6, "val": 0.25, "test": 0.15}]
)


@dataclass
class Unit:
    identity: str
    weight: float = 1
    stratum: str | None = None
    split: str | None = None


def assign_splits(units, shares, seed):
    names, strata = by_share(shares), sorted({unit.stratum for unit in units} - {None})
    chosen = deal(
        np.array([names.index(unit.split) if unit.split else -1 for unit in units]),
        [unit.identity for unit in units if not unit.split],
        np.array([unit.weight for unit in units]),
        np.array([strata.index(unit.stratum) if unit.stratum else -1 for unit in units]),
        strata,
        shares,
        seed,
    )
    return [names[number] for number in chosen]


def units_of(weights):
    return [Unit(f"source {number}", weight) for number, weight in enumerate(weights)]


def error(weights, splits, shares):
    loads = Counter()
    for weight, split in zip(weights, splits, strict=True):
        loads[split] += weight
    return sum((loads[name] - share * sum(weights)) ** 2 for name, share in shares.items())


@given(st.lists(st.integers(1, 500), min_size=3, max_size=7), SHARES, st.integers(0, 9))
def test_no_other_choice_without_an_empty_split_is_nearer_the_shares(weights, shares, seed):
    chosen = assign_splits(units_of(weights), shares, seed)
    others = (each for each in product(shares, repeat=len(weights)) if set(each) == set(shares))
    assert set(chosen) == set(shares)
    assert error(weights, chosen, shares) <= min(error(weights, each, shares) for each in others) + 1e-5


@given(st.lists(st.integers(1, 500), min_size=1, max_size=60), SHARES, st.randoms(use_true_random=False))
def test_the_order_of_the_sources_does_not_matter(weights, shares, shuffler):
    units = units_of(weights)
    before = dict(zip((unit.identity for unit in units), assign_splits(units, shares, 0), strict=True))
    shuffler.shuffle(units)
    assert assign_splits(units, shares, 0) == [before[unit.identity] for unit in units]


@given(st.lists(st.integers(1, 500), min_size=2, max_size=60), SHARES, st.integers(1, 59))
def test_sources_that_have_a_split_keep_it(weights, shares, count):
    units = units_of(weights)
    first = assign_splits(units[:count], shares, 0)
    for unit, split in zip(units, first, strict=False):
        unit.split = split
    assert assign_splits(units, shares, 0)[: len(first)] == first


def test_many_uneven_sources_meet_the_shares_almost_exactly():
    generator = random.Random(0)
    weights = [int(generator.lognormvariate(6, 1)) + 1 for _ in range(200)]
    shares = {"train": 0.8, "val": 0.1, "test": 0.1}
    assert error(weights, assign_splits(units_of(weights), shares, 0), shares) ** 0.5 < 1e-4 * sum(weights)


def test_sources_added_one_at_a_time_keep_to_the_shares():
    units = []
    for number in range(100):
        units.append(Unit(str(number)))
        units[-1].split = assign_splits(units, {"train": 0.8, "val": 0.2}, 0)[-1]
    assert Counter(unit.split for unit in units) == {"train": 80, "val": 20}


def test_each_class_and_the_whole_meet_the_shares():
    sizes = {"large": 1000, "medium": 50, **{f"tiny {number}": 3 for number in range(100)}}
    units = [Unit(f"{name}/{number}", 1, name) for name, size in sizes.items() for number in range(size)]
    chosen = assign_splits(units, {"train": 0.9, "val": 0.1}, 0)
    held_out = Counter(unit.stratum for unit, split in zip(units, chosen, strict=True) if split == "val")
    assert all(abs(held_out[name] - size / 10) <= 1 for name, size in sizes.items())
    assert held_out.total() == 135


def test_the_seed_changes_who_is_held_out():
    units, shares = units_of([1] * 40), {"train": 0.5, "val": 0.5}
    assert assign_splits(units, shares, 0) != assign_splits(units, shares, 1)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=14))
def test_rows_are_grouped_through_the_links_of_others(pairs):
    groups = [{row} for row in range(12)]
    for one, other in pairs:
        for row in (joined := groups[one] | groups[other]):
            groups[row] = joined
    assert connected(12, np.array(pairs, int).reshape(-1, 2)).tolist() == list(map(min, groups))


def test_classes_keep_their_numbers_and_numeric_labels_are_their_own():
    assert number_classes(["dog", "cat"]) == ["cat", "dog"]
    assert number_classes(["ant", "dog"], ["cat", "dog"]) == ["cat", "dog", "ant"]
    assert number_classes(["10", "2"]).index("10") == 10
    assert number_classes(["10", "02"]) == ["02", "10"]
