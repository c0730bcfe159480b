"""A head and two worker nodes against the local pool and Ray Data, on the same cores and the same videos."""

import argparse
import statistics
import sys
import tempfile

import lance

from benchmarks import harness
from benchmarks.harness import report
from benchmarks.video_build import H264, project
from benchmarks.video_inputs import folder_of
from tests.cluster.nodes import Cluster, refusal

PEERS = {"recipe": "Ray Data with decord and Pillow", "ours": "Ray Data with datafactory's decoder"}


def two_nodes():
    cluster = Cluster()
    cluster.add("a", -(-harness.CORES // 2))
    cluster.add("b", harness.CORES // 2)
    return cluster


def time_build(videos, *words):
    with project(videos) as (folder, command):
        seconds = harness.run([*command, *words]).seconds
        return seconds, lance.dataset(folder / "data/walks/train.lance").count_rows()


def time_peer(peer, videos, address):
    with tempfile.TemporaryDirectory(dir=harness.WORK) as out:
        seconds = harness.run(
            [sys.executable, "-m", "benchmarks.cluster_peer", peer, videos, out, address]
        ).seconds
        return seconds, lance.dataset(f"{out}/train.lance").count_rows()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of 720p H.264")
    parser.add_argument("--rounds", type=int, default=1, help="of our two builds, whose median is taken")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["ours"])
    arguments = parser.parse_args()
    if reason := refusal():
        sys.exit(reason)
    videos = folder_of("h264", H264, arguments.minutes)

    # Local builds are timed while no cluster runs, since an idle one takes some CPU.
    runs = {"the local pool": [time_build(videos) for _ in range(arguments.rounds)]}
    with two_nodes() as cluster:
        runs["Ray"] = [time_build(videos, "--cluster", cluster.address) for _ in range(arguments.rounds)]
        runs |= {PEERS[peer]: [time_peer(peer, videos, cluster.address)] for peer in arguments.peers}
    frames = {frames for own in runs.values() for _, frames in own}
    if len(frames) > 1:
        sys.exit(f"The runs stored different numbers of frames, so they cannot be compared: {runs}")
    seconds = {name: statistics.median(seconds for seconds, _ in own) for name, own in runs.items()}
    for name, value in seconds.items():
        report(f"{min(frames):,} frames on {harness.CORES} cores: {name}", value, "s")
    report(
        "speed on Ray against the local pool",
        100 * seconds["the local pool"] / seconds["Ray"],
        "%",
        at_least=85,
    )
    for name in (PEERS[peer] for peer in arguments.peers):
        report(f"speed on Ray against {name}", seconds[name] / seconds["Ray"], "x")


if __name__ == "__main__":
    main()
