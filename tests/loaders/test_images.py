import pickle
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from datafactory.kinds.images import demo
from datafactory.loaders import ImageDataset, MixtureDataset, ResumableSampler
from examples.train_images import train
from tests.images.datasets import build, fill
from tests.images.pictures import noise

SETTINGS = {"sizes": [[6, 10]], "splits": {"train": 1}}
EXPECTED = torch.from_numpy(np.stack([noise(6, 10, seed) for seed in range(10, 30)])).permute(0, 3, 1, 2)
LABELS = [0] * 12 + [1] * 8


def publish(base):
    fill(base / "in/b", range(10, 22), (6, 10))
    fill(base / "in/c", range(22, 30), (6, 10))
    return build(base, **SETTINGS).folder / "6x10/train.zarr"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("images"))


def test_a_sample_is_a_uint8_tensor_and_an_int(path):
    dataset = pickle.loads(pickle.dumps(ImageDataset(str(path))))
    image, label = dataset[-1]
    assert (image.dtype, type(label), dataset.classes) == (torch.uint8, int, ["b", "c"])
    assert torch.equal(image, EXPECTED[-1])
    assert [label for _, label in dataset] == LABELS


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_follow_the_sampler(path, workers):
    dataset = ImageDataset(path)
    order = list(map(int, ResumableSampler(dataset)))
    batches = list(DataLoader(dataset, 3, sampler=ResumableSampler(dataset), num_workers=workers))
    assert order != sorted(order)
    assert {(type(labels), labels.dtype) for _, labels in batches} == {(torch.Tensor, torch.int64)}
    assert torch.equal(torch.cat([images for images, _ in batches]), EXPECTED[order])
    assert torch.cat([labels for _, labels in batches]).tolist() == [LABELS[index] for index in order]


def test_large_batches_that_are_kept_are_not_overwritten_by_later_ones(path):
    orders = np.random.default_rng(0).integers(0, 20, (8, 6000)).tolist()  # Over 1 MiB, so memory is reused.
    batches = list(DataLoader(ImageDataset(path), batch_sampler=orders, num_workers=1))
    assert all(
        torch.equal(images, EXPECTED[order]) for (images, _), order in zip(batches, orders, strict=True)
    )


def test_your_own_collate_function_gets_labels_that_arrive_as_ints(path):
    (_, label), *_ = next(iter(DataLoader(ImageDataset(path), 2, num_workers=1, collate_fn=list)))
    assert (type(label), label) == (int, 0)


def test_a_random_transform_repeats_under_the_sampler_whatever_the_batching(path):
    dataset = ImageDataset(path, transform=lambda image: image + torch.rand(()))
    batched = torch.cat([images for images, _ in DataLoader(dataset, 4, sampler=ResumableSampler(dataset))])
    assert torch.equal(batched, torch.stack([dataset[index][0] for index in ResumableSampler(dataset)]))
    assert len(batched.frac()[:, 0, 0, 0].unique()) == 20


def test_a_subclass_that_changes_samples_is_obeyed_in_batches(path):
    class Relabelled(ImageDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], 7

    assert next(iter(DataLoader(Relabelled(path), 2)))[1].tolist() == [7, 7]


def test_it_mixes_with_another_dataset(path):
    mixture = MixtureDataset([ImageDataset(path), ImageDataset(path, transform=torch.zeros_like)])
    images, _ = next(iter(DataLoader(mixture, 40, sampler=ResumableSampler(mixture))))
    blank = images.flatten(1).sum(1) == 0
    assert 0 < blank.sum() < 40
    assert all(any(torch.equal(image, each) for each in EXPECTED) for image in images[~blank])


def test_it_stays_on_its_version_while_a_rebuild_publishes(tmp_path):
    opened = ImageDataset(path := publish(tmp_path))
    fill(tmp_path / "in/a", [1], (6, 10))
    build(tmp_path, **SETTINGS)
    assert len(ImageDataset(path)) == 21
    for dataset in (opened, ImageDataset(path, version=1)):
        assert torch.equal(next(iter(DataLoader(dataset, 32)))[0], EXPECTED)


def test_a_copy_opens_on_its_own(path, tmp_path):
    assert torch.equal(ImageDataset(shutil.copytree(path, tmp_path / "copy.zarr"))[3][0], EXPECTED[3])


def test_the_example_learns_the_demo_well_above_chance(tmp_path):
    demo.make_inputs(tmp_path)
    built = build(tmp_path, sources=["shapes"], sizes=[32], splits={"train": 0.8, "val": 0.2})
    assert built.published, built.receipt.checks
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert train(built.folder / "32x32") > 0.8  # Chance is a third.
    finally:
        torch.set_num_threads(threads)
