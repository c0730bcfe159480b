"""`storage: mp4`: its disk and quality against JPEGs, its build, and its clips through a DataLoader."""

import statistics
import time
from importlib.util import find_spec

import lance
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import datafactory as df
from benchmarks import harness
from benchmarks.clip_loader import BATCH, EPISODE_FRAMES, FRAMES, SOURCES, STRIDE, RecipeClips
from benchmarks.harness import CORES, report
from benchmarks.video_build import H264, project, time_peer
from benchmarks.video_inputs import folder_of
from datafactory.loaders import ClipDataset
from datafactory.media.video.index import index_video
from datafactory.media.video.jpegs import scaled_planes
from datafactory.media.video.mp4 import Mp4Index, reading, to_grey
from datafactory.media.video.selection import select_frames


class TorchcodecClips(Dataset):
    """The same clips from the same bytes: one `take`, and a decoder for each."""

    def __init__(self, path):
        self.path, self.table, self.episodes = path, None, lance.dataset(path).count_rows()

    def __len__(self):
        return self.episodes * 200

    def __getitem__(self, index):
        from torchcodec.decoders import VideoDecoder

        self.table = self.table or lance.dataset(self.path)
        video = self.table.take([index // 200], ["video"])["video"][0].as_py()
        start = int(torch.randint(EPISODE_FRAMES - FRAMES * STRIDE + 1, ()))
        decoder = VideoDecoder(video, seek_mode="approximate", num_ffmpeg_threads=1)
        return {"frame": decoder.get_frames_in_range(start, start + FRAMES * STRIDE, STRIDE).data}


def clips_a_second(dataset, workers, seconds=3):
    batches, count = iter(DataLoader(dataset, BATCH, shuffle=True, num_workers=workers)), 0
    for _ in range(2 * workers + 1):
        next(batches)
    started = time.perf_counter()
    while time.perf_counter() - started < seconds or count % (BATCH * (workers or 1)):
        count += len(next(batches)["frame"])
    return count / (time.perf_counter() - started)


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("data/walks/*.lance/data/*"))


def disk_and_quality(name):
    """At the clip's own resolution. The reference is each frame as it is before any compression."""
    path = harness.corpus() / "media/video" / name
    index = index_video(path)
    settings = {"short_edge": min(index.height, index.width), "episode_frames": 64}
    with project(path, **settings) as (jpeg, one), project(path, storage="mp4", **settings) as (mp4, other):
        harness.run(one), harness.run(other)
        report(f"{name}: smaller than JPEG", stored_bytes(jpeg) / stored_bytes(mp4), "x", at_least=4.5)
        videos = (
            lance.dataset(df.open(mp4 / "data/walks").path / "train.lance").to_table()["video"].to_pylist()
        )
    stored = (
        to_grey(frame, 1)
        for read in map(reading, videos)
        for frame in Mp4Index.of(read).frames(read, range(64))
    )
    exact = scaled_planes(path, index, select_frames(index, 15).positions, (index.height, index.width))
    errors = [
        np.square(grey[: index.height, : index.width] - planes.luma.astype(float)).mean()
        for grey, planes in zip(stored, exact, strict=False)
    ]
    report(f"{name}: luma", 10 * np.log10(255**2 / np.mean(errors)), "dB", at_least=40)


def main() -> None:
    for name in SOURCES:
        disk_and_quality(name)
    videos = folder_of("mp4", H264, 3)
    with project(videos) as (jpeg, one), project(videos, storage="mp4") as (mp4, other):
        harness.run(one)
        build, table = harness.run(other), mp4 / "data/walks/train.lance"
        frames = lance.dataset(table).count_rows() * EPISODE_FRAMES
        report(f"build of {frames:,} frames", build.seconds, "s")
        for peer, target in (("ffmpeg_mp4", 1), ("recipe", 1.5)):
            report(
                f"build against {peer}", time_peer(peer, videos, frames) / build.seconds, "x", at_least=target
            )
        peers = {"the recipe's JPEG loader": (RecipeClips(jpeg / "data/walks/train.lance"), 1.8)}
        peers |= {"torchcodec": (TorchcodecClips(table), 2)} if find_spec("torchcodec") else {}
        torch.set_num_threads(1)
        for workers in (0, CORES):
            sides = [ClipDataset(table), *(each for each, _ in peers.values())]
            rounds = [[clips_a_second(each, workers) for each in sides] for _ in range(3)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            report(f"clips with {workers} workers", ours, "clips/s")
            for (name, (_, target)), rate in zip(peers.items(), theirs, strict=True):
                report(f"clips with {workers} workers against {name}", ours / rate, "x", at_least=target)


if __name__ == "__main__":
    main()
