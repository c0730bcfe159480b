import json
import runpy
from pathlib import Path

import dagster as dg
import pytest
from dagster.components.testing import create_defs_folder_sandbox
from PIL import Image

import datafactory as df
from datafactory.errors import ConfigError
from datafactory.orchestration import DatafactoryComponent, build_defs
from tests.projects import Lab

EXAMPLE = Path(__file__).parents[2] / "examples/retrain_on_change.py"


def test_two_projects_share_a_code_location_and_an_asset_gets_their_datasets(tmp_path):
    labs = {name: Lab(tmp_path / name).configure(schedule="@daily", watch=True) for name in ("one", "two")}
    labs["one"].add("a.mp4")
    labs["two"].add("b.mp4", frames=64)
    seen = []

    @dg.asset(
        group_name="walks",
        ins={
            "one": dg.AssetIn(["walks", "lance_table"]),
            "two": dg.AssetIn(["a", "b", "walks", "lance_table"]),
        },
    )
    def model(one: df.Dataset, two: df.Dataset) -> None:
        seen.append([(each.published, len(each.items)) for each in (one, two)])

    merged = dg.Definitions.merge(
        dg.Definitions([model], executor=dg.in_process_executor),
        build_defs(labs["one"].file),
        build_defs(labs["two"].file, key_prefix="a/b"),
    )
    dg.Definitions.validate_loadable(merged)
    for prefix, parts in [("", []), ("a__b__", ["a", "b"])]:
        job = merged.resolve_job_def(f"{prefix}build_walks")
        assert {tuple(key.path[:-1]) for key in job.asset_layer.executable_asset_keys} == {(*parts, "walks")}
        assert merged.resolve_schedule_def(f"{prefix}walks_schedule").job_name == job.name
        assert merged.resolve_sensor_def(f"{prefix}walks_watch").job_name == job.name
    assert {spec.group_name for spec in merged.resolve_all_asset_specs()} == {"walks", "a__b__walks"}

    everything = merged.resolve_implicit_global_asset_job_def()
    early = everything.execute_in_process(asset_selection=[model.key], raise_on_error=False)
    assert "is not a published dataset" in early.get_step_failure_events()[0].step_failure_data.error.message
    assert everything.execute_in_process({"resources": {"datafactory": {"config": {"workers": 1}}}}).success
    assert everything.execute_in_process(asset_selection=[model.key]).success
    assert seen == 2 * [[(labs["one"].out, 2), (labs["two"].out, 4)]]


def test_projects_whose_datasets_have_other_names_need_no_prefix(lab):
    pets = df.Project(base=lab.folder, datasets={"pets": df.Images("photos")})
    merged = dg.Definitions.merge(build_defs(lab.file), build_defs(pets))
    dg.Definitions.validate_loadable(merged)
    assert {key.path[0] for key in merged.resolve_all_asset_keys()} == {"walks", "pets"}


def test_a_prefix_that_dagster_cannot_use_is_refused(lab):
    with pytest.raises(ConfigError, match="Did you mean 'my_team'"):
        build_defs(lab.file, key_prefix="my team")


def test_the_component_finds_its_config_from_the_root_of_the_dagster_project():
    with create_defs_folder_sandbox() as sandbox:
        Lab(sandbox.project_root / "vision")
        settings = {"config": "vision/datafactory.yaml", "key_prefix": "a/b"}
        folder = sandbox.scaffold_component(DatafactoryComponent, scaffold_params=settings)
        with sandbox.load_component_and_build_defs(folder) as (_, defs):
            assert dg.AssetKey(["a", "b", "walks", "lance_table"]) in defs.resolve_all_asset_keys()


@pytest.mark.slow
def test_the_example_trains_once_for_each_version(lab, monkeypatch):
    def add(number):
        path = lab.folder / f"images/{'ab'[number % 2]}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32), number * 20).save(path)

    def tick():
        nonlocal cursor
        result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
        cursor = result.cursor
        if result.total_requested:
            run = everything.execute_in_process(
                instance=instance, asset_selection=[dg.AssetKey("classifier")]
            )
            shown = run.get_asset_materialization_events()[0].materialization.metadata
            return shown["dataset version"].value, shown["images"].value
        return None

    def build():
        assert defs.resolve_job_def("build_shapes").execute_in_process(instance=instance).success

    shapes = {
        "kind": "images",
        "sources": "images",
        "sizes": 32,
        "splits": {"train": 1},
        "duplicates": "ignore",
    }
    lab.file.write_text(json.dumps({"datasets": {"shapes": shapes}}))
    monkeypatch.chdir(lab.folder)
    defs, cursor = runpy.run_path(str(EXAMPLE))["defs"], None
    everything = defs.resolve_implicit_global_asset_job_def()
    with dg.DagsterInstance.ephemeral() as instance:
        add(0), add(1)
        assert tick() is None
        build()
        assert (tick(), tick()) == ((1, 2), None)
        build()
        assert tick() is None
        add(2)
        build(), build()
        assert (tick(), tick()) == ((2, 3), None)
