import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from datafactory.errors import ConfigError
from datafactory.formats.tfrecord.records import example_pixels
from datafactory.formats.zarr import shards
from datafactory.images import read_examples
from datafactory.storage.garbage import find_garbage
from datafactory.storage.layout import Layout
from tests.images.datasets import build, fill
from tests.images.pictures import encode, noise, save

BOTH = ["zarr", "tfrecord"]


def seed_of(sample):
    return int(Path(sample["source"]).stem)


def test_class_folders_become_every_size_in_both_formats(tmp_path):
    fill(tmp_path / "in/dog", range(10), (6, 10))
    fill(tmp_path / "in/cat", range(10, 30), (6, 10))
    for junk in ("cat/._1.png", "cat/Thumbs.db", ".ipynb_checkpoints/1.png", "dog/.ipynb_checkpoints/1.png"):
        save(tmp_path / "in" / junk, b"junk")
    built = build(tmp_path, sizes=[[6, 10], 6, "original"], formats=BOTH)

    assert [(check.name, check.passed) for check in built.receipt.checks] == [
        (name, True)
        for name in ("no_failures", "counts_match", "round_trip", "splits_disjoint", "classes_in_train")
    ]
    assert zarr.open(built.folder / "6x6/val.zarr", mode="r").attrs["classes"] == ["cat", "dog"]
    counts = Counter((sample["split"], sample["label"]) for sample in built.samples)
    assert counts == {("train", 0): 18, ("val", 0): 2, ("train", 1): 9, ("val", 1): 1}
    for size, columns in {"6x10": slice(None), "6x6": slice(2, 8), "original": slice(None)}.items():
        records = {
            name: list(read_examples(built.folder / size / f"{name}.tfrecords")) for name in ("train", "val")
        }
        for sample in built.samples:
            expected, example = (
                noise(6, 10, seed_of(sample))[:, columns],
                records[sample["split"]][sample["index"]],
            )
            assert np.array_equal(built.pixels(sample, size), expected)
            assert np.array_equal(example_pixels(example), expected)
            assert example["label"] == [sample["label"]] == [int(seed_of(sample) < 10)]


def test_growing_decodes_only_what_is_new_and_keeps_splits_and_class_numbers(tmp_path):
    fill(tmp_path / "in/dog", range(30))
    splits = build(tmp_path).by_source("split")
    again = build(tmp_path)
    assert (again.result.computed, again.result.reused, again.result.outcome.changed) == (0, 30, False)

    fill(tmp_path / "in/ant", range(30, 40))
    (tmp_path / "in/dog/0.png").rename(tmp_path / "in/dog/renamed.png")
    splits["in/dog/renamed.png"] = splits.pop("in/dog/0.png")
    grown = build(tmp_path)
    assert (grown.result.computed, grown.result.reused, grown.receipt.classes) == (10, 30, ["dog", "ant"])
    assert splits.items() <= grown.by_source("split").items()


def test_the_bytes_depend_on_neither_workers_nor_the_history_of_the_cache(tmp_path):
    fill(tmp_path / "in/a", range(0, 40, 2), (9, 12))
    settings = {"sizes": [8, 4], "formats": BOTH, "shuffle": True}
    build(tmp_path, **settings, seed=1)
    (tmp_path / "in/a/4.png").unlink()
    fill(tmp_path / "in/a", range(1, 40, 2), (9, 12))
    warm, cold = build(tmp_path, **settings), build(tmp_path, workers=2, root="other", **settings)
    assert warm.content() == cold.content()
    names = [sample["source"] for sample in cold.samples if sample["split"] == "train"]
    assert names != sorted(names)


def test_more_than_255_classes_keep_their_numbers(tmp_path):
    for number in range(300):
        fill(tmp_path / f"in/c{number:03d}", [number])
    built = build(tmp_path, splits={"train": 1})
    assert zarr.open(built.folder / "8x8/train.zarr", mode="r")["labels"][:].tolist() == list(range(300))


def test_identical_files_share_a_split(tmp_path):
    for folder in ("a", "b"):
        fill(tmp_path / "in" / folder, range(20))
    splits = build(tmp_path, splits={"train": 0.5, "val": 0.5}).by_source("split")
    assert all(splits[f"in/a/{seed}.png"] == splits[f"in/b/{seed}.png"] for seed in range(20))
    assert set(splits.values()) == {"train", "val"}


def test_ready_made_splits_are_kept_with_one_numbering_and_no_leak(tmp_path):
    fill(tmp_path / "in/train/cat", [1])
    fill(tmp_path / "in/train/dog", [2, 3])
    fill(tmp_path / "in/val/dog", [3, 4])
    built = build(tmp_path)
    assert [(each["split"], seed_of(each), each["label"]) for each in built.samples] == [
        ("train", 1, 0),
        ("train", 2, 1),
        ("val", 3, 1),
        ("val", 4, 1),
    ]
    assert built.result.skipped == [
        ("in/train/dog/3.png", "byte-identical to in/val/dog/3.png, which is in 'val'")
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"sources": ["in/a"]}, [None, None]),
        ({"sources": ["in/a", "in/b"]}, ["a", "a", "b"]),
        ({"labels": "none"}, [None, None, None]),
        ({"sources": ["list.csv"]}, ["owl", None, "bat"]),
    ],
)
def test_where_labels_come_from(tmp_path, settings, expected):
    fill(tmp_path / "in/a", [1, 2])
    fill(tmp_path / "in/b", [3])
    (tmp_path / "list.csv").write_text("path,label\nin/a/1.png,owl\nin/a/2.png,\nin/b/3.png,bat\n")
    samples = build(tmp_path, splits={"train": 1}, **settings).samples
    assert [sample["class_name"] for sample in samples] == expected
    assert all((sample["label"] == -1) == (sample["class_name"] is None) for sample in samples)


