import hashlib
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from datafactory.config.recipes import RECIPES
from datafactory.errors import ConfigError
from datafactory.kinds.sequences.steps import listing
from datafactory.sequences import read_timed_table, write_csd
from tests.sequences.project import build, configure, write_inputs

MOSI = {"recipe": "cmu_mosi"}


@pytest.fixture
def mirror(tmp_path):
    """A folder laid out like the original host."""
    write_inputs(tmp_path)
    write_csd(tmp_path / "labels.csd", read_timed_table(tmp_path / "labels.csv"))
    for name, path in RECIPES["cmu_mosi"].files.items():
        (tmp_path / "mirror" / path).parent.mkdir(parents=True, exist_ok=True)
        original = {"words": "words", "Opinion Segment Labels": "labels"}.get(name, "face")
        shutil.copy(tmp_path / f"{original}.csd", tmp_path / "mirror" / path)
    (tmp_path / "mirror/cmu_mosi_std_folds.py").write_text(
        "standard_train_fold=['a','b']\nstandard_valid_fold=['c']"
    )
    return tmp_path / "mirror"


def test_the_recipes_hold_every_standard_file(corpus):
    listed = re.findall(r"\| (\w+) \| \w+ \| (.+) \| (\S+\.csd) \|", (corpus / "csd/RECIPES.md").read_text())
    ours = [(name, *file) for name, recipe in RECIPES.items() for file in recipe.files.items()]
    assert ours == [(f"cmu_{name.lower()}", *file) for name, *file in listed]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_alone_lists_four_modalities_labels_and_folds(tmp_path, recipe):
    *files, folds = listing(configure(tmp_path, {"recipe": recipe}), "talks").sources
    assert [file.url.split("/")[4] for file in files] == [
        "language",
        "language",
        "visual",
        "acoustic",
        "labels",
    ]
    assert folds.url.endswith("_std_folds.py")


def test_a_recipe_builds_from_a_folder_and_its_modalities_can_be_changed(mirror):
    changes = {"word_vectors": None, "openface": "OpenFace_2"}
    receipt = build(mirror.parent, MOSI, mirror="mirror", modalities=changes).outcome.receipt
    assert list(receipt.counts["coverage"]) == ["words", "visual", "acoustic", "openface", "labels"]
    assert {fold: counts["segments"] for fold, counts in receipt.splits.items()} == {"train": 3, "valid": 1}


def test_a_file_that_the_folder_lacks_is_named_and_not_downloaded(mirror):
    next(mirror.rglob("*COVAREP*")).unlink()
    with pytest.raises(ConfigError, match=r"acoustic: .* has no CMU_MOSI_COVAREP\.csd"):
        build(mirror.parent, MOSI, mirror="mirror")


def test_a_recipe_downloads_from_a_mirror_once_and_checks_a_given_hash(mirror):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = {**MOSI, "mirror": f"http://127.0.0.1:{server.server_port}/", "folds": "folds.json"}
    try:
        assert build(mirror.parent, settings).outcome.receipt.counts["segments"] == 4
    finally:
        server.shutdown()
        server.server_close()
    right = hashlib.sha256((mirror.parent / "words.csd").read_bytes()).hexdigest()
    for sha256 in (right, "0" * 64):
        outcome = build(
            mirror.parent, settings, modalities={"words": {"path": "words", "sha256": sha256}}
        ).outcome
        assert outcome.published == (sha256 == right)
    assert f"its sha256 is {right}" in outcome.receipt.failures[0].reason
