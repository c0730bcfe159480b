"""Publishing: what readers see when it stops part of the way, and what it leaves of other people's files."""

import os
import shutil
from itertools import count

import lance
import pyarrow as pa
import pytest

from datafactory.errors import ConfigError
from datafactory.storage import files, folder, tables
from tests.projects import snapshot
from tests.storage.stores import Store


def test_a_folder_that_we_did_not_make_is_refused_before_any_work(tmp_path):
    store = Store(tmp_path)
    lance.write_dataset(pa.table({"mine": [1]}), store.out / "train.lance")
    before = snapshot(store.out)
    with pytest.raises(ConfigError, match="did not write"):
        store.publisher().claim()
    assert snapshot(store.out) == before


def test_a_users_table_under_the_name_of_a_new_split_is_left_untouched(store):
    lance.write_dataset(pa.table({"mine": [1]}), store.out / "test.lance")
    before = snapshot(store.out)
    with pytest.raises(ConfigError, match=r"test\.lance holds something that datafactory did not write"):
        store.build(train=[1], test=[2])
    assert snapshot(store.out) == before


def stop_at(patch, step):
    """Interrupt the publish before its `step`th change to an output."""
    steps = count()

    def stopping(function):
        def call(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    patch.setattr(tables, "commit", stopping(tables.commit))
    patch.setattr(folder, "replace", stopping(folder.replace))


@pytest.mark.parametrize("step", [0, 1, 3, 5])
@pytest.mark.parametrize("oddity", ["8x8/.DS_Store", "runs/log.txt", "link", "no receipt"])
def test_a_publish_that_stops_shows_only_the_old_version_and_is_completed_later(
    store, monkeypatch, oddity, step
):
    if oddity == "link":
        store.out.symlink_to(store.out.rename(store.config.with_name("elsewhere")))
    elif oddity == "no receipt":
        (store.out / "receipt.json").unlink()
    else:
        (store.out / oddity).parent.mkdir(exist_ok=True)
        (store.out / oddity).write_text("mine")
    reader = lance.dataset(store.out / "train.lance")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, step)
        store.build(train=[3], val=[1, 2])
    assert (store.plain(), store.plain("val")) == ([1, 2], [3])
    assert not store.build(train=[3], val=[1, 2])
    assert (store.plain(), store.plain("val")) == ([3], [1, 2])
    assert reader.to_table()["n"].to_pylist() == [1, 2]
    assert "/" not in oddity or (store.out / oddity).read_text() == "mine"
    assert store.out.is_symlink() == (oddity == "link")


@pytest.mark.parametrize("step", [1, 5])
def test_without_an_exchange_the_folder_is_absent_while_sources_change_their_split(store, monkeypatch, step):
    monkeypatch.setattr(folder, "exchange", lambda *_: False)
    (store.out / "notes.txt").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, step)
        store.build(train=[3], val=[1, 2])
    assert not store.out.exists()
    assert not store.build(train=[3], val=[1, 2])
    assert (store.plain(), store.plain("val"), (store.out / "notes.txt").read_text()) == ([3], [1, 2], "mine")


@pytest.mark.parametrize("step", [1, 5])
def test_without_an_exchange_loaders_stay_on_one_version_while_a_dataset_grows(store, monkeypatch, step):
    monkeypatch.setattr(folder, "exchange", lambda *_: False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, step)
        store.build(train=[1, 2, 4], val=[3, 5])
    outputs = ("train.lance", "8x8/train.zarr", "val.lance", "8x8/val.zarr")
    assert list(map(store.pinned, outputs)) == [[1, 2], [1, 2], [3], [3]]
    assert not store.build(train=[1, 2, 4], val=[3, 5])
    assert list(map(store.pinned, outputs)) == [[1, 2, 4], [1, 2, 4], [3, 5], [3, 5]]


def test_someone_who_works_in_the_folder_during_a_publish_loses_nothing(store, monkeypatch):
    (store.out / "runs").mkdir()
    monkeypatch.chdir(store.out / "runs")
    commit = tables.commit

    def commit_and_save(*arguments):
        (store.out / "runs/by_path.txt").touch()
        open("by_cwd.txt", "w").close()
        return commit(*arguments)

    monkeypatch.setattr(tables, "commit", commit_and_save)
    store.build(train=[3], val=[1, 2])
    assert sorted(os.listdir()) == sorted(os.listdir(store.out / "runs")) == ["by_cwd.txt", "by_path.txt"]


@pytest.mark.parametrize("fate", ["deleted", "garbled", "stale", "deleted with the inventory"])
def test_a_dropped_split_goes_whatever_became_of_the_receipt(store, fate):
    store.build(train=[1], val=[3], test=[2])
    receipt = store.out / "receipt.json"
    receipt.unlink()
    if fate == "garbled":
        receipt.write_text("{")
    elif fate == "stale":
        shutil.copy(store.kept(1) / "receipt.json", receipt)
    elif fate != "deleted":
        (store.out / "files.parquet").unlink()
    store.build()
    assert not list(store.out.rglob("test.*")) and store.plain() == [1, 2]


@pytest.mark.parametrize(
    "lost", ["train.lance", "8x8", "sources.parquet", "receipt.json", "files.parquet", "."]
)
def test_deleted_output_is_published_again(store, lost):
    files.remove(store.out / lost)
    assert store.build() and store.plain() == [1, 2]
    assert not store.build() and not store.messages


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_folder_replaces_another(tmp_path, monkeypatch, can_exchange):
    for name in ("new", "target"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    if not can_exchange:
        monkeypatch.setattr(files, "exchange", lambda *_: False)
    files.replace(tmp_path / "new", tmp_path / "target")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new.txt", "target"]
