"""`kind: sequences` on data of CMU-MOSI's shape, beside CMU-MultimodalSDK when `mmsdk` can be imported."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import lance
import numpy as np

from benchmarks.harness import CORES, DATAFACTORY, WORK, report, run, warm
from benchmarks.sequences_inputs import MODALITIES, mosi, repeated, video
from datafactory.sequences import align, read_csd, write_csd

HAS_SDK = find_spec("mmsdk") is not None
PROJECT, SDK_OUTPUT = WORK / "sequences/project", WORK / "sequences/sdk-output"
BUILD = [*DATAFACTORY, "build"]
WITHOUT_DAGSTER = """
from datafactory.config import load_project
from datafactory.engine.session import Session
with Session(load_project()) as session:
    assert session.build("mosi").published
"""


def fresh_project(inputs: Path, **settings) -> Path:
    """A project with an empty cache, whose input files are in the operating system's."""
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir()
    shutil.copy(inputs / "labels.csd", PROJECT)
    dataset = {
        "kind": "sequences",
        "modalities": {name: str(inputs / f"{name}.csd") for name in MODALITIES},
        "pivot": "words",
        "labels": "labels.csd",
        "splits": {"train": 0.6, "valid": 0.1, "test": 0.3},
    }
    (PROJECT / "datafactory.yaml").write_text(json.dumps({"datasets": {"mosi": dataset | settings}}))
    warm(inputs)
    return PROJECT


def cold(command: list, inputs: Path, **settings) -> float:
    return float(np.median([run(command, fresh_project(inputs, **settings)).seconds for _ in range(3)]))


def whole_command(inputs: Path) -> None:
    with_csd = run(BUILD, fresh_project(inputs, formats=["lance", "csd"])).seconds
    bare, ours = cold([sys.executable, "-c", WITHOUT_DAGSTER], inputs), cold(BUILD, inputs)
    report(f"datafactory build, gzip files to Lance, {CORES} cores", ours, "s")
    report("  also writing .csd files", with_csd, "s")
    report("  the same build from Python, without Dagster", bare, "s")
    if HAS_SDK:
        shutil.rmtree(SDK_OUTPUT, ignore_errors=True)
        started = time.perf_counter()
        command = [sys.executable, "-m", "benchmarks.sequences_sdk", inputs, SDK_OUTPUT]
        subprocess.run(command, check=True, capture_output=True)
        theirs = time.perf_counter() - started
        report("SDK: align, impute, align, deploy", theirs, "s")
        report("whole command against the SDK", theirs / ours, "x", at_least=20)
        report("  without Dagster", theirs / bare, "x")
        report(
            "largest difference from the SDK's values", 1e6 * largest_difference(), "millionths", at_most=2
        )


def largest_difference() -> float:
    largest = 0.0
    for name in MODALITIES[1:]:
        theirs, seen = read_csd(SDK_OUTPUT / f"{name}.csd"), 0
        for path in PROJECT.glob("data/mosi/*.lance"):
            table = lance.dataset(path).to_table(["id", name])
            for key, rows in zip(table["id"].to_pylist(), table[name], strict=True):
                expected = theirs[key].features
                ours = rows.values.flatten().to_numpy().reshape(expected.shape)
                largest, seen = max(largest, np.abs(ours - expected).max()), seen + 1
        if seen != len(theirs):
            sys.exit(f"{name}: {seen} segments, and the SDK has {len(theirs)}")
    return largest


def changed_labels() -> None:
    with read_csd(PROJECT / "labels.csd") as labels:
        later = {key: {"intervals": e.intervals + 0.1, "features": e.features} for key, e in labels.items()}
    write_csd(PROJECT / "labels.csd", later, overwrite=True)
    started = time.perf_counter()
    result = json.loads(
        subprocess.run([*BUILD, "--json"], cwd=PROJECT, check=True, capture_output=True).stdout
    )
    report("build after the label file changed", time.perf_counter() - started, "s")
    report(
        "  modality files aligned again",
        len(MODALITIES) - result["datasets"]["mosi"]["reused"],
        "files",
        at_most=0,
    )


def align_seconds(videos: int, seconds: float) -> tuple[float, float | None]:
    """Our CPU time and the SDK's to put arrays that are in memory on the words, by their mean."""
    rng = np.random.default_rng(0)
    made = {f"video{number}": video(rng, seconds) for number in range(videos)}
    modalities = {
        name: {key: {"intervals": each[name][0], "features": each[name][1]} for key, each in made.items()}
        for name in MODALITIES
    }

    def ours() -> float:
        started = time.process_time()
        align(modalities, "words", non_finite="propagate")
        return time.process_time() - started

    median = float(np.median([ours() for _ in range(5)]))
    if not HAS_SDK:
        return median, None
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        from benchmarks.sequences_sdk import in_memory, mean  # It logs to the stdout of this moment.

        dataset = in_memory(modalities)
        started = time.process_time()
        dataset.align("words", collapse_functions=[mean])
        return median, time.process_time() - started


def in_memory() -> None:
    (ours, theirs), short, long = align_seconds(93, 170), align_seconds(5, 170), align_seconds(5, 680)
    report("align in memory, one core", ours, "s")
    report("  its growth for videos 4 times as long", long[0] / short[0], "x", at_most=4.4)
    if HAS_SDK:
        report("SDK: align in memory", theirs, "s")
        report("  its growth for videos 4 times as long", long[1] / short[1], "x")
        report("align against the SDK", theirs / ours, "x", at_least=50)


def ten_times(inputs: Path) -> None:
    result = run(BUILD, fresh_project(repeated(inputs, 10)))
    report("datafactory build, ten times the videos", result.seconds, "s")
    report(
        "  peak memory, main process and every worker",
        result.parent_mb + CORES * result.worker_mb,
        "MB",
        at_most=1000,
    )
    shutil.rmtree(PROJECT)


if __name__ == "__main__":
    if not HAS_SDK:
        print("CMU-MultimodalSDK is not installed, so there is nothing to compare with.")
    whole_command(mosi())
    changed_labels()
    in_memory()
    ten_times(mosi())
