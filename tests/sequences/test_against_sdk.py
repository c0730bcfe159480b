"""Against files that CMU-MultimodalSDK wrote, and against the SDK itself where it is installed."""

import numpy as np
import pytest

from datafactory.sequences import align, read_csd, write_csd
from tests.sequences.helpers import assert_same_entry, assert_same_file, plain_read, rows, words

NAMES = ("words", "word_vectors", "visual", "acoustic")


@pytest.fixture(scope="module")
def inputs(corpus):
    return {name: read_csd(corpus / f"csd/input/{name}.csd") for name in NAMES}


@pytest.fixture(scope="module")
def labelled(inputs, corpus):
    return align(inputs, "words", labels=read_csd(corpus / "csd/input/labels.csd"), non_finite="propagate")


@pytest.mark.parametrize(("case", "collapse"), [("word_mean", "mean"), ("word_nocollapse", [])])
def test_the_word_level_export_equals_the_sdks(inputs, corpus, tmp_path, case, collapse):
    aligned = align(inputs, "words", collapse=collapse, non_finite="propagate")
    for name in NAMES:
        write_csd(tmp_path / f"{name}.csd", aligned[name])
        assert_same_file(tmp_path / f"{name}.csd", corpus / f"csd/expected/{case}/{name}.csd")
    assert {(item.video_id, item.modality, item.row) for item in aligned.dropped} == {
        ("vidC", "visual", None),
        ("vidA", "words", 3),
    }


@pytest.mark.parametrize("name", [*NAMES, "labels"])
def test_segments_equal_the_sdks_after_it_imputes(labelled, corpus, tmp_path, name):
    write_csd(tmp_path / "ours.csd", labelled[name])
    assert_same_file(tmp_path / "ours.csd", corpus / f"csd/expected/word_mean_impute_labels/{name}.csd")


@pytest.mark.parametrize("name", NAMES)
def test_unmasked_rows_equal_the_sdks_when_it_does_not_impute(labelled, corpus, name):
    for key, theirs in plain_read(corpus / f"csd/expected/word_mean_labels/{name}.csd").items():
        ours = labelled[name][key]
        assert_same_entry({part: ours[part][ours.mask] for part in theirs}, theirs)


def test_an_old_file_reads_like_a_new_one(corpus):
    old, new = read_csd(corpus / "csd/legacy/labels.csd"), read_csd(corpus / "csd/input/labels.csd")
    assert list(old) == list(new)
    for key in new:
        assert_same_entry(old[key], new[key])
    for key in old.metadata.keys() - {"uuid"}:
        assert old.metadata[key] == new.metadata[key]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_the_sdk_loads_and_saves_our_file_without_a_prompt(tmp_path):
    mmdatasdk = pytest.importorskip("mmsdk.mmdatasdk", reason="CMU-MultimodalSDK is not installed")
    modalities = {"words": {"v": words("a", "b")}, "face": {"v": rows([[0, 1]], [[1, 2]])}}
    for name, sequence in align(modalities, "words", labels={"v": rows([[0, 2]], [1])}).items():
        write_csd(tmp_path / f"{name}.csd", sequence)
    dataset = mmdatasdk.mmdataset(str(tmp_path))
    np.testing.assert_array_equal(dataset["face"]["v[0]"]["features"], [[1, 2], [0, 0]])
    dataset.deploy(str(tmp_path / "again"), {name: name for name in ("words", "face", "labels")})
    assert read_csd(tmp_path / "again/words.csd")["v[0]"].features.tolist() == [[b"a"], [b"b"]]
