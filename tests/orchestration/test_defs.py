import dagster as dg

from datafactory.orchestration import build_defs
from datafactory.orchestration.defs import workspace_defs
from tests.projects import snapshot

ASSETS = ["raw_videos", "episodes", "splits", "lance_table", "card"]


def run(lab, pool, **selection):
    session = lab.session(pool=pool)
    try:
        job = workspace_defs(session.project).resolve_job_def("build_walks").get_subset(**selection)
        return job.execute_in_process(resources={"datafactory": session}, raise_on_error=False)
    finally:
        session.release()


def materialized(result):
    return {
        event.asset_key.path[1]: event.materialization for event in result.get_asset_materialization_events()
    }


def test_the_assets_form_a_described_chain_and_show_what_they_hold(lab, pool):
    lab.add("a.mp4").with_name("broken.mp4").touch()
    lab.configure(max_failed=1)
    specs = {spec.key.path[1]: spec for spec in build_defs(lab.file).resolve_all_asset_specs()}
    assert [{dep.asset_key.path[1] for dep in specs[name].deps} for name in ASSETS] == [
        {"inputs"},
        {"raw_videos"},
        {"episodes"},
        {"episodes", "splits"},
        {"lance_table"},
    ]
    assert all(spec.description and spec.kinds and spec.group_name == "walks" for spec in specs.values())

    first = materialized(run(lab, pool))
    shown = {name: each.metadata for name, each in first.items()}
    assert [record.data["source"] for record in shown["raw_videos"]["sources"].records] == [
        "videos/a.mp4",
        "videos/broken.mp4",
    ]
    assert shown["episodes"]["failures"].records[0].data["source"] == "videos/broken.mp4"
    assert shown["lance_table"]["dagster/row_count"].value == 16
    assert "data:image" not in repr(shown), "gc could not erase a picture from the run history"

    def versions(events):
        return [events[name].tags["dagster/data_version"] for name in ASSETS]

    assert versions(materialized(run(lab, pool))) == versions(first)
    lab.add("b.mp4")
    assert not set(versions(materialized(run(lab, pool)))) & set(versions(first))


def alone(lab, pool, name):
    result = run(lab, pool, asset_selection={dg.AssetKey(["walks", name])})
    assert result.success
    return materialized(result)


def test_a_table_that_is_cut_short_says_so(lab, pool):
    for number in range(101):
        lab.add("a.mp4").with_name(f"{number}.xyz").touch()
    shown = alone(lab, pool, "raw_videos")["raw_videos"].metadata
    assert (len(shown["sources"].records), shown["sources shown"].value) == (100, "the first 100 of 102")


def test_checks_run_on_what_is_published_without_building(lab, pool):
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4")
    keys = {
        dg.AssetCheckKey(dg.AssetKey(["walks", "lance_table"]), name)
        for name in ("frames_decode", "no_failures")
    }

    def verdicts():
        result = run(lab, pool, asset_selection=set(), asset_check_selection=keys)
        return {each.check_name: each.passed for each in result.get_asset_check_evaluations()}

    before = snapshot(lab.root)
    assert verdicts() == {"frames_decode": True, "no_failures": True}
    assert snapshot(lab.root) == before
    max((lab.out / "train.lance/data").iterdir(), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert verdicts() == {"frames_decode": False, "no_failures": True}


def test_the_definitions_merge_into_a_project_and_take_run_settings(lab):
    @dg.asset(deps=[dg.AssetKey(["walks", "lance_table"])])
    def model():
        pass

    lab.add("a.mp4")
    merged = dg.Definitions.merge(dg.Definitions([model]), build_defs(lab.file))
    dg.Definitions.validate_loadable(merged)
    job = merged.resolve_job_def("build_walks")
    result = job.execute_in_process(
        {"resources": {"datafactory": {"config": {"locked": True}}}}, raise_on_error=False
    )
    assert "does not pin 'walks'" in result.get_step_failure_events()[0].step_failure_data.error.message
    assert job.execute_in_process({"resources": {"datafactory": {"config": {"workers": 1}}}}).success
