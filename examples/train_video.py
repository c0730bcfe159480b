"""Train a small 3D convolutional network to tell which way a shape moves, and report multi-view accuracy for each video.

    datafactory demo demo
    python examples/train_video.py demo/data/walks

With `--checkpoint FILE`, a run that is stopped continues at the very next batch when started again.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from datafactory.loaders import ClipDataset, ResumableSampler

CLIP = {"num_frames": 4, "frame_stride": 2, "size": 48}


class MotionNet(nn.Sequential):
    def __init__(self, classes: int) -> None:
        super().__init__(
            nn.Conv3d(3, 16, (2, 5, 5), stride=(1, 2, 2)),
            nn.BatchNorm3d(16),
            nn.ReLU(),
            nn.Conv3d(16, 32, (2, 3, 3), stride=(1, 2, 2)),
            nn.BatchNorm3d(32),
            nn.ReLU(),
            nn.AdaptiveMaxPool3d(1),
            nn.Flatten(),
            nn.Linear(32, classes),
        )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Takes uint8 (B, T, 3, H, W). Each clip's mean is removed, which leaves what moves."""
        clips = frames.transpose(1, 2) / 255
        return super().forward(clips - clips.mean(dim=2, keepdim=True))


@torch.no_grad()
def accuracy(model: nn.Module, table: Path, device: torch.device) -> float:
    """The share of videos that are right, by the mean probabilities of 2 times x 3 crops of each of their episodes."""
    clips = ClipDataset(table, views=(2, 3), columns=["source"], **CLIP)
    model.eval()
    scores, labels = defaultdict(float), {}
    for batch in DataLoader(clips, batch_size=16):
        probabilities = model(batch["frame"].to(device)).softmax(1).cpu()
        for video, label, each in zip(batch["source"], batch["label"].tolist(), probabilities, strict=True):
            scores[video], labels[video] = scores[video] + each, label
    return sum(int(scores[video].argmax()) == label for video, label in labels.items()) / len(labels)


def train(folder: Path, steps: int, workers: int, checkpoint: Path | None) -> None:
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    saved = torch.load(checkpoint, map_location=device) if checkpoint and checkpoint.exists() else {}
    clips = ClipDataset(
        folder / "train.lance", crop="random", crop_scale=(0.5, 1.0), version=saved.get("version"), **CLIP
    )
    if clips.episodes.label.min() < 0:
        raise SystemExit(f"{folder} has clips without a label. Build it with `labels: folders`.")
    sampler = ResumableSampler(clips, seed=0)
    loader = DataLoader(clips, batch_size=16, sampler=sampler, num_workers=workers)
    model = MotionNet(classes=int(clips.episodes.label.max()) + 1).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    parts = {"model": model, "optimizer": optimizer, "sampler": sampler}
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    step = saved.get("step", 0)
    while step < steps:
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["frame"].to(device)), batch["label"].to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            print(f"step {step} loss {loss.item():.4f}")
            if checkpoint and (step % 10 == 0 or step == steps):
                state = {name: part.state_dict() for name, part in parts.items()}
                partial = checkpoint.with_name(f"{checkpoint.name}.partial")
                torch.save({**state, "step": step, "version": clips.version}, partial)
                partial.replace(checkpoint)
            if step == steps:
                break
    if (folder / "val.lance").exists():
        print(f"validation accuracy {accuracy(model, folder / 'val.lance', device):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a published video dataset with labels")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path)
    train(**vars(parser.parse_args()))
