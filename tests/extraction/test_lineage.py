"""The two datasets as one graph: in Dagster, on the command line and under the sensor."""

import json

import dagster as dg
import pytest

from datafactory.orchestration import automation, build_defs, polling
from tests.extraction.talks import vtt


def materialize(studio, pool, *assets):
    session, job = studio.session(pool=pool), build_defs(studio.file).resolve_job_def("build_spoken")
    job = job.get_subset(asset_selection={dg.AssetKey(each.split("/")) for each in assets}) if assets else job
    try:
        return job.execute_in_process(resources={"datafactory": session}, raise_on_error=False)
    finally:
        session.release()


@pytest.mark.exhaustive
def test_each_modality_is_downstream_of_the_raw_videos_and_the_job_works_from_nothing(studio, pool):
    specs = build_defs(studio.file).resolve_all_asset_specs()
    deps = {
        spec.key.to_user_string(): {dep.asset_key.to_user_string() for dep in spec.deps} for spec in specs
    }
    assert deps["spoken/words"] == {"walks/raw_videos", "spoken/_sources", "spoken/_videos"}
    assert deps["spoken/acoustic"] == deps["spoken/words"] | {"spoken/words"}
    assert deps["spoken/aligned"] > {"spoken/words", "spoken/acoustic", "walks/lance_table"}

    studio.talk("a")
    *_, event = materialize(studio, pool, "spoken/acoustic").get_asset_materialization_events()
    assert event.materialization.metadata["dagster/row_count"].value == 300
    (failure,) = materialize(studio, pool, "spoken/aligned").get_step_failure_events()
    assert "Build walks first" in failure.step_failure_data.error.message
    assert materialize(studio, pool).success and list(studio.rows()) == ["a"]

    studio.talk("new", 100)
    assert materialize(studio, pool, "spoken/_sources").success
    assert materialize(studio, pool, "spoken/aligned").success and list(studio.rows()) == ["a"]
    assert "not in version 1 of walks" in studio.sources().reason["videos/new.mp4"]


@pytest.mark.exhaustive
def test_building_one_dataset_builds_the_one_it_is_made_from_first_and_stops_if_that_fails(studio):
    studio.talk("a")
    report = json.loads(studio.cli("build", "spoken", "--json").stdout)["datasets"]
    assert [(name, each["published"], each["computed"]) for name, each in report.items()] == [
        ("walks", True, 1),
        ("spoken", True, 2),
    ]
    assert report["spoken"]["checks"] == dict.fromkeys(
        ["no_failures", "rows_in_step", "splits_disjoint"], True
    )
    studio.write("videos/broken.mp4", "")
    report = json.loads(studio.cli("build", "--json", status=1).stdout)["datasets"]
    assert "made from walks, which was not published" in report["spoken"]["error"]


def test_the_sensor_sees_new_videos_and_new_or_changed_captions(studio, monkeypatch):
    sensor = build_defs(studio.configure(watch=True).file).resolve_sensor_def("spoken_watch")
    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(polling, "SECONDS_PER_TICK", float("inf"))
    context = dg.build_sensor_context(instance=dg.DagsterInstance.ephemeral())
    for change in (
        lambda: studio.talk("a"),
        lambda: studio.talk("b", 100, text=None),
        lambda: studio.write("videos/b.en.srt", vtt([(0, 1, "new")])),
        lambda: studio.write("videos/a.vtt", vtt([(0, 1, "changed")])),
    ):
        change()
        assert [len(sensor.evaluate_tick(context).run_requests) for _ in range(2)] == [1, 0]
    studio.write("videos/of_no_video.vtt", "")
    assert not sensor.evaluate_tick(context).run_requests
