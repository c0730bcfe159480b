"""Training runs under Accelerate and Lightning that stop and resume. Each returns the samples that it saw."""

import lightning
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from datafactory.loaders import ResumableSampler

EPOCHS, BATCH = 3, 4


class Seeded:
    """A sample is its index and its seed, which differs in every epoch."""

    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.tensor([index, index.seed % 2**62])


def plain_run(length, batches=None, drop_last=False):
    """The samples of a loop that has no framework and never stops."""
    samples = Seeded(length)
    loader = DataLoader(samples, BATCH, sampler=ResumableSampler(samples), drop_last=drop_last)
    return [row for _ in range(EPOCHS) for batch in list(loader)[:batches] for row in batch.tolist()]


def accelerate_run(folder, length, *, prepare, stop=None, **options):
    """Saves and stops after `stop` steps, or without `stop` resumes."""
    accelerator, samples, seen = Accelerator(cpu=True), Seeded(length), []
    sampler = ResumableSampler(samples)
    loader = DataLoader(samples, BATCH, sampler=sampler, **options)
    loader = accelerator.prepare(loader) if prepare else loader
    accelerator.register_for_checkpointing(sampler)
    if stop is None:
        accelerator.load_state(folder)
    for _ in range(sampler.epoch, EPOCHS):
        for batch in loader:
            seen.append(batch.tolist())
            if len(seen) == stop:
                accelerator.save_state(folder)
                accelerator.wait_for_everyone()
                return [row for rows in seen for row in rows]
    return [row for rows in seen for row in rows]


class Data(lightning.LightningDataModule):
    def __init__(self, length, **options):
        super().__init__()
        self.samples, self.options = Seeded(length), options

    def setup(self, stage):
        self.sampler = ResumableSampler(self.samples)

    def train_dataloader(self):
        return DataLoader(self.samples, BATCH, sampler=self.sampler, **self.options)

    def val_dataloader(self):
        return DataLoader(self.samples, self.samples.length, sampler=ResumableSampler(self.samples))


class SavedData(Data):
    def state_dict(self):
        return self.sampler.state_dict()

    def load_state_dict(self, state):
        self.sampler.load_state_dict(state)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batch):
        self.seen.append(batch.tolist())
        return self.weight**2

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def lightning_run(data, checkpoint=None, **options):
    """The batches of one `fit`."""
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    options = {"max_epochs": EPOCHS, "enable_checkpointing": "callbacks" in options, **quiet, **options}
    lightning.Trainer(accelerator="cpu", **options).fit(model := Model(), data, ckpt_path=checkpoint)
    return model.seen


def saving(folder, **when):
    return [ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)]


def rows(batches):
    return [row for batch in batches for row in batch]
