import numpy as np
import pytest

import datafactory as df
from datafactory.orchestration import build_defs
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables

pytestmark = pytest.mark.s3


def grow(lab, kind, size):
    if kind == "video":
        lab.add(f"{size}.mp4")
    elif kind == "sequences":
        lab.write(timed_tables(size)).configure(SEQUENCES)
    else:
        lab.write(photos(f"cat/{size}", f"dog/{size}")).configure(IMAGES, formats=[kind])
    assert lab.build().outcome.published


@pytest.mark.parametrize("kind", ["video", "zarr", "tfrecord", "sequences"])
def test_each_version_in_a_bucket_reads_like_a_local_one_and_verifies(lab, kind, monkeypatch):
    monkeypatch.chdir(lab.folder)
    grow(lab, kind, 2)
    local, first = df.open(lab.locally().out), df.open(lab.url)
    grow(lab, kind, 3)
    for dataset in (first, df.open(lab.url, version=1)):
        assert dataset.items["id"] == local.items["id"]
        for each in local.items["id"].to_pylist():
            np.testing.assert_equal(dataset.read(each), local.read(each))
    newest = df.open(lab.url)
    assert newest.version == 2 and len(newest.items) > len(first.items)
    assert [
        check
        for each in (first, newest)
        for check in each.verify(deep=kind != "sequences")
        if not check.passed
    ] == []


@pytest.mark.exhaustive
def test_a_python_project_checks_what_it_publishes_in_a_bucket_and_hands_it_to_assets(lab):
    def few(dataset):
        return len([dataset.read(each) for each in dataset.items["id"].to_pylist()]) <= 4

    lab.write(photos("cat/1", "dog/1")).file.unlink()
    datasets = {"walks": df.Images(**IMAGES, checks=few)}
    project = df.Project(root=f"{lab.prefix.url}/out", base=lab.folder, datasets=datasets)
    assert project.build()["walks"].verify()
    lab.write(photos("cat/2", "dog/2"))
    assert project.build()["walks"].version == project.build()["walks"].version == 2
    lab.write(photos("cat/3"))
    with pytest.raises(df.DataFactoryError, match="few: returned False"):
        project.build()
    loaded = build_defs(project).load_asset_value(["walks", "zarr_splits"])
    assert (loaded.version, len(loaded.items)) == (2, 4) and "4 samples" in loaded._repr_html_()
