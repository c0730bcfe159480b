import shutil

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datafactory
from datafactory.dataset import run_checks
from datafactory.errors import ConfigError
from datafactory.formats import foreign
from datafactory.report.contents import contents_of
from datafactory.sequences import write_csd
from datafactory.storage.receipt import read_receipt
from tests.sequences.helpers import assert_same_file, plain_read, plain_write, rows
from tests.sequences.project import FACES, LABELS, build, configure, write_inputs


@pytest.fixture
def folder(tmp_path):
    return write_inputs(tmp_path)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = write_inputs(tmp_path_factory.mktemp("published"))
    build(folder, formats=["lance", "csd"])
    return folder / "data/talks"


def table(folder, split="train"):
    return lance.dataset(folder / f"data/talks/{split}.lance").to_table().to_pydict()


def failed_checks(dataset):
    checks = run_checks(dataset, read_receipt(dataset))
    return {check.name: check.detail for check in checks if not check.passed}


def test_a_fold_has_a_row_for_each_label_with_every_modality_in_step(published):
    assert lance.dataset(published / "train.lance").to_table().to_pylist()[0] == {
        "id": "a[0]",
        "video_id": "a",
        "segment": 0,
        "start": 0,
        "end": 3,
        "intervals": [[0, 1], [1, 2], [2, 3]],
        "label": [1],
        "words": ["the", "film", "was"],
        "words_mask": [True, True, True],
        "face": [[2, 10], [0, 0], [6, 30]],
        "face_mask": [True, False, True],
    }
    assert table(published.parents[1])["id"] == ["a[0]", "a[2]", "b[0]"]
    assert table(published.parents[1], "test")["id"] == ["c[0]"]
    assert plain_read(published / "csd/face.csd")["a[0]"]["mask"].tolist() == [True, False, True]
    assert failed_checks(published) == {}


def test_what_was_left_out_is_listed_and_gaps_are_counted(published):
    assert [tuple(row.values()) for row in pq.read_table(published / "dropped.parquet").to_pylist()] == [
        ("a", "labels", 1, "it has zero length", "zero_length"),
        ("faceless", "face", None, "the video is missing from face", "missing_modality"),
        ("faceless", "labels", None, "the video is missing from labels", "missing_modality"),
    ]
    coverage = read_receipt(published).counts["coverage"]["face"]
    assert coverage == {"source_rows": 6, "non_finite": 1, "pivot_rows": 9, "covered": 8}


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("word_mean", {}),
        ("word_nocollapse", {"collapse": []}),
        ("word_mean_impute_labels", {"labels": "labels.csd"}),
    ],
)
def test_the_published_export_equals_the_sdks(corpus, tmp_path, case, settings):
    shutil.copy(corpus / "csd/legacy/labels.csd", tmp_path)
    names = ("words", "word_vectors", "visual", "acoustic")
    base = {"modalities": {name: str(corpus / f"csd/input/{name}.csd") for name in names}, "pivot": "words"}
    assert build(
        tmp_path, base, non_finite="propagate", formats=["lance", "csd"], **settings
    ).outcome.published
    for theirs in (corpus / "csd/expected" / case).iterdir():
        assert_same_file(tmp_path / "data/talks/csd" / theirs.name, theirs)


def test_new_labels_do_not_redo_the_word_alignment_and_give_the_bytes_of_a_cold_build(
    folder, tmp_path_factory
):
    settings = {"formats": ["lance", "csd"]}
    assert build(folder, **settings).computed == 3
    assert not build(folder, **settings).outcome.changed
    cold = write_inputs(tmp_path_factory.mktemp("cold"))
    for each in (folder, cold):
        (each / "labels.csv").write_text(LABELS.replace("a,0,3,1", "a,0,2,5"))
    result = build(folder, **settings)
    assert (result.computed, result.reused, table(folder)["words"][0]) == (1, 2, ["the", "film"])

    build(cold, workers=2, **settings)
    for pattern in ("*.lance/data/*", "csd/*", "segments.parquet", "sequences.json", "timeline.png"):
        files = list((cold / "data/talks").glob(pattern))
        assert files
        assert all(file.read_bytes() == (folder / file.relative_to(cold)).read_bytes() for file in files)


