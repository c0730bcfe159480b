"""Steps under Dagster's multiprocess executor, where nothing but their stored tables passes between them."""

import dagster as dg
import pytest

from datafactory.orchestration import build_defs


def separate_processes():
    job = dg.define_asset_job("separately", executor_def=dg.multiprocess_executor)
    return dg.Definitions.merge(build_defs(), dg.Definitions(jobs=[job])).resolve_job_def("separately")


@pytest.mark.slow
def test_each_step_has_its_own_process_and_publishing_takes_what_was_recorded(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAFACTORY_CONFIG", str(lab.file))
    lab.add("a.mp4").with_name("broken.mp4").touch()
    lab.configure(max_failed=1)

    def run(*names):
        keys = [dg.AssetKey(["walks", name]) for name in names]
        with dg.execute_job(dg.reconstructable(separate_processes), instance, asset_selection=keys) as result:
            assert result.success
            made = result.get_asset_materialization_events()
            assert [event.asset_key for event in made if event.asset_key.path[-1] != "card"] == keys
            return {event.pid for event in made}

    with dg.instance_for_test(
        temp_dir=str(tmp_path), overrides={"telemetry": {"enabled": False}}
    ) as instance:
        assert len(run("raw_videos", "episodes")) == 2
        # Neither a new file nor the loss of the files that were read may show in what follows.
        for path in (lab.folder / "videos").iterdir():
            path.unlink()
        lab.add("late.mp4")
        assert len(run("splits", "lance_table")) == 2
    assert lab.splits() == {"videos/a.mp4": "train"} and len(lab.table()) == 16
    assert [each["source"] for each in lab.receipt["failures"]] == ["videos/broken.mp4"]
