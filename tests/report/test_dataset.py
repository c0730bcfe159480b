"""`datafactory.open`, against what plain libraries read and what went in."""

import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import lance
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

import datafactory as df
from datafactory.dataset import checks_of
from datafactory.errors import BadInput, ConfigError
from datafactory.storage.versions import is_held
from tests.images import datasets as images
from tests.images.pictures import noise
from tests.upgrade.test_release import build, inputs, unpack
from tests.video.clips import read_number

FILES = {"walks": "episodes", "photos": "samples", "talks": "segments"}
V1 = Path(__file__).parents[1] / "formats/v1/published"


def ids(dataset):
    return dataset.items["id"].to_pylist()


def numbers(frames):
    return [read_number(frame) for frame in frames]


@pytest.fixture(params=["published", "copy", "copy of the kept version"])
def opened(request, built, tmp_path):
    def open_dataset(name):
        folder = built / "data" / name
        if request.param != "published":
            original = folder if request.param == "copy" else df.open(folder).path
            folder = shutil.copytree(original, tmp_path / "elsewhere")
        return df.open(folder)

    return open_dataset


@pytest.mark.parametrize("name", FILES)
def test_the_items_are_the_published_rows_and_every_check_passes(built, opened, name):
    dataset, rows = opened(name), pd.read_parquet(built / f"data/{name}/{FILES[name]}.parquet")
    pd.testing.assert_frame_equal(dataset.to_pandas()[rows.columns], rows)
    assert (dataset.name, dataset.version, len(set(ids(dataset)))) == (name, 1, len(rows))
    checks = dataset.verify()
    assert checks and [check.name for check in checks] == [*checks_of(dataset.kind), "files_intact"]


def test_an_episode_is_its_rows_as_pillow_decodes_them(built, opened):
    walks = opened("walks")
    for item in walks.items.to_pylist():
        table = lance.dataset(built / f"data/walks/{item['split']}.lance")
        jpegs = table.to_table(filter=f"episode_idx = {item['episode_idx']}")["frame"].to_pylist()
        expected, found = np.array([Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]), walks.read(item["id"])
        assert (found.dtype, found.shape) == (np.uint8, expected.shape)
        assert np.abs(found.astype(int) - expected).max() <= 1


def test_an_image_is_what_zarr_python_reads(built, opened):
    photos = opened("photos")
    for item in photos.items.to_pylist():
        stored = zarr.open(built / f"data/photos/32x32/{item['split']}.zarr", mode="r")["images"]
        assert np.array_equal(photos.read(item["id"]), stored[item["index"]].transpose(1, 2, 0))


def test_a_segment_is_its_row(built, opened):
    talks = opened("talks")
    for item in talks.items.to_pylist():
        table = lance.dataset(built / f"data/talks/{item['split']}.lance").to_table().to_pylist()
        row, found = next(row for row in table if row["id"] == item["id"]), talks.read(item["id"])
        assert (found["id"], found["intervals"].tolist()) == (row["id"], row["intervals"])
        assert np.allclose(found["features"]["face"], row["face"])


def test_each_size_can_be_read_also_from_tfrecords_alone(tmp_path):
    images.fill(tmp_path / "in/a", [1], (8, 12)), images.fill(tmp_path / "in/a", [2], (9, 7))
    photos = df.open(images.build(tmp_path, sizes=["original", 4], formats=["zarr", "tfrecord"]).folder)
    first = next(item["id"] for item in photos.items.to_pylist() if item["source"] == "in/a/1.png")
    assert np.array_equal(photos.read(first), noise(8, 12, 1))
    assert photos.read(first, size="4x4").shape == (4, 4, 3)
    with pytest.raises(ConfigError, match="Choose from 'original', '4x4'"):
        photos.read(first, size="5x5")


def test_what_the_first_format_stored_has_ids_and_reads_whole(tmp_path):
    root = shutil.copytree(V1, tmp_path / "data")
    walks, colours, talks = (df.open(root / name) for name in ("walks", "colours", "talks"))
    assert numbers(walks.read(ids(walks)[1])) == [8, 10, 12, 14]
    assert ids(colours) == [sha256[:16] for sha256 in colours.items["sha256"].to_pylist()]
    assert [colours.read(each)[0, 0].tolist() for each in ids(colours)] == [[0, 0, 255], [255, 0, 0]]
    assert talks.read("a[0]")["text"]["words"] == ["good", "film"]
    assert walks.verify() and colours.verify() and talks.verify()


