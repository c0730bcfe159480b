"""What a model may learn from the training fold alone: vocabularies, means and standard deviations."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from datafactory.formats.csd.entries import decode
from datafactory.formats.segments.schema import Layout, Statistics
from datafactory.kinds.sequences.segments import Segments


class _Moments:
    """Each column's count, mean and sum of squared deviations, merged a video at a time (Chan's method)."""

    def __init__(self, width: int) -> None:
        self.count, self.mean, self.squares = np.zeros((3, width))

    def add(self, rows: np.ndarray) -> None:
        values = rows.astype(np.float64)
        missing = ~np.isfinite(rows)
        count = np.full(rows.shape[1], len(rows))
        if gaps := missing.any():
            values[missing] = 0
            count -= missing.sum(axis=0)
        mean = values.sum(axis=0) / np.maximum(count, 1)
        values -= mean
        if gaps:
            values[missing] = 0
        shift, share = mean - self.mean, count / np.maximum(self.count + count, 1)
        self.squares += np.einsum("ij,ij->j", values, values) + shift**2 * self.count * share
        self.mean += shift * share
        self.count += count


class RunningStatistics:
    def __init__(self, layouts: Mapping[str, Layout]) -> None:
        self._words = {name: Counter[str]() for name, layout in layouts.items() if layout.text}
        self._moments = {name: _Moments(layout.width) for name, layout in layouts.items() if not layout.text}

    def add(self, segments: Segments) -> None:
        for name, rows in segments.modalities.items():
            present = rows.features if rows.mask.all() else rows.features[rows.mask]
            if name in self._words:
                self._words[name].update(decode(present))
            elif name in self._moments:
                self._moments[name].add(present)

    def result(self) -> Statistics:
        return Statistics(
            words={
                name: sorted(counts, key=lambda word: (-counts[word], word))
                for name, counts in self._words.items()
            },
            mean={name: moments.mean.tolist() for name, moments in self._moments.items()},
            std={
                name: np.sqrt(moments.squares / np.maximum(moments.count, 1)).tolist()
                for name, moments in self._moments.items()
            },
        )
