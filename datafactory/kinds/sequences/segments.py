"""The second stage of alignment: one video's tracks, cut into segments with every modality in step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from datafactory.catalog.reasons import Reason
from datafactory.formats.csd.entries import Entry, row_numbers
from datafactory.formats.segments.schema import Layout
from datafactory.kinds.sequences.layout import conform
from datafactory.kinds.sequences.overlap import Overlaps, has_length, overlaps, time_order
from datafactory.kinds.sequences.tracks import Track

LABELS = "labels"


@dataclass(frozen=True)
class Dropped:
    """Something left out: a whole video, or with `row` one of its pivot rows or labels."""

    video_id: str
    modality: str | None
    row: int | None
    reason: str
    reason_code: str


@dataclass(frozen=True)
class Windows:
    """The rows of a pivot or of labels, with the k that names each."""

    name: str
    intervals: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, name: str, intervals: np.ndarray, keys: list[str]) -> "Windows":
        return cls(name, intervals, row_numbers(keys, len(intervals)))


@dataclass(frozen=True)
class Rows:
    """One modality over all of a video's segments: segment s is rows `offsets[s]:offsets[s + 1]`.

    A modality that keeps its own rows has `spans`: for each pivot row, the range of the segment's rows
    that overlap it, which is empty where there are none.
    """

    offsets: np.ndarray
    intervals: np.ndarray
    features: np.ndarray
    mask: np.ndarray
    spans: np.ndarray | None = None


@dataclass(frozen=True)
class Segments:
    """A video's segments. `numbers` is None when the one segment is the whole video."""

    video_id: str
    pivot: str
    numbers: np.ndarray | None
    intervals: np.ndarray
    steps: Overlaps
    modalities: dict[str, Rows]
    labels: np.ndarray | None = None

    @property
    def ids(self) -> list[str]:
        if self.numbers is None:
            return [self.video_id] * len(self.intervals)
        return [f"{self.video_id}[{number}]" for number in self.numbers.tolist()]

    def columns(self) -> dict[str, Any]:
        """As the table has them."""
        count, steps = len(self.intervals), self.steps.offsets
        columns: dict[str, Any] = {
            "id": self.ids,
            "video_id": [self.video_id] * count,
            "segment": [None] * count if self.numbers is None else self.numbers,
            "start": self.intervals[:, 0],
            "end": self.intervals[:, 1],
            "intervals": (steps, self.steps.intervals),
            "label": self.labels,
        }
        for name, rows in self.modalities.items():
            columns |= {name: (rows.offsets, rows.features), f"{name}_mask": (rows.offsets, rows.mask)}
            if rows.spans is not None:
                columns |= {
                    f"{name}_intervals": (rows.offsets, rows.intervals),
                    f"{name}_spans": (steps, rows.spans),
                }
        return columns

    def entry(self, name: str, position: int, shape: tuple[int, ...]) -> Entry:
        if name == LABELS and self.labels is not None:
            values = self.labels[position].reshape(1, *shape)
            return Entry(self.intervals[position : position + 1], values, np.ones(1, bool))
        rows = self.modalities[name]
        span = slice(rows.offsets[position], rows.offsets[position + 1])
        return Entry(rows.intervals[span], rows.features[span].reshape(-1, *shape), rows.mask[span])

    def for_export(self, name: str, shape: tuple[int, ...]) -> Iterator[tuple[str, Entry]]:
        """As in the SDK's .csd files, a pivot row with no data has no key, unlike a label."""
        for position, key in enumerate(self.ids):
            entry = self.entry(name, position, shape)
            if len(entry.intervals) and entry["mask"].all():
                yield key, Entry(entry.intervals, entry.features)
            elif self.labels is not None or name == self.pivot or entry["mask"].any():
                yield key, entry


