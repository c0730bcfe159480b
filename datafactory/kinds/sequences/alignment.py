"""Putting modalities on one pivot's rows and grouping them by labelled segment, for `align` and for builds."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from datafactory.catalog.reasons import Reason
from datafactory.errors import BadInput, ConfigError
from datafactory.formats.csd.entries import Entry, Sequence, about, keys_by_video, load_video
from datafactory.formats.segments.schema import Layout
from datafactory.kinds.sequences.collapse import BUILT_IN, Reducer
from datafactory.kinds.sequences.layout import conform, find_layout, odd_videos
from datafactory.kinds.sequences.overlap import offsets_of
from datafactory.kinds.sequences.segments import LABELS, Dropped, Segments, Video, Windows
from datafactory.kinds.sequences.tracks import NON_FINITE_POLICIES, Facts, Rule, Track, make_track

Reducers = Reducer | Iterable[Reducer] | None
Collapse = Reducers | Mapping[str, Reducers]


@dataclass(frozen=True)
class Aligner:
    """`rules` has one for each modality, and one under `LABELS` when there are labels."""

    rules: dict[str, Rule]
    pivot: str | None
    tolerance_seconds: float | None

    @property
    def reference(self) -> str:
        """The sequence onto whose rows the others are collapsed."""
        return self.pivot or LABELS

    def layout(self, name: str, facts: list[Facts], metadata: Mapping[str, Any]) -> Layout:
        rule = self.rules[name]
        return find_layout(facts, rule, metadata, in_step=bool(rule.reducers) or name in (self.pivot, LABELS))

    def segments(
        self,
        video_id: str,
        tracks: Mapping[str, Track],
        keys: Mapping[str, list[str]],
        layouts: Mapping[str, Layout],
        whole: bool = False,
    ) -> tuple[Segments, list[Dropped]]:
        """Cut a video by label. With no labels, cut it by pivot row, or not at all if `whole`."""
        pivot = Windows.of(self.reference, tracks[self.reference].intervals, keys[self.reference])
        modalities = {name: layout for name, layout in layouts.items() if name != LABELS}
        video = Video(video_id, pivot, tracks, modalities, self.tolerance_seconds)
        if LABELS in self.rules:
            values = conform(tracks[LABELS], layouts[LABELS])
            segments, dropped = video.by_label(Windows.of(LABELS, values.intervals, keys[LABELS]), values)
        else:
            segments, dropped = video.whole() if whole else video.by_pivot_row(), video.zero_length_rows()
        if not len(segments.intervals):
            name = LABELS if LABELS in self.rules else self.reference
            dropped.append(
                Dropped(
                    video.video_id, name, None, f"the video has no usable row in {name}", Reason.NO_SEGMENTS
                )
            )
        return segments, dropped


def make_aligner(
    modalities: Collection[str],
    pivot: str | None,
    labelled: bool,
    collapse: Collapse,
    non_finite: str,
    tolerance_seconds: float | None,
) -> Aligner:
    if LABELS in modalities:
        raise ConfigError(f"{LABELS!r} cannot name a modality. Give that sequence as labels=, or rename it.")
    if pivot is None and not labelled:
        raise ConfigError("There is nothing to align to. Give a pivot, labels or both.")
    if non_finite not in NON_FINITE_POLICIES:
        raise ConfigError(f"non_finite is {non_finite!r}. Choose from {', '.join(NON_FINITE_POLICIES)}.")
    if tolerance_seconds is not None and not tolerance_seconds >= 0:
        raise ConfigError(f"tolerance_seconds is {tolerance_seconds}. It must be 0 or more.")
    chosen = collapse if isinstance(collapse, Mapping) else dict.fromkeys(modalities, _reducers(collapse))
    for setting, name in [("pivot", pivot), *(("collapse", name) for name in chosen)]:
        if name is not None and name not in modalities:
            raise ConfigError(f"{setting} names {name!r}, but the modalities are {', '.join(modalities)}.")
    rules = {
        name: Rule(
            () if name == pivot else _reducers(chosen.get(name, "mean")), non_finite, tolerance_seconds
        )
        for name in modalities
    }
    if labelled:
        rules[LABELS] = Rule((), non_finite, tolerance_seconds, whole_rows=True)
    return Aligner(rules, pivot, tolerance_seconds)


def shared_videos(videos: Mapping[str, Collection[str]]) -> tuple[list[str], list[Dropped]]:
    """The videos that every sequence has, and a reason for each of the others."""
    everywhere, dropped = [], []
    for video in sorted(set().union(*videos.values())):
        lacking = [name for name, own in videos.items() if video not in own]
        dropped += [missing_from(name, video) for name in lacking]
        if not lacking:
            everywhere.append(video)
    return everywhere, dropped


def missing_from(name: str, video: str) -> Dropped:
    return Dropped(video, name, None, f"the video is missing from {name}", Reason.MISSING_MODALITY)


def no_shared_video(videos: Mapping[str, Collection[str]]) -> str:
    examples = "; ".join(f"{name} has {', '.join(list(ids)[:3]) or 'none'}" for name, ids in videos.items())
    return f"No video id is in every sequence. For example, {examples}."


def _reducers(given: Reducers) -> tuple[Reducer, ...]:
    reducers = (given,) if isinstance(given, str) or callable(given) else tuple(given or ())
    for reducer in reducers:
        if not callable(reducer) and reducer not in BUILT_IN:
            raise ConfigError(
                f"Cannot collapse by {reducer!r}. Give a function or one of {', '.join(BUILT_IN)}."
            )
    return reducers


@dataclass
class Coverage:
    """Of `pivot_rows` in all segments, `covered` had data. The other counts are of what was read."""

    source_rows: int = 0
    non_finite: int = 0
    pivot_rows: int = 0
    covered: int = 0

    @property
    def share(self) -> float:
        return self.covered / self.pivot_rows if self.pivot_rows else 0.0


@dataclass
class Report:
    coverage: dict[str, Coverage] = field(default_factory=dict)
    dropped: list[Dropped] = field(default_factory=list)

    def add_sources(self, name: str, facts: Iterable[Facts]) -> None:
        coverage = self.coverage.setdefault(name, Coverage())
        for fact in facts:
            coverage.source_rows += fact.rows
            coverage.non_finite += fact.non_finite

    def add_segments(self, segments: Segments, dropped: list[Dropped]) -> None:
        self.dropped += dropped
        for name, coverage in self.coverage.items():
            rows = segments.modalities.get(name)
            if rows is None:  # the labels, which every segment has
                covered = np.ones(len(segments.steps.rows), bool)
            elif rows.spans is None:
                covered = rows.mask
            else:
                spans = rows.spans + np.repeat(rows.offsets[:-1], segments.steps.counts)[:, None]
                covered = np.diff(offsets_of(rows.mask)[spans])
            coverage.pivot_rows += len(covered)
            coverage.covered += int(np.count_nonzero(covered))


class Alignment(Mapping[str, Sequence]):
    """The aligned sequences by name, keyed `id[k]`, with `"labels"` among them when there are labels.

    `dropped` lists what was left out and why, and `coverage` counts rows, gaps and non-finite values.
    """

    def __init__(self, sequences: dict[str, Sequence], report: Report) -> None:
        self._sequences = sequences
        self.dropped, self.coverage = report.dropped, report.coverage

    def __getitem__(self, name: str) -> Sequence:
        return self._sequences[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sequences)

    def __len__(self) -> int:
        return len(self._sequences)


def align(
    modalities: Mapping[str, Mapping[str, Any]],
    pivot: str | None = None,
    *,
    labels: Mapping[str, Any] | None = None,
    collapse: Collapse = "mean",
    non_finite: str = "skip",
    tolerance_seconds: float | None = None,
) -> Alignment:
    """Align `modalities` (from `read_csd`, or dicts of the same shape), which are read one video at a time.

    Args:
        pivot: The modality whose rows the others are put on. Without one, they go straight to the labels.
        labels: Segments to group by. Without them, each pivot row is a segment.
        collapse: `mean`, `weighted_mean`, `max`, `min`, `std`, `first`, `last` or a function of (intervals,
            features); a list of them, to be concatenated; `[]` to keep every row; or a map by modality.
        non_finite: `skip` ignores NaN and infinities, `zero` replaces them, `fail` refuses them, and
            `propagate` lets them spread as the SDK does.
        tolerance_seconds: Overlaps up to this long do not count. The default is the SDK's 0.00001, widened
            where float32 times are coarser than that.

    Every modality has the same keys, and every collapsed one the same rows, with `mask` false where it had
    no data. The inputs are not changed.
    """
    aligner = make_aligner(modalities, pivot, labels is not None, collapse, non_finite, tolerance_seconds)
    sources = {**modalities, **({} if labels is None else {LABELS: labels})}
    keys = {name: keys_by_video(sequence) for name, sequence in sources.items()}
    videos, dropped = shared_videos(keys)
    if not videos:
        raise BadInput(no_shared_video(keys))

    tracks: dict[str, dict[str, Track]] = {video: {} for video in videos}
    for video in videos:
        steps = None
        for name in sorted(sources, key=lambda name: name != aligner.reference):
            with about(f"{getattr(sources[name], 'path', name)}, video {video}"):
                entry = load_video(sources[name], keys[name][video])
                steps = entry.intervals if steps is None else steps
                tracks[video][name] = make_track(entry, steps, aligner.rules[name])

    report, layouts = Report(dropped=dropped), {}
    metadata = {name: getattr(sequence, "metadata", {}) for name, sequence in sources.items()}
    for name in sources:
        facts = {video: tracks[video][name].facts for video in videos}
        for video, fault in odd_videos(facts).items():
            raise BadInput(f"{name}, video {video}: {fault}")
        layouts[name] = aligner.layout(name, list(facts.values()), metadata[name])
        report.add_sources(name, facts.values())

    results = []
    for video in videos:
        own_keys = {name: keys[name][video] for name in sources}
        segments, dropped = aligner.segments(video, tracks.pop(video), own_keys, layouts)
        report.add_segments(segments, dropped)
        results.append(segments)
    index = _Index(results)
    return Alignment(
        {name: _Aligned(index, name, layout, metadata[name]) for name, layout in layouts.items()},
        report,
    )


class _Index:
    def __init__(self, videos: list[Segments]) -> None:
        self.videos = videos

    @cached_property
    def places(self) -> dict[str, tuple[Segments, int]]:
        return {key: (video, position) for video in self.videos for position, key in enumerate(video.ids)}


class _Aligned(Sequence):
    """Views into each video's arrays, so that a word costs no object until it is asked for."""

    def __init__(self, index: _Index, name: str, layout: Layout, metadata: Mapping[str, Any]) -> None:
        self._index, self._name, self._layout = index, name, layout
        self.metadata = layout.metadata(name, metadata)

    def __getitem__(self, key: str) -> Entry:
        segments, position = self._index.places[key]
        return segments.entry(self._name, position, self._layout.shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.places)

    def __len__(self) -> int:
        return len(self._index.places)

    def for_export(self) -> Iterator[tuple[str, Entry]]:
        for segments in self._index.videos:
            yield from segments.for_export(self._name, self._layout.shape)
