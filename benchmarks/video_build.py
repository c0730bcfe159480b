"""The whole `datafactory build` from a cold cache, against the recipe, ffmpeg and decoding alone."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import lance

from benchmarks import harness
from benchmarks.harness import report
from benchmarks.video_inputs import Footage, folder_of, short_clips
from benchmarks.video_peers import EPISODE_FRAMES

H264 = [Footage(rate=60), Footage(rate=30)]
SMALL = Footage(height=180, megabits=0.25)
# Each case's footage, and its share of --minutes.
FORMATS = {
    "detailed": (Footage(clips=("camera_pan_17s_360p.mp4",)), 1),
    "vp9": (Footage("vp9", megabits=2.5, seconds=20), 0.3),
    "av1": (Footage("av1", megabits=2, seconds=20), 0.3),
    "1080p": (Footage(height=1080, megabits=8, seconds=20), 0.2),
    "4k": (Footage(height=2160, megabits=25, seconds=10), 0.1),
}
CASES = ["h264", *FORMATS, "clips", "memory"]
PEERS = {"recipe": "the recipe", "ffmpeg": "ffmpeg", "decoding": "decoding alone"}


@contextmanager
def project(videos, **settings):
    """An empty folder with a config for these videos, and the command that builds it."""
    with tempfile.TemporaryDirectory(dir=harness.WORK) as name:
        config = {"datasets": {"walks": {"kind": "video", "sources": [str(videos)], **settings}}}
        (Path(name) / "datafactory.yaml").write_text(json.dumps(config))
        yield Path(name), [*harness.DATAFACTORY, "build", "-c", Path(name) / "datafactory.yaml"]


def time_peer(peer, videos, frames):
    with tempfile.TemporaryDirectory(dir=harness.WORK) as out:
        seconds = harness.run([sys.executable, "-m", "benchmarks.video_peers", peer, videos, out]).seconds
        if peer != "decoding":
            table = Path(out) / "train.lance"
            made = lance.dataset(table).count_rows() if peer == "recipe" else len(list(Path(out).iterdir()))
            made *= EPISODE_FRAMES if peer == "ffmpeg_mp4" else 1
            if made != frames:
                sys.exit(f"{peer} made {made} frames and datafactory {frames}, so they cannot be compared")
    return seconds


def plan(folder):
    """The seconds and megabytes that `plan` expects. What it cached is removed, so that the build is cold."""
    shown = subprocess.check_output([*harness.DATAFACTORY, "plan"], cwd=folder, text=True)
    shutil.rmtree(folder / "data")
    minutes, seconds, size, unit = re.search(
        r"about (\d+):(\d+).*about ([\d.]+) (.)B", shown, re.DOTALL
    ).groups()
    return 60 * int(minutes) + int(seconds), float(size) * {"k": 1e-3, "M": 1, "G": 1e3}[unit]


def compare(case, videos, peers, has_targets=False):
    def target(value):
        return value if has_targets else None

    with project(videos) as (folder, command):
        planned = plan(folder) if has_targets else None
        build, rerun = harness.run(command), harness.run(command)
        stored_mb = sum(path.stat().st_size for path in folder.glob("data/walks/*.lance/data/*")) / 1e6
        frames = lance.dataset(folder / "data/walks/train.lance").count_rows()
    report(f"{case}: build of {frames:,} frames on {harness.CORES} cores", build.seconds, "s")
    report(f"{case}: largest worker", build.worker_mb, "MB", at_most=400)
    report(f"{case}: parent", build.parent_mb, "MB", at_most=800)
    report(f"{case}: rerun with nothing new", rerun.seconds, "s", at_most=5)
    if planned:
        for what, expected, real in zip(("time", "disk"), planned, (build.seconds, stored_mb), strict=True):
            report(
                f"{case}: error of the {what} that plan gives",
                100 * abs(expected / real - 1),
                "%",
                at_most=25,
            )
    for peer in peers:
        seconds = time_peer(peer, videos, frames)
        report(f"{case}: {PEERS[peer]}", seconds, "s")
        if peer == "decoding":
            report(f"{case}: time against decoding alone", build.seconds / seconds, "x", at_most=target(1.3))
        else:
            at_least = target(3 if peer == "recipe" else 1)
            report(f"{case}: speed against {PEERS[peer]}", seconds / build.seconds, "x", at_least=at_least)


def memory():
    """Small pictures keep two hours affordable. What could grow with length is the count of frames."""
    for minutes in (2, 120):
        with project(folder_of("small", [SMALL], minutes), short_edge=180) as (_, command):
            build = harness.run(command)
        report(f"{minutes}-minute 180p video: largest worker", build.worker_mb, "MB", at_most=400)
        report(f"{minutes}-minute 180p video: parent", build.parent_mb, "MB", at_most=800)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of 720p H.264; other formats get a share")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "all"], default=["h264"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--clips", type=int, default=1000, help="how many ten-second 180p clips")
    arguments = parser.parse_args()
    for case in CASES if "all" in arguments.cases else arguments.cases:
        if case == "h264":
            compare("720p H.264", folder_of(case, H264, arguments.minutes), arguments.peers, has_targets=True)
        elif case == "clips":
            compare(f"{arguments.clips} clips", short_clips(SMALL, arguments.clips), arguments.peers)
        elif case == "memory":
            memory()
        else:
            footage, share = FORMATS[case]
            peers = [
                peer for peer in arguments.peers if (case, peer) != ("av1", "recipe")
            ]  # decord has no AV1.
            compare(case, folder_of(case, [footage], arguments.minutes * share), peers, case == "detailed")


if __name__ == "__main__":
    main()
