"""Whole folds as arrays of one length, for code that does not use a DataLoader."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from datafactory.dataset import Split
from datafactory.errors import ConfigError
from datafactory.formats.segments.reader import Fold


@dataclass(frozen=True)
class FoldArrays:
    """N segments. Each dict is by modality: `features` (N, length, D), and `masks` (N, length).

    `lengths` (N,) counts the rows that were kept, and `cut` (N,) those that did not fit.
    Text is given as ids from `vocabularies`, with no D.
    """

    ids: list[str]
    labels: np.ndarray | None
    features: dict[str, np.ndarray]
    masks: dict[str, np.ndarray]
    lengths: dict[str, np.ndarray]
    cut: dict[str, np.ndarray]
    vocabularies: dict[str, dict[str, int]]


def load_folds(
    folder: str | os.PathLike[str],
    length: int | Mapping[str, int],
    *,
    pad: Literal["left", "right"] = "left",
    modalities: Sequence[str] | None = None,
    normalize: bool | Sequence[str] = False,
    version: int | None = None,
) -> dict[str, FoldArrays]:
    """Every fold of a published dataset, in memory.

    Args:
        length: The rows to give each segment, or a number for each modality.
        pad: `left` puts zeros in front and keeps a long segment's last rows, as the SDK does by default.
            `right` puts them behind and keeps its first rows.
        normalize: Whether to scale numbers by the training fold's statistics, or which modalities to scale.
    """
    if pad not in ("left", "right"):
        raise ConfigError(f"pad is {pad!r}. Choose left or right.")
    pinned = Split(folder, version)
    tables = sorted(pinned.path.glob("*.lance"))
    if not tables:
        raise ConfigError(f"{folder} holds no Lance tables. Name the folder of a dataset, such as data/mosi.")
    splits = {table.stem: Split(table) for table in tables}
    return {
        name: _arrays(Fold(split.path, modalities, normalize, split.lance_version), length, pad)
        for name, split in splits.items()
    }


def _arrays(fold: Fold, length: int | Mapping[str, int], pad: str) -> FoldArrays:
    sizes = {name: length.get(name, 0) if isinstance(length, Mapping) else length for name in fold.layouts}
    for name, size in sizes.items():
        if size < 1:
            raise ConfigError(f"length must be at least 1 for {name}, not {size}.")
    masks = {name: np.zeros((fold.length, size), bool) for name, size in sizes.items()}
    lengths, cut = ({name: np.zeros(fold.length, np.int64) for name in sizes} for _ in range(2))
    ids, labels, features = [], [], {}
    for index, sample in enumerate(fold):
        ids.append(sample["id"])
        labels.append(sample.get("label"))
        for name, size in sizes.items():
            rows = sample["features"][name]
            if name not in features:
                features[name] = np.zeros((fold.length, size, *rows.shape[1:]), rows.dtype)
            kept = min(size, len(rows))
            source = slice(kept) if pad == "right" else slice(len(rows) - kept, None)
            target = slice(kept) if pad == "right" else slice(size - kept, None)
            features[name][index, target] = rows[source]
            masks[name][index, target] = sample["masks"][name][source]
            lengths[name][index], cut[name][index] = kept, len(rows) - kept
    stacked = np.array(labels) if fold.description.label else None
    return FoldArrays(ids, stacked, features, masks, lengths, cut, fold.vocabularies)
