"""How long it takes to read a table of 3 million rows and join it with its files. The target is under 20 s.

    python -m benchmarks.tables [--rows N] [--files N] [CASE ...]

Rows with files are spans or captions of `--files` empty videos. `--files 3000000` gives each row its own file.
"""

import argparse
import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import WORK
from datafactory.config.sources import TableSource
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import VIDEO_SUFFIXES

FOLDER = WORK / "tables"
TEMPLATE = "videos/{id}.*"
CASES = {
    "spans.csv": {"path": TEMPLATE},
    "captions.parquet": {"path": TEMPLATE, "text": "caption"},
    "captions.jsonl": {"path": TEMPLATE, "text": "caption"},
    "urls.tsv": {"header": ["caption", "url"], "text": "caption"},
    "list.txt": {"header": ["path", "label"]},
}


def joined(*parts: object) -> pa.Array:
    texts = [each if isinstance(each, str) else pa.array(each).cast(pa.string()) for each in parts]
    return pc.binary_join_element_wise(*texts, "")


def clock(seconds: np.ndarray) -> pa.Array:
    return joined(pa.array(seconds.astype(np.int32), pa.time32("s")), ".25")


def write(name: str, rows: int, files: int) -> None:
    numbers, path = np.arange(rows), FOLDER / name
    ids, labels = pc.utf8_lpad(joined(numbers % files), 8, "0"), numbers % files % 400
    captions = joined("a person does the thing with the number ", numbers, " at dusk")
    if name == "spans.csv":
        starts = numbers // files * 10 + numbers % 7
        columns = {"id": ids, "start": clock(starts), "end": clock(starts + 3), "label": labels}
        pyarrow.csv.write_csv(pa.table(columns | {"score": numbers / 7, "caption": captions}), path)
    elif name == "captions.parquet":
        pyarrow.parquet.write_table(pa.table({"id": ids, "label": labels, "caption": captions}), path)
    else:
        lines = {
            "captions.jsonl": ('{"id": "', ids, '", "label": ', labels, ', "caption": "', captions, '"}'),
            "urls.tsv": (captions, "\thttps://example.org/clips/", numbers, ".mp4"),
            "list.txt": ("videos/", ids, ".mp4 ", labels),
        }[name]
        path.write_text("\n".join(joined(*lines).to_pylist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--files", type=int, default=150_000)
    options = parser.parse_args()
    (videos := FOLDER / "videos").mkdir(parents=True, exist_ok=True)
    for number in range(len(os.listdir(videos)), options.files):
        (videos / f"{number:08}.mp4").touch()
    print("| table | rows | sources | seconds | CPU seconds |\n|---|---|---|---|---|")
    for name in options.cases:
        write(name, options.rows, options.files)
        entry = TableSource.model_validate({"table": name} | CASES[name])
        start, cpu_start = time.perf_counter(), time.process_time()
        table = list_sources([entry], base=FOLDER, suffixes=VIDEO_SUFFIXES).table
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        assert table["reason"].null_count == len(table)
        print(
            f"| {name} | {options.rows:,} | {len(table):,} | {seconds:.1f} | {cpu_seconds:.1f} |", flush=True
        )
        (FOLDER / name).unlink()
        del table


if __name__ == "__main__":
    main()
