import os
import subprocess
import sys

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate

from datafactory.loaders import ClipDataset, MixtureDataset
from datafactory.loaders.batches import new_batch
from tests.loaders.frame_tables import assert_holds_its_frames, episode_rows, write_table

ROWS = episode_rows([48] * 3, sizes=[(96, 128)])  # Two clips are enough for a worker to reuse its memory.


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return ClipDataset(write_table(tmp_path_factory.mktemp("b") / "train.lance", ROWS), clips_per_video=9)


def test_the_default_collate_returns_a_filled_batch_itself_and_stacks_anything_else():
    batch, target = new_batch((3, 2, 2))
    target.copy_(torch.arange(12).view(3, 2, 2))
    rows = list(batch.unbind())
    assert default_collate(rows) is batch
    others = [rows[::-1], rows[:2], [rows[0]] * 3, [r.T for r in rows], [r[:1] for r in rows]]
    for other in [*others, [*rows[:2], rows[2] + 1], list(batch.clone().unbind())]:
        collated = default_collate(other)
        assert torch.equal(collated, torch.stack(other))
        assert collated.data_ptr() != other[0].data_ptr()


def collate_and_say_if_copied(samples):
    batch = default_collate(samples)
    return batch, batch["frame"].data_ptr() != samples[0]["frame"].data_ptr()


@pytest.mark.parametrize(
    ("wrap", "copies"),
    [
        (lambda clips: clips, False),
        (lambda clips: Subset(clips, [20, 3, 11, 4]), False),
        (lambda clips: MixtureDataset([clips, clips]), False),
        (lambda clips: ConcatDataset([clips, clips]), True),
    ],
)
def test_workers_deliver_the_right_frames_and_copy_none_where_they_get_whole_batches(dataset, wrap, copies):
    loader = DataLoader(wrap(dataset), 4, shuffle=True, num_workers=1, collate_fn=collate_and_say_if_copied)
    batch, copied = next(iter(loader))
    assert_holds_its_frames(batch, ROWS)
    assert copied == copies


WITHOUT_PRIVATE_TORCH = """
import sys, torch, torch.utils.data

# Hidden only while our module looks for them, since torch itself still needs them.
name, storage = "torch.utils.data._utils.collate", torch.UntypedStorage
collate, sys.modules[name], torch.UntypedStorage = sys.modules[name], None, type("Storage", (), {})
torch.Tensor._base = None
import datafactory.loaders.private_torch as private
sys.modules[name], torch.UntypedStorage = collate, storage
assert private.storage_from_descriptor is None and not private.collate_functions

from datafactory.loaders import ClipDataset
from datafactory.loaders import collating
loader = torch.utils.data.DataLoader(ClipDataset(sys.argv[1], clips_per_video=2), 2, num_workers=1)
torch.save(list(loader), sys.argv[2])
"""


def test_batches_are_right_under_a_torch_without_its_private_names(tmp_path):
    table, saved = write_table(tmp_path / "train.lance", ROWS), tmp_path / "batches.pt"
    subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_TORCH, table, saved], check=True)
    batches = torch.load(saved)
    assert len(batches) == 3
    for batch in batches:
        assert_holds_its_frames(batch, ROWS)


def test_a_custom_collate_gets_ordinary_samples(dataset):
    samples = next(iter(DataLoader(dataset, 3, num_workers=1, collate_fn=list)))
    assert [(type(sample), type(sample["frame"])) for sample in samples] == [(dict, torch.Tensor)] * 3
    assert_holds_its_frames(default_collate(samples), ROWS)


@pytest.mark.parametrize("strategy", sorted(torch.multiprocessing.get_all_sharing_strategies()))
def test_batches_that_are_kept_even_as_numpy_views_are_never_overwritten(dataset, strategy, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "_sharing_strategy", strategy)
    batches = [[(number + k) % 27 for k in range(2 + number % 3)] for number in range(40)]
    kept = [
        {**batch, "frame": batch["frame"].numpy()[:]}
        for number, batch in enumerate(DataLoader(dataset, batch_sampler=batches, num_workers=1))
        if number % 2
    ]
    for batch in kept:
        assert_holds_its_frames({**batch, "frame": torch.from_numpy(batch["frame"])}, ROWS)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is reused only on Linux")
def test_a_worker_reuses_the_memory_of_batches_that_were_let_go(dataset, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # As under conda.
    loader = DataLoader(dataset, batch_sampler=[[0, 1]] * 30, num_workers=1)
    files = {os.fstat(batch["frame"].untyped_storage()._get_shared_fd()).st_ino for batch in loader}
    assert len(files) <= 6


@pytest.mark.parametrize(
    ("method", "persistent"), [("fork", False), ("fork", True), ("spawn", True), ("forkserver", True)]
)
@pytest.mark.exhaustive(but=r"\[fork-")
def test_a_plain_loader_draws_new_starts_in_each_epoch_and_worker_after_the_parent_has_read(
    dataset, method, persistent
):
    torch.manual_seed(0)
    dataset[0]
    loader = DataLoader(
        dataset,
        batch_sampler=[[0] * 6] * 2,
        num_workers=2,
        multiprocessing_context=method,
        persistent_workers=persistent,
    )
    batches = [*loader, *loader]
    assert len({tuple(batch["start"].tolist()) for batch in batches}) == 4
    assert_holds_its_frames(batches[-1], ROWS)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_plain_loader_follows_the_manual_seed(dataset, workers):
    def starts(seed):
        torch.manual_seed(seed)
        return next(iter(DataLoader(dataset, 8, shuffle=True, num_workers=workers)))["start"].tolist()

    assert starts(1) == starts(1) != starts(2)
