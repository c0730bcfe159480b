"""VideoReader against decord and torchcodec on one core, and its memory through a 3-hour video."""

import argparse
import os
import time

import decord
import numpy as np
import psutil
import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

from benchmarks import harness
from benchmarks.harness import report
from benchmarks.video_inputs import Footage, encoded, folder_of
from datafactory.video import VideoReader

CLIP_FRAMES, STRIDE, RESIZED = 16, 4, (224, 224)


def ours(path, size):
    height, width = size or (None, None)
    return VideoReader(path, height=height, width=width).get_batch


def with_decord(path, size):
    height, width = size or (-1, -1)
    reader = decord.VideoReader(str(path), height=height, width=width, num_threads=1)
    return lambda positions: reader.get_batch(positions).asnumpy()


def with_torchcodec(path, size):
    transforms = [Resize(size)] if size else None
    decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1, transforms=transforms)
    return lambda positions: decoder.get_frames_at(positions).data.numpy()


READERS = {"VideoReader": ours, "decord": with_decord, "torchcodec": with_torchcodec}


def patterns(frames, clips):
    """Clips of 16 frames, 4 apart: one after the other through the whole video, or from random places."""
    span = CLIP_FRAMES * STRIDE
    starts = {
        "strided": range(0, frames - span + 1, span),
        "random": np.random.default_rng(0).integers(frames - span, size=clips).tolist(),
    }
    return {name: [list(range(at, at + span, STRIDE)) for at in ats] for name, ats in starts.items()}


def read_all(open_reader, path, clips, size):
    """Processor time with opening, and each clip's mean. decord reads ahead, so each reader runs alone."""
    start = time.process_time()
    read = open_reader(path, size)
    means = [read(clip)[:, ::8, ::8].mean() for clip in clips]
    del read
    return time.process_time() - start, np.array(means)


def compare(case, path, clips, size):
    seconds, means = {}, {}
    for name, open_reader in READERS.items():
        seconds[name], means[name] = read_all(open_reader, path, clips, size)
        if np.abs(means[name] - means["VideoReader"]).max() > 3:
            raise SystemExit(f"{name} and VideoReader disagree on the frames of {path}")
    for name in READERS:
        report(f"{case}: {name}", 1000 * seconds[name] / len(clips), "ms/clip")
    for peer in ("decord", "torchcodec"):
        speed = seconds[peer] / seconds["VideoReader"]
        report(f"{case}: speed against {peer}", speed, "x", at_least=2 if size else 1.3)


def memory():
    (path,) = folder_of("tiny", [Footage(height=90, megabits=0.06)], 180).iterdir()
    reader, megabytes = VideoReader(path), []
    for start in range(0, len(reader), CLIP_FRAMES * STRIDE):
        reader[start : start + CLIP_FRAMES * STRIDE : STRIDE]
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    report("growth from the first minute to the end of 3 hours at 90p", max(megabytes) - megabytes[30], "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=20, help="how many random clips")
    parser.add_argument("--video", help="a video of the corpus, in place of the 720p H.264 benchmark input")
    parser.add_argument("--skip-memory", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    path = harness.corpus() / "media/video" / arguments.video if arguments.video else encoded(Footage())
    for pattern, clips in patterns(len(VideoReader(path)), arguments.clips).items():
        compare(f"{pattern} clips, full size", path, clips, None)
        compare(f"{pattern} clips, to 224x224", path, clips, RESIZED)
    if not arguments.skip_memory:
        memory()


if __name__ == "__main__":
    main()
