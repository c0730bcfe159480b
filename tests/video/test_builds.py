import hashlib
import os
import shutil
import subprocess

import lance
import pyarrow as pa
import pytest

from datafactory.config import KINDS
from datafactory.config.video import VideoConfig
from datafactory.errors import ConfigError
from datafactory.kinds.video import episodes, fragments
from tests.projects import Lab, snapshot
from tests.video.clips import damage, read_number

HALVES = {"train": 0.5, "val": 0.5}


def numbers(table):
    return [read_number(jpeg) for jpeg in table["frame"].to_pylist()]


def frame_files(lab):
    """The inode of each published file of frames."""
    tables = [lance.dataset(path) for path in lab.out.glob("*.lance")]
    files = [(table, each.metadata.files[1].path) for table in tables for each in table.get_fragments()]
    return {os.stat(f"{table.uri}/data/{name}").st_ino for table, name in files}


def test_the_table_holds_the_recipes_frames_in_six_columns(lab):
    lab.add("a.mp4", 40)
    lab.add("b.mp4", 64, rate=60, first=1000)
    lab.build()
    table = lab.table()
    types = [pa.int32(), pa.int32(), pa.binary(), pa.int16(), pa.int16(), pa.int16()]
    assert table.schema == pa.schema(
        zip(["episode_idx", "step_idx", "frame", "h", "w", "label"], types, strict=True)
    )
    assert numbers(table) == [*range(0, 32, 2), *range(1000, 1064, 4)]
    assert table["episode_idx"].to_pylist() == [episode for episode in range(4) for _ in range(8)]
    assert table["step_idx"].to_pylist() == list(range(8)) * 4
    assert {tuple(row.values()) for row in table.select(["h", "w", "label"]).to_pylist()} == {(72, 128, -1)}


def test_the_records_describe_each_source_and_episode(lab):
    path = lab.add("a.mp4", 40)
    lab.add("short.mp4", 10)
    lab.build()
    stored, short = lab.parquet("sources").to_dict("records")
    assert (stored["bytes"], stored["sha256"]) == (
        path.stat().st_size,
        hashlib.sha256(path.read_bytes()).hexdigest(),
    )
    assert (stored["rate"], stored["stride"], stored["episodes"], stored["status"]) == (
        pytest.approx(30),
        2,
        2,
        "stored",
    )
    assert short["status"] == "skipped"
    assert "`min_episode_frames: 5` would keep it" in short["reason"]
    episodes = lab.parquet("episodes")
    assert list(episodes.start_seconds) == pytest.approx([0, 16 / 30], abs=1e-5)
    assert list(episodes.end_seconds) == pytest.approx([16 / 30, 32 / 30], abs=1e-5)
    assert lab.receipt["counts"] == {"sources": 1, "episodes": 2, "frames": 16, "unlabelled": 2}
    assert lab.receipt["tables"] == {"train.lance": 1}

    lab.configure(min_episode_frames=5).build()
    assert list(lab.parquet("episodes").frames) == [8, 8, 5]


@pytest.mark.parametrize("open_gop", [False, True])
@pytest.mark.exhaustive(but="False")
def test_frames_are_right_across_tasks_and_the_same_for_any_number_of_workers(tmp_path, open_gop):
    tables = []
    for workers in (1, 3):
        lab = Lab(tmp_path / str(workers)).configure(episode_frames=128, short_edge=720, jpeg_quality=30)
        lab.add("a.mp4", 780, gop=50, open_gop=open_gop)
        lab.build(workers=workers)
        tables.append(lab.table())
    assert tables[0].equals(tables[1])
    assert numbers(tables[0]) == list(range(0, 768, 2))


def test_only_what_changed_is_computed(lab):
    def work():
        result = lab.build()
        return result.computed, result.reused, lab.receipt["version"]

    first = lab.add("a.mp4")
    assert work() == (1, 0, 1)
    published = snapshot(lab.out)
    assert work() == (0, 1, 1)
    os.utime(first)
    lab.configure(schedule="0 3 * * *")
    assert work() == (0, 1, 1)
    assert snapshot(lab.out) == published
    lab.add("b.mp4")
    assert work() == (1, 1, 2)
    first.rename(first.with_name("z.mp4"))
    assert work() == (0, 2, 3)
    lab.add("b.mp4", first=500)
    assert work() == (1, 1, 4)
    assert numbers(lab.table())[0] == 500
    lab.configure(jpeg_quality=50)
    assert work() == (2, 0, 5)


