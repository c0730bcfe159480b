"""Which videos of one scene are the same recording: those in which the same things change in the same way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from datafactory.catalog.duplicates.index import Index
from datafactory.catalog.duplicates.motion import Alignment, Timeline, align, compare
from datafactory.catalog.groups import Groups
from datafactory.media.signals import Pictures

VERSION = 1
Pair = tuple[int, int]
Candidates = dict[int, list[int]]
"""For each video, others that may hold it, the likeliest first."""

_FASTEST_CLOCK = 15
_PROBES, _NEIGHBOURS, _NEAR_DESCRIPTOR, _PROPOSED = 8, 16, 0.4, 12
_LEAST_CORRELATION = 0.4
_SAME_SCENE, _SCENE_SLACK = 0.25, 0.1
_SAME_OUTLINE = 0.7
_USUAL_TICKS = 60
_CERTAIN = 0.024
"""Among hundreds of takes of one simple action, the two most alike are at a distance of about 0.035."""
_CHANCE = 0.35
"""Among n takes, the two most alike are seldom closer than this, divided by n."""
_MISSES = 2
_LEAD, _RUNNERS_UP = 20, 6
_FEW_RECORDINGS = 3


def same_recordings(
    readers: Sequence[Callable[[], Pictures]],
    rates: Sequence[float],
    scene_pairs: Iterable[Pair],
    beat: Callable[[], None] = lambda: None,
) -> list[Pair]:
    """Pairs `(a, b)` of videos where most of `a` is also in `b`.

    Each reader gives a thumbnail of every frame of a video, and `rates` are their frames a second. Besides the
    pairs that show the same scenes, an index of motion proposes a few for each video, so the work grows with the
    number of videos even if all show one scene.
    """
    clock = min(float(np.median(rates)), _FASTEST_CLOCK)
    timelines = []
    for read, rate in zip(readers, rates, strict=True):
        timelines.append(Timeline(read, rate / clock))
        beat()
    same_scenes = set(scene_pairs)

    candidates: Candidates = defaultdict(list)
    alignments: dict[Pair, list[Alignment]] = {}
    for a, b in sorted(same_scenes.union(_similar_motion(timelines, beat))):
        one, other = timelines[a], timelines[b]
        if one.moving and other.moving and 2 * other.ticks > one.ticks:
            candidates[a].append(b)
            alignments[a, b] = [align(one, segment, other) for segment in one.moving]
            beat()
    for a, others in candidates.items():
        others.sort(key=lambda b: -sum(each.correlation for each in alignments[a, b]))

    @cache
    def distance(a: int, b: int) -> float:
        beat()
        return _distance(timelines[a], timelines[b], alignments[a, b], (a, b) in same_scenes)

    pairs = list(_certain(candidates, distance))
    pairs += list(_likely(candidates, distance, _Recordings(timelines, pairs)))
    pairs += list(_without_motion(same_scenes, timelines, _Recordings(timelines, pairs)))
    return sorted(set(pairs))


class _Recordings:
    """Videos grouped by the copies that are known so far."""

    def __init__(self, timelines: Sequence[Timeline], copies: Iterable[Pair]) -> None:
        groups = Groups(len(timelines))
        for pair in copies:
            groups.join(*pair)
        self.groups = np.array(groups.leaders())
        self._outlines = np.stack([each.outline for each in timelines])
        self._moving = np.array([bool(each.moving) for each in timelines])

    def count_like(self, a: int, b: int) -> int:
        """The groups of these two videos, and the others in which something moves before the same scene."""
        alike = (self._outlines[[a, b]] @ self._outlines.T).max(axis=0) >= _SAME_OUTLINE
        return len(np.union1d(self.groups[alike & self._moving], self.groups[[a, b]]))


def _certain(candidates: Candidates, distance: Callable[[int, int], float]) -> Iterator[Pair]:
    for a, others in candidates.items():
        misses = 0
        for b in others:
            if distance(a, b) <= _CERTAIN:
                yield a, b
            elif (misses := misses + 1) == _MISSES:
                break


def _likely(
    candidates: Candidates, distance: Callable[[int, int], float], known: _Recordings
) -> Iterator[Pair]:
    """A rougher match counts if chance would hardly give it, or if it is far closer than all others."""
    for a, others in candidates.items():
        likeliest: dict[int, int] = {}
        for b in others:
            likeliest.setdefault(known.groups[b], b)
        likeliest.pop(known.groups[a], None)
        tried = list(likeliest.values())[:_RUNNERS_UP]
        closest, b = min(((distance(a, b), b) for b in tried[:_MISSES]), default=(1, a))
        if closest > _CHANCE / 2:
            continue
        if closest <= _CHANCE / known.count_like(a, b) or all(
            _LEAD * closest <= (1 if each == b else distance(a, each)) for each in tried
        ):
            yield a, b


def _without_motion(
    same_scenes: set[Pair], timelines: Sequence[Timeline], known: _Recordings
) -> Iterator[Pair]:
    """Where nothing moves, the scene decides. But an empty road must not join the recordings in which cars pass."""
    for a, b in same_scenes:
        one, other = timelines[a], timelines[b]
        could_be_part = not one.moves_clearly and other.rests_for(one.ticks)
        if not (one.moving or other.moving) or (could_be_part and known.count_like(a, b) <= _FEW_RECORDINGS):
            yield a, b


def _similar_motion(timelines: Sequence[Timeline], beat: Callable[[], None]) -> Iterator[Pair]:
    """Every other tick that moves is indexed, and a few of each video's are looked up."""
    starts = [2 * np.flatnonzero(each.activity[::2] > 0.1) for each in timelines]
    owners = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
    vectors = np.concatenate([each.descriptors(own) for each, own in zip(timelines, starts, strict=True)])
    index = Index(vectors, owners, beat)
    for a, first, count in np.column_stack(np.unique(owners, return_index=True, return_counts=True)).tolist():
        probes = first + np.unique(((np.arange(_PROBES) + 0.5) * count / _PROBES).astype(np.int64))
        votes: dict[int, float] = defaultdict(float)
        for found, nearness in zip(*index.nearest(probes, _NEIGHBOURS), strict=True):
            others, nearest = np.unique(owners[found[nearness >= _NEAR_DESCRIPTOR]], return_index=True)
            for b, vote in zip(others.tolist(), nearness[nearest].tolist(), strict=True):
                votes[b] += vote
        yield from ((a, b) for b in sorted(votes, key=lambda b: -votes[b])[:_PROPOSED])
        beat()


