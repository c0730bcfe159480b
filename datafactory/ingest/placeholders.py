"""The "photo unavailable" picture that a site gives in place of each one that it has removed."""

from collections import defaultdict
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.lock_file import LockFile
from datafactory.catalog.locked import pinned_entry
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored
from datafactory.engine.build import Build

FEWEST_URLS = 4


def fail_placeholders(build: Build, sources: pa.Table) -> pa.Table:
    """Fail the URLs of a picture that `FEWEST_URLS` or more gave. One path on several hosts counts once."""
    is_download = columns.mask(pc.match_substring_regex(sources["url"], "^https?://", ignore_case=True))
    rows = np.flatnonzero(is_download & is_stored(sources))
    first = columns.first_equal(columns.prefixes(sources["sha256"])[rows])
    suspects = np.bincount(first, minlength=len(rows))[first] >= FEWEST_URLS
    if not suspects.any() or _is_pinned_with_them(build):
        return sources
    rows, first = rows[suspects], first[suspects].tolist()
    paths = defaultdict(set)
    for picture, url in zip(first, sources["source"].take(rows).to_pylist(), strict=True):
        paths[picture].add(urlsplit(url)[2:])
    counts = np.array([len(paths[picture]) for picture in first])
    reasons = [
        f'one of {count:,} URLs that gave the same picture, which is taken for a site\'s "unavailable" placeholder'
        for count in counts[counts >= FEWEST_URLS].tolist()
    ]
    return fail(sources, rows[counts >= FEWEST_URLS], Reason.PLACEHOLDER, reasons)


def _is_pinned_with_them(build: Build) -> bool:
    """Release 0.2.0 stored placeholders, and `--locked` builds what its lock files pin."""
    if not build.locked:
        return False
    with LockFile(build.project) as lock:
        return pinned_entry(lock, build.name).rows is None
