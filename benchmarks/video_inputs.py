"""Benchmark videos, made once from the real clips: a short encode, repeated by stream copy."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks import harness

FOLDER = harness.WORK / "video"
CLIPS = (
    "android_720p_rot270.mp4",
    "camera_pan_17s_360p.mp4",
    "camera_cars_30s.mp4",
    "camera_person_10s_data_streams.mp4",
    "vp8_30s.webm",
)
ENCODERS = {
    "h264": "-c:v libx264 -preset veryfast -profile:v high -bf 3 -sc_threshold 0",
    "vp9": "-c:v libvpx-vp9 -deadline realtime -cpu-used 7 -row-mt 1",
    "av1": "-c:v libsvtav1 -preset 11",
}
BT709 = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range tv"


@dataclass(frozen=True)
class Footage:
    codec: str = "h264"
    height: int = 720
    rate: int = 30
    megabits: float = 4
    seconds: int = 60
    clips: tuple[str, ...] = CLIPS


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, words)], check=True)


def make_once(path: Path, *words) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = FOLDER / "unfinished.mp4"
        ffmpeg(*words, unfinished)
        unfinished.rename(path)
    return path


def encoded(footage: Footage) -> Path:
    """An equal share of each clip, a keyframe every 5 s. Frames are retimed, so none repeats its neighbour."""
    inputs, chains = [], []
    for number, clip in enumerate(footage.clips):
        inputs += ["-stream_loop", -1, "-noautorotate", "-i", harness.corpus() / "media/video" / clip]
        chains.append(
            f"[{number}:v:0]trim=end_frame={footage.seconds * footage.rate // len(footage.clips)},setpts=N/30/TB,"
            f"scale={footage.height * 16 // 9}:{footage.height}:out_color_matrix=bt709,setsar=1[{number}v]"
        )
    joined = "".join(f"[{number}v]" for number in range(len(footage.clips)))
    graph = ";".join([*chains, f"{joined}concat={len(footage.clips)},settb=1/{footage.rate},setpts=N"])
    return make_once(
        FOLDER
        / f"{footage.codec}_{footage.height}p{footage.rate}_{footage.seconds}s_{len(footage.clips)}.mp4",
        *inputs,
        *("-filter_complex", graph, "-an", "-map_metadata", -1, "-r", footage.rate, "-pix_fmt", "yuv420p"),
        *(
            "-frames:v",
            footage.seconds * footage.rate,
            "-b:v",
            f"{footage.megabits}M",
            "-g",
            5 * footage.rate,
        ),
        *f"{ENCODERS[footage.codec]} {BT709}".split(),
    )


def repeated(footage: Footage, seconds: float, path: Path) -> Path:
    """The title makes each file's bytes its own, so that none is taken for a copy."""
    frames = round(seconds * footage.rate)
    source = ("-stream_loop", -1, "-i", encoded(footage))
    return make_once(path, *source, "-c", "copy", "-frames:v", frames, "-metadata", f"title={path.name}")


def folder_of(name: str, footages: list[Footage], minutes: float) -> Path:
    """A video of each footage, `minutes` in all."""
    folder = FOLDER / f"{name}_{minutes:g}min"
    for footage in footages:
        repeated(footage, minutes * 60 / len(footages), folder / f"{footage.height}p{footage.rate}.mp4")
    return folder


def short_clips(footage: Footage, count: int) -> Path:
    """Ten-second clips, as in Kinetics. A trailing `free` box makes each file's bytes its own."""
    folder = FOLDER / f"clips_{count}"
    folder.mkdir(parents=True, exist_ok=True)
    parts = [
        make_once(
            FOLDER / f"part_{footage.height}p_{start}.mp4",
            *("-ss", start, "-i", encoded(footage), "-c", "copy", "-frames:v", 10 * footage.rate),
        )
        for start in range(0, footage.seconds, 10)
    ]
    for number in range(count):
        if not (path := folder / f"{number:05}.mp4").exists():
            path.write_bytes(parts[number % len(parts)].read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))
    return folder