def test_bad_videos_are_named_and_block_publishing_until_max_failed_allows_them(folder):
    build(folder)
    plain_write(
        folder / "face.csd",
        {**FACES, "b": rows([[0, 1], [2, 1]], [[1, 1], [2, 2]]), "c": rows([[0, 1]], [1])},
    )
    outcome = build(folder).outcome
    assert not outcome.published
    assert [(each.source, each.reason) for each in outcome.receipt.failures] == [
        ("face.csd", "video b: row 1 ends before it starts: [2.0, 1.0]"),
        ("face.csd", "video c: from row 0 it has numbers of width 1, but video a has numbers of width 2"),
    ]
    assert table(folder)["video_id"] == ["a", "a", "b"]
    assert build(folder, max_failed=2).outcome.published
    assert table(folder)["video_id"] == ["a", "a"]
    assert not (folder / "data/talks/test.lance").exists()


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("face.csd", "<html>", "it is not a .csd file"),
        ("labels.csv", LABELS + "c,5,4,1\n", "line 7: end '4' is not a time after 5.0"),
        ("folds.json", "{", "line 1: this is not JSON"),
    ],
)
def test_an_unreadable_file_never_publishes_whatever_max_failed_is(folder, name, content, reason):
    (folder / name).write_text(content)
    outcome = build(folder, max_failed=99).outcome
    (failure,) = outcome.receipt.failures
    assert (outcome.published, failure.source, failure.reason[: len(reason)]) == (False, name, reason)


def test_without_labels_a_row_is_a_video_and_uncollapsed_frames_are_stored_once(folder):
    build(folder, labels=None, folds=None, collapse={"face": []}, exclude=["[bc]"])
    found = table(folder)
    assert (found["id"], found["segment"], found["words"]) == (
        ["a"],
        [None],
        [["the", "film", "was", "good"]],
    )
    assert found["face"] == [[[1, 10], [3, 0], [6, 30]]]
    assert found["face_spans"] == [[[0, 2], [0, 0], [2, 3], [2, 3]]]


def test_without_a_pivot_modalities_go_straight_to_the_labels(folder):
    build(folder, pivot=None, collapse=["min", "max"], formats=["lance", "csd"])
    found = table(folder)
    assert found["words"] == [["the film was"], ["was good"], ["was bad"]]
    assert found["face"] == [[[1, 10, 6, 30]], [[6, 30, 6, 30]], [[4, 20, 8, 40]]]


def test_editing_the_users_function_recomputes_with_it(folder):
    for factor in (1, 2):
        (folder / "mine.py").write_text(
            f"def count(intervals, features):\n    return {factor} * len(features)\n"
        )
        build(folder, collapse={"face": "mine:count"})
        assert table(folder)["face"][2] == [[factor], [factor]]
    with pytest.raises(ConfigError, match="has no function named cuont"):
        build(folder, collapse="mine.py:cuont")


def test_a_modality_may_be_a_folder_of_tables_whose_columns_agree(folder):
    (folder / "faces").mkdir()
    for video, header in {"a": "x,y", "b": "x,y", "c": "y,x"}.items():
        (folder / f"faces/{video}.csv").write_text(f"video_id,start,end,{header}\n{video},0,1,1,2\n")
    outcome = build(folder, modalities={"words": "words.csd", "face": "faces/"}, max_failed=1).outcome
    assert [each.source for each in outcome.receipt.failures] == ["faces/c.csv"]
    assert table(folder)["face"][2] == [[1, 2], [0, 0]]


def test_videos_keep_their_splits_when_more_arrive(tmp_path):
    def splits_of(count):
        write_csd(tmp_path / "x.csd", {f"v{n}": rows([[0, 1]], [n]) for n in range(count)}, overwrite=True)
        build(tmp_path, {"modalities": {"x": "x.csd"}, "pivot": "x", "splits": {"train": 0.8, "val": 0.2}})
        return {video: split for split in ("train", "val") for video in table(tmp_path, split)["id"]}

    before, after = splits_of(10), splits_of(20)
    assert before.items() <= after.items()
    assert [list(each.values()).count("val") for each in (before, after)] == [2, 4]


