"""Captions, acoustic features and alignment on one core, beside a plain librosa script.

Our figures are for the whole `datafactory build spoken`, with the video dataset already built.
`--long` adds a 3-hour recording, to show that memory does not grow with it. Needs ffmpeg.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import lance
import numpy as np

from benchmarks import harness

FOLDER = harness.WORK / "extraction"
RATE, WORD_SECONDS, WORDS_PER_LINE = 44100, 0.4, 6
PITCHES_HZ = np.random.default_rng(0).integers(100, 250, round(60 / WORD_SECONDS))
WALKS = """\
datasets:
  walks: {kind: video, sources: [videos], fps: 0.2, short_edge: 36, episode_frames: 1, duplicates: ignore}
"""
SPOKEN = """\
  spoken:
    kind: sequences
    modalities:
      words: {from: walks, extract: words}
      acoustic: {from: walks, extract: acoustic}
    pivot: words
"""


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True)


def minute() -> Path:
    """A voice of many harmonics over noise, whose pitch changes with each word. It is never silent."""
    path = FOLDER / "minute.mp4"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        length = round(WORD_SECONDS * RATE)
        phase = 2 * np.pi * np.cumsum(np.repeat(PITCHES_HZ, length)) / RATE
        voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 16))
        voice *= 0.2 * np.tile(np.hanning(length), len(PITCHES_HZ))
        noisy = voice[:, None] + np.random.default_rng(1).normal(0, 0.005, (len(voice), 2))
        noisy.astype("f4").tofile(FOLDER / "minute.raw")
        ffmpeg(*["-f", "lavfi", "-i", "testsrc2=64x36:r=25:d=60", "-g", "125", "-pix_fmt", "yuv420p"], path)
    return path


def write_talk(path: Path, seconds: int, title: str = "") -> None:
    """Stereo AAC at 44.1 kHz, and rolling captions in which each word names its pitch."""
    sound = ["-stream_loop", -1, "-f", "f32le", "-ar", RATE, "-ac", 2, "-i", FOLDER / "minute.raw"]
    options = [
        "-t",
        seconds,
        "-c:v",
        "copy",
        "-c:a",
        "aac",
        "-aac_coder",
        "fast",
        "-metadata",
        f"title={title}",
    ]
    ffmpeg("-stream_loop", -1, "-i", minute(), *sound, *options, path)

    def stamp(time):
        return f"{int(time // 3600):02d}:{int(time % 3600 // 60):02d}:{time % 60:06.3f}"

    cues, before, count = ["WEBVTT"], " ", round(seconds / WORD_SECONDS)
    for first in range(0, count, WORDS_PER_LINE):
        numbers = range(first, min(first + WORDS_PER_LINE, count))
        line = [(round(n * WORD_SECONDS, 3), f"hz{PITCHES_HZ[n % len(PITCHES_HZ)]}") for n in numbers]
        end = round(numbers.stop * WORD_SECONDS, 3)
        timed = "".join(f"<{stamp(time)}><c> {word}</c>" for time, word in line)
        cues.append(f"{stamp(line[0][0])} --> {stamp(end - 0.01)}\n{before}\n{timed}")
        before = " ".join(word for _, word in line)
        cues.append(f"{stamp(end - 0.01)} --> {stamp(end)}\n{before}\n ")
    path.with_suffix(".vtt").write_text("\n\n".join(cues) + "\n")


def project(videos: int, seconds: int) -> Path:
    folder = FOLDER / f"{videos}x{seconds}"
    if not (folder / "done").exists():
        (folder / "videos").mkdir(parents=True, exist_ok=True)
        write_talk(folder / "videos/0.mp4", seconds, "number 00000")
        video, captions = ((folder / f"videos/0{suffix}").read_bytes() for suffix in (".mp4", ".vtt"))
        for number in range(1, videos):  # Each has other bytes, so the cache cannot share their work.
            (folder / f"videos/{number}.mp4").write_bytes(
                video.replace(b"number 00000", b"number %05d" % number)
            )
            (folder / f"videos/{number}.vtt").write_bytes(captions + b"\nNOTE %d\n" % number)
        (folder / "done").touch()
    return folder


def ours(videos: int, seconds: int) -> harness.Run:
    folder = project(videos, seconds)
    shutil.rmtree(folder / "data", ignore_errors=True)
    (folder / "datafactory.yaml").write_text(WALKS + SPOKEN)
    harness.run([*harness.DATAFACTORY, "build", "walks", "--workers", 1], folder)
    run = harness.run([*harness.DATAFACTORY, "build", "spoken", "--workers", 1], folder)
    table = lance.dataset(folder / "data/spoken/train.lance").to_table(["words", "acoustic"])
    said = np.array([int(word[2:]) for word in table["words"].combine_chunks().flatten().to_pylist()])
    heard = table["acoustic"].combine_chunks().flatten().flatten().to_numpy().reshape(-1, 43)[:, 41]
    if len(said) != videos * round(seconds / WORD_SECONDS) or np.mean(np.abs(heard / said - 1) < 0.05) < 0.99:
        sys.exit("The words do not have the pitch that they name.")
    return run


def librosa(seconds: int, tracker: str) -> harness.Run:
    videos, script = project(1, seconds) / "videos", Path(__file__).with_name("extraction_librosa.py")
    return harness.run(
        [sys.executable, script, videos / "0.mp4", videos / "0.vtt", FOLDER / "out.npz", tracker]
    )


def show(what: str, seconds: int, run: harness.Run, at_least: float | None = None) -> None:
    harness.report(what, seconds / run.seconds, "x real", at_least=at_least)
    harness.report("  by CPU time", seconds / run.cpu_seconds, "x real")
    harness.report("  peak memory, main process", run.parent_mb, "MB")
    harness.report("  peak memory, largest child", run.worker_mb, "MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    long = parser.parse_args().long
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    show("datafactory, one talk of 30 minutes", 1800, ours(1, 1800), at_least=100)
    show("datafactory, 180 clips of 10 seconds", 1800, ours(180, 10), at_least=100)
    if long:
        show("datafactory, one talk of 3 hours", 10800, ours(1, 10800), at_least=100)
    librosa(10, "pyin"), librosa(10, "yin")  # The first runs compile.
    show("librosa with yin (no voicing), one talk of 30 minutes", 1800, librosa(1800, "yin"))
    show("librosa with pyin, one talk of 2 minutes", 120, librosa(120, "pyin"))


if __name__ == "__main__":
    main()
