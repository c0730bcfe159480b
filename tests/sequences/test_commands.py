import json
import subprocess

import dagster as dg
import pytest

from datafactory.orchestration.assets import dataset_assets
from tests.projects import COMMAND
from tests.sequences.project import configure, write_inputs


def test_each_modality_is_an_asset_upstream_of_aligned(tmp_path):
    specs = [spec for each in dataset_assets(configure(tmp_path), "talks") for spec in each.specs]
    assert {spec.key: {dep.asset_key.path[1] for dep in spec.deps} for spec in specs} == {
        dg.AssetKey(["talks", name]): deps
        for name, deps in {
            "_sources": {"_inputs"},
            "_videos": {"_sources"},
            "words": {"_sources", "_videos"},
            "face": {"_sources", "_videos", "words"},
            "labels": {"_sources", "_videos", "words"},
            "_splits": {"_videos", "words", "face", "labels"},
            "aligned": {"_videos", "words", "face", "labels", "_splits"},
            "card": {"aligned"},
        }.items()
    }


@pytest.mark.exhaustive
def test_init_finds_the_pivot_labels_and_folds_and_the_build_has_a_card_with_coverage(tmp_path):
    def cli(*words):
        return subprocess.run([*COMMAND, *words], cwd=tmp_path, capture_output=True, text=True, check=True)

    (tmp_path / "talks").mkdir()
    (write_inputs(tmp_path / "talks") / "words.csd").rename(tmp_path / "talks/Transcript 2.csd")
    cli("init", "talks")
    built = cli("build", "--json")
    assert json.loads(built.stdout)["datasets"]["talks"]["published"]
    assert "the video is missing from face (1)" in built.stderr
    card = (tmp_path / "data/talks/card.md").read_text()
    assert "| face | 88.9% | 1 | 6 | 1 |" in card
    assert "| test | 1 | 1 | 2 |" in card
    assert "2 modalities agree on 9 rows in 4 segments" in cli("verify", "talks").stdout
