"""Small projects for tests: a config in a folder, built in this process or through the CLI."""

import hashlib
import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import lance
import pandas as pd
import yaml

from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.video.clips import make_clip

COMMAND = [sys.executable, "-m", "datafactory"]
# Numbered test clips all look alike.
SMALL_VIDEO = {
    "kind": "video",
    "sources": ["videos"],
    "short_edge": 72,
    "episode_frames": 8,
    "duplicates": "ignore",
}


class Lab:
    """A project with one dataset, `walks`. By default each 32 source frames give two episodes of 8."""

    def __init__(self, folder, pool=None):
        self.folder, self._pool = Path(folder), pool
        self.file = self.folder / "datafactory.yaml"
        self.root = self.folder / "data"
        self.out = self.root / "walks"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, **settings):
        return self.write(SMALL_VIDEO | settings)

    def write(self, dataset):
        self.file.write_text(yaml.safe_dump({"datasets": {"walks": dataset}}, sort_keys=False))
        return self

    def add(self, name, frames=32, **options):
        """A video under `videos/`. Its content follows from its name."""
        path = self.folder / "videos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        seed = int(hashlib.sha256(name.encode()).hexdigest()[:6], 16) / 1000
        path.write_bytes(_clip(path.suffix, frames, **{"seed": seed} | options))
        return path

    def session(self, **settings):
        return Session(load_project(self.file), **settings)

    def build(self, **settings):
        """Build without Dagster, and return the session's result."""
        session = self.session(**settings, **({} if settings else {"pool": self._pool}))
        try:
            session.build("walks")
        finally:
            session.release() if session.pool is self._pool else session.__exit__()
        return session.results["walks"]

    def cli(self, *words, status=0):
        done = subprocess.run([*COMMAND, *map(str, words)], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def table(self, split="train"):
        return lance.dataset(self.out / f"{split}.lance").to_table()

    def parquet(self, name):
        return pd.read_parquet(self.out / f"{name}.parquet")

    def splits(self):
        sources = self.parquet("sources").dropna(subset="split")
        return dict(zip(sources.source, sources.split, strict=True))

    @property
    def receipt(self):
        return json.loads((self.out / "receipt.json").read_text())


@cache
def _clip(suffix, frames, **options):
    with TemporaryDirectory() as folder:
        return make_clip(Path(folder) / f"clip{suffix}", frames, **options).read_bytes()


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
