import json
import shutil

import numpy as np
import pytest
import zarr

from datafactory.errors import ConfigError
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables

pytestmark = pytest.mark.s3
HALVES = {"train": 0.5, "val": 0.5}


def frame_files(lab):
    """The names of the data files that hold pixels, which are much the larger ones."""
    files = lab.parquet("files")
    return {
        path.rpartition("/")[2]
        for path in files.path[files.path.str.contains("/data/") & (files.bytes > 4000)]
    }


def test_a_video_table_equals_the_one_built_into_a_folder(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    assert lab.configure(splits=HALVES).build().outcome.published
    local = lab.locally()
    assert lab.table() == local.table() and lab.table("val") == local.table("val")
    assert lab.receipt["fingerprint"] == local.receipt["fingerprint"]
    assert {path.name for path in (lab.folder / ".datafactory-work").iterdir()} == {".datafactory"}


def test_images_equal_those_built_into_a_folder(lab):
    lab.write(photos("cat/1", "cat/2", "dog/1", "dog/2")).configure(
        IMAGES, formats=["zarr", "tfrecord"]
    ).build()
    local = lab.locally().out / "16x16"
    expected, found = zarr.open(local / "train.zarr", mode="r"), lab.group()
    assert np.array_equal(found["images"][:], expected["images"][:]) and found["images"][:].any()
    assert np.array_equal(found["labels"][:], expected["labels"][:]) and found.attrs["classes"] == [
        "cat",
        "dog",
    ]
    assert lab.prefix.get("out/walks/16x16/train.tfrecords") == (local / "train.tfrecords").read_bytes()


def test_sequences_equal_those_built_into_a_folder(lab):
    lab.write(timed_tables(4)).configure(SEQUENCES, splits=HALVES).build()
    local = lab.locally()
    assert len(lab.table()) == 4 and lab.table() == local.table() and lab.table("val") == local.table("val")


def test_frames_are_uploaded_once_whatever_changes_and_wherever_it_is_built(lab, gate):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.build()
    lab.add("c.mp4")
    lab.build()
    other = lab.configure(splits=HALVES).elsewhere()
    assert other.build().outcome.receipt.version == 3

    uploaded = [key.rpartition("/")[2] for key in gate.uploads("/data/")]
    assert len(frame_files(lab)) == 3 and frame_files(lab) <= set(uploaded)
    assert len(uploaded) == len(set(uploaded))
    assert len(lab.table()) + len(lab.table("val")) == 48


def test_an_unchanged_shard_is_copied_on_the_server(lab, gate):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.configure(IMAGES, formats=["zarr", "tfrecord"]).build()
    assert len(gate.uploads("zarr/images/c")) == 1 and lab.group()["images"][:].any()


def test_a_machine_with_nothing_goes_on_from_the_bucket(lab, gate):
    for name in ("m/1.mp4", "m/2.mp4", "z/1.mp4", "z/2.mp4"):
        lab.add(name)
    lab.configure(splits=HALVES, labels="folders").build()
    before, other = lab.splits(), lab.elsewhere()

    gate.requests.clear()
    outcome = other.build().outcome
    assert (outcome.published, outcome.changed, outcome.receipt.version) == (True, False, 1)
    assert all("/leases/" in each.key for each in gate.requests if each.writes)

    shutil.rmtree(other.folder / ".datafactory-work")
    (other.folder / "datafactory.lock").unlink()
    other.add("a/1.mp4")
    assert other.build().outcome.receipt.version == 2
    assert lab.receipt["classes"] == ["m", "z", "a"] and before.items() < lab.splits().items()


def test_a_failed_audit_uploads_nothing(lab, gate):
    lab.add("a.mp4")
    lab.build()
    before = lab.prefix.etags("out/walks")
    lab.add("b.mp4"), lab.write({"videos/broken.mp4": b"not a video"})
    assert not lab.build().outcome.published
    assert lab.prefix.etags("out/walks") == before and not lab.prefix.etags(
        "out/.datafactory/versions/walks/2"
    )


def test_a_split_that_is_dropped_can_no_longer_be_opened_and_can_come_back(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    val = lab.table("val")
    lab.configure().build()
    with pytest.raises(ValueError, match="not found"):
        lab.table("val")
    lab.configure(splits=HALVES).build()
    assert lab.table("val") == val


@pytest.mark.parametrize("key", ["notes.txt", "train.lance/data/theirs.lance", "receipt.json"])
def test_a_prefix_that_we_did_not_make_is_refused_untouched(lab, gate, key):
    lab.add("a.mp4")
    lab.prefix.put({f"out/walks/{key}": json.dumps({"theirs": 1}).encode()})
    with pytest.raises(ConfigError, match="did not write"):
        lab.build()
    assert not any(each.writes for each in gate.requests)


def test_an_output_that_someone_else_put_beside_ours_is_not_replaced(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.build()
    lab.prefix.put({"out/walks/val.lance/data/theirs.lance": b"theirs"})
    before = lab.prefix.etags("out/walks")
    with pytest.raises(ConfigError, match=r"val\.lance holds something"):
        lab.configure(splits=HALVES).build()
    assert lab.prefix.etags("out/walks") == before


@pytest.mark.parametrize("harm", ["delete", "overwrite"])
def test_a_build_repairs_a_damaged_object(lab, harm):
    lab.add("a.mp4")
    lab.build()
    table, key = lab.table(), f"out/walks/train.lance/data/{min(frame_files(lab))}"
    lab.prefix.delete(key) if harm == "delete" else lab.prefix.put({key: lab.prefix.get(key)[::-1]})
    assert lab.build().outcome.changed and lab.table() == table


def test_a_build_repairs_the_kept_copy_that_loaders_read(lab):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.prefix.delete("out/.datafactory/versions/walks/1/16x16/train.zarr/images/c.0.0.0.0")
    assert lab.build().outcome.changed
    assert lab.prefix.get("out/.datafactory/versions/walks/2/16x16/train.zarr/images/c/0/0/0/0")


def test_a_prefix_may_hold_characters_that_mean_something_in_a_url(lab):
    lab.prefix.name += " é#1%20+"
    lab.prefix.url += " é#1%20+"
    lab.add("a.mp4")
    lab.configure().build()
    assert any("train.lance/_versions/" in key for key in lab.prefix.etags("out/walks"))
    assert not lab.build().outcome.changed
