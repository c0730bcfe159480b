"""Recognises Accelerate, Lightning and torch's DataLoader among the functions that are calling a sampler.

They split, renumber or read ahead of a sampler without telling it, so the call stack is its only way to know.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

ACCELERATE = "accelerate.data_loader"
DATA_LOADER = "torch.utils.data.dataloader"
_TRAINERS = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
_FRAMEWORKS = {"accelerate", "lightning", "lightning_fabric", "pytorch_lightning"}


def callers() -> Iterator[FrameType]:
    """The call stack outside this package, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__package__") != __package__:
            yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def calling_objects(*modules: str) -> list[Any]:
    """The objects whose methods, defined in these modules, are on the call stack, innermost first."""
    frames = (frame for frame in callers() if module_of(frame) in modules)
    return [frame.f_locals["self"] for frame in frames if "self" in frame.f_locals]


def calling_package(through: str) -> str:
    """The package that made this call, past any wrappers that are named `through` and only forward it."""
    frames = (frame for frame in callers() if frame.f_code.co_name != through)
    return next(map(module_of, frames), "").partition(".")[0]


def framework_sets_epoch() -> bool:
    """Whether this call of `set_epoch` comes from a framework's own loop rather than from the user's code."""
    return calling_package(through="set_epoch") in _FRAMEWORKS


def training_trainer() -> Any:
    """The Lightning Trainer that is asking for training batches, or None."""
    if any(module_of(frame).endswith(".loops.evaluation_loop") for frame in callers()):
        return None  # While it resumes, it resets the validation loop without leaving the training stage.
    return next((trainer for trainer in calling_objects(*_TRAINERS) if trainer.training), None)


def check_accelerate(*, world_size: int, position: int) -> None:
    """Refuse a pass in which a loader prepared by Accelerate would leave out or repeat samples."""
    wrappers = {type(each).__name__ for each in calling_objects(ACCELERATE)}
    if "BatchSamplerShard" in wrappers or ("DataLoaderDispatcher" in wrappers and world_size > 1):
        raise ValueError(
            "ResumableSampler splits the data between ranks, and Accelerate would split it again. Leave this "
            "DataLoader out of accelerator.prepare(), and move each batch with .to(accelerator.device)."
        )
    if "SkipBatchSampler" in wrappers and position:
        raise ValueError(
            "The sampler's state already skips the batches that were trained on: remove skip_first_batches()."
        )


def check_lightning_without_state(*, has_prefetched: bool) -> None:
    """Refuse to let Lightning resume inside an epoch, or with workers that have already begun on epoch 0."""
    trainer = training_trainer()
    if trainer is None or not trainer.ckpt_path:
        return
    is_resuming = getattr(
        trainer.fit_loop, "is_resuming", trainer.fit_loop.restarting
    )  # 2.5.0 has only the second.
    if is_resuming and (has_prefetched or not trainer.is_last_batch):
        raise ValueError(
            f"Lightning is resuming from {trainer.ckpt_path}, but ResumableSampler was given no state and would "
            "repeat samples. Save and load its state in your LightningDataModule's state_dict() and "
            "load_state_dict(). If the checkpoint has none, call sampler.set_epoch(n) to start at epoch n."
        )
