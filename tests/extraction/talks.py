"""Small projects with a video dataset `walks` and a dataset `spoken` that is extracted from it."""

import shlex
import subprocess
from fractions import Fraction
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import lance
import numpy as np
import pandas as pd
import yaml

from datafactory.ingest.download.muxing import join
from datafactory.media.video.clip import Clip, duration_seconds
from datafactory.media.video.index import index_video
from tests.projects import Lab
from tests.video.clips import make_clip

RATE = 16000
ENERGY, PITCH, VOICING = 40, 41, 42
WALKS = {
    "kind": "video",
    "sources": ["videos"],
    "fps": 10,
    "short_edge": 72,
    "episode_frames": 10,
    "duplicates": "ignore",
}
WORDS = {"from": "walks", "extract": "words", "transcribe": False}
ACOUSTIC = {"from": "walks", "extract": "acoustic"}


class Studio(Lab):
    def configure(self, walks=None, modalities=None, **settings):
        modalities = {"words": WORDS, "acoustic": ACOUSTIC} | (modalities or {})
        modalities = {name: each for name, each in modalities.items() if each}
        spoken = {"kind": "sequences", "modalities": modalities, "pivot": "words"} | settings
        datasets = {"spoken": spoken, "walks": WALKS | (walks or {})}
        self.file.write_text(yaml.safe_dump({"datasets": datasets}, sort_keys=False))
        self.out = self.root / "spoken"
        return self

    def talk(self, name, pitch_hz=200, text="one two three", first=0):
        """Three seconds of numbered frames at 10 fps, a tone unless `pitch_hz` is None, and a word a second."""
        path = self.folder / "videos" / f"{name}.mp4"
        self.write(f"videos/{name}.mp4", talk_bytes(pitch_hz, first))
        if text:
            self.write(f"videos/{name}.vtt", vtt((at, at + 1, word) for at, word in enumerate(text.split())))
        return path

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def build(self):
        session = self.session(pool=self._pool)
        self.told = []
        session.listeners.append(lambda event: isinstance(event, str) and self.told.append(event))
        try:
            session.build("spoken")
        finally:
            session.release()
        return session.results["spoken"]

    def rows(self):
        """Every published segment, by id."""
        tables = [lance.dataset(path).to_table().to_pylist() for path in self.out.glob("*.lance")]
        return {row["id"]: row for table in tables for row in table}

    def sources(self, dataset="spoken"):
        return pd.read_parquet(self.root / dataset / "sources.parquet").set_index("source")


def failures(result):
    return {each.source: each.reason for each in result.outcome.receipt.failures}


def stamp(seconds):
    return f"{int(seconds // 3600):02d}:{int(seconds % 3600 // 60):02d}:{seconds % 60:06.3f}"


def vtt(cues):
    return "WEBVTT\n" + "".join(f"\n{stamp(start)} --> {stamp(end)}\n{text}\n" for start, end, text in cues)


def tone(pitch_hz, seconds):
    return (0.3 * np.sin(2 * np.pi * pitch_hz * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


@cache
def talk_bytes(pitch_hz, first=0):
    with TemporaryDirectory() as name:
        folder = Path(name)
        picture = make_clip(folder / "picture.mp4", 30, 10, first=first, seed=pitch_hz or 0)
        if pitch_hz is None:
            return picture.read_bytes()
        with av.open(folder / "sound.m4a", "w") as container:
            _encode(container, container.add_stream("aac", RATE, layout="mono"), tone(pitch_hz, 3))
        join(str(picture), str(folder / "sound.m4a"), str(folder / "both"), lambda: None)
        return (folder / "both").read_bytes()


def exact_clip(path, samples):
    """A clip of a black video with these samples, uncompressed."""
    with av.open(path, "w") as container:
        picture = container.add_stream("ffv1", Fraction(1), width=16, height=16)
        sound = container.add_stream("pcm_f32le", RATE, layout="mono")
        for second in range(-(-len(samples) // RATE)):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = second
            container.mux(picture.encode(frame))
            container.mux(sound.encode(_frame(samples[second * RATE :][:RATE], second * RATE)))
        container.mux([*picture.encode(), *sound.encode()])
    return whole_clip(path)


def whole_clip(path):
    index = index_video(path)
    return Clip(str(path), 0, duration_seconds(index), index.to_bytes())


def run(program, arguments, folder):
    subprocess.run([program, "-v", "error", "-y", *shlex.split(arguments)], cwd=folder, check=True)


def _frame(samples, first):
    frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = RATE, first, Fraction(1, RATE)
    return frame


def _encode(container, stream, samples):
    container.mux([*stream.encode(_frame(samples, 0)), *stream.encode()])
