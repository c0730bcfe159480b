"""Going through a Parquet file without holding all its rows as Python objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

ROWS_AT_ONCE = 8192


def parquet_rows(path: Path, columns: list[str]) -> Iterator[tuple[Any, ...]]:
    """The values of those columns, a row at a time."""
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
            yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)
