"""The first stage of alignment, for one modality of one video. It knows nothing of labelled segments."""

import math
from dataclasses import dataclass

import numpy as np

from datafactory.errors import BadInput
from datafactory.formats.csd.entries import Entry, is_text
from datafactory.kinds.sequences.collapse import Reducer, collapse_numbers, collapse_text
from datafactory.kinds.sequences.overlap import overlaps

NON_FINITE_POLICIES = ("skip", "propagate", "zero", "fail")


@dataclass(frozen=True)
class Rule:
    """How one modality is aligned. With no reducers it keeps its own rows."""

    reducers: tuple[Reducer, ...] = ()
    non_finite: str = "skip"
    tolerance_seconds: float | None = None
    whole_rows: bool = False
    """Whether `skip` masks a row for one bad value, as labels need: 0 in its place would be a wrong label."""


@dataclass(frozen=True)
class Facts:
    """What a track was made from. `shape` is one source row's; `widths` has a number for each reducer.

    Of the track's own `length` rows, `covered` have data.
    """

    rows: int
    non_finite: int
    shape: tuple[int, ...]
    text: bool
    dtype: str
    widths: tuple[int, ...]
    length: int
    covered: int


@dataclass(frozen=True)
class Track:
    """Flat `features` (n, width), with n the pivot's rows when collapsed, and otherwise the source's."""

    intervals: np.ndarray
    features: np.ndarray
    mask: np.ndarray
    facts: Facts


def make_track(entry: Entry, steps: np.ndarray, rule: Rule) -> Track:
    """Apply the non-finite policy, then collapse onto `steps`, the pivot's intervals, if the rule says so."""
    source, text = entry.features, is_text(entry.features)
    width = math.prod(source.shape[1:])
    features = source.reshape(len(source), width)
    mask = np.ones(len(source), bool) if entry.mask is None else entry.mask
    non_finite, spoilt = 0, None
    if features.dtype.kind == "f" and not (finite := np.isfinite(features)).all():
        non_finite = finite.size - int(np.count_nonzero(finite))
        if rule.non_finite == "fail":
            row, column = np.argwhere(~finite)[0]
            raise BadInput(
                f"row {row} has {features[row, column]} in column {column}. "
                "Set non_finite to skip, zero or propagate to accept such values."
            )
        if rule.non_finite == "skip":
            spoilt = ~finite.all(axis=1)
            mask = mask & (~spoilt if rule.whole_rows else finite.any(axis=1))
        if rule.non_finite == "zero" or (rule.non_finite == "skip" and not rule.reducers):
            features = np.where(finite, features, 0)

    intervals, widths = entry.intervals, [width]
    if rule.reducers:
        pairs = overlaps(steps, intervals, rule.tolerance_seconds)
        pairs = pairs.where(mask[pairs.rows])
        mask = covered = pairs.counts > 0
        if not len(source):
            features = np.zeros((len(steps), 0), source.dtype)
        elif text:
            features = collapse_text(features, pairs, rule.reducers)
        else:
            parts, mask = collapse_numbers(features.reshape(source.shape), pairs, rule.reducers, spoilt)
            features = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
            widths = [part.shape[1] for part in parts]
        intervals = steps.astype(pairs.starts.dtype)
        firsts = pairs.offsets[:-1][covered]
        intervals[covered, 0] = pairs.starts[firsts]
        intervals[covered, 1] = np.maximum.reduceat(pairs.ends, firsts)

    dtype = "S" if text else features.dtype.name
    counts = len(mask), int(np.count_nonzero(mask))
    facts = Facts(len(source), non_finite, source.shape[1:], text, dtype, tuple(widths), *counts)
    return Track(intervals, features, mask, facts)
