"""False merges among different recordings from fixed cameras, and the recall of edited copies among them.

Recordings are drawn, and cut from each video in `--footage`. One frame of each also goes into a dataset of images.
The thresholds were chosen with `--set tuning`, which has other backgrounds, takes and edits.
"""

import argparse
import shutil
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq

from benchmarks.duplicates import EDITS, ffmpeg, make_copies
from benchmarks.harness import WORK, report
from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.curation import scenes
from tests.curation.scenes import recording, write_video

SETS = {"tuning": 0, "held_out": 1}
LENGTHS_SECONDS = (2, 2, 3, 2, 4)
COPIES_EACH = 2
CONFIG = """
datasets:
  video: {kind: video, sources: [video], short_edge: 128, fps: FPS, min_episode_frames: 1, splits: {train: 1}}
  stills: {kind: images, sources: [stills], sizes: [32], splits: {train: 1}}
"""
ACTIONS = {action.__name__: action for action in scenes.ACTIONS}


def draw(folder: Path, camera: int, actions: list[str], takes: int) -> None:
    for action in actions:
        for take in range(takes):
            frames = recording(ACTIONS[action], take, seconds=(3, 4, 6)[take % 3], rate=30, camera=camera)
            write_video(folder / f"drawn_{action}-{take:03}.mp4", frames, 30)


def cut(folder: Path, video: Path) -> None:
    """Consecutive stretches that share no frame."""
    with av.open(video) as container:
        seconds = container.duration / av.time_base
    start, scale = 0, "scale=320:320:force_original_aspect_ratio=decrease:force_divisible_by=2,format=yuv420p"
    for length in cycle(LENGTHS_SECONDS):
        if start + length > seconds:
            break
        stretch = folder / f"{video.stem.replace('-', '_')}-{start:03}.mp4"
        ffmpeg("-ss", start, "-t", length, "-i", video, "-an", "-vf", scale, "-preset", "veryfast", stretch)
        start += length


def is_still(video: Path) -> bool:
    """Whether no frame differs from the first by 12 grey levels in more than a thousandth of its 4x4 blocks."""
    with av.open(video) as container:
        frames = np.stack(
            [np.asarray(frame.to_image().convert("L").reduce(4)) for frame in container.decode(video=0)]
        )
    return (np.abs(frames.astype(np.int16) - frames[0]) > 12).mean(axis=(1, 2)).max() <= 0.001


def save_middle_frame(video: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with av.open(video) as container:
        frames = list(container.decode(video=0))
    frames[len(frames) // 2].to_image().save(folder / f"{video.stem}.jpg", quality=92)


def make_inputs(folder: Path, options: argparse.Namespace) -> None:
    videos = folder / "video"
    draw(videos, SETS[options.set], options.actions, options.takes)
    for video in sorted(options.footage.iterdir()) if options.footage else ():
        cut(videos, video)
    edits = EDITS["held_out" if options.set == "held_out" else "more_tuning"]
    turns = cycle([*edits.items(), ("at another rate", ("fps=24", 12))])
    for number, original in enumerate(sorted(videos.iterdir())):
        if is_still(original):
            original = original.rename(original.with_stem(f"{original.stem}-still"))
        save_middle_frame(original, folder / "stills")
        if number % options.copy_every == 0:
            make_copies(original, dict(islice(turns, COPIES_EACH)))


def score(name: str, sources: list[dict]) -> None:
    """Recordings in which nothing moves cannot be told apart, and have a line of their own."""
    groups = {Path(each["source"]).stem: each["duplicate_of"] or each["source"] for each in sources}
    origins, found = defaultdict(set), defaultdict(list)
    for stem, group in groups.items():
        origin, _, edit = stem.partition("=")
        origins[group].add(origin)
        if edit:
            found[edit].append(group == groups[origin])
    if found:
        for edit, hits in sorted(found.items()):
            report(f"  {name}, {edit}: {sum(hits)} of {len(hits)}", 100 * np.mean(hits), "%")
        hits = np.concatenate(list(found.values()))
        report(f"{name}: recall, {sum(hits)} of {len(hits)}", 100 * np.mean(hits), "%", at_least=95)

    merged = set().union(*(own for own in origins.values() if len(own) > 1))
    kinds = defaultdict(set)
    for origin in set().union(*origins.values()):
        kinds[
            "motionless" if origin.endswith("-still") else "drawn" if origin.startswith("drawn") else "real"
        ].add(origin)
    for kind, own in sorted(kinds.items()):
        target = 0 if name == "video" and kind != "motionless" else None
        report(f"{name}: falsely merged, of {len(own)} {kind}", len(own & merged), "", at_most=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=list(SETS), default="held_out")
    parser.add_argument("--takes", type=int, default=36, help="of each drawn action")
    parser.add_argument("--actions", nargs="*", choices=list(ACTIONS), default=list(ACTIONS))
    parser.add_argument("--copy-every", type=int, default=1, help="which recordings get edited copies")
    parser.add_argument("--fps", type=float, default=15)
    parser.add_argument("--footage", type=Path, help="a folder of real videos, each from a fixed camera")
    options = parser.parse_args()
    footage = options.footage.name if options.footage else "drawn"
    folder = (
        WORK
        / "fixed_camera"
        / "-".join([options.set, *options.actions, f"{options.takes}-{options.copy_every}", footage])
    )
    if not (folder / "datafactory.yaml").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make_inputs(folder, options)
    (folder / "datafactory.yaml").write_text(CONFIG.replace("FPS", str(options.fps)))
    shutil.rmtree(folder / "data", ignore_errors=True)
    with Session(load_project(folder)) as session:
        for name in session.project.datasets:
            session.build(name)
            score(name, pq.read_table(folder / "data" / name / "sources.parquet").to_pylist())


if __name__ == "__main__":
    main()
