"""Clips a second through a real DataLoader: ClipDataset, the recipe's loader, and decoders on the videos.

Every loader gets one worker for each core, batches of 8 clips of 16 frames at stride 2, and a consumer that
reads each page of every batch. Worker start-up is not timed. torchcodec also needs FFmpeg's shared libraries.
"""

import io
import os
import shutil
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import av
import lance
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.harness import CORES, WORK, corpus, report
from datafactory.formats.frames.schema import EPISODES, SCHEMA
from datafactory.loaders import ClipDataset, MixtureDataset
from datafactory.storage.layout import RECEIPT, Layout
from datafactory.storage.receipt import FORMAT, Receipt
from datafactory.storage.tables import FILE_VERSION, add_data_files, commit

FOLDER = WORK / "clip_loader"
SOURCES = ["camera_pan_17s_360p.mp4", "camera_cars_30s.mp4", "camera_person_10s_data_streams.mp4"]
SOURCE_FPS, STORED_FPS, EPISODE_FRAMES = 30, 15, 128
HEIGHT, WIDTH = 384, 683
BATCH, FRAMES, STRIDE = 8, 16, 2
LONG_EPISODES = 6250
ROUNDS = 3


def source_video(name: str) -> Path:
    """Ten seconds of real footage as 720p H.264 with a keyframe every five."""
    path = FOLDER / name
    if not path.exists():
        partial = FOLDER / f"partial-{name}"
        filters = f"setpts=N/{SOURCE_FPS}/TB,scale=1280:720,setsar=1"
        options = f"-an -dn -r {SOURCE_FPS} -t 10 -c:v libx264 -preset veryfast -b:v 4M -bf 3 -g 150"
        source = corpus() / "media/video" / name
        command = ["ffmpeg", "-v", "error", "-y", "-stream_loop", "2", "-i", source, "-vf", filters]
        subprocess.run([*command, *options.split(), partial], check=True)
        partial.rename(path)
    return path


