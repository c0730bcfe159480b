"""A small project of three videos, built with the real cache, workers and publisher."""

import json

import numpy as np

from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.sequences.helpers import plain_write, rows, words

SETTINGS = {
    "modalities": {"words": "words.csd", "face": "face.csd"},
    "pivot": "words",
    "labels": "labels.csv",
    "folds": "folds.json",
}
LABELS = "video_id,start,end,score\na,0,3,1\na,3,3,9\na,2.5,4,2\nb,0,2,3\nc,0,2,4\n"
FACES = {
    # Two frames under "the", none under "film", then one under both "was" and "good".
    "a": rows([[0, 0.5], [0.5, 1], [2, 4]], [[1, 10], [3, np.nan], [6, 30]]),
    "b": rows([[0, 1], [1, 2]], [[4, 20], [8, 40]]),
    "c": rows([[0, 2]], [[100, 200]]),
}


def write_inputs(folder):
    spoken = {"a": words("the", "film", "was", "good"), "b": words("was", "bad"), "c": words("the", "unseen")}
    plain_write(folder / "words.csd", {**spoken, "faceless": words("hm")})
    plain_write(folder / "face.csd", FACES, compression="gzip")
    (folder / "labels.csv").write_text(LABELS)
    (folder / "folds.json").write_text('{"train": ["a", "b"], "test": ["c"]}')
    return folder


def configure(folder, base=SETTINGS, **settings):
    config = {"datasets": {"talks": {"kind": "sequences", **base, **settings}}}
    (folder / "datafactory.yaml").write_text(json.dumps(config))
    return load_project(folder)


def build(folder, base=SETTINGS, workers=1, **settings):
    """The session's result, whose dataset is in `folder / "data/talks"`."""
    with Session(configure(folder, base, **settings), workers) as session:
        session.build("talks")
        return session.results["talks"]
