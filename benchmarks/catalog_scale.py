"""Ten million listed rows through the catalog's own steps: joins, filters, splits, the ledger and the lock file.

The rows are made up, since no file is read in these steps. Each run is a process of its own, which starts from the
stored tables of the decoding step, as a build does.
"""

import argparse
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import harness
from datafactory.catalog import columns
from datafactory.catalog.identical import skip_identical
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.lock_file import Entry, LockFile
from datafactory.catalog.locked import public_settings, require_same
from datafactory.catalog.sources import SHA256, conform
from datafactory.config import load_project
from datafactory.engine.records import Record
from datafactory.engine.steps import Output
from datafactory.kinds.common.splitting import curating_step

FOLDER = harness.WORK / "catalog"
CONFIG = "datasets: {big: {kind: images, sources: [img], filter: {drop: [dark]}}}"
CLASSES = 1000


def decoded(count: int, first: int) -> None:
    """Rows `first` to `first + count`. One in 1,000 has the content of the one before, and 2% are dark."""
    rng, numbers = np.random.default_rng(0), np.arange(first, first + count)
    content = rng.integers(1, 2**63, (first + count, 4))[first:]
    content[1::1000] = content[::1000]
    labels = pc.binary_join_element_wise("class", pa.array(numbers % CLASSES).cast(pa.string()), "")
    sources = {
        "source": pc.binary_join_element_wise(
            "img/", labels, "/", pa.array(numbers).cast(pa.string()), ".jpg", ""
        ),
        "bytes": np.full(count, 50_000),
        "sha256": pa.Array.from_buffers(SHA256, count, [None, pa.py_buffer(content)]),
        "status": pa.repeat("stored", count),
        "label": labels,
    }
    items = {
        "source_row": np.arange(count, dtype=np.int32),
        "brightness": np.where(numbers % 50 == 7, np.float32(0), 0.5),
    }
    tables = {
        "sources": conform(pa.table(sources)),
        "items": pa.table(items),
        "hashes": pa.table({"hash": content[:, 1].copy()}),
    }
    Record.write(FOLDER / "decoded", FOLDER / "draft", "", Output(tables, {"noun": "images"}), [])


def split(locked: bool) -> None:
    """The step `splits`, with one in 1,000 rows a near-duplicate of another."""
    project, record = load_project(FOLDER), Record.read(FOLDER / "decoded")
    config = project.datasets["big"]
    skip_identical(record["sources"], config.splits, keep_one=True)

    def links(*_):
        rows = np.arange(500, len(record["items"]) - 1, 1000)
        return np.column_stack([rows, rows + 1])

    def hashes(_):
        data = record["hashes"]["hash"].to_numpy()
        return columns.from_offsets(8 * np.arange(len(data) + 1), data, pa.binary())

    step = curating_step(
        config, "decoded", links, hashes, ["brightness"], lambda _, rows: {"samples": len(rows)}
    )
    output = step.function(SimpleNamespace(project=project, name="big", config=config, locked=locked), record)
    Record.write(FOLDER / "splits", FOLDER / "draft", "", output, [])


def pin() -> None:
    project, record = load_project(FOLDER), Record.read(FOLDER / "splits")
    config, facts = project.datasets["big"], record.facts
    (project.root / "big").mkdir(parents=True, exist_ok=True)
    Ledger(record["ledger"], facts["classes"]).write(project.root / "big", config)
    entry = Entry(
        record.fingerprint, public_settings(config), facts["classes"], facts["rows"], {}, facts["ledger"]
    )
    with LockFile(project) as lock:
        lock.write("big", entry, record["sources"], Ledger(record["ledger"]), project.datasets)


def compare() -> None:
    record = Record.read(FOLDER / "splits")
    require_same(load_project(FOLDER), "big", record["sources"], {}, record.facts["rows"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    count = parser.parse_args().rows
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    (FOLDER / "datafactory.yaml").write_text(CONFIG)
    for title, call in [
        (None, f"decoded({count}, 0)"),
        ("first splits", "split(False)"),
        ("writing the ledger and the lock file", "pin()"),
        ("splits from the lock file", "split(True)"),
        ("comparing with the lock file", "compare()"),
        (None, f"decoded({count}, {count // 1000})"),
        ("splits after replacing 0.1%", "split(False)"),
    ]:
        run = harness.run([sys.executable, "-c", f"from benchmarks.catalog_scale import *; {call}"])
        if title:
            harness.report(f"{count:,} rows: {title}", run.seconds, "s")
            harness.report(f"{count:,} rows: {title}", run.parent_mb, "MB", at_most=4000)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