def test_it_stays_on_its_version_and_keeps_it_from_gc(lab):
    lab.add("b.mp4")
    lab.build()
    first = df.open(lab.out)
    lab.add("a.mp4", first=500)
    lab.build()
    assert (first.version, df.open(lab.out).version, is_held(first.path)) == (1, 2, True)
    for each in (first, df.open(lab.out, version=1), pickle.loads(pickle.dumps(first))):
        assert (each.path, len(each.items)) == (first.path, 2)
        assert numbers(each.read(ids(each)[0])) == list(range(0, 16, 2))
        assert each.verify(deep=True)
    assert set(ids(first)) < set(ids(df.open(lab.out)))
    with pytest.raises(ConfigError, match=r"no version 3\. Kept: 1, 2"):
        df.open(lab.out, version=3)


def test_a_users_edit_of_a_table_does_not_change_what_an_id_means(copied):
    for folder in (copied / "data/walks", shutil.copytree(copied / "data/walks", copied / "alone")):
        walks = df.open(folder)
        before = walks.read(ids(walks)[0])
        lance.dataset(folder / "train.lance").delete("episode_idx = 0")
        assert np.array_equal(df.open(folder).read(ids(walks)[0]), before)


def test_pixels_that_were_overwritten_in_place_are_refused(tmp_path):
    images.fill(tmp_path / "in/a", [1, 2])
    photos = df.open(images.build(tmp_path, splits={"train": 1}).folder)
    with open(photos.published / "8x8/train.zarr/images/c.0.0.0.0", "r+b") as shard:
        shard.write(bytes(100))
    with pytest.raises(BadInput, match="is damaged"):
        photos.read(ids(photos)[0])


@pytest.mark.parametrize("where", ["published", "path"])
def test_verify_is_false_when_either_folder_is_damaged(copied, where):
    photos = df.open(copied / "data/photos")
    (getattr(photos, where) / "32x32/classes.json").unlink()
    checks = photos.verify()
    assert not checks and [check.name for check in checks if not check.passed] == ["files_intact"]


def test_mistakes_are_told_what_to_do(built):
    walks = df.open(built / "data/walks")
    for mistake, message in (
        (lambda: df.open(built / "videos"), "not a published dataset"),
        (lambda: df.open(built / "data/walks/train.lance"), "Open .*data/walks, which"),
        (lambda: walks.read("0" * 16), "no item with the id '0000"),
        (lambda: walks.read(0), "Ids are text"),
        (lambda: walks.read(ids(walks)[0], size="8x8"), "Only images"),
    ):
        with pytest.raises(ConfigError, match=message):
            mistake()


def test_libraries_are_imported_only_when_they_are_needed(built):
    script = (
        "import sys, datafactory as df\n"
        "loaded = lambda: print(*sorted({'numpy', 'pyarrow', 'lance', 'av', 'torch', 'dagster'} & set(sys.modules)))\n"
        "loaded(); walks = df.open(sys.argv[1]); loaded(); walks.read(walks.items['id'][0].as_py()); loaded()"
    )
    output = subprocess.check_output([sys.executable, "-c", script, built / "data/walks"], text=True)
    assert output.splitlines() == ["", "", "lance numpy pyarrow"]


@pytest.mark.parametrize("name", ["walks", "photos"])
def test_a_dataset_of_the_earlier_release_has_the_ids_that_a_new_build_stores(tmp_path, pool, name):
    project = unpack(tmp_path)
    old = df.open(project / "data" / name)
    assert "id" not in old.table(f"{FILES[name]}.parquet").column_names
    read = {each: old.read(each) for each in ids(old)}
    shutil.rmtree(project / "data"), (project / "datafactory.lock").unlink()  # So the rows get other splits.
    build(project, name, pool)
    new = df.open(project / "data" / name)
    assert set(new.table(f"{FILES[name]}.parquet")["id"].to_pylist()) == set(read)
    assert all(np.abs(new.read(each).astype(int) - pixels).mean() < 2 for each, pixels in read.items())


@pytest.mark.parametrize("name", ["boxes", "shuffled", "spans"])
def test_ids_are_derived_from_the_other_columns_as_a_build_derives_them(tmp_path, pool, name):
    build((project := inputs(tmp_path)) / "more.yaml", name, pool)
    folder = shutil.copytree(project / "data" / name, tmp_path / "copy")
    file, stored = (
        folder / ("episodes.parquet" if name == "spans" else "samples.parquet"),
        df.open(folder).items,
    )
    pq.write_table(stored.drop_columns("id"), file)
    derived = df.open(folder).items
    assert (derived.schema, derived["id"]) == (stored.schema, stored["id"])
