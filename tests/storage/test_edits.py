"""A user's edit stops a build, and the advice keeps it. Damage is repaired, in the kept versions too."""

import shutil

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from datafactory.errors import BadInput, ConfigError
from datafactory.storage import folder, publish
from datafactory.storage.files import remove
from datafactory.storage.repair import files_intact
from tests.projects import snapshot
from tests.storage.stores import CHUNK, Store, follow_advice, numbers, overwrite_first_byte


def add_parquet_column(path):
    table = pq.read_table(path)
    pq.write_table(table.append_column("mine", pa.array([7] * len(table))), path)


def copy_in_another(path):
    other = Store(path.parents[2] / "other")
    other.build(train=[8, 9])
    remove(path)
    shutil.copytree(other.out / path.name, path)


def group(path):
    return zarr.open(path, mode="r+")


EDITS = {
    "lance column": ("train.lance", lambda path: lance.dataset(path).add_columns({"mine": "n * 2"})),
    "lance rows": ("train.lance", lambda path: lance.dataset(path).delete("n = 1")),
    "another table": ("train.lance", copy_in_another),
    "zarr attribute": ("8x8/train.zarr", lambda path: group(path).attrs.update(mine=1)),
    "zarr pixels": ("8x8/train.zarr", lambda path: group(path)["images"].__setitem__(0, 9)),
    "zarr array": ("8x8/train.zarr", lambda path: group(path).create_array("mine", shape=(1,), dtype="u1")),
    "parquet column": ("sources.parquet", add_parquet_column),
}


def read(path):
    if path.suffix == ".zarr":
        return dict(group(path).attrs), sorted(group(path)), numbers(path)
    return (lance.dataset(path).to_table() if path.suffix == ".lance" else pq.read_table(path)).to_pylist()


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_stops_the_build_and_the_advice_keeps_it(tmp_path, name):
    store, (output, edit) = Store(tmp_path / "it's here"), EDITS[name]
    store.build()
    original = read(store.out / output)
    edit(store.out / output)
    edited, before = read(store.out / output), snapshot(store.out)
    with pytest.raises(ConfigError, match=f"{output} was changed by another program") as raised:
        store.build()
    assert snapshot(store.out) == before
    follow_advice(raised.value)
    assert store.build()
    (moved,) = store.layout.root.glob("d-edited-*")
    assert read(moved) == edited != original == read(store.out / output) == read(store.kept(1) / output)
    assert files_intact(store.out, deep=True).passed and not store.messages


def test_verify_tells_an_edit_from_damage_and_leaves_it_an_edit(store):
    group(store.out / "8x8/train.zarr")["images"][0] = 9
    assert "Another program changed 8x8/train.zarr" in files_intact(store.out, deep=True).detail
    with pytest.raises(ConfigError, match="another program"):
        store.build()


def test_an_edit_made_during_a_build_or_after_it_was_killed_is_not_lost(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folder, "replace", lambda *_: 1 / 0)
        store.build(train=[1, 2, 4])
    group(store.out / "8x8/train.zarr").attrs["mine"] = 1
    with pytest.raises(ConfigError, match="another program"):
        store.build(train=[1, 2, 4])
    remove(store.out / "8x8/train.zarr")
    monkeypatch.setattr(
        publish.Publisher, "claim", lambda _: add_parquet_column(store.out / "sources.parquet")
    )
    with pytest.raises(ConfigError, match=r"sources\.parquet was changed"):
        store.build(train=[5])


def test_a_branch_outlives_builds_and_the_advice_keeps_it_when_its_split_is_dropped(store):
    lance.dataset(store.out / "val.lance").create_branch("mine").add_columns({"twice": "n * 2"})
    store.build(train=[1, 2], val=[3, 4])
    with pytest.raises(ConfigError, match=r"val\.lance has Lance tags or branches") as raised:
        store.build(train=[1, 2, 3, 4])
    follow_advice(raised.value)
    assert store.build(train=[1, 2, 3, 4])
    assert read(store.layout.root / "d-edited-val.mine.lance") == [{"n": 3, "twice": 6}]


