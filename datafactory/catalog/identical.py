"""Sources that are byte for byte the same."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from datafactory.catalog.annotations import annotation_names, row_hashes
from datafactory.catalog.columns import Column, Mask, find_values, first_equal, prefixes, with_columns
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored, skip
from datafactory.catalog.splits import is_training

_COMPARED = ["source", "sha256", "start_seconds", "end_seconds", "given_split", "label", "group"]


def skip_identical(
    sources: pa.Table,
    shares: Mapping[str, float],
    keep_one: bool,
    among: Mask | bool = True,
    known: Column | None = None,
) -> pa.Table:
    """Of identical sources that the user put in different splits, keep those that are held out.

    With `keep_one`, also keep only the first of the others that have the same annotations. Where they are in different
    groups, one whose name is `known` from an earlier version comes first. `among` says which rows to consider.
    """
    rows = np.flatnonzero(is_stored(sources) & among)
    first = first_equal(prefixes(sources["sha256"])[rows])
    rows = rows[np.bincount(first, minlength=len(rows))[first] > 1]
    if not keep_one:
        rows = rows[sources["given_split"].take(rows).is_valid().to_numpy()]
    copies = defaultdict(list)
    compared = sources.select([*_COMPARED, *annotation_names(sources.column_names)]).take(rows)
    compared = with_columns(compared.select(_COMPARED), row=rows, annotations=row_hashes(compared))
    for source in compared.to_pylist():
        copies[source["sha256"], source["start_seconds"], source["end_seconds"]].append(source)
    old = (
        set() if known is None else set(rows[find_values(sources["source"].take(rows), known) >= 0].tolist())
    )
    skipped = []
    for same in copies.values():
        given = [each["given_split"] for each in same if each["given_split"]]
        split = min(given, key=lambda name: is_training(name, shares), default=None)
        allowed = [each for each in same if each["given_split"] in (None, split)]
        if len({each["group"] for each in allowed}) > 1:
            allowed.sort(key=lambda each: each["row"] not in old)
        firsts = {each["annotations"]: each for each in reversed(allowed)}
        for copy in same:
            kept = firsts.get(copy["annotations"], allowed[0])
            if copy["given_split"] not in (None, split):
                skipped.append((copy["row"], kept["source"], f", which is in '{split}'"))
            elif keep_one and copy is not kept:
                differs = kept["label"] not in (None, copy["label"])
                skipped.append(
                    (copy["row"], kept["source"], f", which is labelled '{kept['label']}'" * differs)
                )
    return skip(
        sources,
        [row for row, _, _ in skipped],
        Reason.IDENTICAL,
        [f"byte-identical to {name}{remark}" for _, name, remark in skipped],
        duplicate_of=[name for _, name, _ in skipped],
    )
