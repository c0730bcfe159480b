"""The lock file, deep verification, `plan` and `gc`."""

import json
import os
import pickle
import shutil

import pytest

from datafactory.errors import ConfigError, DataFactoryError
from datafactory.storage import locks
from datafactory.storage.layout import Layout
from datafactory.storage.repair import files_intact
from datafactory.verify import sources_intact
from tests.faults.running import contents
from tests.projects import Lab, snapshot

SETTINGS = {"labels": "folders", "splits": {"train": 0.5, "val": 0.5}}


def flip_a_byte(path):
    """As rot does it: the size and the modification time stay."""
    stat, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.fixture
def clone(lab, tmp_path):
    """A copy, without the root, of a project whose splits and classes depend on the order of its history."""
    for step in (["walk/a.mp4", "walk/b.mp4"], ["run/c.mp4"], ["crawl/d.mp4", "run/e.mp4"]):
        for name in step:
            lab.add(name)
        lab.configure(**SETTINGS).build()
    shutil.copytree(lab.folder, tmp_path / "clone", ignore=shutil.ignore_patterns("data"))
    return Lab(tmp_path / "clone").configure(**SETTINGS)


def test_a_locked_build_elsewhere_gives_the_same_dataset(lab, clone):
    pinned = json.loads((lab.folder / "datafactory.lock").read_text())["datasets"]["walks"]
    assert pinned["classes"] == ["walk", "run", "crawl"]
    assert {pin["source"]: pin["split"] for pin in pinned["sources"]} == lab.splits()
    assert str(lab.folder) not in json.dumps(pinned)
    clone.cli("build", "--locked")
    assert contents(clone.root) == contents(lab.root)
    assert clone.receipt["fingerprint"] == lab.receipt["fingerprint"]


def test_a_locked_build_lists_exactly_what_differs(clone):
    clone.add("walk/a.mp4", first=9), clone.add("walk/new.mp4")
    (clone.folder / "videos/run/c.mp4").unlink()
    before = (clone.folder / "datafactory.lock").read_bytes()
    with pytest.raises(DataFactoryError) as raised:
        clone.configure(**SETTINGS, seed=4).build(locked=True)
    assert [line.strip() for line in str(raised.value).splitlines()[1:-1]] == [
        "setting seed: 0 is pinned, the config has 4",
        "vanished: videos/run/c.mp4",
        "changed: videos/walk/a.mp4",
        "new: videos/walk/new.mp4",
    ]
    assert not clone.out.exists() and (clone.folder / "datafactory.lock").read_bytes() == before


def test_a_file_of_the_lock_files_name_that_is_not_ours_stays(lab):
    lab.add("a.mp4")
    (lab.folder / "datafactory.lock").write_text("mine")
    with pytest.raises(ConfigError, match="not a datafactory lock file"):
        lab.build()
    assert (lab.folder / "datafactory.lock").read_text() == "mine"


def test_deep_verification_finds_one_flipped_byte_and_a_build_repairs_it(lab):
    source = lab.add("a.mp4")
    lab.build()
    expected = contents(lab.root)
    stored = max((lab.out / "train.lance/data").iterdir(), key=lambda path: path.stat().st_size)
    flip_a_byte(stored)
    assert files_intact(lab.out, deep=False).passed
    assert f"{stored.name} has changed content" in lab.cli("verify", "walks", "--deep", status=1).stdout
    assert lab.build().computed == 1
    assert contents(lab.root) == expected and files_intact(lab.out, deep=True).passed
    assert sources_intact(lab.out, lab.folder).passed
    flip_a_byte(source)
    assert sources_intact(lab.out, lab.folder).detail == "videos/a.mp4 has changed"


def test_plan_says_what_would_be_done_and_does_none_of_it(lab):
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4", 320), lab.add("short.mp4", 4)
    lab.configure(sources=["videos", "http://127.0.0.1:9/never-asked.mp4"])
    published = snapshot(lab.out)
    shown = " ".join(lab.cli("plan").stdout.split())
    assert "download 1 source compute 1 source reuse 1 source skip 1 source" in shown
    assert snapshot(lab.out) == published

    def cache_bytes():
        return sum(path.stat().st_size for path in lab.root.glob(".datafactory/cache/blobs/*/*"))

    before = cache_bytes()
    assert lab.configure().build().computed == 1
    assert f"disk about {(cache_bytes() - before) / 1e3:.0f} kB" in shown


def test_after_excluding_a_source_and_gc_none_of_its_frames_remain(lab):
    lab.add("a.mp4"), lab.add("private.mp4")
    lab.build()
    frames = lab.table()["frame"].to_pylist()
    lab.configure(exclude=["*private*"]).build()
    sources, published = snapshot(lab.folder / "videos"), contents(lab.root)

    def remaining():
        everything = b"".join(snapshot(lab.root).values())
        return [frame in everything for frame in frames]

    assert "Add --yes" in lab.cli("gc").stderr and all(remaining())
    assert "1 old version" in lab.cli("gc", "--yes").stdout
    assert remaining() == [True] * 16 + [False] * 16
    assert (snapshot(lab.folder / "videos"), contents(lab.root)) == (sources, published)
    assert not lab.build().outcome.changed


@pytest.mark.exhaustive
def test_gc_keeps_unpublished_work_downloads_and_all_that_a_running_build_needs(lab):
    lab.add("a.mp4")
    lab.build()
    lab.configure(jpeg_quality=50).build()
    lab.add("b.mp4").with_name("broken.mp4").touch()
    assert not lab.build().outcome.published
    download = Layout(lab.root).downloads / "kept.mp4"
    download.parent.mkdir()
    download.touch()

    held, before = locks.acquire(Layout(lab.root), "walks"), snapshot(lab.root).keys()
    lab.cli("gc", "--yes", "--downloads")
    assert snapshot(lab.root).keys() >= before
    held.release()
    lab.cli("gc", "--yes")
    assert download.exists() and len(snapshot(lab.root)) < len(before)
    assert lab.build().computed == 0
    lab.cli("gc", "--yes", "--downloads")
    assert not download.exists()


@pytest.mark.exhaustive
def test_gc_keeps_a_version_for_as_long_as_a_loader_has_it_open(lab):
    from datafactory.loaders import ClipDataset

    lab.add("a.mp4")
    lab.build()
    clips = pickle.loads(pickle.dumps(ClipDataset(lab.out / "train.lance", num_frames=2)))
    (lab.folder / "videos/a.mp4").unlink()
    lab.add("b.mp4")
    lab.build()
    assert "keeps version 1" in lab.cli("gc", "--yes").stderr
    assert len(clips[0]["frame"]) == 2
    del clips
    assert "1 old version" in lab.cli("gc", "--yes").stdout
