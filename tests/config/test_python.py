import inspect
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

import datafactory as df
from datafactory.config import python


@pytest.mark.parametrize("kind", ["Video", "Images", "Sequences"])
def test_every_setting_is_typed_and_in_the_help(kind):
    model, typed = getattr(df, kind), getattr(python, f"{kind}Settings")
    assert typed.__optional_keys__ == model.model_fields.keys() - {"kind", "sources"}, f"Mend {typed}."
    assert "max_failed: How many items may fail" in model.__doc__
    assert "max_failed=0, " in str(inspect.signature(model))


def test_python_values_give_the_project_that_yaml_gives(tmp_path, monkeypatch):
    for name in "cab":
        (tmp_path / f"{name}.jpg").touch()
    written = {
        "said": {
            "kind": "sequences",
            "pivot": "x",
            "modalities": {"x": {"from": "walks", "extract": "yaml:safe_load"}},
        },
        "walks": {"kind": "video", "sources": ["z", "a"], "fps": 5, "filter": {"brightness": [0.1, 0.9]}},
        "pets": {"kind": "images", "sources": ["a.jpg", "b.jpg", "c.jpg"], "sizes": [32, [8, 16]]},
    }
    (tmp_path / "datafactory.yaml").write_text(
        yaml.safe_dump({"root": "out", "datasets": written}, sort_keys=False)
    )
    monkeypatch.chdir(tmp_path)
    datasets = {
        "said": df.Sequences(pivot="x", modalities={"x": {"from": "walks", "extract": yaml.safe_load}}),
        "walks": df.Video((each for each in "za"), fps=np.int64(5), filter={"brightness": (0.1, 0.9)}),
        "pets": df.Images(sources=Path().glob("*.jpg"), sizes=[32, np.array([8, 16])]),
    }
    made = [df.Project(root=Path("out"), datasets=each) for each in (datasets, written)]
    loaded = df.Project.load("datafactory.yaml")
    monkeypatch.chdir("/")
    for project in [*made, pickle.loads(pickle.dumps(made[0]))]:
        assert (project.root, project.base) == (loaded.root, loaded.base) == (tmp_path / "out", tmp_path)
        assert list(project.datasets) == list(loaded.datasets) == ["walks", "said", "pets"]
        for name, config in loaded.datasets.items():
            assert project.datasets[name].settings(defaults=False) == config.settings(defaults=False)
    assert repr(df.Video("a", fps=5)) == "Video(sources=('a',), fps=5.0)"


WALKS = {"walks": df.Video("videos")}
SAID = df.Sequences(pivot="x", modalities={"x": {"from": "wlaks", "extract": "acoustic"}})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(df.Video, "a", fsp=3), "Video(...): fsp: unknown key 'fsp'. Did you mean 'fps'?"),
        (partial(df.Video, "a", fps="3"), "Video(...): fps: should be a valid number, not '3'."),
        (df.Video, "Video(...): sources: needs at least one entry."),
        (partial(df.Images, "a", sizes=[8, "8x9"]), "sizes.1: '8x9' could be read either way round."),
        (
            partial(df.Images, "a", filter={"drop": "drak"}),
            "filter.drop: 'drak' is not a choice. Did you mean",
        ),
        (partial(df.Video, "a", checks=[lambda _: True]), "checks.0: a check needs a function whose name"),
        (partial(df.Video, "a", checks=["mine.enough"]), "'mine.enough' does not name a function."),
        (partial(df.Sequences, modalities={"x": "x.csv"}), "Sequences(...): there is nothing to align to."),
        (partial(df.Sequences, collapse=lambda rows: rows), "Define it at the top level of a .py file"),
        (partial(df.Project, datasets={}), "Project(...): datasets: needs at least one entry."),
        (partial(df.Project, datasets={"a": "videos/"}), "datasets.a: should be `key: value` pairs."),
        (partial(df.Project, datasets={"my walks": WALKS["walks"]}), "Did you mean 'my_walks'?"),
        (partial(df.Project, datasets=WALKS | {"s": SAID}), "datasets.s.modalities.x.from: 'wlaks' is not a"),
        (partial(df.Project, datasets=WALKS, root="ftp://a/b"), "root: must be a folder"),
        (partial(df.Project, datasets=WALKS, base="nowhere"), "nowhere is not a folder."),
        (partial(df.Project, datasets=WALKS, lock_file="notes.txt"), "ends in .lock."),
        (partial(df.Project(datasets=WALKS).build, "wlaks"), "The project has no dataset 'wlaks'. Did you"),
        (
            partial(df.Project(datasets=WALKS).build, workers=0),
            "workers must be a whole number of at least 1",
        ),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(df.ConfigError) as raised:
        make()
    assert message in str(raised.value)
