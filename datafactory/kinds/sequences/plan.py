"""The choices of one alignment, checked once, and the steps that `align` and a build both take."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from datafactory.catalog.reasons import Reason
from datafactory.errors import ConfigError
from datafactory.kinds.sequences.collapse import BUILT_IN, Reducer
from datafactory.kinds.sequences.layout import Layout, find_layout
from datafactory.kinds.sequences.segments import LABELS, Dropped, Segments, Video, Windows
from datafactory.kinds.sequences.tracks import NON_FINITE_POLICIES, Facts, Rule, Track

Reducers = Reducer | Iterable[Reducer] | None
Collapse = Reducers | Mapping[str, Reducers]


@dataclass(frozen=True)
class Plan:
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
            values = layouts[LABELS].conform(tracks[LABELS])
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


def make_plan(
    modalities: Collection[str],
    pivot: str | None,
    labelled: bool,
    collapse: Collapse,
    non_finite: str,
    tolerance_seconds: float | None,
) -> Plan:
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
    return Plan(rules, pivot, tolerance_seconds)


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
