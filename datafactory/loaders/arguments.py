"""Checks on the arguments of datasets and samplers."""

from numbers import Integral


def whole_number(name: str, value: object, at_least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)
