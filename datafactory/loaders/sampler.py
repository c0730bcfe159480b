"""A sampler whose whole state is an epoch and a position."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, DistributedSampler, Subset

from datafactory.arguments import whole_number
from datafactory.loaders.draws import Draw, keep_seeds_through, mix
from datafactory.loaders.frameworks import (
    calling_package,
    check_accelerate,
    check_lightning_without_state,
    framework_sets_epoch,
)
from datafactory.loaders.mixture import MixtureDataset
from datafactory.loaders.process import rank_and_world_size
from datafactory.loaders.progress import Progress

STATE_FORMAT = 1


class ResumableSampler(DistributedSampler[int]):
    """Order, clip starts, crops and random transforms as a pure function of `seed` and the epoch.

    Ranks take turns along one global order, so a saved position holds for any number of ranks or workers. Each
    pass is a new epoch unless `set_epoch` or `load_state_dict` says otherwise. It is a `DistributedSampler` so
    that Lightning does not split it between ranks again.

    Args:
        rank, world_size: By default those of `torch.distributed`.
        drop_last: What to do with the last samples, fewer than `world_size`, when ranks cannot have equal
            shares. True leaves them out, since training needs the same number of steps on every rank. False
            gives some ranks one more, for evaluation. The default is True when shuffling, which leaves out
            other samples in each epoch. Without shuffling you must choose.
    """

    _progress: Progress | None
    """The pass under way or last made, or None when the next one starts at `epoch` and `_start`."""
    _loaded: dict[int, int]
    """The epoch and position of a state that was loaded, until a pass begins."""
    _was_placed = False
    """Whether the user has chosen an epoch or loaded a state."""

    def __init__(
        self,
        dataset: Sized,
        *,
        seed: int = 0,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool | None = None,
    ) -> None:
        found_rank, found_world_size = rank_and_world_size()
        self.rank = whole_number("rank", found_rank if rank is None else rank, at_least=0)
        self.world_size = whole_number("world_size", found_world_size if world_size is None else world_size)
        self._detected = (found_rank, found_world_size) if rank is None and world_size is None else None
        self.seed = whole_number("seed", seed, at_least=0)
        self.shuffle = bool(shuffle)
        self._samples = len(dataset)
        if self.rank >= self.world_size:
            raise ValueError(f"rank {self.rank} must be below world_size {self.world_size}")
        if self._samples < self.world_size:
            raise ValueError(f"{self._samples} samples cannot be split across {self.world_size} ranks")
        if drop_last is None and not shuffle and (extra := self._samples % self.world_size):
            raise ValueError(
                f"{self._samples} samples do not divide between {self.world_size} ranks, and with shuffle=False "
                f"the last {extra} would never be read. Pass drop_last=False to evaluate on every sample, or "
                "drop_last=True to keep the ranks even for training."
            )
        self.drop_last = drop_last is None or bool(drop_last)
        self.num_replicas, self.num_samples = self.world_size, len(self)
        self._versions, self._selections = _each(dataset, "version", int), _each(dataset, "selection", str)
        keep_seeds_through([dataset])
        self._go_to(epoch=0, position=0)

    def __len__(self) -> int:
        """This rank's samples in a whole epoch, also after resuming, so that schedules keep their length."""
        return len(range(self.rank, self._end(0), self.world_size))

    def __iter__(self) -> Iterator[int]:
        if self._detected not in (None, rank_and_world_size()):
            raise ValueError(
                f"This sampler was made as rank {self.rank} of {self.world_size}, and the process group has "
                "changed since. Make it after init_process_group (in Lightning, in setup() or "
                "train_dataloader()), or pass rank and world_size."
            )
        if self._progress is None and self.epoch < (saved_epoch := max(self._loaded, default=0)):
            raise ValueError(
                f"The loaded state is in epoch {saved_epoch}, and set_epoch({self.epoch}) would repeat an earlier "
                "one. Start your loop at sampler.epoch, or make a new sampler to start again."
            )
        if self._has_delivered():
            self._go_to(self.epoch + 1, position=0)
        check_accelerate(world_size=rank_and_world_size()[1], position=self._start)
        progress = self._progress = Progress()
        epoch_seed = mix(self.seed, self.epoch)
        end = self._end(self._start)
        for index in map(int, self._order(epoch_seed)[self._start + self.rank : end : self.world_size]):
            progress.hand_out()
            yield Draw(index, mix(epoch_seed, index))

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming the epoch of a state just loaded keeps its position.

        Accelerate and Lightning call this with a count of their own, which a restart can put back to 0. So
        their calls count only for a new sampler, which has no place of its own yet.
        """
        epoch = whole_number("epoch", epoch, at_least=0)
        if not framework_sets_epoch():
            self._was_placed = True
        elif self._was_placed or self._has_delivered():
            return
        else:
            check_lightning_without_state(has_prefetched=self._progress is not None)
        if epoch == self.epoch and not self._has_delivered():
            return  # Lightning starts its workers first, and their pass goes on.
        loaded = self._loaded if self._progress is None else {}
        self._go_to(epoch, loaded.get(epoch, 0))
        self._loaded = loaded

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """The place after the last batch that the DataLoader delivered. It is the same on every rank.

        If something of yours reads ahead of the training step, pass `consumed`: the samples that this rank
        has trained on in the current pass.
        """
        progress, has_ended = self._progress, False
        if progress is None:
            consumed = consumed or 0
        elif consumed is None and calling_package(through="state_dict") == "torchdata":
            consumed = (
                progress.handed_out
            )  # Its StatefulDataLoader keeps each state until that batch is delivered.
        elif consumed is None:
            consumed, has_ended = progress.delivered(), progress.ended_by_framework()
        position = self._start + whole_number("consumed", consumed, at_least=0) * self.world_size
        if position > self._samples + (0 if self.drop_last else self.world_size - 1):
            raise ValueError(f"consumed={consumed} is more than this pass holds: count from its start")
        return {
            "format": STATE_FORMAT,
            "samples": self._samples,
            "versions": self._versions,
            **({"selections": self._selections} if self._selections else {}),
            "seed": self.seed,
            "shuffle": self.shuffle,
            "epoch": self.epoch,
            "position": min(position, self._samples),
            "finished": has_ended or position >= self._end(position),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from `state`, with its seed. `epoch` is then that pass's epoch."""
        if state.get("format") != STATE_FORMAT:
            raise ValueError(f"Not a ResumableSampler state of format {STATE_FORMAT}: {state!r}")
        if state["samples"] != self._samples:
            raise ValueError(
                f"The state was saved over {state['samples']} samples and this dataset has {self._samples}. "
                "Open the dataset with the version and settings of the first run."
            )
        if state.get("versions", self._versions) != self._versions:
            raise ValueError(
                f"The state was saved over dataset versions {state['versions']}, and {self._versions} are open, "
                "whose samples may differ. Pass the first run's `version` to each dataset. If the data is the "
                'same under another number, delete state["versions"].'
            )
        if state.get("selections", []) != self._selections:
            raise ValueError(
                "The state was saved over other items. Give each dataset the first run's `where`."
            )
        self.seed, self.shuffle, self._was_placed = state["seed"], state["shuffle"], True
        epoch, position = state["epoch"], self._samples if state["finished"] else state["position"]
        if state["finished"]:
            self._go_to(epoch + 1, position=0)
        else:
            self._go_to(epoch, position)
        self._loaded = {epoch: position}

    def __getstate__(self) -> dict[str, Any]:
        """A copy continues from the current place, and leaves the running DataLoader behind."""
        return {**vars(self), "_progress": None, "state": self.state_dict()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = saved.pop("state")
        vars(self).update(saved)
        self.load_state_dict(state)
        self._was_placed = saved.get("_was_placed", False) or bool(self.epoch or self._start)

    def _has_delivered(self) -> bool:
        return self._progress is not None and not self._progress.only_prefetched()

    def _end(self, start: int) -> int:
        """Where a pass from `start` stops in the global order."""
        return self._samples - ((self._samples - start) % self.world_size if self.drop_last else 0)

    def _go_to(self, epoch: int, position: int) -> None:
        self.epoch = epoch
        self._start = position
        self._progress = None
        self._loaded = {}

    def _order(self, epoch_seed: int) -> Sequence[int] | np.ndarray:
        if not self.shuffle:
            return range(self._samples)
        # NumPy keeps RandomState's stream fixed between releases, which it does not promise for Generator.
        return np.random.RandomState(divmod(epoch_seed, 2**32)).permutation(self._samples)


def _each(dataset: object, attribute: str, kind: type) -> list[Any]:
    """An attribute of each dataset that `dataset` is made of, where it is of that kind."""
    if isinstance(dataset, Subset):
        return _each(dataset.dataset, attribute, kind)
    if isinstance(dataset, ConcatDataset | MixtureDataset):
        return [value for part in dataset.datasets for value in _each(part, attribute, kind)]
    value = getattr(dataset, attribute, None)
    return [value] if isinstance(value, kind) else []
