import yaml

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.orchestration.defs import workspace_defs
from tests.images.datasets import fill


def test_both_formats_publish_as_one_version_and_show_the_balance(tmp_path):
    fill(tmp_path / "in/a", range(30))
    fill(tmp_path / "in/b", range(30, 40))
    dataset = {"kind": "images", "sources": ["in"], "sizes": [8], "formats": ["tfrecord", "zarr"]}
    (tmp_path / "datafactory.yaml").write_text(yaml.safe_dump({"datasets": {"pets": dataset}}))
    with Session(load_project(tmp_path), 1) as session:
        job = workspace_defs(session.project).resolve_job_def("build_pets")
        result = job.execute_in_process(resources={"datafactory": session})

    events = result.get_asset_materialization_events()
    shown = {event.asset_key.path[1]: event.materialization.metadata for event in events}
    assert list(shown) == ["raw_images", "samples", "splits", "zarr_splits", "tfrecords", "card"]
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert checks == dict.fromkeys(
        ["no_failures", "counts_match", "round_trip", "splits_disjoint", "classes_in_train"], True
    )
    for name in ("zarr_splits", "tfrecords"):
        assert shown[name]["version"].value == 1
        balance = [list(record.data.values()) for record in shown[name]["class balance"].records]
        assert balance == [["a", 27, 3, "75.0%"], ["b", 9, 1, "25.0%"]]