def test_a_truncated_file_is_named_and_blocks_publishing_until_allowed(tmp_path):
    fill(tmp_path / "in/a", [1, 3])
    before = build(tmp_path).content()
    save(tmp_path / "in/a/2.jpg", encode(noise(64, 64), "JPEG")[:1500])
    refused = build(tmp_path)
    assert not refused.published and "truncated" in refused.failures["in/a/2.jpg"]
    assert refused.content() == before
    assert set(build(tmp_path, max_failed=1).by_source("split")) == {"in/a/1.png", "in/a/3.png"}


def test_nothing_is_published_when_nothing_decodes(tmp_path):
    save(tmp_path / "in/a/1.png", b"junk")
    built = build(tmp_path, max_failed=5)
    assert not built.published and not built.folder.exists()


def test_originals_of_several_shapes_need_tfrecords(tmp_path):
    fill(tmp_path / "in/a", [1], (5, 7))
    fill(tmp_path / "in/a", [2], (7, 5))
    with pytest.raises(ConfigError, match=r"1\.png gives 5x7 and in/a/2\.png gives 7x5"):
        build(tmp_path, sizes=["original"])
    built = build(tmp_path, sizes=["original", 8], formats=BOTH, splits={"train": 1})
    shapes = [example_pixels(each).shape for each in read_examples(built.folder / "original/train.tfrecords")]
    assert shapes == [(5, 7, 3), (7, 5, 3)]
    assert [path.parent.name for path in built.folder.glob("*/*.zarr")] == ["8x8"]


def test_gc_leaves_no_pixels_of_an_excluded_image_and_costs_the_others_no_decoding(tmp_path):
    fill(tmp_path / "in/a", range(6))
    shutil.copy(tmp_path / "in/a/5.png", tmp_path / "in/a/copy.png")
    build(tmp_path)
    built = build(tmp_path, exclude=["2.png"])
    find_garbage(
        Layout(tmp_path / "data"), tmp_path / "datafactory.yaml", ["set"], running=[], keep=1
    ).remove()
    kept = b"".join(path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file())
    assert [seed for seed in range(6) if noise(8, 8, seed)[..., 0].tobytes() not in kept] == [2]
    assert build(tmp_path, exclude=["2.png"]).result.computed == built.result.computed == 0
    assert all(
        np.array_equal(built.pixels(each), Image.open(tmp_path / each["source"])) for each in built.samples
    )


def test_every_whole_real_image_is_stored(tmp_path, corpus):
    folder = corpus / "media/images"
    built = build(tmp_path, sources=[str(folder)], labels="none", sizes=[[24, 32]], max_failed=1)
    assert built.published
    assert len(built.samples) == len(list(folder.rglob("*.*"))) - 1
    assert list(built.failures) == [str(folder / "pixel-motion-photo-shortened.jpg")]


def test_a_file_whose_samples_have_not_changed_is_not_written_again(tmp_path):
    fill(tmp_path / "in/train/a", range(4))
    fill(tmp_path / "in/val/a", range(4, 6))
    folder = build(tmp_path, formats=BOTH).folder / "8x8"
    files = [
        folder / name
        for split in ("train", "val")
        for name in (f"{split}.zarr/images/c.0.0.0.0", f"{split}.tfrecords")
    ]
    before = [path.stat().st_ino for path in files]
    assert not build(tmp_path, formats=BOTH).result.outcome.changed
    assert (
        find_garbage(
            Layout(tmp_path / "data"), tmp_path / "datafactory.yaml", ["set"], running=[], keep=1
        ).keys
        == []
    )

    fill(tmp_path / "in/val/a", [6])
    build(tmp_path, formats=BOTH)
    assert [path.stat().st_ino == inode for path, inode in zip(files, before, strict=True)] == [
        True,
        True,
        False,
        False,
    ]


def test_samples_keep_their_order_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_IMAGES", 3)
    fill(tmp_path / "in/a", range(11))
    built = build(tmp_path, splits={"train": 1})
    assert len(list(built.folder.glob("8x8/train.zarr/images/c.*"))) == 4
    assert all(np.array_equal(built.pixels(each), noise(8, 8, seed_of(each))) for each in built.samples)


def test_a_damaged_shard_is_written_again_without_decoding(tmp_path):
    fill(tmp_path / "in/a", range(4))
    before = build(tmp_path).content()
    with open(tmp_path / "data/set/8x8/train.zarr/images/c.0.0.0.0", "r+b") as shard:
        shard.write(b"damage")
    repaired = build(tmp_path)
    assert (repaired.content(), repaired.result.computed) == (before, 0)
