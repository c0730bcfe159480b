"""Recall and false merges of the search for near-duplicates, on edited copies of real files, and its speed.

The thresholds were chosen with `--set tuning` and `--set more_tuning`, which have other clips and other edits.
"""

import argparse
import io
import shutil
import subprocess
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageFont, ImageOps

from benchmarks.harness import WORK, corpus, report
from datafactory.catalog.duplicates.neighbours import STILLS
from datafactory.catalog.duplicates.search import match_scenes
from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.images import read_examples

# Files that show different things. A video's name may be followed by the second at which its clip starts.
PHOTOS = (
    "exif/Landscape_1.jpg london.jpg tokyo.jpg flower.jpg sugarshack.mpo icc_profile_big.jpg hopper_gray.jpg"
)
VIDEOS = {
    "tuning": "camera_pan_17s_360p.mp4 camera_cars_30s.mp4 vp8_30s.webm flipping_a_pancake.mkv mpeg4.avi bt601.mov "
    "slides_talk_1080p_123s.mp4 camera_person_10s_data_streams.mp4 action_clip_mpeg4.avi android_720p_rot270.mp4 "
    "nasa_two_videos_audio_subs.mp4 vp9_10bit.webm interlaced.h264 phone_hlg_editlist_rot90.mp4 sar_2x1.mp4 "
    "av1_hdr10_pq.mp4 pixel_two_video_tracks.mp4",
    "more_tuning": "phone_720p_rot180_90000fps.mp4 vfr_extreme.mp4 hevc.ts "
    "burned_counter_2997_as_25fps.mp4 mpeg1_sar64x45.mpg vp9_odd_161x121.webm vp8_30s.webm@16 "
    "slides_talk_1080p_123s.mp4@72 camera_cars_30s.mp4@14",
    "held_out": "android_hlg10.mp4 android_slow_motion.mp4 av1.mkv hevc_1080p_burned_frame_numbers.mp4 "
    "iphone14* iphone4s* negative_pts_discard.mp4 rot0.mov rot90.mov rot180.mov rot270.mov start_at_8s.mp4 "
    "ts_starts_mid_gop.ts vp9_resolution_change.ivf",
}


def crop(left, top, right, bottom):
    return f"crop=iw*{1 - left - right}:ih*{1 - top - bottom}:iw*{left}:ih*{top}"


def text(words, x, y, size, opacity):
    return (
        f"drawtext=text='{words}':x={x}:y={y}:fontsize=min(w\\,h)*{size}:fontcolor=white@{opacity}:borderw=1"
    )


# Each edit is an ffmpeg filter and a quantiser for the encoder. Trims apply to videos alone.
EDITS = {
    "tuning": {
        "re-encoded": ("eq=contrast=1.05", 25),
        "rescaled": ("scale=iw*0.4:-1:flags=lanczos", 8),
        "cropped": (crop(0.05, 0.05, 0.05, 0.05), 8),
        "cropped at a corner": (crop(0.06, 0.05, 0, 0), 6),
        "watermarked": ("drawbox=8:8:iw/6:ih/8:red:fill," + text("TV 5", 10, 10, 0.1, 1), 8),
        "watermarked across": (text("example.org", "(w-tw)/2", "h*0.6", 0.11, 0.4), 8),
        "trimmed": ("trim=start=0.47:end=5,setpts=PTS-STARTPTS", 8),
    },
    "more_tuning": {
        "re-encoded": ("eq=brightness=0.02:saturation=1.2", 18),
        "rescaled": ("scale=iw*0.6:ih*0.55:flags=area", 10),
        "cropped": (crop(0.04, 0.04, 0.04, 0.04), 10),
        "cropped at a side": (crop(0, 0, 0, 0.07), 10),
        "watermarked": (text("@channel", "w-tw-6", 6, 0.09, 0.85), 10),
        "watermarked across": (text("PREVIEW", "(w-tw)/2", "(h-th)/2", 0.14, 0.3), 10),
        "trimmed": ("trim=start=0.3:end=4,setpts=PTS-STARTPTS", 10),
        "all at once": (
            crop(0.03, 0, 0.01, 0.04) + ",scale=iw*0.8:-1," + text("repost", 6, "h-th-6", 0.08, 0.7),
            14,
        ),
    },
    "held_out": {
        "re-encoded": ("eq=gamma=1.08,noise=alls=4", 20),
        "rescaled": ("scale=iw*0.5:-1:flags=bilinear", 12),
        "cropped": (crop(0.06, 0.03, 0.03, 0.05), 12),
        "letterboxed": ("pad=iw+1:ih*1.3:0:ih*0.15", 12),
        "watermarked": (text("clips.tv", 8, "h-th-8", 0.1, 0.9), 12),
        "watermarked across": (text("DRAFT 2", "(w-tw)/2", "h*0.3", 0.12, 0.35), 12),
        "trimmed": ("trim=start=0.2:end=3.5,setpts=PTS-STARTPTS", 12),
        "all at once": (
            crop(0, 0.03, 0.04, 0.02) + ",scale=iw*0.7:-1," + text("via feed", "w-tw-6", 6, 0.08, 0.8),
            16,
        ),
    },
}


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, words)], check=True)


def pictures(which: str):
    """Whole photos, and tiles of the large tuning ones that do not overlap. Tiles of empty sky are left out."""
    media = corpus() / "media"
    if which != "tuning":
        for example in read_examples(media / "tfrecord/raccoon_test.record"):
            yield ImageOps.contain(
                Image.open(io.BytesIO(example["image/encoded"][0])).convert("RGB"), (320, 320)
            )
        return
    voc = sorted(path for path in media.glob("voc/*/*/*.jpg") if path.stem != "raccoon-152")  # A copy of 150.
    for path in [*(media / "images" / name for name in PHOTOS.split()), *voc]:
        photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        across = 5 if min(photo.size) >= 600 else 1
        width, height = photo.width // across, photo.height // across
        for row, column in product(range(across), repeat=2):
            tile = photo.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
            tile.thumbnail((320, 320))
            if np.abs(np.diff(np.asarray(tile.convert("L").resize((32, 32)), float))).mean() > 1:
                yield tile


