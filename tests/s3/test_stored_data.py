"""Other projects' datasets, users' edits and lost records in a bucket. tests/storage has the same for a folder."""

import io
import os
import shutil
import subprocess
import sys

import lance
import pytest
import torch
import zarr
from click.testing import CliRunner

import datafactory
from datafactory.cli import main
from datafactory.errors import ConfigError
from datafactory.loaders import ImageDataset
from tests.s3.bucket import IMAGES, photos
from tests.s3.test_loaders import clips, frames, in_forked_worker, pixels

pytestmark = pytest.mark.s3
HALVES = {"train": 0.5, "val": 0.5}
GROUP = "out/walks/16x16/train.zarr"


def run(lab, command, status=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(lab.folder)
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def table(lab, split="train"):
    return lance.dataset(f"{lab.url}/{split}.lance", storage_options={"allow_http": "true"})


def editable_group(lab):
    options = {"endpoint_url": lab.prefix.client.meta.endpoint_url, "use_listings_cache": False}
    return zarr.open_group(
        f"{lab.prefix.url}/{GROUP}", mode="r+", storage_options=options, use_consolidated=False
    )


def refused(lab, words):
    before = lab.prefix.etags("out/walks")
    with pytest.raises(ConfigError, match=words) as caught:
        lab.build()
    assert lab.prefix.etags("out/walks") == before
    return str(caught.value)


def test_another_project_neither_replaces_the_dataset_nor_frees_its_versions(lab):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.write(photos("dog/2")).build()
    other = lab.elsewhere()
    shutil.rmtree(other.folder / "photos")
    refused(other.write(photos("ant/1", "bee/1")), "belongs to another project")
    before = lab.prefix.etags()
    assert "may be another project's" in run(other, "gc --yes") and lab.prefix.etags() == before

    shutil.rmtree(lab.folder / "photos")  # The owner may replace every source.
    assert lab.write(photos("cat/8", "dog/9")).build().outcome.receipt.version == 3


def test_a_second_config_in_the_same_folder_is_refused(lab):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.file = lab.file.with_name("second.yaml")
    refused(lab.configure(IMAGES, sizes=[8]), r"belongs to another project.*datafactory\.yaml")


@pytest.mark.parametrize("edit", ["attribute", "label", "array"])
@pytest.mark.exhaustive
def test_an_edited_zarr_group_is_what_loaders_read_and_is_left_alone(lab, edit):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.write(photos("dog/2")).build()
    group, address = editable_group(lab), f"{lab.prefix.url}/{GROUP}"
    if edit == "attribute":
        group.attrs["classes"] = ["Katze", "Hund"]
    elif edit == "label":
        group["labels"][:] = [1, 1, 1]
    else:
        group.create_array("weights", shape=(3,), dtype="float32")[:] = 0.5

    def seen():
        dataset = ImageDataset(address)
        return dataset.classes, [int(dataset[n][1]) for n in range(3)]

    expected = [group.attrs["classes"], group["labels"][:].tolist()]
    assert list(seen()) == expected == list(in_forked_worker(seen))
    refused(lab.write(photos("dog/3")), r"train\.zarr was changed by another program")
    before = lab.prefix.etags(GROUP)
    run(lab, "gc --yes")
    assert lab.prefix.etags(GROUP) == before


def test_a_column_that_a_user_added_stops_the_build_and_a_broken_ledger_is_repaired(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    splits = lab.splits()
    lab.parquet("episodes").assign(note="mine").to_parquet(content := io.BytesIO())
    lab.prefix.put({"out/walks/episodes.parquet": content.getvalue()})
    refused(lab, r"episodes\.parquet was changed by another program")
    assert "Another program changed episodes.parquet" in run(lab, "verify walks", 1)

    lab.prefix.delete("out/walks/episodes.parquet")
    lab.prefix.put({"out/walks/ledger.parquet": b"broken"})
    assert lab.build().outcome.changed and lab.splits() == splits and len(lab.parquet("ledger"))


def test_the_advice_for_a_lance_edit_keeps_it_and_the_old_versions(lab):
    first = lab.add("a.mp4")
    lab.build()
    old = frames(clips(f"{lab.url}/train.lance"))
    lab.add("b.mp4"), first.unlink()
    lab.build()
    table(lab).add_columns({"mine": "episode_idx + 1"})
    assert "leave a table's data/ folder" in refused(lab, r"train\.lance was changed by another program")

    for key in lab.prefix.etags("out/walks/train.lance/"):
        lab.prefix.put({key.replace("out/walks/train", "mine"): lab.prefix.get(key)})
        if "/data/" not in key:
            lab.prefix.delete(key)
    assert lab.build().outcome.changed and "mine" not in lab.table().column_names
    kept = lance.dataset(f"{lab.prefix.url}/mine.lance", storage_options={"allow_http": "true"})
    assert set(kept.to_table()["mine"].to_pylist()) == {1, 2}
    assert torch.equal(frames(clips(f"{lab.url}/train.lance", version=1)), old)


@pytest.mark.exhaustive
def test_a_lance_branch_survives_builds_and_gc_and_is_not_dropped_with_its_split(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    rows = table(lab, "val").create_branch("mine").to_table()
    lab.configure(splits=HALVES, jpeg_quality=50).build()
    run(lab, "gc --yes")
    assert table(lab, "val").checkout_version(("mine", None)).to_table() == rows

    (command,) = [
        line for line in refused(lab.configure(), "tags or branches").splitlines() if line[0] == " "
    ]
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path, "AWS_ALLOW_HTTP": "true"})
    assert (
        lance.dataset(f"{lab.url}-edited-val.mine.lance", storage_options={"allow_http": "true"}).to_table()
        == rows
    )


@pytest.mark.parametrize(
    "lost", [["walks/receipt.json"], ["walks/receipt.json", ".datafactory/claims/walks"]]
)
def test_no_stale_split_outlives_a_lost_receipt(lab, lost):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    for key in lost:
        lab.prefix.delete(f"out/{key}")
    assert lab.configure().build().outcome.receipt.version == 2 and len(lab.table()) == 32
    with pytest.raises(ValueError, match="not found"):
        lab.table("val")


def test_an_old_version_is_verified_against_the_table_data_that_it_shares(lab):
    first = lab.add("a.mp4")
    lab.build()
    only_old = set(lab.prefix.etags("out/walks/train.lance/data/"))
    lab.add("b.mp4"), first.unlink()
    lab.build()
    assert all(check.passed for check in datafactory.open(lab.url, version=1).verify())
    lab.prefix.delete(max(only_old, key=lambda key: len(lab.prefix.get(key))))
    assert "is missing in version 1" in run(lab, "verify walks --deep", 1)
    assert not lab.build().outcome.changed
    with pytest.raises(ConfigError, match="no version 1"):
        datafactory.open(lab.url, version=1)
    run(lab, "verify walks --deep")


def test_a_build_repairs_an_old_version_from_an_equal_object(lab):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    expected = pixels(ImageDataset(f"{lab.prefix.url}/{GROUP}"))
    lab.configure(IMAGES, formats=["zarr", "tfrecord"]).build()
    key = "out/.datafactory/versions/walks/1/16x16/train.zarr/images/c.0.0.0.0"
    lab.prefix.put({key: b"\x00\x01" + lab.prefix.get(key)[2:]})
    assert "in version 1" in run(lab, "verify walks --deep", 1)
    assert not lab.build().outcome.changed
    assert torch.equal(pixels(ImageDataset(f"{lab.prefix.url}/{GROUP}", version=1)), expected)
