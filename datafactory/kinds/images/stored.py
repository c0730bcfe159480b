"""One way to read a stored split, whichever format it has."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datafactory.formats.tfrecord.records import example_pixels, read_examples, record_offsets
from datafactory.formats.zarr.store import ZarrSplit


class StoredSplit:
    """Opening it checks the file's framing, or every shard's index, and raises `BadInput` on damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.zarr = ZarrSplit(path) if path.suffix == ".zarr" else None
        if self.zarr is not None:
            self.zarr.check_shards()
        self._offsets = np.fromiter(record_offsets(path) if self.zarr is None else (), np.int64)

    def __len__(self) -> int:
        return len(self._offsets if self.zarr is None else self.zarr)

    def read(self, indices: Sequence[int]) -> list[tuple[np.ndarray, int]]:
        """The (H, W, 3) pixels and the label of each sample."""
        if self.zarr is None:
            examples = read_examples(self.path, self._offsets[list(indices)].tolist())
            return [(example_pixels(example), example["label"][0]) for example in examples]
        images = self.zarr.read(indices).transpose(0, 2, 3, 1)
        return list(zip(images, self.zarr.labels[list(indices)].tolist(), strict=True))
