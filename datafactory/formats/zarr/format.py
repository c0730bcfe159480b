"""The format of a Zarr group of `images` and `labels`."""

from pathlib import Path

import numpy as np

from datafactory.formats import Item
from datafactory.formats.checks import SAMPLED, AuditFailed, Foreign, evenly_spaced, run_check
from datafactory.formats.zarr.store import ZarrSplit, create_split
from datafactory.storage.receipt import Check

write = create_split
"""It leaves the pixels to `shards.write_shard`, so that workers write them side by side."""


class ZarrReader:
    """Opening it checks the index of every shard, and raises `BadInput` on damage."""

    def __init__(self, path: Path) -> None:
        self.split = ZarrSplit(path)
        self.split.check_shards()

    def __len__(self) -> int:
        return len(self.split)

    def read(self, item: Item) -> np.ndarray:
        """uint8 (H, W, 3)."""
        return np.ascontiguousarray(self.split.read([item["index"]])[0].transpose(1, 2, 0))

    def label(self, item: Item) -> int:
        return int(self.split.labels[item["index"]])


def open(path: Path, version: int | None = None) -> ZarrReader:
    return ZarrReader(path)


def audit(path: Path) -> list[Check]:
    return [
        run_check("counts_match", lambda: _counts_match(open(path).split)),
        run_check("images_decode", lambda: _images_decode(ZarrSplit(path))),
    ]


def foreign(path: Path) -> Foreign | None:
    if not any((path / "images" / name).is_file() for name in ("zarr.json", ".zarray")):
        return None
    split = ZarrSplit(path)
    return Foreign(
        {"samples": len(split), "classes": len(split.classes) or len(set(split.labels.tolist()) - {-1})},
        {"images": f"uint8 {(len(split), *split.image_shape)}", "labels": f"integer ({len(split)},)"},
        lambda: audit(path),
    )


def _counts_match(split: ZarrSplit) -> str:
    if split.classes and len(split) and split.labels.max() >= len(split.classes):
        raise AuditFailed(f"there is a label {split.labels.max()}, and only {len(split.classes)} classes")
    return f"{len(split):,} images, each with a label"


def _images_decode(split: ZarrSplit) -> str:
    return f"{len(split.read(evenly_spaced(len(split), SAMPLED)))} sampled images open"
