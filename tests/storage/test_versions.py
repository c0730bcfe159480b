"""Which files a reader gets, and which of them `gc` removes."""

import shutil

import lance
import pytest
import zarr

from datafactory.errors import ConfigError
from datafactory.storage.files import remove
from datafactory.storage.versions import Hold, pin
from tests.storage.stores import Store, numbers

OUTPUTS = ["train.lance", "8x8/train.zarr"]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_reader_can_pin_any_kept_version(store, tmp_path, output):
    first = pin(store.out / output)
    store.build(train=[4])
    assert (numbers(*first), store.pinned(output), store.pinned(output, 1)) == ([1, 2], [4], [1, 2])
    with pytest.raises(ConfigError, match=r"no version 3\. Kept: 1, 2"):
        store.pinned(output, 3)
    shutil.copytree(store.out, tmp_path / "copy")
    assert pin(tmp_path / "copy" / output) == (tmp_path / "copy" / output, None)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("how", ["folder", "link", "output"])
def test_a_reader_gets_what_was_put_at_the_path(store, tmp_path, output, how):
    other = Store(tmp_path / "other")
    other.build(train=[8, 9], val=[3])
    part = output if how == "output" else ""
    remove(store.out / part)
    store.out.symlink_to(other.out) if how == "link" else shutil.copytree(other.out / part, store.out / part)
    assert store.pinned(output) == numbers(pin(store.out)[0] / output) == [8, 9]


def test_the_versions_of_the_dataset_that_was_there_before_are_not_offered(store, tmp_path):
    other = Store(tmp_path / "other")
    other.build(train=[8]), other.build(train=[9])
    remove(store.out)
    shutil.copytree(other.out, store.out)
    with pytest.raises(ConfigError, match="copied in"):
        store.pinned("train.lance", 1)
    assert not store.garbage().versions


def test_a_reader_gets_a_users_edit_unless_it_names_the_version(store):
    zarr.open(store.out / "8x8/train.zarr", mode="r+")["images"][0] = 9
    lance.dataset(store.out / "train.lance").delete("n = 1")
    assert [store.pinned(output) for output in OUTPUTS] == [[2], [9, 2]]
    assert [store.pinned(output, 1) for output in OUTPUTS] == [[1, 2], [1, 2]]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_root_that_was_copied_without_times_or_links_still_pins(store, tmp_path, output):
    shutil.copytree(store.config.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    copy = Store(tmp_path / "copy")
    assert pin(copy.out / output) == (copy.kept(1) / output, None)


@pytest.mark.parametrize("reference", ["branch", "tag"])
def test_gc_leaves_what_a_lance_branch_or_tag_needs_until_it_is_deleted(store, reference):
    table = store.out / "train.lance"
    if reference == "branch":
        lance.dataset(table).create_branch("mine").add_columns({"twice": "n * 2"})
    else:
        lance.dataset(table).tags.create("mine", 1)
    store.build(train=[4])
    garbage = store.garbage()
    garbage.remove()
    mine = lance.dataset(table).checkout_version(("mine", None) if reference == "branch" else "mine")
    assert (mine.to_table()["n"].to_pylist(), garbage.tagged, store.kept(1).exists()) == (
        [1, 2],
        [table],
        False,
    )
    (lance.dataset(table).branches if reference == "branch" else lance.dataset(table).tags).delete("mine")
    store.garbage().remove()
    assert len(list((table / "data").iterdir())) == 1 and store.plain() == [4]


def test_gc_removes_all_of_a_removed_dataset_but_for_a_version_in_use(store):
    store.build(train=[4])
    store.layout.steps("d").mkdir(parents=True)
    hold = Hold(pin(store.out / "train.lance")[0])
    store.garbage(configured=[]).remove()
    assert store.layout.steps("d").exists() and store.kept(2).exists()
    remove(store.out)
    store.garbage(configured=[]).remove()
    assert not store.layout.steps("d").exists() and store.kept(2).exists()
    del hold
    store.garbage(configured=[]).remove()
    assert not store.kept(2).exists()


def test_gc_works_on_a_dataset_that_has_lost_its_inventory(store):
    store.build(train=[4])
    (store.out / "files.parquet").unlink()
    store.garbage().remove()
    assert not store.kept(1).exists() and store.plain() == [4]