def test_a_release_that_adds_a_setting_with_a_default_publishes_and_decodes_nothing(lab, monkeypatch):
    class Newer(VideoConfig):
        novelty: str = "none"

    lab.add("a.mp4")
    lab.build()
    monkeypatch.setitem(KINDS, "video", Newer)
    for result in (lab.build(), lab.build(locked=True)):
        assert (result.computed, result.outcome.changed) == (0, False)
    changed = lab.configure(novelty="other").build()
    assert (changed.computed, changed.outcome.changed) == (0, True)


def test_splits_survive_the_loss_of_every_ledger_and_the_lock_file(lab):
    for count in (2, 3, 4, 7):
        for number in range(count):
            lab.add(f"{number}.mp4")
        lab.configure(splits=HALVES).build()
    before = lab.splits()
    for path in [lab.folder / "datafactory.lock", *lab.root.rglob("ledger.parquet")]:
        path.unlink()
    lab.add("new.mp4")
    lab.build()
    assert before.items() <= lab.splits().items()


def test_frames_are_written_once_and_a_copy_of_the_table_stands_alone(lab, tmp_path):
    for name in ("cat/a.mp4", "cat/b.mp4", "dog/a.mp4", "dog/b.mp4"):
        lab.add(name)
    lab.build()
    written = frame_files(lab)
    assert written == {path.stat().st_ino for path in lab.root.glob(".datafactory/cache/blobs/*/*")}
    lab.configure(labels="folders", splits=HALVES).build()
    assert frame_files(lab) == written
    expected = lab.table("val")
    assert sorted(set(expected["label"].to_pylist())) == [0, 1]
    shutil.copytree(lab.out / "val.lance", tmp_path / "copy.lance")
    shutil.rmtree(lab.root)
    assert lance.dataset(tmp_path / "copy.lance").to_table().equals(expected)


def test_videos_with_the_same_frames_are_both_stored(lab):
    path = lab.add("a.mp4")
    path.with_name("b.mp4").write_bytes(path.read_bytes() + b"\0\0\0\x08free")
    lab.build()
    assert numbers(lab.table()) == [*range(0, 32, 2)] * 2


def test_a_byte_identical_copy_is_stored_once_and_reported(lab):
    shutil.copy(lab.add("x/a.mp4"), lab.folder / "videos/z.mp4")
    lab.add("y/a.mp4")
    assert lab.build().skipped == [("videos/z.mp4", "byte-identical to videos/x/a.mp4")]
    assert lab.receipt["counts"]["sources"] == 2


def test_sources_keep_their_split_while_others_come_and_go(lab):
    paths = [lab.add(f"{number}.mp4") for number in range(4)]
    lab.configure(splits=HALVES).build()
    first = lab.splits()
    assert sorted(first.values()) == ["train", "train", "val", "val"]
    away = paths[0].rename(lab.folder / "away.mp4")
    for number in range(4, 8):
        lab.add(f"{number}.mp4")
    lab.build()
    away.rename(paths[0])
    lab.add("1.mp4", first=77)
    lab.build()
    assert first.items() <= lab.splits().items()


