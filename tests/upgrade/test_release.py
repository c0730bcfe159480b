"""What release 0.2.0 gave, and what it left on disk. `v0.2.0/README.md` says how the fixtures were made."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from datafactory.config import load_project
from datafactory.engine.session import Session
from tests.projects import COMMAND
from tests.upgrade import published

RELEASE = Path(__file__).with_name("v0.2.0")
BUILT = ("walks", "spoken", "photos", "outside", "talks")
MORE = ("spans", "curated", "shuffled", "listed", "ready", "boxes", "folds", "unaligned")


def golden(name):
    return json.loads((RELEASE / "golden" / f"{name}.json").read_text(encoding="utf-8"))


def inputs(folder):
    return shutil.copytree(RELEASE / "inputs", folder / "tree") / "project"


def unpack(folder):
    """The project that 0.2.0 built, at another path and with other times, as a copy has."""
    project = inputs(folder)
    subprocess.run(["tar", "-xmf", RELEASE / "built.tar.xz", "-C", project], check=True)
    return project


def build(file, name, pool, locked=False):
    """The result of a build that publishes, and the titles of the work that it did."""
    session, events = Session(load_project(file), pool=pool, locked=locked), []
    session.listeners.append(events.append)
    try:
        outcome = session.build(name)
    finally:
        session.release()
    assert outcome.published, [check for check in outcome.receipt.checks if not check.passed]
    return session.results[name], " ".join({event.title for event in events if not isinstance(event, str)})


def cli(project, *words):
    done = subprocess.run([*COMMAND, *words], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def read(project, name):
    """All but the number of the version that frames come from, which rises if that is published again."""
    found = published.read(project / "data" / name)
    for row in found["tables"].get("frames.parquet", {}).get("rows", ()):
        del row["version"]
    return found


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return inputs(tmp_path_factory.mktemp("scratch"))


@pytest.fixture
def old(tmp_path):
    return unpack(tmp_path)


@pytest.mark.parametrize("name", BUILT + MORE)
def test_a_build_from_scratch_gives_the_same(scratch, pool, name):
    build(scratch / ("datafactory.yaml" if name in BUILT else "more.yaml"), name, pool)
    published.assert_same(published.read(scratch / "data" / name), golden(name))


@pytest.mark.parametrize("name", BUILT)
@pytest.mark.exhaustive(but="spoken|photos")
def test_an_old_dataset_verifies(old, name):
    # The release named sources outside the project by their absolute paths, so a copy cannot find them.
    cli(old, "verify", name, *([] if name == "outside" else ["--deep"]))


@pytest.mark.parametrize("name", BUILT)
def test_the_old_project_is_not_what_a_fresh_deal_gives(old, name):
    table = "segments.parquet" if name in ("spoken", "talks") else "sources.parquet"
    kept, fresh = (
        [(row.get("video_id", row.get("sha256")), row["split"]) for row in each["tables"][table]["rows"]]
        for each in (read(old, name), golden(name))
    )
    assert len(kept) == len(fresh) and set(kept) != set(fresh)


@pytest.mark.parametrize("name", BUILT)
@pytest.mark.parametrize("lost", ["nothing", "datafactory.lock", "data"])
@pytest.mark.exhaustive(but="nothing|data-photos|lock-walks")
def test_a_build_keeps_the_rows_splits_and_classes(old, pool, name, lost):
    before = read(old, name)
    if lost != "nothing":
        shutil.rmtree(old / lost) if lost == "data" else (old / lost).unlink()
    build(old, name, pool)
    published.assert_same(read(old, name), before)


@pytest.mark.parametrize("name", [name for name in BUILT if name != "outside"])
@pytest.mark.parametrize("has_root", [True, False])
@pytest.mark.exhaustive(but="True|False-talks")
def test_a_locked_build_passes(old, pool, name, has_root):
    before, pinned = read(old, name), (old / "datafactory.lock").read_bytes()
    if not has_root:
        shutil.rmtree(old / "data")
    build(old, name, pool, locked=True)
    published.assert_same(read(old, name), before)
    assert (old / "datafactory.lock").read_bytes() == pinned


@pytest.mark.parametrize("locked", [False, True])
def test_no_video_is_decoded_again(old, pool, locked):
    for name in ("walks", "spoken"):
        result, work = build(old, name, pool, locked)
        assert "Decoding" not in work and "Indexing" not in work
        assert result.computed == 0 < result.reused
    shutil.rmtree(old / "data")
    result, work = build(old, "walks", pool, locked)
    assert "Decoding" in work and "Indexing" in work and result.computed > 0


def test_gc_after_the_upgrade_keeps_the_decoded_videos(old, pool):
    cli(old, "gc", "--yes")
    result, work = build(old, "walks", pool)
    assert "Decoding" not in work and result.computed == 0


def test_kept_versions_open_after_a_build(old, pool):
    from datafactory.loaders import ClipDataset, ImageDataset, SequenceDataset

    def first_versions():
        clips = ClipDataset(old / "data/walks/train.lance", num_frames=4, frame_stride=1, version=1)
        images = ImageDataset(old / "data/photos/8x8/train.zarr", version=1)
        talks = SequenceDataset(old / "data/talks/train.lance", version=1)
        assert images.classes == ["cat", "dog"]
        return len(clips), clips[0]["frame"].shape, [image.tolist() for image, _ in images], len(talks)

    before = first_versions()
    for name in BUILT:
        build(old, name, pool)
    assert first_versions() == before