def _distance(one: Timeline, other: Timeline, alignments: Sequence[Alignment], same_scenes: bool) -> float:
    """The mismatch within which `other` holds most of the segments of `one`, and most of those that move.

    Each moving segment has its own offset, so a copy may be cut and joined. Brief motions agree by chance more
    often than long ones, so the result is scaled by how much motion was compared.
    """
    found: list[tuple[float, float]] = []
    matches, moving_ticks = [], 0.0
    for segment, (offset, correlation) in zip(one.moving, alignments, strict=True):
        if correlation >= _LEAST_CORRELATION:
            overlap, scene, mismatch = compare(one, segment, other, offset)
            if same_scenes or scene >= _SAME_SCENE:
                found.append((mismatch, overlap))
                matches.append((mismatch, offset, scene))
                moving_ticks += overlap * float(one.activity[segment.start : segment.stop].sum())
    mismatch = _of_most(found, len(one.moving))
    if mismatch < _CHANCE and not same_scenes:
        _, offset, scene = min(matches)
        stills = (compare(one, each, other, offset) for each in one.segments if each not in one.moving)
        found += [(0, each.overlap) for each in stills if each.scene >= scene - _SCENE_SLACK]
        mismatch = max(mismatch, _of_most(found, len(one.segments)))
    return mismatch / min(max(moving_ticks / _USUAL_TICKS, 0.25), 4) ** 0.5


def _of_most(found: Iterable[tuple[float, float]], segments: int) -> float:
    """The least mismatch within which these overlaps add up to more than half of the segments."""
    covered = 0.0
    for mismatch, overlap in sorted(found):
        covered += overlap
        if 1.99 * covered > segments:
            return mismatch
    return np.inf
