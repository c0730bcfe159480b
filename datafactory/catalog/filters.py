"""Holding items' signals against the ranges of a filter."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from datafactory.config.curation import PictureFilter

Columns = Mapping[str, NDArray[np.floating]]


def thresholds(wanted: PictureFilter, columns: Columns) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
    """Each threshold's signal, its wording, and the items that it drops. An unmeasured value passes."""
    for signal, limits in wanted.ranges():
        if limits.min is not None:
            yield signal, f"below {limits.min:g}", columns[signal] < limits.min
        if limits.max is not None:
            yield signal, f"above {limits.max:g}", columns[signal] > limits.max


def reasons_to_drop(wanted: PictureFilter, columns: Columns) -> dict[int, str]:
    """The position of each item to leave out, with the first threshold that it misses."""
    reasons: dict[int, str] = {}
    for signal, wording, dropped in thresholds(wanted, columns):
        for position in np.flatnonzero(dropped).tolist():
            reasons.setdefault(position, f"filtered: {signal} {columns[signal][position]:.3g} is {wording}")
    return dict(sorted(reasons.items()))
