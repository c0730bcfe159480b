"""Whether published files, and the sources they came from, still hold the same bytes."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

from datafactory.pipeline.checks import AuditFailed, run_check, some
from datafactory.store.files import sha256_of, walk_files
from datafactory.store.inventory import damaged_files
from datafactory.store.layout import SOURCES, Layout
from datafactory.store.receipt import Check


def files_intact(folder: Path, deep: bool) -> Check:
    damaged = list(damaged_files(folder, deep))
    if not damaged:
        return Check("files_intact", True, f"every file has its recorded {'hash' if deep else 'size'}")
    for name, _ in damaged:
        with suppress(OSError):
            os.utime(folder / name)  # A new time makes the next build hash it too, and so replace it.
    problems = some([f"{name} {problem}" for name, problem in damaged])
    return Check("files_intact", False, f"{problems}. `datafactory build` repairs this from the sources.")


def sources_intact(folder: Path, base: Path) -> Check:
    return run_check("sources_intact", lambda: _hash_sources(folder, base))


def _hash_sources(folder: Path, base: Path) -> str:
    downloads, by_size = Layout(folder.parent).downloads, defaultdict(list)
    for name, stat in walk_files(downloads) if downloads.exists() else ():
        by_size[stat.st_size].append(downloads / name)
    columns = pq.ParquetFile(folder / SOURCES).read(["source", "url", "bytes", "sha256"]).to_pydict()
    hashed = [row for row in dict.fromkeys(zip(*columns.values(), strict=True)) if row[3]]
    problems = []
    for name, url, size, sha256 in hashed:
        copies = by_size[size] if url else [path for path in [base / name] if path.exists()]
        if not any(sha256_of(path) == sha256 for path in copies):
            problems.append(f"{name} has {'changed' if copies else 'vanished'}")
    if problems:
        raise AuditFailed(some(problems, 20))
    return f"{len(hashed):,} sources have their recorded hash"
