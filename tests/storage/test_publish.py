import shutil

import lance
import pyarrow as pa
import pytest

from datafactory.errors import ConfigError
from datafactory.storage import files, tables
from datafactory.storage.versions import pin
from tests.projects import snapshot


def test_a_folder_that_we_did_not_make_is_refused_before_any_work(lab):
    lab.add("a.mp4")
    lance.write_dataset(pa.table({"mine": [1]}), lab.out / "train.lance")
    before = snapshot(lab.out)
    with pytest.raises(ConfigError, match="did not write"):
        lab.build()
    assert snapshot(lab.out) == before
    assert not list(lab.root.glob(".datafactory/cache/blobs/*"))


@pytest.mark.parametrize("name", ["train.lance", "val.lance"])
def test_a_table_that_someone_else_wrote_into_our_folder_is_left_untouched(lab, name):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.build()
    lance.write_dataset(pa.table({"mine": [1]}), lab.out / name, mode="overwrite")
    before = snapshot(lab.out)
    with pytest.raises(ConfigError, match=name):
        lab.configure(splits={"train": 0.5, "val": 0.5}).build()
    assert snapshot(lab.out) == before


def test_other_files_in_our_folder_stay(lab):
    lab.add("a.mp4")
    lab.build()
    (lab.out / "notes.txt").write_text("mine")
    lab.add("b.mp4")
    lab.build()
    assert (lab.out / "notes.txt").read_text() == "mine"


def test_a_publish_that_stops_between_two_tables_is_completed_by_the_next_build(lab, monkeypatch):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits={"train": 0.5, "val": 0.5}).build()
    lab.add("c.mp4"), lab.add("d.mp4")
    commit = tables.commit

    def stop_at_val(staged, table):
        if table.name == "val.lance":
            raise KeyboardInterrupt
        return commit(staged, table)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables, "commit", stop_at_val)
        lab.build()
    assert (len(lab.table("train")), len(lab.table("val")), lab.receipt["version"]) == (32, 16, 1)
    assert [len(lance.dataset(*pin(lab.out / name))) for name in ("train.lance", "val.lance")] == [16, 16]
    assert not lab.build().outcome.changed
    assert (len(lab.table("val")), lab.receipt["tables"]) == (32, {"train.lance": 2, "val.lance": 2})


@pytest.mark.parametrize("stops_at", ["train.lance", "val.lance"])
def test_a_publish_that_moves_sources_between_splits_never_shows_half_of_it(lab, monkeypatch, stops_at):
    lab.add("a.mp4"), lab.add("b.mp4")

    def list_as(*splits):
        (lab.folder / "list.csv").write_text("path,split\nvideos/a.mp4,{}\nvideos/b.mp4,{}\n".format(*splits))

    def frames():
        return [lab.table(split)["frame"].to_pylist() for split in ("train", "val")]

    list_as("train", "val")
    lab.configure(sources=["list.csv"]).build()
    (lab.out / "notes.txt").write_text("mine")
    before, reader, commit = frames(), lance.dataset(lab.out / "train.lance"), tables.commit

    def commit_and_stop(staged, table):
        version = commit(staged, table)
        if table.name == stops_at:
            raise KeyboardInterrupt
        return version

    list_as("val", "train")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables, "commit", commit_and_stop)
        lab.build()
    assert frames() == before
    assert not lab.build().outcome.changed
    assert frames() == before[::-1]
    assert reader.to_table()["frame"].to_pylist() == before[0]
    assert (lab.out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("lost", ["train.lance", "episodes.parquet", "receipt.json", "ledger.parquet", "."])
def test_deleted_output_is_published_again_without_decoding(lab, lost):
    lab.add("a.mp4")
    lab.build()
    expected = lab.table()
    files.remove(lab.out / lost)
    result = lab.build()
    assert (result.computed, result.outcome.changed) == (0, True)
    assert lab.table().equals(expected)


def test_a_reader_can_pin_any_kept_version(lab, tmp_path):
    lab.add("a.mp4")
    lab.build()
    first = pin(lab.out / "train.lance")
    lab.add("b.mp4")
    lab.build()
    assert [len(lance.dataset(*each)) for each in (first, pin(lab.out / "train.lance"))] == [16, 32]
    assert pin(lab.out / "train.lance", version=1) == first
    with pytest.raises(ConfigError, match=r"no version 3\. Kept: 1, 2"):
        pin(lab.out / "train.lance", version=3)
    shutil.copytree(lab.out, tmp_path / "copy")
    assert pin(tmp_path / "copy/train.lance") == (tmp_path / "copy/train.lance", None)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_folder_replaces_another(tmp_path, monkeypatch, can_exchange):
    for name in ("new", "target"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
    if not can_exchange:
        monkeypatch.setattr(files, "exchange", lambda *_: False)
    files.replace(tmp_path / "new", tmp_path / "target")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new.txt", "target"]
