"""One project with a small dataset of every kind, built once, and a copy of it for tests that change it."""

import shutil

import numpy as np
import pytest
import yaml
from PIL import Image

from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.images.pictures import save, smooth
from tests.report.reading import COLOURS, ODD, write_cards
from tests.sequences import project as talks
from tests.video.clips import make_clip

DATASETS = {
    "walks": {
        "kind": "video",
        "sources": ["videos"],
        "labels": "folders",
        "short_edge": 72,
        "episode_frames": 8,
        "max_failed": 1,
        "duplicates": "ignore",
    },
    "photos": {
        "kind": "images",
        "sources": ["photos"],
        "sizes": [32],
        "splits": {"train": 0.7, "val": 0.3},
        "formats": ["zarr", "tfrecord"],
        "filter": {"brightness": {"min": 0.1}},
    },
    "talks": {"kind": "sequences", **talks.SETTINGS},
}


@pytest.fixture(scope="session")
def built(tmp_path_factory, pool):
    folder = talks.write_inputs(tmp_path_factory.mktemp("cards"))
    for name in ("plain", ODD):
        (folder / "videos" / name).mkdir(parents=True)
    make_clip(folder / "videos/plain/a.mp4", 48)
    make_clip(folder / "videos" / ODD / f"{ODD}.mp4", 20, rate=10, size=(72, 128), first=1000, seed=1)
    make_clip(folder / "videos/plain/short.mp4", 4, seed=2)
    (folder / "videos/plain/broken.mp4").write_text("not a video")

    for seed in range(8):
        save(folder / "photos" / ("cat", ODD)[seed % 2] / f"{seed}.png", smooth(96, 96, seed))
    Image.fromarray(smooth(96, 96, 0)).resize((80, 80)).save(folder / "photos/cat/smaller.jpg")
    for name, colour in COLOURS.items():
        save(folder / "photos/flat" / f"{name}.png", np.full((32, 32, 3), colour, np.uint8))

    (folder / "datafactory.yaml").write_text(yaml.safe_dump({"datasets": DATASETS}, sort_keys=False))
    session = Session(load_project(folder), pool=pool)
    for name in DATASETS:
        assert session.build(name).published
    session.release()
    write_cards(folder)
    return folder


@pytest.fixture
def copied(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")
