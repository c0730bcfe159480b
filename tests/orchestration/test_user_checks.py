import dagster as dg
import pytest

import datafactory as df
from datafactory.cli import verify
from datafactory.orchestration.defs import workspace_defs
from tests.projects import snapshot
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables


def write(lab, **bodies):
    functions = (f"def {name}(dataset):\n    {body}\n" for name, body in bodies.items())
    (lab.folder / "mine.py").write_text("".join(functions))
    return lab.configure(checks=[f"mine:{name}" for name in bodies])


def own(result):
    return {each.name: (each.passed, each.detail) for each in result.outcome.receipt.checks[7:]}


def test_a_failed_check_keeps_the_version_from_readers_and_says_why(lab):
    lab.add("a.mp4")
    lab.build()
    before = snapshot(lab.out)
    lab.add("b.mp4")
    result = write(
        lab,
        staged="return dataset.version == 2 and dataset.read(dataset.items['id'][3].as_py()).any()",
        verifies="return bool(dataset.verify())",
        few="return len(dataset.items) < 3",
        raises="assert len(dataset.items) < 3, 'too many'",
        exits="raise SystemExit",
        forgets="len(dataset.items)",
        writes="return (dataset.path / 'plot.png').touch() is None",
    ).build()
    assert own(result) == {
        "staged": (True, "returned True"),
        "verifies": (True, "returned True"),
        "few": (False, "returned False"),
        "raises": (False, "raised AssertionError: too many (mine.py, line 8)"),
        "exits": (False, "raised SystemExit (mine.py, line 10)"),
        "forgets": (False, "returned NoneType, not True or False"),
        "writes": (False, "changed plot.png. A check may only read the dataset."),
    }
    assert not result.outcome.published and snapshot(lab.out) == before
    result = write(lab, few="return len(dataset.items) < 5").build()
    assert (result.outcome.published, result.computed, lab.receipt["version"]) == (True, 0, 2)


def test_an_added_or_edited_check_runs_on_the_published_version_and_no_other_runs_again(
    lab, monkeypatch, capsys
):
    lab.add("a.mp4")
    count = f"open({str(lab.folder / 'calls')!r}, 'a').write('x')"
    write(lab, enough=f"return {count} > 0").build()
    before = snapshot(lab.out)
    assert own(lab.build()) == {"enough": (True, "returned True")}
    result = write(lab, enough=f"return {count} > 1").build()
    assert (result.outcome.published, result.computed) == (False, 0)
    assert (lab.folder / "calls").read_text() == "xx"

    monkeypatch.chdir(lab.folder)
    assert verify.run("walks", deep=False) == 1 and "FAILED  enough" in capsys.readouterr().out
    recorded = {each.name: each.detail for each in df.open(lab.out).verify()}
    assert recorded["enough"] == "returned True before publishing; not run again"
    assert (lab.folder / "calls").read_text() == "xxx"

    result = write(lab, other="return True").build(locked=True)
    assert result.outcome.published and list(own(result)) == ["other"] and snapshot(lab.out) == before


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("mine:enuogh", "has no function named enuogh"),
        ("mine:no_failures", "two checks are named no_failures"),
    ],
)
def test_a_check_that_cannot_be_used_stops_the_build_before_any_work(lab, check, message):
    lab.add("a.mp4")
    with pytest.raises(df.ConfigError, match=message):
        write(lab, enough="return True").configure(checks=[check]).build()
    assert not (lab.root / ".datafactory/steps").exists()


@pytest.mark.parametrize("settings", [IMAGES, IMAGES | {"formats": ["tfrecord"]}, SEQUENCES])
def test_a_check_reads_and_verifies_every_kind_before_it_is_published(lab, settings):
    for name, content in (photos("cat/1", "dog/1") | timed_tables(2)).items():
        (lab.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / name).write_bytes(content)
    write(
        lab, reads="return len(dataset.read(dataset.items['id'][0].as_py())) > 0 and bool(dataset.verify())"
    )
    receipt = lab.write(settings | {"checks": "mine:reads"}).build().outcome.receipt
    assert (receipt.checks[-1].name, receipt.checks[-1].detail) == ("reads", "returned True")


def test_they_are_blocking_asset_checks(lab, pool):
    def run(**selection):
        session = lab.session(pool=pool)
        job = workspace_defs(session.project).resolve_job_def("build_walks").get_subset(**selection)
        result = job.execute_in_process(resources={"datafactory": session}, raise_on_error=False)
        session.release()
        verdicts = {each.check_name: each.passed for each in result.get_asset_check_evaluations()}
        return verdicts["enough"], {
            each.asset_key.path[1] for each in result.get_asset_materialization_events()
        }

    lab.add("a.mp4")
    write(lab, enough="return len(dataset.items) > 2")
    assert run() == (False, {"raw_videos", "episodes", "splits"})
    lab.add("b.mp4")
    assert run() == (True, {"raw_videos", "episodes", "splits", "lance_table", "card"})
    write(lab, enough="return len(dataset.items) > 4")
    key = dg.AssetCheckKey(dg.AssetKey(["walks", "lance_table"]), "enough")
    assert run(asset_selection=set(), asset_check_selection={key}) == (False, set())
