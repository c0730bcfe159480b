"""What earlier versions bind: splits, and the words and statistics that come from the training split."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.errors import ConfigError
from datafactory.sequences import load_folds
from tests.safety.study import run, write_config

DEALT = {"splits": {"train": 0.6, "test": 0.4}}
FOLDS = {"folds": "folds.json"}


def build(folder, pool, name="talks", videos=10, **settings):
    rows = [f"v{video},0,1,{{}}{video}" for video in range(videos)]
    for file, prefix in (("words.csv", "word"), ("voice.csv", "")):
        (folder / file).write_text(
            "\n".join(["video_id,start,end,value", *(row.format(prefix) for row in rows)])
        )
    modalities = {"words": "words.csv", "voice": "voice.csv"}
    write_config(folder, {name: {"kind": "sequences", "modalities": modalities, "pivot": "words"} | settings})
    assert run(folder, name, pool)[0].outcome.published
    listed = pq.read_table(folder / "data" / name / "segments.parquet").to_pydict()
    return dict(zip(listed["video_id"], listed["split"], strict=True))


def write_folds(folder, **folds):
    (folder / "folds.json").write_text(json.dumps(folds))


@pytest.mark.parametrize("loss", ["its name", "its name and its root", "its ledgers and its lock file"])
def test_a_dataset_keeps_its_splits(tmp_path, pool, loss):
    for videos in (1, 2, 3):
        build(tmp_path, pool, videos=videos, **DEALT)
    before = build(tmp_path, pool, **DEALT)
    (fresh := tmp_path / "fresh").mkdir()
    assert build(fresh, pool, **DEALT) != before
    if "root" in loss:
        shutil.rmtree(tmp_path / "data")
    if "ledgers" in loss:
        for path in [*tmp_path.rglob("ledger.parquet"), tmp_path / "datafactory.lock"]:
            path.unlink()
    assert build(tmp_path, pool, "renamed" if "name" in loss else "talks", **DEALT) == before


@pytest.mark.parametrize("earlier", [FOLDS, DEALT])
def test_a_folds_file_cannot_hold_out_a_video_that_was_trained_on(tmp_path, pool, earlier):
    write_folds(tmp_path, train=["v0", "v1"], test=["v2"])
    before = build(tmp_path, pool, videos=3, **earlier)
    moved = next(video for video, split in before.items() if split == "train")
    write_folds(tmp_path, train=[video for video in before if video != moved], test=[moved])
    with pytest.raises(ConfigError, match=f"held-out one: {moved}. .*change `seed`"):
        build(tmp_path, pool, videos=3, **FOLDS)
    assert build(tmp_path, pool, videos=3, seed=1, **FOLDS)[moved] == "test"


def test_a_trained_video_that_was_in_no_fold_meanwhile_is_still_known(tmp_path, pool):
    for folds in ({"train": ["v0"], "test": ["v1"]}, {"train": ["v1"]}):
        write_folds(tmp_path, **folds)
        assert set(build(tmp_path, pool, videos=2, **FOLDS)) == {*folds["train"], *folds.get("test", ())}
    write_folds(tmp_path, train=["v1"], test=["v0"])
    with pytest.raises(ConfigError, match="held-out one: v0"):
        build(tmp_path, pool, videos=2, **FOLDS)


def test_words_and_statistics_come_from_a_training_split_of_any_name(tmp_path, pool):
    write_folds(tmp_path, training=["v0", "v2"], test=["v1"])
    build(tmp_path, pool, videos=3, **FOLDS)
    folds = load_folds(tmp_path / "data/talks", 1, normalize=True)
    assert list(folds["test"].vocabularies["words"]) == ["<pad>", "<unk>", "word0", "word2"]
    assert folds["training"].features["voice"].ravel().tolist() == [-1, 1]


def test_with_no_training_split_words_have_ids_and_nothing_is_normalised(tmp_path, pool):
    write_folds(tmp_path, one=["v0"], two=["v1"])
    build(tmp_path, pool, videos=2, **FOLDS)
    folds = load_folds(tmp_path / "data/talks", 1)
    assert [fold.features["words"].item() for fold in folds.values()] == [2, 3]
    with pytest.raises(ConfigError, match="no statistics"):
        load_folds(tmp_path / "data/talks", 1, normalize=True)


def test_each_step_works_in_a_session_of_its_own_and_a_new_rule_reruns_only_its_modality(tmp_path, pool):
    def made():
        found = []
        for step in ("_sources", "_videos", "words", "voice", "_splits", "aligned"):
            session = Session(load_project(tmp_path), pool=pool)
            with session.open("talks") as runner:
                runner.run(step)
                found += runner.made
            session.release()
        return found

    build(tmp_path, pool)
    assert made() == []
    modalities = {"words": "words.csv", "voice": "voice.csv"}
    dataset = {"kind": "sequences", "modalities": modalities, "pivot": "words", "collapse": ["min", "max"]}
    write_config(tmp_path, {"talks": dataset})
    assert made() == ["voice", "_splits", "aligned"]
    assert load_folds(tmp_path / "data/talks", 1)["train"].features["voice"][3].tolist() == [[3, 3]]
