"""What the benchmarks share: a scratch folder, the corpus, timing of whole commands, and the report."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

WORK = Path(os.environ.get("DATAFACTORY_BENCH_DIR", Path(__file__).parent / "work")).resolve()
CORES = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count()
DATAFACTORY = [sys.executable, "-m", "datafactory"]


def corpus() -> Path:
    if not os.environ.get("DATAFACTORY_CORPUS"):
        sys.exit("Set DATAFACTORY_CORPUS to the folder of real test files.")
    return Path(os.environ["DATAFACTORY_CORPUS"]).resolve()


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    parent_mb: float
    worker_mb: float


def run(command: list, cwd: Path | None = None, quiet: bool = False) -> Run:
    """Time a whole command, sampling the peak resident memory of it and of its largest child."""
    before, start = os.times(), time.perf_counter()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL if quiet else None}
    process = psutil.Popen([str(word) for word in command], cwd=cwd, **streams)
    parent = worker = 0
    while True:
        try:
            status = process.wait(0.1)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.Error):
                parent = max(parent, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
    seconds, after = time.perf_counter() - start, os.times()
    if status:
        sys.exit(f"{command} exited with {status}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(seconds, cpu, parent / 1e6, worker / 1e6)


def warm(folder: Path) -> None:
    """Read every file, so that whoever is timed next reads from the page cache."""
    for path in filter(Path.is_file, [folder, *folder.rglob("*")]):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def report(what: str, value: float, unit: str, at_least: float | None = None, at_most: float | None = None):
    """Print one figure, beside its target when it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{what:<64} {value:>10.2f} {unit:<9} {verdict}".rstrip(), flush=True)