def make_copies(original: Path, edits: dict) -> None:
    outputs = []
    for name, (edit, quantiser) in edits.items():
        copy = original.with_stem(f"{original.stem}={name}")
        if original.suffix == ".mp4":
            even = "scale=trunc(iw/2)*2:trunc(ih/2)*2"
            outputs += ["-vf", f"{edit},{even}", "-preset", "ultrafast", "-crf", 22 + quantiser / 2, copy]
        elif name != "trimmed":
            outputs += ["-vf", edit, "-q:v", quantiser, copy]
    ffmpeg("-i", original, *outputs)


def make_inputs(folder: Path, which: str) -> None:
    for kind in ("images", "video"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures(which)):
        picture.save(folder / f"images/{number:03}.jpg", quality=92)
    for entry in VIDEOS[which].split():
        name, _, start = entry.partition("@")
        seek = ["-ss", start] if start else []
        scale = "scale=iw*sar:ih,scale=320:-2,setsar=1,format=yuv420p"
        if which == "held_out":  # Several last under a second, which would leave nothing to trim.
            scale += ",tpad=stop_mode=clone:stop_duration=1"
        (file,) = (corpus() / "media/video").glob(name)
        encode = ["-map", "0:v:0", "-t", 8, "-vf", scale, "-r", 30, "-preset", "ultrafast"]
        ffmpeg(*seek, "-i", file, *encode, folder / f"video/{file.stem}.mp4")
    for original in sorted(folder.glob("*/*")):
        make_copies(original, EDITS[which])

    (folder / "digits").mkdir()
    random = np.random.default_rng(len(which))
    for number in range(1000):  # Unrelated pictures that are much alike, as in MNIST.
        digit, place = Image.new("L", (112, 112)), random.uniform(48, 64, 2)
        font = ImageFont.load_default(int(random.integers(70, 100)))
        ImageDraw.Draw(digit).text(
            tuple(place), str(number % 10), 255, font, "mm", stroke_width=int(random.integers(4))
        )
        corners = np.array([0, 0, 0, 112, 112, 112, 112, 0]) + random.normal(0, 7, 8)
        digit.transform((112, 112), Image.Transform.QUAD, tuple(corners)).reduce(4).save(
            folder / f"digits/{number}.png"
        )
    (folder / "datafactory.yaml").write_text(
        "datasets:\n"
        "  images: {kind: images, sources: [images], sizes: [32], splits: {train: 1}}\n"
        "  video: {kind: video, sources: [video], short_edge: 128, episode_frames: 32, min_episode_frames: 1}\n"
        "  digits: {kind: images, sources: [digits], sizes: [28], splits: {train: 1}}\n"
    )


def score(name: str, table) -> None:
    """A copy is found if it is in its original's group. An original is falsely merged if another's files are."""
    groups = {
        Path(source).stem: first or source for source, first in zip(*table.to_pydict().values(), strict=True)
    }
    found, origins = defaultdict(list), defaultdict(set)
    for stem, group in groups.items():
        origin, _, edit = stem.partition("=")
        origins[group].add(origin)
        if edit:
            found[edit].append(group == groups[origin])
    if found:
        for edit, hits in found.items():
            report(f"  {name}, {edit}: {sum(hits)} of {len(hits)}", 100 * np.mean(hits), "%")
        report(f"{name}: recall", 100 * np.mean(np.concatenate(list(found.values()))), "%", at_least=95)
    merged = set().union(*(own for own in origins.values() if len(own) > 1))
    count = len(set().union(*origins.values()))
    report(f"{name}: false merges, {len(merged)} of {count}", 100 * len(merged) / count, "%", at_most=1)


def speed(count: int) -> None:
    """Thumbnails with the spectrum of natural pictures, a tenth of which are noisy copies."""
    random, frequencies = np.random.default_rng(0), np.fft.fftfreq(32)
    falloff = 1 / (np.hypot(frequencies[:, None], frequencies[:17]) + 0.03)
    thumbnails = np.concatenate(
        [
            (128 + 9 * np.fft.irfft2(np.fft.rfft2(random.normal(size=(1000, 32, 32))) * falloff))
            .clip(8, 247)
            .astype("u1")
            for _ in range(count // 1000)
        ]
    )
    thumbnails[-count // 10 :] = thumbnails[: count // 10] + random.integers(
        0, 4, (count // 10, 32, 32), np.uint8
    )
    started = time.perf_counter()
    pairs = match_scenes(thumbnails, np.ones(count, np.int64), np.ones(count, np.float32), STILLS).pairs
    report(
        f"search among {count:,} items ({len(pairs) // 2:,} pairs)",
        time.perf_counter() - started,
        "s",
        at_most=60,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=list(VIDEOS), default="held_out")
    parser.add_argument("--items", type=int, default=100_000, help="for the speed of the search; 0 skips it")
    options = parser.parse_args()
    which = options.set
    folder = WORK / "duplicates" / which
    if not (folder / "datafactory.yaml").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_inputs(folder, which)
    shutil.rmtree(folder / "data", ignore_errors=True)
    with Session(load_project(folder)) as session:
        for name in session.project.datasets:
            session.build(name)
            score(
                name,
                pq.read_table(folder / "data" / name / "sources.parquet", columns=["source", "duplicate_of"]),
            )
    if options.items:
        speed(options.items)


if __name__ == "__main__":
    main()
