"""Two projects with one root and one dataset name."""

import json
import shutil

import pytest

from datafactory.errors import ConfigError
from datafactory.storage.receipt import read_receipt
from tests.projects import snapshot
from tests.storage.stores import Store


@pytest.fixture
def first(tmp_path):
    store = Store(tmp_path / "a", "../shared", size=8)
    store.build()
    return store


def assert_refused(first, second, **splits):
    before = snapshot(first.out)
    with pytest.raises(ConfigError, match="belongs to another project"):
        second.build(**splits)
    assert snapshot(first.out) == before


@pytest.mark.parametrize(("folder", "config"), [("b", "datafactory.yaml"), ("a", "other.yaml")])
def test_another_config_is_refused_before_any_work(first, tmp_path, folder, config):
    with pytest.raises(ConfigError, match=str(first.config)):
        Store(tmp_path / folder, "../shared", config, size=16).publisher().claim()


@pytest.mark.parametrize("sources", [[7, 8], [1, 8]])
def test_an_equal_config_with_other_sources_is_refused_until_the_folder_is_moved_away(
    first, tmp_path, sources
):
    second = Store(tmp_path / "b", "../shared", size=8)
    assert_refused(first, second, train=sources)
    first.out.rename(tmp_path / "away")
    assert second.build(train=sources)


def test_an_owner_that_reaches_the_root_through_the_environment_is_protected(first, tmp_path):
    Store(tmp_path / "a", "data", size=8)
    assert_refused(first, Store(tmp_path / "b", "../shared", size=16))


def test_an_owner_out_of_sight_is_protected_from_an_unrelated_project(first, tmp_path):
    shutil.rmtree(tmp_path / "a")
    assert_refused(first, Store(tmp_path / "b", "../shared", size=8), train=[7])


def test_an_unrelated_dataset_that_was_moved_in_is_not_built_over(store, tmp_path):
    other = Store(tmp_path / "other")
    other.build(train=[8, 9])
    shutil.rmtree(store.out)
    other.out.rename(store.out)
    assert_refused(store, store, train=[1, 2])
    assert store.build(train=[8, 9, 1])


def test_a_receipt_of_the_last_release_still_has_its_owner(first, tmp_path):
    path = first.out / "receipt.json"
    path.write_text(
        json.dumps({key: v for key, v in json.loads(path.read_text()).items() if key != "config"})
    )
    assert_refused(first, Store(tmp_path / "b", "../shared", size=16))
    assert first.build(train=[7])


def test_a_moved_project_goes_on_and_is_protected_in_its_new_place(first, tmp_path):
    (tmp_path / "a").rename(tmp_path / "moved")
    moved = Store(tmp_path / "moved", "../shared", size=8)
    assert not moved.build()
    for folder in (moved.out, moved.kept(1)):
        assert read_receipt(folder).base_folder(folder) == tmp_path / "moved"
    assert_refused(moved, Store(tmp_path / "b", "../shared", size=16))
    assert moved.build(train=[7])


def test_a_moved_project_with_all_new_sources_is_known_by_its_lock_file(first, tmp_path):
    pinned = {"datasets": {"d": {"fingerprint": read_receipt(first.out).fingerprint}}}
    (tmp_path / "a/datafactory.lock").write_text(json.dumps(pinned))
    (tmp_path / "a").rename(tmp_path / "moved")
    assert Store(tmp_path / "moved", "../shared", size=16).build(train=[7])


def test_a_copy_with_a_root_of_its_own_is_free(first, tmp_path):
    shutil.copytree(tmp_path / "shared", tmp_path / "shared2")
    assert Store(tmp_path / "copy", "../shared2", size=16).build(train=[1])
    assert first.plain() == [1, 2]


def test_a_copy_on_the_same_root_may_add_sources(first, tmp_path):
    copy = Store(tmp_path / "copy", "../shared", size=8)
    assert not copy.build() and not first.build()
    assert copy.build(train=[1, 2, 4], val=[3])


def test_gc_leaves_the_versions_of_another_projects_dataset(first, tmp_path):
    first.build(train=[1])
    assert not Store(tmp_path / "b", "../shared").garbage().versions
    assert first.garbage().versions == {"d": [first.kept(1)]}
