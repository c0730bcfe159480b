"""A project whose every file shows a numbered picture, so that a test can follow pictures through any edit."""

import hashlib
import io
import json
import shutil
from functools import cache

import av
import pyarrow.parquet as pq
import yaml

from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.curation.scenes import scene

SETTINGS = {
    "images": {"sizes": [16], "labels": "none"},
    "video": {"short_edge": 36, "episode_frames": 8},
}
SUFFIXES = {
    "images": {"original": ".png", "reencoded": ".jpg", "larger": ".png"},
    "video": {"original": ".mp4", "reencoded": ".mkv", "larger": ".mp4"},
}


@cache
def image_bytes(picture, form, is_dark=False):
    drawn = scene(picture, (192, 144)).point(lambda level: level * (0.4 if is_dark else 1))
    file = io.BytesIO()
    drawn.resize((144, 108) if form == "larger" else (96, 72)).save(
        file, "JPEG" if form == "reencoded" else "PNG", quality=90
    )
    return file.getvalue()


@cache
def video_bytes(pictures, form, is_dark=False):
    """A pan across each picture in turn. The larger form is also longer."""
    size, frames = ((192, 108), 40) if form == "larger" else ((128, 72), 32)
    file = io.BytesIO()
    with av.open(file, "w", format="matroska" if form == "reencoded" else "mp4") as container:
        quality = {"preset": "ultrafast", "threads": "1", "crf": "26" if form == "reencoded" else "20"}
        stream = container.add_stream("libx264", 15, quality)
        stream.codec_context.width, stream.codec_context.height = size
        for picture in pictures:
            wide = scene(picture, (512, 144)).point(lambda level: level * (0.4 if is_dark else 1))
            for left in range(0, 2 * frames, 2):
                shown = wide.crop((left, 0, left + 256, 144)).resize(size).convert("RGB")
                container.mux(stream.encode(av.VideoFrame.from_image(shown)))
        container.mux(stream.encode())
    return file.getvalue()


class Study:
    """One dataset of images or videos, which are under `media/` and are dealt half to train and half to val."""

    def __init__(self, folder, pool, kind):
        self.folder, self.pool, self.kind, self.name = folder, pool, kind, "study"
        self.settings = {"kind": kind, "sources": ["media"], "splits": {"train": 0.5, "val": 0.5}}
        self.settings |= SETTINGS[kind]
        self.count = 20 if kind == "images" else 8
        self.pictures = {}
        """The picture of each content that was ever written, by its SHA-256."""
        folder.mkdir(parents=True)

    @property
    def out(self):
        return self.folder / "data" / self.name

    def add(self, stem, picture, form="original", is_dark=False):
        """Write a file, and return its name as a source."""
        if self.kind == "images":
            content = image_bytes(picture, form, is_dark)
        else:
            content = video_bytes(picture if isinstance(picture, tuple) else (picture,), form, is_dark)
        name = f"media/{stem}{SUFFIXES[self.kind][form]}"
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)
        self.pictures[hashlib.sha256(content).hexdigest()] = picture
        return name

    def fill(self, prefix="", form="original", pictures=None):
        return {each: self.add(f"{prefix}{each}", each, form) for each in pictures or range(self.count)}

    def remove(self, *names):
        for name in names:
            (self.folder / name).unlink()

    def list(self, rows, columns="path"):
        """Take the sources from a manifest with these rows."""
        lines = [columns, *(row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)]
        (self.folder / "list.csv").write_text("\n".join(lines) + "\n")
        self.settings["sources"] = ["list.csv"]

    def attempt(self, locked=False, **changes):
        """Change these settings for good and build. `messages`, `work` and `result` then say what happened."""
        self.settings |= changes
        write_config(self.folder, {self.name: self.settings})
        self.result, events = run(self.folder, self.name, self.pool, locked)
        self.messages = [event for event in events if isinstance(event, str)]
        self.work = " ".join({event.title for event in events if not isinstance(event, str)})
        return self.result.outcome

    def build(self, locked=False, **changes):
        """Publish, and return the pictures in each split."""
        outcome = self.attempt(locked, **changes)
        assert outcome.published, [check for check in outcome.receipt.checks if not check.passed]
        splits = {"train": set(), "val": set()}
        for item in self.items():
            splits[item["split"]].add(self.pictures[item["sha256"]])
        return splits

    def items(self):
        return self.rows("samples" if self.kind == "images" else "episodes")

    def rows(self, table):
        return pq.read_table(self.out / f"{table}.parquet").to_pylist()

    def source(self, name):
        return next(row for row in self.rows("sources") if row["source"] == name)

    def version(self):
        return json.loads((self.out / "receipt.json").read_text())["version"]

    def forget_root(self):
        shutil.rmtree(self.folder / "data")


def write_config(folder, datasets):
    (folder / "datafactory.yaml").write_text(yaml.safe_dump({"datasets": datasets}, sort_keys=False))


def run(folder, name, pool, locked=False):
    """A build's result, and all that it told its listeners."""
    session, events = Session(load_project(folder), pool=pool, locked=locked), []
    session.listeners.append(events.append)
    try:
        session.build(name)
    finally:
        session.release()
    return session.results[name], events
