"""Sample videos: a shape that moves left or right over a textured background."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

CONFIG = """\
  walks:
    kind: video
    sources: [videos/]
    labels: folders
    short_edge: 96
    episode_frames: 32
    splits: {train: 0.75, val: 0.25}
"""
_WIDTH, _HEIGHT, _RATE, _FRAMES = 256, 144, 30, 192


def make_inputs(folder: Path) -> None:
    for seed in range(16):
        direction = ("left", "right")[seed % 2]
        path = folder / "videos" / direction / f"clip_{seed // 2}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, np.random.default_rng(seed), -1 if direction == "left" else 1)


def _write(path: Path, random: np.random.Generator, direction: int) -> None:
    patches = random.integers(20, 130, (5, 8, 3), np.uint8)
    background = Image.fromarray(patches).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)
    colour = tuple(random.permutation([255, 230, int(random.integers(90, 255))]).tolist())
    x, y, radius = random.uniform(0, _WIDTH), random.uniform(45, _HEIGHT - 45), random.uniform(16, 26)
    speed, sides = direction * random.uniform(1.5, 2.5), int(random.choice([3, 4, 6, 24]))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", Fraction(_RATE), {"preset": "superfast", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = _WIDTH, _HEIGHT
        for number in range(_FRAMES):
            picture = background.copy()
            for wrap in (-_WIDTH, 0, _WIDTH):
                centre = ((x + speed * number) % _WIDTH + wrap, y)
                ImageDraw.Draw(picture).regular_polygon((centre, radius), sides, fill=colour)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(stream.encode())