def test_the_audits_find_rows_out_of_step_and_a_leaked_video(published, tmp_path):
    dataset = shutil.copytree(published, tmp_path / "export")
    entries = plain_read(dataset / "csd/face.csd")
    plain_write(dataset / "csd/face.csd", {**entries, "b[0]": rows([[0, 1]], [[1, 2]])})
    assert failed_checks(dataset) == {"rows_in_step": "csd/face.csd, b[0]: it has 1 rows, not 2"}

    dataset = shutil.copytree(published, tmp_path / "table")
    stored = lance.dataset(dataset / "test.lance").to_table()
    damaged = pa.Table.from_pydict(
        {**stored.to_pydict(), "face": [[[1, 2]]], "video_id": ["a"]}, stored.schema
    )
    lance.write_dataset(damaged, dataset / "test.lance", mode="overwrite")
    assert failed_checks(dataset) == {
        "rows_in_step": "test.lance, c[0]: face has 1 rows, and intervals has 2",
        "splits_disjoint": "video a is in both 'train' and 'test'",
    }


def test_a_csd_file_and_a_copied_table_can_be_verified_alone(published, tmp_path):
    copied = foreign(shutil.copytree(published / "train.lance", tmp_path / "copy.lance"))
    assert (copied.facts["segments"], copied.schema["face"]) == (3, "float32 (T, 2)")
    assert [check.passed for check in copied.audit()] == [True]
    (check,) = foreign(plain_write(tmp_path / "x.csd", {**FACES, "d": rows([[1, 0]], [1])})).audit()
    assert (check.passed, check.detail) == (False, "video d: row 0 ends before it starts: [1.0, 0.0]")


def test_both_formats_read_the_same_segment(published):
    dataset = datafactory.open(published)
    entry = dataset.reader("csd", "csd/face.csd").read({"id": "a[0]"})
    sample = dataset.read("a[0]")
    assert entry.features.tolist() == sample["features"]["face"].tolist() == [[2, 10], [0, 0], [6, 30]]
    assert entry.mask.tolist() == sample["masks"]["face"].tolist() == [True, False, True]


def test_the_timeline_marks_a_word_with_no_data(published):
    pixels = np.asarray(contents_of(published).cover())
    columns = np.flatnonzero((pixels == (235, 110, 100)).all(axis=2).any(axis=0))
    assert (columns[0], columns[-1]) == pytest.approx((400, 670), abs=4)  # the middle third of the clock


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pivot": "word"}, "pivot names 'word'.*Did you mean 'words'"),
        ({"collapse": ["maen"]}, "Did you mean 'mean'"),
        ({"collapse": {"faces": "max"}}, "collapse names 'faces'"),
        ({"pivot": None, "labels": None}, "nothing to align to"),
        ({"modalities": {"FACET 4.2": "x.csd"}}, "cannot name a modality"),
        ({"modalities": {"words": "x.csd", "words_mask": "y.csd"}}, "'words_mask' is taken"),
        ({"splits": {"train": 0.5, "val": 0.5}}, "`folds` and `splits` both"),
        ({"recipe": "mosi"}, "Did you mean 'cmu_mosi'"),
    ],
)
def test_a_config_mistake_is_explained(tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message):
        configure(tmp_path, **settings)


def test_editing_a_file_that_the_users_function_imports_recomputes_too(folder, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (folder / "scaling_tools").mkdir()
    (folder / "scaling_tools/gain.py").write_text("from .level import LEVEL\n")
    (folder / "own.py").write_text(
        "def level(intervals, features):\n    from scaling_tools import gain\n    return [gain.LEVEL]\n"
    )
    for level in (1, 2):
        (folder / "scaling_tools/level.py").write_text(f"LEVEL = {level}\n")
        build(folder, collapse="own:level")
        assert lance.dataset(folder / "data/talks/test.lance").to_table()["face"][0][0].as_py() == [level]


def test_workers_align_csd_files_without_loading_arrow(folder):
    (folder / "loaded.py").write_text("import sys\ndef arrow(*_):\n    return ['pyarrow' in sys.modules]\n")
    build(folder, labels=None, collapse="loaded:arrow")
    assert table(folder, "test")["face"] == [[[0], [0]]]