def stored_frames(video: Path, size: tuple[int, int], count: int) -> list[bytes]:
    jpegs = []
    with av.open(video) as container:
        for frame in islice(container.decode(video=0), 0, count * 2, SOURCE_FPS // STORED_FPS):
            frame.to_image().resize(size, Image.BILINEAR).save(file := io.BytesIO(), "JPEG", quality=90)
            jpegs.append(file.getvalue())
    return jpegs


def rows_of(jpegs: list[bytes], first_row: int, height: int, width: int) -> pa.Table:
    episode, step = np.divmod(np.arange(first_row, first_row + len(jpegs)), EPISODE_FRAMES)
    constants = [np.full(len(jpegs), value) for value in (height, width, -1)]
    return pa.table([episode, step, jpegs, *constants], schema=SCHEMA)


def footage_table(videos: list[Path]) -> Path:
    """Written in one piece, as the recipe's script does."""
    path = FOLDER / "footage.lance"
    if not (path / "_versions").exists():
        jpegs = [jpeg for video in videos for jpeg in stored_frames(video, (WIDTH, HEIGHT), EPISODE_FRAMES)]
        lance.write_dataset(rows_of(jpegs * 16, 0, HEIGHT, WIDTH), path)
    return path


def long_table(video: Path) -> Path:
    """800,000 small frames, laid out as a build publishes them: a fragment of two files for each episode."""
    folder = FOLDER / "data" / "long"
    kept = Layout(folder.parent).versions("long") / "1"
    path, published = kept / "train.lance", folder / "train.lance"
    if (folder / RECEIPT).exists():
        return published
    shutil.rmtree(folder.parent, ignore_errors=True)
    dataset = lance.write_dataset(SCHEMA.empty_table(), path, data_storage_version=FILE_VERSION)

    def data_file(name: str, rows: pa.Table) -> DataFile:
        with LanceFileWriter(str(path / "data" / name), version=FILE_VERSION) as writer:
            writer.write_batch(rows)
        return DataFile.create(dataset, name)

    jpegs, fragments = stored_frames(video, (64, 36), EPISODE_FRAMES), []
    for number in range(LONG_EPISODES):
        rows = rows_of(jpegs, number * EPISODE_FRAMES, 36, 64)
        small = data_file(f"{number}.lance", rows.drop(["frame"]))
        frames = data_file(f"{number}-frames.lance", rows.select(["frame"]))
        fragments.append(FragmentMetadata(number, [small, frames], len(rows)))
    lance.LanceDataset.commit(path, lance.LanceOperation.Overwrite(SCHEMA, fragments), dataset.version)
    alike = {"split": "train", "frames": EPISODE_FRAMES, "h": 36, "w": 64, "label": -1}
    episodes = [{"episode_idx": n, "first_row": n * EPISODE_FRAMES, **alike} for n in range(LONG_EPISODES)]
    pq.write_table(pa.Table.from_pylist(episodes), kept / EPISODES)
    texts = dict.fromkeys(["created", "fingerprint", "base"], "")
    empty = {"settings": {}, "libraries": {}, "counts": {}, "splits": {}, "classes": [], "failures": []}
    add_data_files(path, published, FOLDER)
    tables = {path.name: commit(path, published)}
    Receipt(
        datafactory_format=FORMAT,
        name="long",
        kind="video",
        version=1,
        failed=0,
        tables=tables,
        **texts,
        **empty,
    ).write(kept)
    for name in (EPISODES, RECEIPT):
        os.link(kept / name, folder / name)
    return published


def copied_away(table: Path) -> Path:
    """The table alone, with no list of episodes beside it, so that opening must read its small columns."""
    copy = FOLDER / "copied.lance"
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(table, copy, copy_function=os.link)


class RecipeClips(Dataset):
    """One `take` for a batch, Pillow for each frame, `torch.stack` for each clip."""

    def __init__(self, path: Path, transform=None):
        self.path, self.transform, self.table = path, transform, None
        self.episodes = lance.dataset(path).count_rows() // EPISODE_FRAMES

    def __len__(self):
        return self.episodes * 200

    def __getitems__(self, indices):
        starts = torch.randint(EPISODE_FRAMES - FRAMES * STRIDE + 1, (len(indices),)).tolist()
        return self.clips_at([i // 200 * EPISODE_FRAMES + s for i, s in zip(indices, starts, strict=True)])

    def clips_at(self, first_rows):
        if self.table is None:
            self.table = lance.dataset(self.path)
        clips = [range(first, first + FRAMES * STRIDE, STRIDE) for first in first_rows]
        rows = sorted({row for clip in clips for row in clip})
        jpegs = dict(zip(rows, self.table.take(rows, ["frame"])["frame"].to_pylist(), strict=True))
        samples = []
        for clip in clips:
            images = [np.array(Image.open(io.BytesIO(jpegs[row])).convert("RGB")) for row in clip]
            frames = torch.stack([torch.from_numpy(image).permute(2, 0, 1) for image in images])
            samples.append({"frame": self.transform(frames) if self.transform else frames})
        return samples


class VideoClips(Dataset):
    """The same clips from the source videos, scaled by the decoder, with readers kept open."""

    def __init__(self, videos: list[Path], library: str):
        self.videos, self.library, self.readers = videos, library, {}

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        video = str(self.videos[index % len(self.videos)])
        start = int(torch.randint(EPISODE_FRAMES - FRAMES * STRIDE + 1, ()))
        wanted = [(start + STRIDE * k) * SOURCE_FPS // STORED_FPS for k in range(FRAMES)]
        if video not in self.readers:
            self.readers[video] = self.open(video)
        if self.library == "torchcodec":
            return {"frame": self.readers[video].get_frames_at(wanted).data}
        return {"frame": torch.from_numpy(self.readers[video].get_batch(wanted).asnumpy())}

    def open(self, video):
        if self.library == "torchcodec":
            from torchcodec.decoders import VideoDecoder

            return VideoDecoder(video, num_ffmpeg_threads=1, transforms=[v2.Resize((HEIGHT, WIDTH))])
        from decord import VideoReader

        return VideoReader(video, width=WIDTH, height=HEIGHT, num_threads=1)


def clips_per_second(dataset: Dataset, batches_per_worker: int, warm_up_per_worker: int = 4) -> float:
    batches = iter(DataLoader(dataset, batch_size=BATCH, shuffle=True, num_workers=CORES))

    def consume(count: int) -> float:
        for _ in range(count * CORES):
            pixels = next(batches)["frame"].untyped_storage()
            torch.empty(0, dtype=torch.uint8).set_(pixels).numpy()[::4096].max()
        return time.perf_counter()

    start = consume(warm_up_per_worker)
    return batches_per_worker * CORES * BATCH / (consume(batches_per_worker) - start)


def compare(what: str, recipe: Dataset, ours: Dataset, at_least: float) -> float:
    """Medians of alternating rounds, so that a change in the machine's load falls on both."""
    rounds = [(clips_per_second(recipe, 12), clips_per_second(ours, 36)) for _ in range(ROUNDS)]
    theirs, mine = map(statistics.median, zip(*rounds, strict=True))
    report(f"{what}: the recipe's loader", theirs, "clips/s")
    report(f"{what}: ClipDataset", mine, "clips/s")
    report(f"{what}: speed-up", mine / theirs, "x", at_least=at_least)
    return mine


def largest_pixel_difference(table: Path) -> int:
    ours = ClipDataset(table, clips_per_video=1).__getitems__(range(len(SOURCES)))
    theirs = RecipeClips(table).clips_at([s["episode_idx"] * EPISODE_FRAMES + s["start"] for s in ours])
    return max(int((a["frame"].short() - b["frame"]).abs().max()) for a, b in zip(ours, theirs, strict=True))


def open_seconds(table: Path) -> float:
    """In a new process, after its imports."""
    script = (
        "import sys, time; from datafactory.loaders import ClipDataset; start = time.perf_counter(); "
        "ClipDataset(sys.argv[1]); print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script, table]))


def worker_memory_mb(table: Path) -> list[float]:
    """A worker's resident memory, shared pages included, after each quarter of an epoch."""
    loader = DataLoader(ClipDataset(table, clips_per_video=4), batch_size=BATCH, shuffle=True, num_workers=1)
    others = set(psutil.Process().children())
    batches, readings = iter(loader), []
    (worker,) = set(psutil.Process().children()) - others
    for _ in range(4):
        for _ in range(len(loader) // 4):
            next(batches)
        readings.append(worker.memory_info().rss / 1e6)
    return readings


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    videos = [source_video(name) for name in SOURCES]
    table, long = footage_table(videos), long_table(videos[0])

    full = compare("full frames", RecipeClips(table), ClipDataset(table), at_least=2)
    report("largest difference from Pillow's pixels", largest_pixel_difference(table), "levels", at_most=1)
    cropping = RecipeClips(table, v2.RandomResizedCrop(224))
    compare("224 random resized crop", cropping, ClipDataset(table, size=224, crop="random"), at_least=3.5)
    mixture = MixtureDataset([ClipDataset(table), ClipDataset(table)], [3, 1])
    report("full frames: MixtureDataset of two tables", clips_per_second(mixture, 36), "clips/s")
    for library in ("torchcodec", "decord"):
        if find_spec(library) is None:
            print(f"{library} is not installed, so it was not measured")
            continue
        rate = clips_per_second(VideoClips(videos, library), 4, warm_up_per_worker=1)
        report(f"full frames: {library} on the 720p videos", rate, "clips/s")
        report(f"full frames: ClipDataset against {library}", full / rate, "x")

    for what, path in [("as published", long), ("copied away", copied_away(long))]:
        seconds = statistics.median(open_seconds(path) for _ in range(ROUNDS))
        report(f"open 800,000 rows in {LONG_EPISODES:,} fragments, {what}", seconds, "s", at_most=1)
    first, *_, last = worker_memory_mb(long)
    report("worker memory after a quarter of an epoch", first, "MB")
    report("worker memory after the whole epoch", last, "MB")
    report("worker memory growth", last - first, "MB", at_most=5)


if __name__ == "__main__":
    main()
