import json
import subprocess
import sys

import dagster as dg
import lance
import pytest

from datafactory.config import KINDS, load_project
from tests.projects import Lab


def test_init_and_build_are_all_that_a_user_types(tmp_path):
    lab = Lab(tmp_path)
    lab.file.unlink()
    lab.add("Été 東京 [1].MP4", 260, rate=15)
    (tmp_path / "videos").rename(tmp_path / "walking tours")
    lab.cli("init", "walking tours/")
    done = lab.cli("build", "--json")
    report = json.loads(done.stdout)["datasets"]["walking_tours"]
    assert {
        "published": True,
        "failed": 0,
        "computed": 1,
        "reused": 0,
        "failures": [],
    }.items() <= report.items()
    assert "walking_tours: published version 1" in done.stderr
    assert lance.dataset(tmp_path / "data/walking_tours/train.lance").count_rows() == 256

    with dg.DagsterInstance.from_config(str(lab.root / ".datafactory/dagster")) as instance:
        assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [
            ("build_walking_tours", True)
        ]
        assert not instance.telemetry_enabled
    assert "exists already" in lab.cli("init", "walking tours", status=2).stderr


def test_letters_that_the_output_cannot_hold_are_escaped(lab, monkeypatch):
    lab.add("東京.mp4")
    lab.build()
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert r"videos/\u6771\u4eac.mp4" in lab.cli("inspect", "walks").stdout


def test_a_failed_file_is_named_with_the_way_on(lab):
    lab.add("a.mp4").with_name("[red]\x1b[2Jempty.mp4").touch()
    done = lab.cli("build", "--json", status=1)
    report = json.loads(done.stdout)["datasets"]["walks"]
    assert (report["published"], report["failed"], report["computed"]) == (False, 1, 1)
    assert report["failures"][0]["source"].endswith("empty.mp4")
    assert "videos/[red]" in done.stderr and "\x1b" not in done.stderr
    assert "`max_failed: 1`" in done.stderr
    assert not lab.out.exists()


@pytest.mark.parametrize(
    ("settings", "words", "expected"),
    [
        ({}, [], "videos"),
        ({"fsp": 3}, [], "Did you mean 'fps'?"),
        ({}, ["walk"], "Did you mean 'walks'?"),
        ({}, ["-c", "other.yaml"], "other.yaml"),
    ],
)
def test_wrong_use_gets_one_message_status_2_and_still_one_json_object(lab, settings, words, expected):
    done = lab.configure(**settings).cli("build", "--json", *words, status=2)
    assert expected in done.stderr and len(done.stderr.splitlines()) == 1
    assert not any(report["published"] for report in json.loads(done.stdout)["datasets"].values())


def test_inspect_shows_counts_sources_and_what_changed(lab):
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4")
    lab.configure(seed=1).build()
    shown = " ".join(lab.cli("inspect", "walks").stdout.split())
    for expected in (
        "version 2",
        "train 2 4 32",
        "step_idx int32",
        "videos/b.mp4 stored train 30 2 2",
        "1 added",
    ):
        assert expected in shown
    difference = " ".join(lab.cli("inspect", lab.out, "--diff", 1, 2).stdout.split())
    assert "setting seed 0 -> 1" in difference and "added videos/b.mp4" in difference


@pytest.mark.exhaustive
def test_verify_and_inspect_take_a_table_made_elsewhere(lab):
    lab.add("a.mp4")
    lab.build()
    lance.write_dataset(lab.table(), lab.folder / "good.lance")
    lance.write_dataset(lab.table().slice(1), lab.folder / "bad.lance")
    assert "all 4 checks passed" in lab.cli("verify", "good.lance").stdout
    assert "FAILED  rows_in_order" in lab.cli("verify", "bad.lance", status=1).stdout
    assert "episodes 2" in " ".join(lab.cli("inspect", "good.lance").stdout.split())
    assert "is not a published dataset" in lab.cli("verify", "videos/a.mp4", status=2).stderr


@pytest.mark.exhaustive
def test_the_demo_builds_every_kind_and_never_enters_a_folder_of_yours(lab):
    assert "Try next" in lab.cli("demo", "sample").stderr
    project = load_project(lab.folder / "sample")
    assert {dataset.kind for dataset in project.datasets.values()} == set(KINDS)
    assert all((project.root / name / "card.md").exists() for name in project.datasets)
    assert "not empty" in lab.cli("demo", ".", status=2).stderr


@pytest.mark.exhaustive
def test_the_demo_does_not_replace_a_dataset_under_a_shared_root(lab, monkeypatch):
    lab.add("a.mp4")
    lab.build()
    monkeypatch.setenv("DATAFACTORY_ROOT", str(lab.root))
    assert "belongs to another project" in lab.cli("demo", "sample", status=2).stderr
    assert lab.receipt["version"] == 1


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("datafactory.cli", {"dagster", "numpy", "pydantic", "pyarrow"}),
        *((model.KIND_MODULE, {"dagster", "torch"}) for model in KINDS.values()),
    ],
)
def test_help_and_workers_import_nothing_heavy(module, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())
