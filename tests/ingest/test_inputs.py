"""What must never become a sample, and what must never go missing without a word."""

import io
import os
import shutil
import subprocess

import av
import pyarrow as pa
import pytest
from PIL import Image

from datafactory.cli import preview
from datafactory.errors import ConfigError
from datafactory.ingest.inputs import require_folders_not_emptied
from datafactory.ingest.own_output import mark_preview
from datafactory.media.suffixes import IMAGE_SUFFIXES
from tests.images.datasets import build, fill
from tests.images.pictures import encode, noise
from tests.ingest.test_listing import listing, make, names, skipped
from tests.video.clips import make_clip


def test_datasets_and_previews_under_a_listed_folder_are_not_sources(tmp_path, monkeypatch):
    fill(tmp_path / "cat", [0, 1])
    fill(tmp_path / "dog", [2, 3])
    first = build(tmp_path, sources=["."])
    monkeypatch.chdir(tmp_path)
    for output in (None, tmp_path / "cat/look.png"):
        preview.run("set", output, None, preview.Choice())
    shutil.copy("set-preview.jpg", "dog/renamed.jpg")
    shutil.copytree(first.folder, "data/old_name")
    shutil.copytree(first.folder, "backup/no_receipt", ignore=shutil.ignore_patterns("receipt.json"))
    for folder in ("data/old_name", "backup/no_receipt"):
        make(tmp_path / folder, "card.md", "card.html")
        fill(tmp_path / folder / "pictures", [9])

    again = build(tmp_path, sources=["."])
    assert (again.samples, again.receipt.version) == (first.samples, 1)
    with pytest.raises(ConfigError, match="old_name is a dataset that datafactory wrote"):
        build(tmp_path, sources=["data/old_name"])


def test_an_unmarked_preview_of_an_earlier_release_is_known_by_its_name(tmp_path):
    make(tmp_path, "pets-preview.jpg", "pets-preview-2.jpg", "film-preview.jpg", "receipt.json")
    found = listing(tmp_path, ".", suffixes=IMAGE_SUFFIXES, dataset_names={"pets"})
    assert skipped(found, "reason_code") == dict.fromkeys(
        ["pets-preview-2.jpg", "pets-preview.jpg"], "own_output"
    )
    assert found.table["source"][0].as_py() == "film-preview.jpg"


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_marked_clip_plays_as_before_and_is_no_source(tmp_path, suffix):
    clip = make_clip(tmp_path / f"a{suffix}", 8, **({"codec": "libvpx-vp9"} if suffix == ".webm" else {}))
    with open(marked := shutil.copy(clip, tmp_path / f"b{suffix}"), "r+b") as file:
        mark_preview(file)
    (tmp_path / "same_size.mp4").write_bytes(bytes(marked.stat().st_size))
    with av.open(str(marked)) as container:
        assert len(list(container.decode(video=0))) == 8
    assert names(tmp_path, ".") == [clip.name, "same_size.mp4"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_marked_picture_shows_as_before(kind):
    data = encode(noise(16, 16), kind)
    mark_preview(marked := io.BytesIO(data))
    assert Image.open(marked).tobytes() == Image.open(io.BytesIO(data)).tobytes()


def test_urls_that_differ_only_in_a_masked_value_become_different_samples(tmp_path, server):
    urls = [server.add(f"/img.png?key=secret{seed}", encode(noise(8, 8, seed))) for seed in range(20)]
    built = build(tmp_path, sources=urls)
    assert len(set(built.by_source("sha256").values())) == 20
    assert {sample["split"] for sample in built.samples} == {"train", "val"}
    assert "secret" not in str(built.samples)


BEFORE = ["v/cat/a.mp4", "v/drive/dog/b.mp4", "v/drive/c.mp4", "v/owl/d.mp4", os.fsdecode(b"v/caf\xe9/e.mp4")]


@pytest.fixture
def check(tmp_path):
    """Lists `BEFORE`, and gives a function that checks a later listing against that."""
    make(tmp_path, *BEFORE)
    (tmp_path / "m.csv").write_text("\n".join(["path", *BEFORE[:4]]))
    previous = pa.array([*names(tmp_path, "v"), "https://h.test/v/x.mp4", "s3://bucket/v/y.mp4"])
    return lambda *entries, **options: require_folders_not_emptied(
        listing(tmp_path, *entries, **options), previous, tmp_path
    )


def unmount(folder):
    shutil.rmtree(folder)
    make(folder, ".DS_Store", "NOT_MOUNTED")


@pytest.mark.parametrize("entry", ["v", "v/**/*.mp4", "v/*/*.mp4", "m.csv"])
@pytest.mark.parametrize("folder", ["v/owl", "v/drive"])
def test_a_folder_that_held_sources_and_is_now_empty_stops_the_build(tmp_path, check, entry, folder):
    check(entry)
    unmount(tmp_path / folder)
    with pytest.raises(ConfigError, match=f"sources: {folder} held sources .* delete the empty folder"):
        check(entry)
    shutil.rmtree(tmp_path / folder)
    check(entry)


def test_an_emptied_folder_is_noticed_whatever_its_name(tmp_path, check):
    unmount(tmp_path / os.path.dirname(BEFORE[-1]))
    with pytest.raises(ConfigError, match=r"v/caf\\xe9 held sources"):
        check("v")


def test_a_folder_may_be_excluded_or_no_longer_listed_or_rearranged(tmp_path, check):
    check("v", exclude=["owl/*.mp4"])
    check("v/c*/*.mp4")
    os.renames(tmp_path / "v/cat/a.mp4", tmp_path / "v/cat/2024/a.mp4")
    check("v")
    shutil.rmtree(tmp_path / "v/drive")
    (tmp_path / "v/drive").mkdir()
    check("v/cat", "v/owl")
    check("v", exclude=["drive"])
    assert listing(tmp_path, "v", exclude=["drive"]).unmatched == []


def test_folders_of_any_depth_are_walked(tmp_path):
    path = tmp_path
    try:
        for _ in range(1100):
            (path := path / "d").mkdir()
        (path / "a.mp4").touch()
        assert names(tmp_path, ".") == ["d/" * 1100 + "a.mp4"]
    finally:  # Python's own clean-up is recursive.
        subprocess.run(["rm", "-rf", tmp_path / "d"], check=True)


def test_a_build_publishes_nothing_while_a_class_folder_is_empty(tmp_path):
    fill(tmp_path / "in/cat", [0, 1])
    fill(tmp_path / "in/dog", [2, 3])
    first = build(tmp_path)
    unmount(tmp_path / "in/cat")
    with pytest.raises(ConfigError, match="in/cat held sources"):
        build(tmp_path)
    assert len(first.samples) == 4
    assert len(build(tmp_path, exclude=["cat"]).samples) == 2
