import os
import pickle

import numpy as np
import pytest
import tensorstore
import zarr

from datafactory.errors import BadInput
from datafactory.formats.zarr.shards import shard_name, write_shard
from datafactory.formats.zarr.store import ZarrSplit, create_split
from datafactory.media.image.geometry import Size

IMAGES = np.random.default_rng(0).integers(0, 256, (19, 3, 5, 7), np.uint8)
LABELS = np.arange(19) * 40 - 1


@pytest.fixture
def path(tmp_path):
    create_split(tmp_path / "a.zarr", Size(5, 7), 8, LABELS, ["é", "b"])
    for shard in range(3):
        with open(tmp_path / "a.zarr" / shard_name(shard), "wb") as file:
            write_shard(file, (image.tobytes() for image in IMAGES[8 * shard :][:8]), 8)
    return tmp_path / "a.zarr"


def test_plain_zarr_python_reads_one_image_a_chunk_in_shards(path):
    group = zarr.open(path, mode="r")
    assert np.array_equal(group["images"][:], IMAGES)
    assert np.array_equal(group["labels"][:], LABELS)
    assert group.attrs["classes"] == ["é", "b"]
    assert (group.metadata.zarr_format, group["images"].chunks) == (3, (1, 3, 5, 7))
    assert len(list(path.glob("images/c*"))) == 3


def test_tensorstore_reads_it(path):
    for name, expected in {"images": IMAGES, "labels": LABELS}.items():
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path / name)}}
        assert np.array_equal(tensorstore.open(spec).result().read().result(), expected)


def test_images_are_read_in_the_order_asked_also_after_pickling(path):
    split, rows = pickle.loads(pickle.dumps(ZarrSplit(path))), [18, 0, 9, 9, -2, 1]
    assert np.array_equal(split.read(rows), IMAGES[rows])
    with pytest.raises(IndexError, match="index 19"):
        split.read([19])


def test_an_empty_split_opens(tmp_path):
    create_split(tmp_path / "a.zarr", Size(5, 7), 1, [], [])
    assert zarr.open(tmp_path / "a.zarr", mode="r")["images"].shape == (0, 3, 5, 7)
    assert ZarrSplit(tmp_path / "a.zarr").read([]).shape == (0, 3, 5, 7)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_compressed_group_made_elsewhere_is_read(tmp_path, zarr_format):
    group = zarr.create_group(tmp_path, zarr_format=zarr_format)
    group.create_array("images", data=IMAGES, chunks=(4, 3, 5, 7))
    group.create_array("labels", data=LABELS)
    assert np.array_equal(ZarrSplit(tmp_path).read([7, 2, 7]), IMAGES[[7, 2, 7]])


@pytest.mark.parametrize("damage", [os.remove, lambda shard: os.truncate(shard, 500)])
def test_a_lost_shard_is_an_error_not_black_images(path, damage):
    damage(path / "images" / "c.1.0.0.0")
    with pytest.raises(BadInput, match=r"c\.1\.0\.0\.0"):
        ZarrSplit(path).read([8])
    with pytest.raises(BadInput):
        ZarrSplit(path).check_shards()


def test_a_folder_that_is_no_split_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"train\.zarr"):
        ZarrSplit(tmp_path)
