"""What is published is the content of the file that it names, whatever sizes and times say."""

import hashlib
import io
import os
import shutil

import pytest

from tests.upgrade import published

SIZE, MTIME = 200_000, 1_600_000_000


def as_unzipped(study, stem, picture):
    """A file with the same size and time as every other. Decoders pass over the padding."""
    path = study.folder / study.add(stem, picture)
    missing = SIZE - path.stat().st_size
    with path.open("r+b") as file:
        file.seek(0, io.SEEK_END)
        file.write(missing.to_bytes(4) + b"free" + bytes(missing - 8))
    os.utime(path, (MTIME, MTIME))
    study.pictures[hashlib.sha256(path.read_bytes()).hexdigest()] = picture
    return path


def assert_true_to_the_files(study):
    for item in study.items():
        assert item["sha256"] == hashlib.sha256((study.folder / item["source"]).read_bytes()).hexdigest()
    incremental = published.read(study.out)
    study.forget_root()
    study.build(locked=True)
    published.assert_same(incremental, published.read(study.out))


@pytest.fixture
def files(study):
    paths = [as_unzipped(study, f"{'ab'[picture % 2]}/{picture // 2}", picture) for picture in range(4)]
    study.build(labels="folders", splits={"train": 1})
    return paths


def test_files_that_swap_names(study, files):
    files[0].rename(spare := study.folder / "spare")
    files[1].rename(files[0])
    spare.rename(files[1])
    study.build()
    assert "Decoding" not in study.work
    assert_true_to_the_files(study)


def test_folders_that_swap_names(study, files):
    for old, new in ("ac", "ba", "cb"):
        (study.folder / "media" / old).rename(study.folder / "media" / new)
    study.build()
    assert "Decoding" not in study.work
    assert_true_to_the_files(study)


def test_a_file_changed_in_place_with_its_size_and_time_restored(study, files):
    before = files[0].stat()
    after = as_unzipped(study, "a/0", 9).stat()
    assert (after.st_ino, after.st_size, after.st_mtime_ns) == (before.st_ino, SIZE, before.st_mtime_ns)
    assert study.build()["train"] == {9, 1, 2, 3}
    assert_true_to_the_files(study)


def test_another_tree_unpacked_at_the_same_path(study, files):
    shutil.rmtree(study.folder / "media")
    for picture in range(4):
        as_unzipped(study, f"{'ab'[picture % 2]}/{picture // 2}", 10 + picture)
    assert study.build()["train"] == {10, 11, 12, 13}
    assert_true_to_the_files(study)


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_project_decodes_nothing(study, files, tmp_path, carry):
    assert "Decoding" in study.work
    study.folder = carry(study.folder, tmp_path / "elsewhere")
    assert not study.attempt().changed
    assert "Decoding" not in study.work
    assert (study.result.computed, study.result.reused) == (0, 4)


def test_unchanged_files_are_not_hashed_again(study, files):
    assert "Hashing" in study.work
    study.build()  # A file that was hashed just after it was written may be hashed once more.
    study.build()
    assert "Hashing" not in study.work