@pytest.mark.parametrize("rot", [True, False])
@pytest.mark.parametrize(
    "damaged", [CHUNK, "train.lance/data/*", "8x8/train.zarr/zarr.json", "sources.parquet"]
)
@pytest.mark.parametrize("place", ["published", "kept"])
def test_what_verify_finds_the_next_build_repairs_in_every_version(store, place, damaged, rot):
    store.build(train=[1, 2], val=[3, 4])
    (path,) = (store.out if place == "published" else store.kept(2)).glob(damaged)
    overwrite_first_byte(path, keep_time=rot)
    assert files_intact(store.out, deep=False).passed == rot
    assert "`datafactory build` repairs" in files_intact(store.out, deep=True).detail
    assert store.build(train=[1, 2], val=[3, 4])
    assert files_intact(store.out, deep=True).passed
    for version in (1, 2, 3):
        assert store.pinned("8x8/train.zarr", version) == store.pinned("train.lance", version) == [1, 2]
    assert numbers(store.out / "train.lance", version=1) == [1, 2]


def test_a_file_that_was_written_to_is_set_aside_before_it_is_repaired(store):
    overwrite_first_byte(store.out / CHUNK)
    store.build()
    (saved,) = store.layout.damaged("d").glob(f"*/{CHUNK}")
    assert list(saved.read_bytes()) == [0x63, 2] and str(saved.parents[4]) in store.messages[0]
    assert store.plain() == store.pinned("8x8/train.zarr", 1) == [1, 2]
    store.garbage().remove()
    assert not saved.exists()


def test_an_old_version_is_repaired_from_the_cache_with_no_new_version(store):
    store.build(train=[4])
    (store.kept(1) / CHUNK).unlink()
    assert f"{CHUNK} is missing in version 1" in files_intact(store.out, deep=True).detail
    assert not store.build(train=[4])
    assert store.pinned("8x8/train.zarr", 1) == [1, 2] and files_intact(store.out, deep=True).passed


@pytest.mark.parametrize("damaged", [CHUNK, "receipt.json", "files.parquet", "train.lance/_versions"])
def test_an_old_version_that_cannot_be_repaired_no_longer_opens(store, damaged):
    store.build(train=[4])
    overwrite_first_byte(store.kept(1) / CHUNK, True) if damaged == CHUNK else remove(store.kept(1) / damaged)
    assert not files_intact(store.out, deep=True).passed
    assert not store.build(train=[4])
    assert "Version 1 of d is damaged beyond repair" in store.messages[0]
    with pytest.raises(ConfigError, match="no version 1"):
        store.pinned("8x8/train.zarr", 1)
    assert files_intact(store.out, deep=True).passed


def test_damage_that_is_found_in_one_kept_version_is_acted_on(store):
    store.build(train=[4])
    overwrite_first_byte(store.kept(1) / CHUNK, keep_time=True)
    assert not files_intact(store.kept(1), deep=True).passed
    store.build(train=[4])
    assert files_intact(store.out, deep=True).passed


@pytest.mark.parametrize("rot", [True, False])
def test_a_loader_refuses_a_file_that_was_written_to_or_that_verify_found_damaged(store, rot):
    overwrite_first_byte(store.out / CHUNK, keep_time=rot)
    assert not (rot and files_intact(store.out, deep=True).passed)
    with pytest.raises(BadInput, match="is damaged"):
        store.pinned("8x8/train.zarr")
    assert store.pinned("8x8/val.zarr") == [3]


def test_a_table_that_lost_its_newest_manifest_is_damaged_and_not_edited(store):
    store.build(train=[4])
    min((store.out / "train.lance/_versions").glob("*.manifest")).unlink()
    assert store.build(train=[4]) and store.plain() == [4]


def test_new_times_and_a_file_managers_files_are_neither_edits_nor_damage(store, tmp_path):
    shutil.copytree(store.config.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    copy = Store(tmp_path / "copy")
    (copy.out / "8x8/train.zarr/Thumbs.db").touch()
    assert not copy.build() and copy.build(train=[4]) and not copy.messages
