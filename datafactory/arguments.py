"""Checks on the arguments of readers, datasets and samplers."""

import math
from collections.abc import Sequence
from numbers import Integral


def whole_number(name: str, value: object, at_least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)


def one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def positive_range(name: str, value: Sequence[float], at_most: float = math.inf) -> tuple[float, float]:
    if not (isinstance(value, Sequence) and len(value) == 2 and 0 < value[0] <= value[1] <= at_most):
        raise ValueError(f"{name} must be (low, high) with 0 < low <= high <= {at_most}, not {value!r}")
    return float(value[0]), float(value[1])
