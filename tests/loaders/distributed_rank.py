"""One rank of the gloo test: `python distributed_rank.py FOLDER RANK`. Rank 0 saves what all ranks saw."""

import json
import os
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from datafactory.loaders import ClipDataset, ResumableSampler


def open_clips(folder):
    return ClipDataset(folder / "train.lance", num_frames=2, clips_per_video=10, size=8, crop="random")


def identities(batches):
    return [
        [int(episode), int(start), int(frames.sum())]
        for batch in batches
        for episode, start, frames in zip(batch["episode_idx"], batch["start"], batch["frame"], strict=True)
    ]


def under_frameworks(folder, rank):
    from tests.loaders import framework_runs as runs  # Not at the top, where a spawned worker would load it.

    # As torchrun sets them. The frameworks join the group that exists, so nothing listens on the port.
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
    os.environ.update({name: str(value) for name, value in place.items()})
    seen = {}
    for workers in (0, 1):
        saved = folder / f"accelerate{workers}"
        run = partial(runs.accelerate_run, saved, 40, prepare=False, num_workers=workers)
        seen[f"accelerate{workers}"] = run(stop=7) + run()
        try:
            run(prepare=True)
        except ValueError as error:
            seen[f"prepared{workers}"] = str(error)
        saved, ddp = folder / f"lightning{workers}", {"strategy": "ddp", "devices": 2, "limit_val_batches": 0}
        data = partial(runs.SavedData, 40, num_workers=workers)
        before = runs.lightning_run(data(), callbacks=runs.saving(saved, every_n_train_steps=7), **ddp)[:7]
        seen[f"lightning{workers}"] = runs.rows(
            before + runs.lightning_run(data(), saved / "step=7.ckpt", **ddp)
        )
    return seen


def main(folder, rank):
    clips = open_clips(folder)
    dist.init_process_group("gloo", init_method=(folder / "group").as_uri(), rank=rank, world_size=2)
    sampler = ResumableSampler(clips, seed=3)
    seen = {"before": identities(islice(DataLoader(clips, 3, sampler=sampler, num_workers=2), 2))}
    seen["state"] = sampler.state_dict()
    resumed = ResumableSampler(clips)
    resumed.load_state_dict(seen["state"])
    seen["after"] = identities(DataLoader(clips, 2, sampler=resumed, num_workers=1))
    for method in ("fork", "spawn"):
        torch.manual_seed(0)
        seen[method] = identities(
            islice(DataLoader(clips, 8, num_workers=1, multiprocessing_context=method), 1)
        )
    seen |= under_frameworks(folder, rank)
    dist.all_gather_object(everyone := [None, None], seen)
    if rank == 0:
        (folder / "seen.json").write_text(json.dumps(everyone))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
