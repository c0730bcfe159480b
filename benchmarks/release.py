"""Builds and loaders beside those of an earlier commit, on the same inputs and in alternating rounds."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import yaml

from benchmarks import extraction, harness, video_inputs, video_scale
from benchmarks.images_inputs import photos, thumbnails
from benchmarks.sequences_inputs import MODALITIES, mosi
from benchmarks.video_build import H264

FOLDER = harness.WORK / "release"
PYAV = FOLDER / "pyav"
"""Both sides use PyAV 18, the newest that release 0.2.0 runs on."""
OURS = Path(__file__).parents[1]
LOADING = """
import sys, time
from torch.utils.data import DataLoader
from datafactory import loaders
names = {name: getattr(loaders, name) for name in loaders.__all__}
dataset = eval(sys.argv[1], names)
options = dict(num_workers=int(sys.argv[3]), persistent_workers=True, **eval(sys.argv[4], names))
loader = DataLoader(dataset, int(sys.argv[2]), shuffle=True, **options)
sum(1 for _ in loader)
batches, started = 0, time.perf_counter()
while time.perf_counter() - started < 3:
    batches += sum(1 for _ in loader)
print((time.perf_counter() - started) / batches)
"""
LOADERS = {
    "720p video": ("ClipDataset('data/set/train.lance', clips_per_video=4)", 8, "{}"),
    "20,000 small images": ("ImageDataset('data/set/96x96/train.zarr')", 256, "{}"),
    "MOSI-sized sequences": (
        "SequenceDataset('data/set/train.lance')",
        32,
        "dict(collate_fn=collate_sequences)",
    ),
}


def datasets(case: str) -> dict:
    """The config's `datasets`. Inputs are made on first use."""

    def listing(kind: str, *sources: Path, **settings) -> dict:
        return {"set": {"kind": kind, "sources": list(map(str, sources)), **settings}}

    match case:
        case "720p video":
            return listing("video", video_inputs.folder_of("release", H264, 2))
        case "3,000 short clips":
            return listing("video", video_scale.clips(3000), **video_scale.SETTINGS)
        case "600 photos":
            return listing("images", photos(600))
        case "500 small images":
            return listing("images", thumbnails(500))
        case "20,000 small images":
            return listing("images", thumbnails(20_000))
        case "MOSI-sized sequences":
            modalities = {name: str(mosi() / f"{name}.csd") for name in MODALITIES}
            labels = str(mosi() / "labels.csd")
            return {
                "set": {"kind": "sequences", "modalities": modalities, "pivot": "words", "labels": labels}
            }
    both = yaml.safe_load(extraction.WALKS + extraction.SPOKEN)["datasets"]
    both["walks"]["sources"] = [str(extraction.project(1, 600) / "videos")]
    return both


CASES = [
    "720p video",
    "3,000 short clips",
    "600 photos",
    "500 small images",
    "20,000 small images",
    "MOSI-sized sequences",
    "a 10-minute talk",
]


def checkout(commit: str) -> Path:
    folder = FOLDER / commit
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.run(
            ["git", "archive", commit, "datafactory"], cwd=OURS, stdout=subprocess.PIPE, check=True
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def compare(title: str, trees: list[Path], rounds: int, seconds: Callable[[Path], float]) -> None:
    """Each tree has a project folder of its own. The order is reversed in every other round."""
    times: list[list[float]] = [[], []]
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, [trees[side], PYAV]))):
                times[side].append(seconds(FOLDER / f"project{side}"))
    before, now = map(statistics.median, times)
    harness.report(f"{title}: {now:.3g} s against {before:.3g} s", now / before, "x", at_most=1.05)


def measure(case: str, trees: list[Path], rounds: int) -> None:
    config = json.dumps({"datasets": datasets(case)})

    def rerun(project: Path) -> float:
        return harness.run([*harness.DATAFACTORY, "build"], project, quiet=True).seconds

    def build(project: Path) -> float:
        shutil.rmtree(project, ignore_errors=True)
        project.mkdir()
        (project / "datafactory.yaml").write_text(config)
        return rerun(project)

    def load(project: Path) -> float:
        dataset, batch, options = LOADERS[case]
        command = [sys.executable, "-c", LOADING, dataset, str(batch), str(harness.CORES), options]
        return float(subprocess.check_output(command, cwd=project))

    compare(f"{case}, build", trees, rounds, build)
    compare(f"{case}, nothing new", trees, rounds, rerun)
    if case in LOADERS:
        compare(f"{case}, a batch", trees, rounds, load)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default="eb27c5d", help="release 0.2.0 by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    chosen = parser.parse_args()
    trees = [checkout(chosen.commit), OURS]
    if not PYAV.exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--target", PYAV, "av>=18.1,<19"]
        subprocess.run([sys.executable, "-m", *install], check=True)
    for tree in trees:
        subprocess.run([sys.executable, "-m", "compileall", "-q", tree / "datafactory"], check=True)
    for case in chosen.cases:
        measure(case, trees, chosen.rounds)


if __name__ == "__main__":
    main()