def test_a_split_that_is_no_longer_asked_for_is_not_left_behind(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    lab.configure().build()
    assert [path.name for path in lab.out.glob("*.lance")] == ["train.lance"]


def test_a_class_keeps_its_number_when_classes_come_and_go(lab):
    lab.add("run/a.mp4"), lab.add("walk/a.mp4")
    lab.configure(labels="folders").build()
    lab.add("crawl/a.mp4")
    shutil.rmtree(lab.folder / "videos/run")
    lab.build()
    assert lab.receipt["classes"] == ["run", "walk", "crawl"]
    assert lab.table()["label"].to_pylist() == [2] * 16 + [1] * 16


def test_ready_made_split_folders_are_splits_and_not_classes(lab):
    for name in ("train/run/a.mp4", "train/walk/a.mp4", "Test/walk/b.mp4"):
        lab.add(name)
    lab.configure(labels="folders").build()
    assert lab.receipt["classes"] == ["run", "walk"]
    assert set(lab.table("test")["label"].to_pylist()) == {1}


def test_a_label_past_int16_is_refused(lab):
    lab.add("40000/a.mp4")
    with pytest.raises(ConfigError, match="int16"):
        lab.configure(labels="folders").build()


def test_bad_files_fail_by_name_while_the_others_are_cached(lab):
    good = lab.add("good.mp4", 200)
    bad = {"empty.mp4": b"", "text.mp4": b"not a video\n" * 20, "cut.mp4": good.read_bytes()[:3000]}
    for name, content in bad.items():
        good.with_name(name).write_bytes(content)
    refused = lab.build()
    assert {each.source for each in refused.outcome.receipt.failures} == {f"videos/{name}" for name in bad}
    assert (refused.outcome.published, refused.computed, lab.out.exists()) == (False, 1, False)
    assert not lab.configure(max_failed=2).build().outcome.published
    allowed = lab.configure(max_failed=3).build()
    assert (allowed.outcome.published, allowed.computed, lab.receipt["failed"]) == (True, 0, 3)


def test_damaged_episodes_are_counted_and_the_rest_numbered_without_a_gap(lab):
    damage(lab.add("a.mp4", 64, gop=16), first_packet=17)
    assert not lab.build().outcome.published
    for _ in range(2):
        lab.configure(max_failed=1, seed=_).build()
        assert numbers(lab.table()) == [*range(0, 16, 2), *range(32, 64, 2)]
    assert sorted(set(lab.table()["episode_idx"].to_pylist())) == [0, 1, 2]
    assert lab.receipt["failed"] == 1
    assert "episode at 0.5-1.1 s" in lab.receipt["failures"][0]["reason"]


def test_many_short_videos_share_files_and_an_insertion_keeps_the_order(lab, monkeypatch):
    monkeypatch.setattr(episodes, "CROWDED_SOURCES", 4)
    monkeypatch.setattr(fragments, "PACK_ROWS", 1000)
    for number in range(0, 12, 2):
        lab.add(f"{number:02}.mp4", 16, first=100 * number)
    lab.configure(splits=HALVES).build()
    assert len(frame_files(lab)) == 2
    lab.add("05.mp4", 16, first=500)
    (lab.folder / "videos/02.mp4").unlink()
    assert lab.build().computed == 1
    assert len(frame_files(lab)) == 2
    for split in HALVES:
        firsts = [100 * int(name[7:9]) for name, own in lab.splits().items() if own == split]
        assert numbers(lab.table(split)) == [first + step for first in firsts for step in range(0, 16, 2)]
    lab.cli("gc", "--yes")
    assert frame_files(lab) == {path.stat().st_ino for path in lab.root.glob(".datafactory/cache/blobs/*/*")}
    assert lab.build().computed == 0


def test_pylance_6_reads_the_table(lab):
    python = os.environ.get("DATAFACTORY_OLD_LANCE_PYTHON") or pytest.skip(
        "no environment with pylance 6 is named"
    )
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4")
    lab.build()
    script = (
        "import hashlib, sys, lance; table = lance.dataset(sys.argv[1])\n"
        "rows = table.take(list(range(table.count_rows())))\n"
        "print(lance.__version__[:2], hashlib.sha256(repr(rows.to_pylist()).encode()).hexdigest())"
    )
    printed = subprocess.check_output([python, "-c", script, lab.out / "train.lance"], text=True)
    assert printed.split() == ["6.", hashlib.sha256(repr(lab.table().to_pylist()).encode()).hexdigest()]


def test_of_identical_videos_in_ready_made_splits_the_held_out_one_is_kept(lab):
    lab.add("train/x/a.mp4"), lab.add("val/x/b.mp4")
    shutil.copy(lab.folder / "videos/val/x/b.mp4", lab.folder / "videos/train/x/copy.mp4")
    lab.configure(labels="folders").build()
    assert lab.splits() == {"videos/train/x/a.mp4": "train", "videos/val/x/b.mp4": "val"}
