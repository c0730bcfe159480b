"""Train a small CNN on a published image dataset, and print its accuracy on the validation split.

datafactory demo demo
python examples/train_images.py demo/data/shapes/32x32
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from datafactory.loaders import ImageDataset, ResumableSampler


def small_cnn(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in [(3, 16), (16, 32), (32, 32)]:
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def train(folder: Path, epochs: int = 12, workers: int = 0) -> float:
    torch.manual_seed(0)
    training, validation = ImageDataset(folder / "train.zarr"), ImageDataset(folder / "val.zarr")
    sampler = ResumableSampler(training)
    loader = DataLoader(training, batch_size=32, sampler=sampler, num_workers=workers)
    model = small_cnn(len(training.classes))
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    model.eval()
    with torch.no_grad():
        batches = DataLoader(validation, batch_size=256)
        right = sum(int((model(images / 255).argmax(1) == labels).sum()) for images, labels in batches)
    return right / len(validation)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small CNN on a published image dataset.")
    parser.add_argument("folder", type=Path, help="a folder that holds train.zarr and val.zarr")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--workers", type=int, default=0)
    print(f"Validation accuracy: {train(**vars(parser.parse_args())):.0%}")
