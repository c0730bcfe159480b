import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from datafactory import formats
from datafactory.formats.tfrecord.records import example_pixels, image_example, write_examples
from datafactory.images import read_examples
from datafactory.kinds.images.published import audit
from datafactory.report.contents import contents_of
from tests.images.datasets import build, fill
from tests.images.pictures import encode, noise, save
from tests.ingest.server import Server


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    base = tmp_path_factory.mktemp("audit")
    fill(base / "in/a", range(6))
    fill(base / "in/b", range(6, 10))
    return build(base, sizes=[8, 4], formats=["zarr", "tfrecord"], splits={"train": 0.5, "val": 0.5})


def swap_height_and_width(folder):
    images = zarr.open(folder / "4x4/val.zarr", mode="r+")["images"]
    images[:] = images[:].transpose(0, 1, 3, 2)


def change_a_label(folder):
    zarr.open(folder / "8x8/val.zarr", mode="r+")["labels"][0] = 1


def rewrite_records(change):
    def damage(folder):
        path = folder / "8x8/train.tfrecords"
        samples = change([(example_pixels(each), each["label"][0]) for each in read_examples(path)])
        path.unlink()
        write_examples(path, (image_example(*sample) for sample in samples))

    return damage


def rewrite_sources(column, value):
    def damage(folder):
        table = pq.read_table(folder / "sources.parquet")
        position = table.column_names.index(column)
        pq.write_table(
            table.set_column(position, column, pa.array([value] * len(table))), folder / "sources.parquet"
        )

    return damage


@pytest.mark.parametrize(
    ("damage", "failing"),
    [
        (lambda folder: None, []),
        (swap_height_and_width, ["round_trip"]),
        (change_a_label, ["counts_match", "round_trip"]),
        (rewrite_records(lambda samples: [(pixels, 1 - label) for pixels, label in samples]), ["round_trip"]),
        (rewrite_records(lambda samples: samples + samples[:1]), ["counts_match"]),
        (
            lambda folder: os.remove(folder / "8x8/train.zarr/images/c.0.0.0.0"),
            ["counts_match", "round_trip"],
        ),
        (lambda folder: os.truncate(folder / "4x4/val.tfrecords", 100), ["counts_match", "round_trip"]),
        (rewrite_sources("label", "a"), ["round_trip"]),
        (rewrite_sources("sha256", "same"), ["round_trip", "splits_disjoint"]),
    ],
)
def test_each_kind_of_damage_fails_its_check(built, tmp_path, damage, failing):
    shutil.copytree(built.folder.parents[1] / "in", tmp_path / "in")
    damage(folder := shutil.copytree(built.folder, tmp_path / "data/set"))
    assert [check.name for check in audit(folder, built.receipt) if not check.passed] == failing


def test_round_trip_says_when_the_sources_are_not_there_to_compare_with(built, tmp_path, monkeypatch):
    assert audit(built.folder, built.receipt)[1].detail.startswith("10 samples match")
    monkeypatch.setattr(built.receipt, "base", str(tmp_path))
    assert "10 more are gone or changed" in audit(built.folder, built.receipt)[1].detail
    monkeypatch.setattr(built.receipt, "outputs", [])  # As it is before publishing.
    assert not audit(built.folder, built.receipt)[1].passed


def test_round_trip_finds_downloads_with_secrets_and_names_that_are_not_utf8(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fill(tmp_path / "in" / os.fsdecode(b"caf\xe9"), [1])
    with Server() as server:
        server.require_login("me", "secret")
        url = server.add("/2.png", encode(noise(8, 8, 2))).replace("//", "//me:secret@")
        built = build(tmp_path, sources=["in", url])
    assert built.receipt.checks[2].detail == "2 samples match their sources in pixels and label at every size"
    assert not any(b"secret" in content for content in built.content().values())


def test_the_balance_and_the_grid_show_each_class(built):
    assert contents_of(built.folder).details()["Class balance"][1] == [
        ["a", 3, 3, "60.0%"],
        ["b", 2, 2, "40.0%"],
    ]
    width, height = contents_of(built.folder).cover().size
    assert (width // 96, height // 96) == (6, 2)


@pytest.mark.parametrize(("name", "fact"), [("8x8/val.zarr", "samples"), ("8x8/val.tfrecords", "records")])
def test_a_store_is_described_and_audited_without_its_receipt(built, name, fact):
    foreign = formats.foreign(built.folder / name)
    assert foreign.facts[fact] == 5
    assert [check.passed for check in foreign.audit()] == [True, True]
    assert formats.foreign(built.folder / "samples.parquet") is None


def test_a_real_record_made_by_tensorflow_is_described(corpus, tmp_path):
    path = corpus / "media/tfrecord/raccoon_test.record"
    foreign = formats.foreign(path)
    assert foreign.facts["records"] == 40 and foreign.facts["labels"].startswith("raccoon")
    assert foreign.schema["image/object/bbox/xmin"] == "list of float32"
    assert all(check.passed for check in foreign.audit())
    (tmp_path / "cut.record").write_bytes(path.read_bytes()[:-9])
    assert not formats.foreign(tmp_path / "cut.record").audit()[0].passed


def test_an_emptied_class_is_named_with_its_cause_and_only_the_remedy_for_that(tmp_path):
    fill(tmp_path / "in/day", range(3))
    save(tmp_path / "in/night/1.png", noise(8, 8, 9) // 32)
    (failed,) = [
        check for check in build(tmp_path, filter={"drop": "dark"}).receipt.checks if not check.passed
    ]
    assert failed.name == "classes_in_train" and "for 'night', since" in failed.detail
    assert "in/night/1.png: filtered: brightness" in failed.detail
    assert "loosen `filter`" in failed.detail and "duplicates" not in failed.detail
