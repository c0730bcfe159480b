"""Many small clips: time, memory and files at a count and at a tenth of it, reruns, and adding a few."""

import argparse
import io
import shutil
import time
from functools import cache
from pathlib import Path

import av
import lance
import numpy as np
from PIL import Image

from benchmarks import harness
from benchmarks.harness import report
from benchmarks.video_build import project

DISTINCT = 10_000
SETTINGS = {"short_edge": 48, "episode_frames": 16, "splits": {"train": 0.9, "val": 0.1}}


@cache
def clip(seed: int) -> bytes:
    """A second of H.264 at 64x48 that pans over a random picture."""
    patches = np.random.default_rng(seed).integers(30, 220, (6, 10), np.uint8)
    wide = np.asarray(Image.fromarray(patches).resize((80, 48), Image.Resampling.BICUBIC))
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", 15, {"preset": "ultrafast", "threads": "1"})
        stream.width, stream.height = 64, 48
        for number in range(16):
            planes = np.vstack([wide[:, number : number + 64], np.full((24, 64), 128, np.uint8)])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return buffer.getvalue()


def write_clip(folder: Path, number: int, seed: int, suffix: str = "") -> Path:
    """Pictures repeat after `DISTINCT` clips, but a trailing box gives every file its own hash."""
    path = folder / f"{number // 1000:03}" / f"{number:06}{suffix}.mp4"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(clip(seed) + b"\0\0\0\x10free" + number.to_bytes(8))
    return path


def clips(count: int, first_seed: int = 0) -> Path:
    folder = harness.WORK / "video" / f"tiny_{count}_from_{first_seed}"
    if not folder.exists():
        for number in range(count):
            write_clip(folder.with_suffix(".partial"), number, first_seed + number % DISTINCT)
        folder.with_suffix(".partial").rename(folder)
    return folder


def measure(count: int) -> float:
    title, videos = f"{count:,} clips", clips(count)
    for leftover in videos.glob("*/*-new.mp4"):
        leftover.unlink()
    with project(videos, **SETTINGS) as (folder, command):
        build = harness.run(command)
        report(f"{title}: build", build.seconds, "s")
        report(f"{title}: parent", build.parent_mb, "MB", at_most=1500)
        started = time.perf_counter()
        table = lance.dataset(folder / "data/walks/train.lance")
        table.take([table.count_rows() - 1])
        report(
            f"{title}: opening {len(table.get_fragments())} fragments",
            time.perf_counter() - started,
            "s",
            at_most=2,
        )
        report(f"{title}: rerun with nothing new", harness.run(command).seconds, "s", at_most=30)
        for number in range(0, count, count // 100):
            write_clip(videos, number, DISTINCT + number, "-new")
        report(
            f"{title}: adding 100, spread through the order", harness.run(command).seconds, "s", at_most=60
        )
        report(f"{title}: the card", (folder / "data/walks/card.html").stat().st_size / 1e6, "MB", at_most=5)
        shutil.rmtree(folder / "data")
    return build.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    small, large = measure(count // 10), measure(count)
    report("time at ten times the clips", large / small, "x", at_most=10)


if __name__ == "__main__":
    main()
