"""Holding items' signals against the ranges of a filter."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from datafactory.catalog import columns
from datafactory.catalog.columns import Mask
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import skip
from datafactory.config.curation import PictureFilter


def thresholds(wanted: PictureFilter, items: pa.Table) -> Iterator[tuple[str, str, Mask]]:
    """Each threshold's signal, its wording, and the items that it drops. An unmeasured value passes."""
    for signal, limits in wanted.ranges():
        if limits.min is not None:
            yield signal, f"below {limits.min:g}", items[signal].to_numpy() < limits.min
        if limits.max is not None:
            yield signal, f"above {limits.max:g}", items[signal].to_numpy() > limits.max


def filter_items(wanted: PictureFilter, items: pa.Table) -> pa.Table:
    """The items to leave out, in order: each one's `item_row`, and the first threshold that it misses."""
    schema = pa.schema({"item_row": pa.int64(), "reason": pa.string(), "signal": pa.string()})
    parts, passing = [schema.empty_table()], np.ones(len(items), bool)
    for signal, wording, dropped in thresholds(wanted, items):
        rows = np.flatnonzero(dropped & passing)
        passing[rows] = False
        reasons = (f"filtered: {signal} {value:.3g} is {wording}" for value in items[signal].to_numpy()[rows])
        parts.append(
            pa.table([rows, pa.array(reasons, pa.string()), pa.repeat(signal, len(rows))], schema=schema)
        )
    return pa.concat_tables(parts).sort_by("item_row")


def account_for(filtered: pa.Table, items: pa.Table, sources: pa.Table, noun: str) -> pa.Table:
    """Sources say what the filter dropped of them, and are skipped if nothing is left."""
    if not len(filtered):
        return sources
    owners = items["source_row"].to_numpy()
    rows, firsts, counts = np.unique(
        owners[filtered["item_row"].to_numpy()], return_index=True, return_counts=True
    )
    totals = np.bincount(owners)[rows]
    reasons, remarks = filtered["reason"].take(firsts), sources["reason"].take(rows)
    worded = np.flatnonzero((totals > 1) | columns.mask(remarks.is_valid()))
    summaries = [
        "; ".join(
            filter(None, [remark, f"{count} of {total} {noun} left out, the first " * (total > 1) + reason])
        )
        for remark, count, total, reason in zip(
            remarks.take(worded).to_pylist(),
            counts[worded].tolist(),
            totals[worded].tolist(),
            reasons.take(worded).to_pylist(),
            strict=True,
        )
    ]
    reasons = columns.update(pa.table({"reason": reasons}), worded, reason=summaries)["reason"]
    codes = sources["reason_code"].take(rows).fill_null(Reason.FILTERED)
    sources = columns.update(sources, rows, reason=reasons, reason_code=codes)
    return skip(sources, rows[counts == totals], Reason.FILTERED, reasons.filter(counts == totals))
