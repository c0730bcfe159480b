"""A sampler whose whole state is an epoch and a position."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from datafactory.arguments import whole_number
from datafactory.loaders.draws import Draw, keep_seeds_through, mix
from datafactory.loaders.prefetch import Progress
from datafactory.loaders.process import rank_and_world_size

STATE_FORMAT = 1


class ResumableSampler(Sampler[int]):
    """Order, clip starts, crops and random transforms as a pure function of `seed` and the epoch.

    Ranks take turns along one global order, so a saved position holds for any number of ranks or workers. To
    keep ranks even without repeats, an epoch leaves out its last samples, fewer than `world_size`. `rank` and
    `world_size` default to those of `torch.distributed`. Each pass is a new epoch unless `set_epoch` or
    `load_state_dict` says otherwise.
    """

    _progress: Progress | None
    """The pass under way or last made, or None when the next one starts at `epoch` and `_start`."""
    _loaded: dict[int, int]
    """The epoch and position of a state that was loaded, until a pass begins."""

    def __init__(
        self,
        dataset: Sized,
        *,
        seed: int = 0,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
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
        keep_seeds_through([dataset])
        self._go_to(epoch=0, position=0)

    def __len__(self) -> int:
        """This rank's samples in a whole epoch, also after resuming, so that schedules keep their length."""
        return self._samples // self.world_size

    def __iter__(self) -> Iterator[int]:
        if self._detected not in (None, rank_and_world_size()):
            raise ValueError(
                f"This sampler was made as rank {self.rank} of {self.world_size}, and the process group has "
                "changed since. Make it after init_process_group, or pass rank and world_size."
            )
        if self._progress is not None:
            self._go_to(self.epoch + 1, position=0)
        progress = self._progress = Progress()
        epoch_seed = mix(self.seed, self.epoch)
        end = self._samples - (self._samples - self._start) % self.world_size
        for index in map(int, self._order(epoch_seed)[self._start + self.rank : end : self.world_size]):
            progress.hand_out()
            yield Draw(index, mix(epoch_seed, index))

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming the epoch of a state just loaded keeps its position."""
        epoch = whole_number("epoch", epoch, at_least=0)
        loaded = self._loaded if self._progress is None else {}
        self._go_to(epoch, loaded.get(epoch, 0))
        self._loaded = loaded

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """The place after the last batch that the DataLoader delivered. It is the same on every rank.

        If something of yours reads ahead of the training step, pass `consumed`: the samples that this rank
        has trained on in the current pass.
        """
        if consumed is None:
            consumed = self._progress.delivered() if self._progress else 0
        position = self._start + whole_number("consumed", consumed, at_least=0) * self.world_size
        if position > self._samples:
            raise ValueError(f"consumed={consumed} is more than this pass holds: count from its start")
        return {
            "format": STATE_FORMAT,
            "samples": self._samples,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "epoch": self.epoch,
            "position": position,
            "finished": self._samples - position < self.world_size,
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
        self.seed, self.shuffle = state["seed"], state["shuffle"]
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
