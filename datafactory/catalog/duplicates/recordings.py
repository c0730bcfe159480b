"""Which videos of one scene are the same recording: those in which the same things change in the same way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np

from datafactory.catalog.duplicates.index import Index
from datafactory.catalog.duplicates.motion import Alignment, Timeline, align, compare
from datafactory.catalog.groups import connected
from datafactory.media.signals import Pictures

VERSION = 5
Pair = tuple[int, int]
Candidates = dict[int, list[int]]
"""For each video, others that may hold it, the likeliest first."""

_FASTEST_CLOCK = 15
_PROBES, _NEIGHBOURS, _NEAR_DESCRIPTOR, _PROPOSED = 8, 16, 0.4, 12
_LEAST_CORRELATION = 0.4
_SAME_SCENE, _SCENE_SLACK = 0.25, 0.1
_SAME_OUTLINE = 0.7
_USUAL_TICKS, _BRIEF_TICKS = 60, 15
_CERTAIN = 0.012
"""Among a thousand takes of one simple action, the two most alike are about this far apart."""
_CHANCE = 0.35
"""Among n takes, the two most alike are seldom closer than this, divided by n."""
_MISSES = 2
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

    # Fewer frames a second show less of a motion, so different takes come closer.
    caution = min((_FASTEST_CLOCK / clock) ** 0.5, 3)

    @cache
    def distance(a: int, b: int) -> float:
        beat()
        return caution * _distance(timelines[a], timelines[b], alignments[a, b], (a, b) in same_scenes)

    # Where nothing moves, the scene decides.
    pairs = [(a, b) for a, b in same_scenes if not (timelines[a].moving or timelines[b].moving)]
    pairs += _certain(candidates, distance)
    for _ in range(2):  # Each copy that is found leaves fewer recordings of its scene.
        pairs += _likely(candidates, distance, _Recordings(timelines, pairs, beat))
    pairs += _resting_parts(same_scenes, timelines, _Recordings(timelines, pairs, beat))
    return sorted(set(pairs))


class _Recordings:
    """Videos grouped by the copies that are known so far."""

    def __init__(self, timelines: Sequence[Timeline], copies: list[Pair], beat: Callable[[], None]) -> None:
        groups = connected(len(timelines), np.array(copies, np.intp).reshape(-1, 2))
        leaders, self.groups = np.unique(groups, return_inverse=True)
        firsts = [timelines[leader] for leader in leaders]
        motion = np.array([each.moving_ticks / min(each.ticks, _BRIEF_TICKS) for each in firsts])
        self._weights = np.clip(motion**2, 0.1, 1)
        self._index = Index(np.stack([each.outline for each in firsts]), np.arange(len(leaders)), beat)

    def count_like(self, a: int, b: int) -> float:
        """These two videos, and the other groups that show their scene, up to a few dozen.

        Groups that barely move count less, since they may be copies that noise has kept apart.
        """
        own = self.groups[[a, b]]
        found, nearness = self._index.nearest(own, 2 * _NEIGHBOURS)
        return 2 + float(self._weights[np.setdiff1d(found[nearness >= _SAME_OUTLINE], own)].sum())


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
    """A rougher match counts if chance would hardly give it among the recordings of its scene."""
    for a, others in candidates.items():
        likeliest: dict[int, int] = {}
        for b in others:
            likeliest.setdefault(known.groups[b], b)
        likeliest.pop(known.groups[a], None)
        closest, b = min(((distance(a, b), b) for b in islice(likeliest.values(), _MISSES)), default=(1, a))
        if closest <= _CHANCE / 2 and closest <= _CHANCE / known.count_like(a, b):
            yield a, b


def _resting_parts(
    same_scenes: set[Pair], timelines: Sequence[Timeline], known: _Recordings
) -> Iterator[Pair]:
    """A video without clear motion may be a part of one that rests as long.

    Not so if the scene has more recordings: an empty road must not join those in which cars pass.
    """
    for a, b in same_scenes:
        one, other = timelines[a], timelines[b]
        if not one.moves_clearly and other.rests_for(one.ticks) and known.count_like(a, b) <= _FEW_RECORDINGS:
            yield a, b


def _similar_motion(timelines: Sequence[Timeline], beat: Callable[[], None]) -> Iterator[Pair]:
    """Every other tick that moves is indexed. A few of each video's are looked up, each with the tick after it."""
    starts, sought = [], []
    for timeline in timelines:
        even = 2 * np.flatnonzero(timeline.activity[::2] > 0.1)
        some = even[len(even) // (2 * _PROBES) :: len(even) // _PROBES + 1]
        starts.append(np.union1d(even, some + 1))
        sought.append(np.flatnonzero(np.isin(starts[-1], [some, some + 1])))
    owners = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
    vectors = np.concatenate([each.descriptors(own) for each, own in zip(timelines, starts, strict=True)])
    index = Index(vectors, owners, beat)
    for a in np.unique(owners).tolist():
        probes = np.searchsorted(owners, a) + sought[a]
        votes: dict[int, float] = defaultdict(float)
        for found, nearness in zip(*index.nearest(probes, _NEIGHBOURS), strict=True):
            others, nearest = np.unique(owners[found[nearness >= _NEAR_DESCRIPTOR]], return_index=True)
            for b, vote in zip(others.tolist(), nearness[nearest].tolist(), strict=True):
                votes[b] += 1 / (1.02 - vote)  # One close match outweighs several rough ones.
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
