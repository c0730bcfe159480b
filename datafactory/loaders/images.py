"""Images and their labels from a published Zarr split."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset

from datafactory.dataset import Split
from datafactory.formats.zarr.store import ZarrSplit
from datafactory.loaders.batches import new_batch
from datafactory.loaders.draws import Seeds, call_seeded
from datafactory.loaders.labels import batch_labels


class ImageDataset(Dataset[tuple[Any, int]]):
    """`dataset[i]` is a uint8 tensor (3, H, W) and its label, which is -1 when there is none.

    Args:
        path: A split, such as `data/faces/96x96/train.zarr`.
        transform: Called on each image. Without one, a DataLoader's batch is read straight into the tensor
            that the training loop receives, so converting whole batches there is much the quicker way.
        version: A version to open instead of the current one. Either way, the dataset stays on the version
            that it opened while later builds publish.
    """

    def __init__(
        self,
        path: str | Path,
        transform: Callable[[torch.Tensor], Any] | None = None,
        version: int | None = None,
    ) -> None:
        self._pinned = Split(path, version)
        self._split = ZarrSplit(self._pinned.path)
        self.version = self._pinned.dataset.version if self._pinned.dataset else None
        self._seeds = Seeds()
        self.transform = transform
        self.classes = self._split.classes
        self.labels = self._split.labels

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = torch.from_numpy(self._split.read([index])[0])
        if self.transform is not None:
            image = call_seeded(self.transform, image, self._seeds.of(index))
        return image, int(self.labels[index])

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, int]]:
        if type(self).__getitem__ is not ImageDataset.__getitem__:  # A subclass's samples are its own.
            return [self[index] for index in indices]
        if self.transform is None:
            batch, target = new_batch((len(indices), *self._split.image_shape))
            self._split.read(indices, out=target.numpy())
            images: Sequence[Any] = batch.unbind()
        else:
            images = [
                call_seeded(self.transform, torch.from_numpy(image), self._seeds.of(index))
                for image, index in zip(self._split.read(indices), indices, strict=True)
            ]
        return list(zip(images, batch_labels(self.labels[list(indices)].tolist()), strict=True))
