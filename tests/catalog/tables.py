"""Small catalogs, made by hand."""

import hashlib

import numpy as np
import pyarrow as pa

from datafactory.catalog.curate import curate
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.sources import conform
from datafactory.config.images import ImagesConfig

HALVES = {"train": 0.5, "val": 0.5}


def sources_of(*rows):
    """Each row is a name, or a dict with `source`. Its content is its `content`, or else its name."""
    rows = [{"source": row} if isinstance(row, str) else dict(row) for row in rows]
    for row in rows:
        row |= {"sha256": hashlib.sha256(row.pop("content", row["source"]).encode()).digest()}
    names = {name for row in rows for name in row}
    table = pa.table({name: [row.get(name) for row in rows] for name in names})
    for name, default in (("status", "stored"), ("bytes", 1)):
        table = table if name in names else table.append_column(name, pa.repeat(default, len(rows)))
    return conform(table)


def config_of(**settings):
    return ImagesConfig(**{"sources": ["in"], "splits": HALVES} | settings)


def curated(sources, ledger=None, links=(), hashes=None, brightness=None, **settings):
    """With one item for each source. `hashes` has a number, or a list of them, for each."""
    items = pa.table(
        {"source_row": np.arange(len(sources)), "brightness": brightness or [0.5] * len(sources)}
    )
    hashes = hashes and pa.array([np.array(each, np.uint64).tobytes() for each in hashes])
    return curate(
        sources, items, config_of(**settings), ledger or Ledger(), np.array(links, int).reshape(-1, 2), hashes
    )


def splits_of(result):
    return dict(zip(*result.sources.select(["source", "split"]).to_pydict().values(), strict=True))


def ledger_of(hashes=None, **splits):
    """Pins each named source, whose group is its name in capitals."""
    rows = [{"source": name, "group": name.upper(), "given_split": split} for name, split in splits.items()]
    return curated(sources_of(*rows), hashes=hashes).ledger()
