"""`--locked` gives the pinned dataset, or lists what differs and publishes nothing."""

import shutil

import pytest

from datafactory.errors import DataFactoryError
from tests.safety.study import Study, run, write_config
from tests.upgrade import published, test_release

EXTRACTOR = """
import os

def light(clip):
    if os.path.exists(os.path.join(os.path.dirname(__file__), "broken")) and clip.path.endswith("1.mp4"):
        raise RuntimeError("no light")
    return [(0, 1, [1.0])]
"""
COLLAPSE = (
    "from {helper} import SCALE\n\ndef light(intervals, features):\n    return features[0] * SCALE * 1.0\n"
)


def assert_refused(folder, name, pool, naming):
    """Both over the published version and in a fresh root."""
    pinned = (folder / "datafactory.lock").read_bytes()
    receipt = folder / "data" / name / "receipt.json"
    before = receipt.read_bytes() if receipt.exists() else None
    for expected in (before, None):
        with pytest.raises(DataFactoryError, match=naming):
            run(folder, name, pool, locked=True)
        assert (receipt.read_bytes() if receipt.exists() else None) == expected
        assert (folder / "datafactory.lock").read_bytes() == pinned
        shutil.rmtree(folder / "data")


@pytest.mark.parametrize(
    "splits", [("train", "train", "val", "train"), ("val", "train", "val", "val")], ids=["to train", "to val"]
)
def test_other_given_splits_are_refused(study, splits):
    names, pinned = study.fill(pictures=range(4)).values(), ("train", "train", "val", "val")
    study.list(zip(names, pinned, strict=True), "path,split")
    study.build()
    study.list(zip(names, splits, strict=True), "path,split")
    (moved,) = [name for name, old, new in zip(names, pinned, splits, strict=True) if old != new]
    assert_refused(study.folder, study.name, study.pool, moved)


def test_a_split_given_against_the_dealt_one_is_refused(study):
    names = study.fill(pictures=range(4))
    study.list([(name, "") for name in names.values()], "path,split")
    moved = names[min(study.build()["val"])]
    study.list([(name, "train" * (name == moved)) for name in names.values()], "path,split")
    assert_refused(study.folder, study.name, study.pool, moved)


def test_another_order_of_rows_is_refused(study):
    names = list(study.fill(pictures=range(4)).values())
    study.list(names)
    study.build()
    study.list(reversed(names))
    assert_refused(study.folder, study.name, study.pool, "order")


def test_a_source_that_is_now_unreadable_is_refused_though_failures_are_allowed(study):
    names = study.fill(pictures=range(4))
    study.list(names.values())
    study.build(max_failed=1)
    study.remove(names[2])
    assert_refused(study.folder, study.name, study.pool, names[2])


@pytest.fixture
def extracted(tmp_path, pool):
    """A project with a user's extractor, whose module has a name of its own since workers are shared."""
    study, module = Study(tmp_path / "project", pool, "video"), f"mine_{tmp_path.name}"
    study.fill(pictures=range(3))
    (study.folder / f"{module}.py").write_text(EXTRACTOR)
    modalities = {"light": {"from": "study", "extract": f"{module}:light"}}
    datasets = {
        "study": study.settings | {"splits": {"train": 1}},
        "lit": {"kind": "sequences", "modalities": modalities, "pivot": "light", "max_failed": 1},
    }
    write_config(study.folder, datasets)
    return study.folder / f"{module}.py"


def test_an_edited_extractor_is_refused(extracted, pool):
    for locked in (False, True):
        assert run(extracted.parent, "lit", pool, locked)[0].outcome.published
    extracted.write_text(EXTRACTOR.replace("[1.0]", "[22.0]"))
    assert_refused(extracted.parent, "lit", pool, "light|" + extracted.stem)


@pytest.mark.parametrize("fails", ["now", "when pinned"])
def test_a_source_that_fails_on_one_side_only_is_refused(extracted, pool, fails):
    folder, broken = extracted.parent, extracted.with_name("broken")
    if fails == "when pinned":
        broken.touch()
    outcome = run(folder, "lit", pool)[0].outcome
    assert (outcome.published, outcome.receipt.failed) == (True, int(fails == "when pinned"))
    broken.touch() if fails == "now" else broken.unlink()
    shutil.rmtree(folder / "data")
    assert_refused(folder, "lit", pool, "media/1.mp4")


@pytest.mark.parametrize("edited", ["function", "helper"])
def test_an_edited_collapse_function_is_refused(tmp_path, pool, edited):
    files = {part: tmp_path / f"{part}_{tmp_path.name}.py" for part in ("function", "helper")}
    files["function"].write_text(COLLAPSE.format(helper=files["helper"].stem))
    files["helper"].write_text("SCALE = 1.0\n")
    (tmp_path / "words.csv").write_text("video_id,start,end,word\na,0,1,yes\nb,0,1,no\n")
    (tmp_path / "voice.csv").write_text("video_id,start,end,pitch\na,0,1,100\nb,0,1,200\n")
    modalities, collapse = {"words": "words.csv", "voice": "voice.csv"}, [f"{files['function'].stem}:light"]
    write_config(
        tmp_path,
        {"talks": {"kind": "sequences", "modalities": modalities, "pivot": "words", "collapse": collapse}},
    )
    for locked in (False, True):
        assert run(tmp_path, "talks", pool, locked)[0].outcome.published
    files[edited].write_text(files[edited].read_text().replace("1.0", "22.0"))
    assert_refused(tmp_path, "talks", pool, "light|" + files[edited].stem)


@pytest.mark.parametrize("has_root", [True, False])
@pytest.mark.parametrize("listed_as", ["folder", "glob", "manifest"])
@pytest.mark.exhaustive(but="images|folder")
def test_it_passes_after_a_tree_with_sources_beside_the_project_moves(study, tmp_path, listed_as, has_root):
    names = study.fill(pictures=range(4)).values()
    (study.folder / "media").rename(study.folder.parent / "img")
    study.list(name.replace("media/", "../img/") for name in names)
    sources = {"folder": "../img/", "glob": "../img/*", "manifest": "list.csv"}[listed_as]
    study.build(sources=[sources])
    before = published.read(study.out)
    assert str(tmp_path) not in (study.folder / "datafactory.lock").read_text()
    study.folder = study.folder.parent.rename(tmp_path / "moved") / "project"
    if not has_root:
        study.forget_root()
    study.build(locked=True)
    published.assert_same(published.read(study.out), before)


@pytest.mark.parametrize("has_root", [True, False])
def test_it_passes_with_the_absolute_paths_that_release_0_2_0_pinned(tmp_path, pool, has_root):
    project = test_release.unpack(tmp_path)
    before = published.read(project / "data/outside")
    if not has_root:
        shutil.rmtree(project / "data")
    assert run(project, "outside", pool, locked=True)[0].outcome.published
    published.assert_same(published.read(project / "data/outside"), before)
