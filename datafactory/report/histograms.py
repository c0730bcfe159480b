"""A measure's values, counted into bins."""

from itertools import pairwise

import numpy as np

from datafactory.report.description import Histogram, text

_BINS = 30
_LONG_TAIL = 3
"""When the range is this many times that of the lower 98%, the last bin takes the rest."""


def histogram(name: str, meaning: str, stored: np.ndarray, dropped: np.ndarray) -> Histogram | None:
    """None when no stored item has a value."""
    stored, dropped = stored[np.isfinite(stored)], dropped[np.isfinite(dropped)]
    if not len(stored):
        return None
    values = np.concatenate([stored, dropped])
    low, high, most = float(values.min()), float(values.max()), float(np.quantile(values, 0.98))
    top = most if low < most and high - low > _LONG_TAIL * (most - low) else high
    if np.array_equal(values, values.round()):
        width = int(top - low) // _BINS + 1
        starts = range(int(low), int(top) + 1, width)
        edges = np.array([*starts, starts[-1] + width], np.float64)
        bins = [text(start) + (f" to {text(start + width - 1)}" if width > 1 else "") for start in starts]
        top = min(high, edges[-1] - 1)
    else:
        edges = np.linspace(low, top, _BINS + 1 if top > low else 2)
        bins = [f"{text(start)} to {text(end)}" for start, end in pairwise(edges.tolist())]
    if top < high:
        bins[-1] = f"{text(float(edges[-2]))} and more"

    def count(some: np.ndarray) -> list[int]:
        return np.bincount(np.searchsorted(edges[1:-1], some, "right"), minlength=len(bins)).tolist()

    ends = (text(low), text(float(top)) + ("+" if top < high else ""))
    figures = np.quantile(stored, [0, 0.5, 1]).tolist()
    return Histogram(name, meaning, bins, ends, count(stored), count(dropped), *figures)