@dataclass(frozen=True)
class Video:
    """A video after the first stage. `pivot` is the labels' own rows when there is no pivot."""

    video_id: str
    pivot: Windows
    tracks: Mapping[str, Track]
    layouts: Mapping[str, Layout]
    tolerance_seconds: float | None

    def zero_length_rows(self) -> list[Dropped]:
        short = ~has_length(self.pivot.intervals, self.tolerance_seconds)
        return self._dropped(self.pivot, short, Reason.ZERO_LENGTH, "it has zero length")

    def by_pivot_row(self) -> Segments:
        """A segment for each pivot row, as the SDK's first alignment gives."""
        return self._each_alone(self._usable_steps(), None)

    def whole(self) -> Segments:
        """One segment that holds every row in order of time, or none if the pivot has no usable row."""
        rows = self._usable_steps()
        rows = rows[time_order(self.pivot.intervals[rows])]
        starts, ends = self.pivot.intervals[rows].T
        count = min(len(rows), 1)
        steps = Overlaps(np.array([0, len(rows)][: count + 1]), rows, starts, ends)
        extent = np.array([[starts.min(), ends.max()]]) if count else np.zeros((0, 2))
        return self._cut(None, extent, np.tile([-np.inf, np.inf], (count, 1)), steps, None)

    def by_label(self, labels: Windows, values: Track) -> tuple[Segments, list[Dropped]]:
        """A segment for each label. A pivot row belongs to it by the row's own interval alone."""
        keep = has_length(labels.intervals, self.tolerance_seconds)
        dropped = self._dropped(labels, ~keep, Reason.ZERO_LENGTH, "it has zero length")
        dropped += self._dropped(
            labels, keep & ~values.mask, Reason.MISSING_LABEL, "its value is missing or not finite"
        )
        keep &= values.mask
        if labels.name == self.pivot.name:
            return self._each_alone(np.flatnonzero(keep), values.features[keep]), dropped

        steps = overlaps(labels.intervals, self.pivot.intervals, self.tolerance_seconds)
        empty = keep & (steps.counts == 0)
        dropped += self._dropped(labels, empty, Reason.NO_OVERLAP, f"no row of {self.pivot.name} overlaps it")
        keep &= ~empty
        windows = labels.intervals[keep]
        if not keep.all():
            steps = overlaps(windows, self.pivot.intervals, self.tolerance_seconds)
        segments = self._cut(labels.numbers[keep], windows, windows, steps, values.features[keep])
        return segments, self.zero_length_rows() + dropped

    def _usable_steps(self) -> np.ndarray:
        return np.flatnonzero(has_length(self.pivot.intervals, self.tolerance_seconds))

    def _dropped(self, windows: Windows, which: np.ndarray, code: Reason, reason: str) -> list[Dropped]:
        return [
            Dropped(self.video_id, windows.name, row, reason, code) for row in windows.numbers[which].tolist()
        ]

    def _each_alone(self, rows: np.ndarray, labels: np.ndarray | None) -> Segments:
        windows = self.pivot.intervals[rows]
        steps = Overlaps(np.arange(len(rows) + 1), rows, *windows.T)
        return self._cut(self.pivot.numbers[rows], windows, windows, steps, labels)

    def _cut(
        self,
        numbers: np.ndarray | None,
        intervals: np.ndarray,
        windows: np.ndarray,
        steps: Overlaps,
        labels: np.ndarray | None,
    ) -> Segments:
        modalities = {}
        for name, layout in self.layouts.items():
            track = conform(self.tracks[name], layout)
            modalities[name] = _in_step(track, steps) if layout.in_step else self._own(track, windows, steps)
        return Segments(self.video_id, self.pivot.name, numbers, intervals, steps, modalities, labels)

    def _own(self, track: Track, windows: np.ndarray, steps: Overlaps) -> Rows:
        """Cut straight to the segments, so that a frame under two pivot rows is not stored twice."""
        own = overlaps(windows, track.intervals, self.tolerance_seconds)
        under = overlaps(steps.intervals, track.intervals, self.tolerance_seconds)
        count = len(track.intervals)
        rank = np.empty(count, np.int64)
        rank[time_order(track.intervals)] = np.arange(count)
        stored = np.repeat(np.arange(len(windows)), own.counts) * count + rank[own.rows]
        covered = under.counts > 0
        segment = np.repeat(np.arange(len(windows)), steps.counts)[covered]
        spans = np.zeros((len(covered), 2), np.int32)
        for column, positions, side in ((0, under.offsets[:-1], "left"), (1, under.offsets[1:] - 1, "right")):
            wanted = segment * count + rank[under.rows[positions[covered]]]
            spans[covered, column] = stored.searchsorted(wanted, side) - own.offsets[segment]
        return Rows(own.offsets, own.intervals, track.features[own.rows], track.mask[own.rows], spans)


def _in_step(track: Track, steps: Overlaps) -> Rows:
    """An interval is the part of the pivot row that had data, or all of it if the segment has none."""
    whole = steps.intervals
    intervals = np.clip(track.intervals[steps.rows], whole[:, :1], whole[:, 1:])
    outside = intervals[:, 0] >= intervals[:, 1]
    intervals[outside] = whole[outside]
    return Rows(steps.offsets, intervals, track.features.take(steps.rows, axis=0), track.mask[steps.rows])
