"""One rank of the gloo test: `python distributed_rank.py FOLDER RANK`. Rank 0 saves what all ranks saw."""

import json
import sys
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
    dist.all_gather_object(everyone := [None, None], seen)
    if rank == 0:
        (folder / "seen.json").write_text(json.dumps(everyone))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
