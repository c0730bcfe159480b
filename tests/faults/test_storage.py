"""Disks that are full, read-only, unplugged, damaged or without links."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import lance
import pytest

from datafactory.config import load_project
from datafactory.demo import make_demo
from datafactory.engine.build import Build
from datafactory.engine.session import Session
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.storage.files import remove
from datafactory.storage.repair import files_intact
from tests.faults.running import Running, contents
from tests.images.datasets import fill
from tests.projects import Lab
from tests.storage.stores import follow_advice, overwrite_first_byte


@pytest.fixture
def disk(lab):
    """The root as a small file system of its own. Calling this remounts it with other options."""
    lab.root.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "none", lab.root], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", lab.root], check=True)
    subprocess.run(["umount", "--lazy", lab.root], check=True)


def test_a_disk_that_fills_at_any_point_loses_nothing(lab, disk, monkeypatch):
    monkeypatch.setattr(Build, "_require_room", lambda *_: None)
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4")
    old, refusals = contents(lab.root), 0
    for free_pages in range(0, 200, 3):
        disk(f"size={shutil.disk_usage(lab.root).used + 4096 * free_pages}")
        try:
            assert lab.build().outcome.published
            break
        except DataFactoryError as error:
            refusals += 1
            assert "Make room" in str(error)
            assert contents(lab.root).keys() == old.keys()
            assert len(lab.table()) in (16, 32)
    assert refusals > 3
    assert (len(lab.table()), lab.receipt["version"]) == (32, 2)
    disk("size=4m")
    lab.cli("verify", "walks", "--deep")


def test_gc_frees_a_disk_that_is_full(lab, disk):
    disk("size=12m")
    lab.add("a.mp4")
    lab.configure(short_edge=144).build()
    lab.configure().build()
    expected = contents(lab.root)
    (lab.root / "filler").write_bytes(bytes(shutil.disk_usage(lab.root).free))
    assert shutil.disk_usage(lab.root).free == 0
    lab.cli("gc", "--yes")
    assert shutil.disk_usage(lab.root).free > 0 and not (lab.root / ".datafactory/versions/walks/1").exists()
    assert contents(lab.root) == expected and not lab.build().outcome.changed


@pytest.mark.exhaustive
def test_a_build_that_cannot_fit_is_refused_before_it_decodes(lab, disk):
    lab.add("a.mp4", 2400, rate=15)
    with pytest.raises(DataFactoryError, match=r"needs about [\d.]+ MB, and .* has 4"):
        lab.configure(short_edge=144).build()
    assert not list(lab.root.glob(".datafactory/cache/blobs/*/*"))


def test_a_read_only_root_gets_a_clear_error_and_can_still_be_read(lab, disk):
    lab.add("a.mp4")
    lab.build()
    disk("ro")
    assert "Read-only file system" in lab.cli("build", status=1).stderr
    lab.cli("verify", "walks")


@pytest.mark.parametrize("damage", ["delete", "truncate", "overwrite", "index"])
def test_a_damaged_cache_costs_only_what_was_damaged(lab, damage):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.build()
    expected = contents(lab.root)
    blob = next(lab.root.glob(".datafactory/cache/blobs/*/*"))
    if damage == "delete":
        blob.unlink()
    elif damage == "overwrite":
        blob.write_bytes(bytes(blob.stat().st_size))
    else:
        path = blob if damage == "truncate" else next(lab.root.glob(".datafactory/cache/*.sqlite"))
        os.truncate(path, path.stat().st_size // 2)
    assert lab.build().computed == (0 if damage == "index" else 1)
    assert contents(lab.root) == expected
    lab.add("c.mp4")
    assert lab.build().computed == (3 if damage == "index" else 1)


def test_deleted_output_is_published_again_without_decoding(lab):
    lab.add("a.mp4")
    lab.build()
    expected = contents(lab.root)
    for lost in ("train.lance", "episodes.parquet", "receipt.json", "ledger.parquet", "."):
        remove(lab.out / lost)
        result = lab.build()
        assert (result.computed, result.outcome.changed, contents(lab.root)) == (0, True, expected)


@pytest.mark.parametrize("rot", [True, False])
def test_a_build_repairs_pixels_in_every_version_that_shares_them(lab, rot):
    from datafactory.loaders import ImageDataset

    def pixels(version):
        return ImageDataset(lab.out / "8x8/train.zarr", version=version)[0][0].tolist()

    fill(lab.folder / "in/a", range(4))
    lab.write({"kind": "images", "sources": ["in"], "sizes": [8]}).build()
    expected = pixels(1)
    overwrite_first_byte(lab.out / "8x8/train.zarr/images/c.0.0.0.0", keep_time=rot)
    assert not (rot and files_intact(lab.out, deep=True).passed)
    assert lab.build().outcome.changed
    assert pixels(1) == pixels(2) == expected and files_intact(lab.out, deep=True).passed


def test_the_advice_for_a_users_lance_edit_keeps_it_and_decodes_nothing(lab):
    from datafactory.loaders import ClipDataset

    lab.add("a.mp4")
    lab.build()
    lance.dataset(lab.out / "train.lance").add_columns({"score": "step_idx * 2"})
    with pytest.raises(ConfigError, match="To keep your changes") as raised:
        lab.build()
    follow_advice(raised.value)
    assert lab.build().computed == 0 and "score" not in lab.table().column_names
    mine = lab.root / "walks-edited-train.lance"
    assert lance.dataset(mine).to_table()["score"].to_pylist() == [0, 2, 4, 6, 8, 10, 12, 14] * 2
    assert len(ClipDataset(mine, num_frames=2)[0]["frame"]) == 2


def test_a_second_project_cannot_replace_the_first_but_the_first_may_move(lab, pool, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAFACTORY_ROOT", str(tmp_path / "shared"))
    lab.add("a.mp4")
    lab.build()
    expected, second = contents(tmp_path / "shared"), Lab(tmp_path / "second", pool)
    second.add("b.mp4")
    with pytest.raises(ConfigError, match="belongs to another project"):
        second.build()
    assert contents(tmp_path / "shared") == expected
    result = Lab(lab.folder.rename(tmp_path / "moved"), pool).build()
    assert (result.computed, result.outcome.published) == (0, True)


@pytest.mark.parametrize("unplugged", [True, False])
def test_a_missing_or_emptied_folder_never_publishes(lab, unplugged):
    lab.add("a.mp4"), lab.add("drive/b.mp4")
    lab.configure(sources=["videos/a.mp4", "videos/drive"], max_failed=10).build()
    expected = contents(lab.root)
    (lab.folder / "videos/drive/b.mp4").unlink()
    if unplugged:
        (lab.folder / "videos/drive").rmdir()
    with pytest.raises(ConfigError, match="drive"):
        lab.build()
    assert contents(lab.root) == expected


@pytest.mark.slow
@pytest.mark.exhaustive
def test_every_kind_builds_and_rebuilds_without_links(tmp_path, pool):
    compiler = shutil.which("cc") or pytest.skip("imitating a file system without links needs a C compiler")
    library = tmp_path / "nolinks.so"
    subprocess.run(
        [compiler, "-shared", "-fPIC", "-o", library, Path(__file__).with_name("nolinks.c")], check=True
    )
    config = make_demo(tmp_path / "without")
    usual = shutil.copytree(config.parent, tmp_path / "usual")
    for text in (config.read_text().replace("    kind:", "    seed: 1\n    kind:"), config.read_text()):
        config.write_text(text)
        status, out, err = Running(config.parent, env={"LD_PRELOAD": str(library)}).finish()
        assert status == 0, err
    assert {report["computed"] for report in json.loads(out)["datasets"].values()} == {0}
    assert {path.stat().st_nlink for path in config.parent.rglob("*") if path.is_file()} == {1}

    session = Session(load_project(usual), pool=pool)
    for name in session.project.datasets:
        session.build(name)
    session.release()
    assert contents(config.parent / "data") == contents(usual / "data")
