import pickle
import threading

import numpy as np
import pytest
import torch
import zarr
from torch.utils.data import DataLoader, Dataset

from datafactory.errors import BadInput, DataFactoryError
from datafactory.loaders import ClipDataset, ImageDataset, SequenceDataset, collate_sequences
from datafactory.sequences import load_folds, read_csd
from datafactory.storage.bucket import objects
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables
from tests.s3.server import KEY, READER_KEY, READER_SECRET, SECRET

pytestmark = pytest.mark.s3
HALVES = {"train": 0.5, "val": 0.5}


def clips(path, **options):
    """Each episode has one clip, so none is drawn at random."""
    return ClipDataset(path, num_frames=8, frame_stride=1, clips_per_video=1, **options)


def frames(dataset, **options):
    return torch.cat([batch["frame"] for batch in DataLoader(dataset, 2, **options)])


def pixels(dataset, **options):
    return torch.cat([images for images, _ in DataLoader(dataset, 2, **options)])


def test_clips_equal_local_ones_and_stay_on_their_version_in_workers(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    expected, dataset = frames(clips(lab.locally().out / "val.lance")), clips(f"{lab.url}/val.lance")
    assert torch.equal(frames(dataset), expected)

    lab.configure(jpeg_quality=50).build()  # This version has no such split at all.
    assert torch.equal(frames(dataset, num_workers=2, multiprocessing_context="fork"), expected)
    assert torch.equal(frames(dataset, num_workers=1, multiprocessing_context="spawn"), expected)
    assert torch.equal(frames(clips(f"{lab.url}/val.lance", version=1)), expected)
    current = clips(f"{lab.url}/train.lance")
    assert len(current) == 4 and torch.equal(
        frames(current), frames(clips(lab.locally().out / "train.lance"))
    )
    assert KEY.encode() not in pickle.dumps(dataset) and SECRET.encode() not in pickle.dumps(dataset)


def test_images_equal_local_ones_and_stay_on_their_version_in_workers(lab):
    lab.write(photos("m/1", "m/2", "z/1")).configure(IMAGES).build()
    local, dataset = (
        ImageDataset(lab.locally().out / "16x16/train.zarr"),
        ImageDataset(f"{lab.url}/16x16/train.zarr"),
    )
    unread = pickle.loads(pickle.dumps(dataset))
    assert dataset.classes == local.classes and dataset[-1][1] == local[-1][1]
    for added in ("a/1", "b/1"):
        lab.write(photos(added)).build()
    assert torch.equal(pixels(dataset, num_workers=2), pixels(local)) and torch.equal(
        pixels(unread), pixels(local)
    )
    assert len(ImageDataset(f"{lab.url}/16x16/train.zarr", version=2)) == 4


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_of_images_is_read_with_concurrent_requests_and_neighbours_share_one(lab, gate, workers):
    lab.write(photos(*(f"cat/{number}" for number in range(12)))).configure(IMAGES).build()
    dataset = ImageDataset(f"{lab.url}/16x16/train.zarr")
    expected = lab.group()["images"][:]
    dataset[0]
    gate.requests.clear()
    together = threading.Barrier(4, timeout=20)  # It opens only when four requests are in flight.
    gate.before = lambda request, _: bool(request.key) and together.wait() < 0
    indices = [9, 0, 1, 2, 4, 4, 11]
    ((found, _),) = DataLoader(dataset, batch_sampler=[indices], num_workers=workers)
    assert np.array_equal(found, expected[indices]) and len([each for each in gate.requests if each.key]) == 4


class OpensInWorker(Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 1

    def __getitem__(self, _):
        return self.function()


def in_forked_worker(function):
    (found,) = DataLoader(
        OpensInWorker(function), None, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    return found


def test_a_forked_worker_opens_a_dataset_that_its_parent_has_opened_too(lab):
    lab.add("a.mp4")
    lab.build()
    expected = frames(clips(f"{lab.url}/train.lance"))
    lab.configure(jpeg_quality=50).build()
    assert torch.equal(in_forked_worker(lambda: frames(clips(f"{lab.url}/train.lance", version=1))), expected)
    with pytest.raises(DataFactoryError, match="spawn"):
        in_forked_worker(lambda: objects.put(f"{lab.url}/note", b""))
    assert len(clips(f"{lab.url}/train.lance")) == 2


@pytest.mark.exhaustive
def test_sequences_equal_local_ones_and_stay_on_their_version_in_workers(lab):
    lab.write(timed_tables(2)).configure(SEQUENCES, formats=["lance", "csd"]).build()
    local, dataset = (
        SequenceDataset(lab.locally().out / "train.lance"),
        SequenceDataset(f"{lab.url}/train.lance"),
    )
    with read_csd(f"{lab.url}/csd/visual.csd") as file:
        assert len(file) == 4
    lab.write(timed_tables(3)).build()
    (expected,), (found,) = (
        DataLoader(each, 8, collate_fn=collate_sequences, num_workers=1) for each in (local, dataset)
    )
    assert found["ids"] == expected["ids"] and torch.equal(
        found["features"]["visual"], expected["features"]["visual"]
    )
    assert len(SequenceDataset(f"{lab.url}/train.lance")) == 6
    assert list(load_folds(lab.url, length=2, version=1)["train"].ids) == expected["ids"]


def test_a_zarr_group_made_elsewhere_is_read(prefix, tmp_path):
    group = zarr.create_group(tmp_path / "theirs.zarr")
    images = np.random.default_rng(0).integers(0, 256, (4, 3, 8, 8), np.uint8)
    group.create_array("images", data=images, chunks=(1, 3, 8, 8), shards=(2, 3, 8, 8))
    group.create_array("labels", data=np.arange(4))
    prefix.put(
        {
            path.relative_to(tmp_path).as_posix(): path.read_bytes()
            for path in tmp_path.rglob("*")
            if path.is_file()
        }
    )
    assert np.array_equal(pixels(ImageDataset(f"{prefix.url}/theirs.zarr")), images)
    assert np.array_equal(pixels(ImageDataset(f"{prefix.url}/theirs.zarr"), num_workers=1), images)
    assert np.array_equal(in_forked_worker(lambda: pixels(ImageDataset(f"{prefix.url}/theirs.zarr"))), images)


def test_a_prefix_that_is_copied_to_a_disk_opens_there(lab, gate):
    lab.add("a.mp4")
    lab.build()
    expected = frames(clips(f"{lab.url}/train.lance"))
    lab.write({key: lab.prefix.get(key) for key in lab.prefix.etags()})
    gate.fail_from(lambda _: True)
    assert torch.equal(frames(clips(lab.folder / "out/walks/train.lance")), expected)


def test_a_loader_takes_up_new_credentials_and_repeats_none(lab, gate, monkeypatch):
    lab.add("a.mp4")
    lab.build()
    dataset, signers = clips(f"{lab.url}/train.lance"), []
    dataset[0]
    gate.before = lambda _, headers: signers.append(headers["Authorization"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", READER_SECRET)
    dataset[1]
    assert signers and all(READER_KEY in each for each in signers)

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "revoked")
    with pytest.raises(DataFactoryError, match="credentials are wrong") as caught:
        dataset[0]
    assert READER_KEY not in str(caught.value)


def test_a_wrong_address_is_named(lab):
    for loader in (ClipDataset, ImageDataset, SequenceDataset):
        with pytest.raises((BadInput, DataFactoryError), match=f"{lab.url}/typo"):
            loader(f"{lab.url}/typo")


def test_mp4_clips_with_steps_and_sound_stay_on_their_version(lab):
    for name in "ab":
        np.save(lab.add(f"{name}.mp4").with_suffix(".npy"), np.arange(32))
    lab.configure(storage="mp4", steps="{stem}.npy", audio=8000).build()
    expected = frames(clips(lab.locally().out / "train.lance"))
    dataset = clips(f"{lab.url}/train.lance", steps=["values"], audio=True)
    lab.configure(storage="mp4", fps=30).build()
    (batch,) = DataLoader(dataset, 4, num_workers=1, multiprocessing_context="fork")
    assert torch.equal(batch["frame"], expected) and batch["audio"].shape == (4, 4267)
    assert batch["values"][:2].flatten().tolist() == list(range(0, 32, 2))
