"""One process under the real Accelerate and Lightning. Two ranks are in test_distributed.py."""

from functools import partial
from itertools import islice

import pytest
from accelerate import Accelerator, skip_first_batches
from lightning import Fabric
from torch.utils.data import DataLoader

from datafactory.loaders import ResumableSampler
from tests.loaders.framework_runs import (
    BATCH,
    Data,
    SavedData,
    Seeded,
    accelerate_run,
    lightning_run,
    plain_run,
    rows,
    saving,
)

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
both_ways = pytest.mark.parametrize("workers", [0, 1])


@both_ways
@pytest.mark.parametrize(("stop", "drop_last"), [(3, False), (4, False), (5, False), (3, True), (4, True)])
def test_a_loader_prepared_by_accelerate_resumes_at_the_next_batch(tmp_path, workers, stop, drop_last):
    run = partial(accelerate_run, tmp_path, 10, prepare=True, num_workers=workers, drop_last=drop_last)
    assert run(stop=stop) + run() == plain_run(10, drop_last=drop_last)


def test_skipping_batches_that_the_state_has_skipped_is_refused():
    sampler = ResumableSampler(samples := Seeded(10))
    loader = Accelerator(cpu=True).prepare(DataLoader(samples, BATCH, sampler=sampler))
    next(iter(loader))
    sampler.load_state_dict(sampler.state_dict())
    with pytest.raises(ValueError, match="remove skip_first_batches"):
        list(skip_first_batches(loader, 1))


@both_ways
@pytest.mark.parametrize(
    ("when", "options", "steps"),
    [
        ({"every_n_train_steps": 2}, {}, [2, 4, 6]),
        ({"save_on_train_epoch_end": True}, {}, [6]),
        ({"every_n_train_steps": 1}, {"limit_train_batches": 2}, [3, 4]),
    ],
)
def test_lightning_resumes_at_the_next_batch(tmp_path, workers, when, options, steps):
    data = partial(SavedData, 10, num_workers=workers)
    unbroken = lightning_run(data(), callbacks=saving(tmp_path, **when), **options)
    assert rows(unbroken) == plain_run(10, options.get("limit_train_batches"))
    for step in steps:
        assert lightning_run(data(), tmp_path / f"step={step}.ckpt", **options) == unbroken[step:]


@both_ways
def test_lightning_resuming_without_the_samplers_state_is_refused_until_an_epoch_is_chosen(tmp_path, workers):
    class FromEpochOne(Data):
        def setup(self, stage):
            super().setup(stage)
            self.sampler.set_epoch(1)

    unbroken = lightning_run(Data(10), callbacks=saving(tmp_path, every_n_train_steps=1))
    with pytest.raises(ValueError, match="given no state"):
        lightning_run(Data(10, num_workers=workers), tmp_path / "step=4.ckpt")
    assert lightning_run(FromEpochOne(10, num_workers=workers), tmp_path / "step=3.ckpt") == unbroken[3:]


def test_fabric_resumes_in_a_later_epoch_though_it_counts_from_zero(tmp_path):
    def run(steps, resume):
        fabric, sampler = Fabric(accelerator="cpu"), ResumableSampler(samples := Seeded(10))
        loader = fabric.setup_dataloaders(DataLoader(samples, BATCH, sampler=sampler))
        if resume:
            fabric.load(tmp_path / "saved", {"sampler": sampler})
        seen = list(islice((batch.tolist() for _ in range(3) for batch in loader), steps))
        fabric.save(tmp_path / "saved", {"sampler": sampler})
        return rows(seen)

    assert run(4, resume=False) + run(5, resume=True) == plain_run(10)
