"""False merges among different recordings from fixed cameras, and the recall of edited copies among them.

Recordings are drawn, and cut from each video in `--footage`. The thresholds were chosen with `--set tuning`, which has
other backgrounds, takes and edits.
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
from tests.catalog import scenes
from tests.catalog.scenes import recording, write_video

SETS = {"tuning": 0, "held_out": 1}
LENGTHS_SECONDS = (2, 2, 3, 2, 4)
COPIES_EACH = 2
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
        if number % options.copy_every == 0:
            make_copies(original, dict(islice(turns, COPIES_EACH)))


def score(groups: dict[str, object]) -> None:
    """`groups` gives each file's group. Recordings in which nothing moves cannot be told apart, and are counted apart."""
    origins, found = defaultdict(set), defaultdict(list)
    for stem, group in groups.items():
        origin, _, edit = stem.partition("=")
        origins[group].add(origin)
        if edit:
            found[edit].append(group == groups[origin])
    for edit, hits in sorted(found.items()):
        report(f"  {edit}: {sum(hits)} of {len(hits)}", 100 * np.mean(hits), "%")
    hits = np.concatenate(list(found.values()))
    report(f"recall, {sum(hits)} of {len(hits)}", 100 * np.mean(hits), "%", at_least=95)

    merged = set().union(*(own for own in origins.values() if len(own) > 1))
    kinds = defaultdict(set)
    for name in set().union(*origins.values()):
        kinds["still" if name.endswith("-still") else "drawn" if name.startswith("drawn") else "real"].add(
            name
        )
    for kind, names in sorted(kinds.items()):
        target = None if kind == "still" else 0
        report(f"falsely merged, of {len(names)} {kind} recordings", len(names & merged), "", at_most=target)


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
    settings = f"short_edge: 128, fps: {options.fps}, min_episode_frames: 1, splits: {{train: 1}}"
    (folder / "datafactory.yaml").write_text(
        f"datasets:\n  video: {{kind: video, sources: [video], {settings}}}\n"
    )
    shutil.rmtree(folder / "data", ignore_errors=True)
    with Session(load_project(folder)) as session:
        session.build("video")
    sources = pq.read_table(folder / "data/video/sources.parquet").to_pylist()
    score({Path(each["source"]).stem: each["duplicate_of"] or each["source"] for each in sources})


if __name__ == "__main__":
    main()
