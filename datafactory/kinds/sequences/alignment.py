"""`align`: put several modalities on one pivot's rows, and group them by labelled segment."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from datafactory.errors import BadInput
from datafactory.kinds.sequences.entries import Entry, Sequence, about, keys_by_video, load_video
from datafactory.kinds.sequences.layout import Layout, odd_videos
from datafactory.kinds.sequences.plan import Collapse, make_plan, no_shared_video, shared_videos
from datafactory.kinds.sequences.report import Report
from datafactory.kinds.sequences.segments import LABELS, Segments
from datafactory.kinds.sequences.tracks import Track, make_track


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
    plan = make_plan(modalities, pivot, labels is not None, collapse, non_finite, tolerance_seconds)
    sources = {**modalities, **({} if labels is None else {LABELS: labels})}
    keys = {name: keys_by_video(sequence) for name, sequence in sources.items()}
    videos, dropped = shared_videos(keys)
    if not videos:
        raise BadInput(no_shared_video(keys))

    tracks: dict[str, dict[str, Track]] = {video: {} for video in videos}
    for video in videos:
        steps = None
        for name in sorted(sources, key=lambda name: name != plan.reference):
            with about(f"{getattr(sources[name], 'path', name)}, video {video}"):
                entry = load_video(sources[name], keys[name][video])
                steps = entry.intervals if steps is None else steps
                tracks[video][name] = make_track(entry, steps, plan.rules[name])

    report, layouts = Report(dropped=dropped), {}
    metadata = {name: getattr(sequence, "metadata", {}) for name, sequence in sources.items()}
    for name in sources:
        facts = {video: tracks[video][name].facts for video in videos}
        for video, fault in odd_videos(facts).items():
            raise BadInput(f"{name}, video {video}: {fault}")
        layouts[name] = plan.layout(name, list(facts.values()), metadata[name])
        report.add_sources(name, facts.values())

    results = []
    for video in videos:
        own_keys = {name: keys[name][video] for name in sources}
        segments, dropped = plan.segments(video, tracks.pop(video), own_keys, layouts)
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
