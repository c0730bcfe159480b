"""Images and their labels from a published Zarr split."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from datafactory.dataset import Split
from datafactory.formats.zarr.store import ZarrSplit
from datafactory.loaders.batches import new_batch
from datafactory.loaders.collating import by_value
from datafactory.loaders.columns import LABELS, ItemColumns
from datafactory.loaders.draws import Seeds, call_seeded
from datafactory.storage.layout import SAMPLES


class ImageDataset(Dataset[Any]):
    """`dataset[i]` is a uint8 tensor (3, H, W) and its label, which is -1 when there is none.

    With `multi_label`, the label is a multi-hot vector. With `columns`, a sample is a dict with "image" and "label".

    Args:
        path: A split, such as `data/faces/96x96/train.zarr`.
        transform: Called on each image. Without one, a DataLoader's batch is read straight into the tensor
            that the training loop receives, so converting whole batches there is much the quicker way.
        version: A version to open instead of the current one. Either way, the dataset stays on the version
            that it opened while later builds publish.
        columns: Columns of `samples.parquet` to add to each sample, such as `["id", "caption"]`.
        where: A SQL condition on those columns, such as `"sharpness > 0.5"`. Only the samples that meet it are served.
    """

    def __init__(
        self,
        path: str | Path,
        transform: Callable[[torch.Tensor], Any] | None = None,
        version: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: str | None = None,
    ) -> None:
        self._pinned = Split(path, version)
        self._split = split = ZarrSplit(self._pinned.path)
        self.version = self._pinned.dataset.version if self._pinned.dataset else None
        self._seeds = Seeds()
        key = ("index", lambda: np.arange(len(split)))
        self._columns = ItemColumns(self._pinned, SAMPLES, key, columns, where, ("image",))
        self._as_dicts, self.selection = columns is not None, self._columns.selection
        self.transform = transform
        self.classes = split.classes
        self.labels = split.labels if where is None else split.labels[self._columns.rows]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Any:
        return self._load([index], is_batch=False)[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not ImageDataset.__getitem__:  # A subclass's samples are its own.
            return [self[index] for index in indices]
        return self._load(indices, is_batch=True)

    def _load(self, indices: Sequence[int], is_batch: bool) -> list[Any]:
        rows = np.asarray(indices, np.int64)
        if self._columns.rows is not None:
            rows = self._columns.rows[rows]
        if self.transform is None and is_batch:
            batch, target = new_batch((len(rows), *self._split.image_shape))
            self._split.read(rows, out=target.numpy())
            images: Sequence[Any] = batch.unbind()
        else:
            images = list(map(torch.from_numpy, self._split.read(rows)))
        if self.transform is not None:
            images = [
                call_seeded(self.transform, image, self._seeds.of(index))
                for image, index in zip(images, indices, strict=True)
            ]
        labels = self._split.labels[rows]
        pairs = zip(images, by_value(labels) if is_batch else labels.tolist(), strict=True)
        if not (self._as_dicts or self._columns.names):
            return list(pairs)
        samples = [{"image": image, "label": label} for image, label in pairs]
        self._columns.add_to(samples, rows % len(self._split))
        return samples if self._as_dicts else [(each["image"], each[LABELS]) for each in samples]
