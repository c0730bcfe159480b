"""What every video of a modality must share: its type, its width and the names of its dimensions."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datafactory.kinds.sequences.collapse import reducer_name
from datafactory.kinds.sequences.tracks import Facts, Rule, Track


@dataclass(frozen=True)
class Layout:
    """`shape` is one aligned row's. A modality `in_step` has one for each pivot row, not its own."""

    dtype: str
    shape: tuple[int, ...]
    dimensions: tuple[str, ...]
    in_step: bool

    @property
    def text(self) -> bool:
        return self.dtype == "str"

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def metadata(self, name: str, source: Mapping[str, Any]) -> dict[str, Any]:
        """The source's description and citations, without what identified its file."""
        kept = {key: value for key, value in source.items() if key not in ("uuid", "md5")}
        return {**kept, "root name": name, "dimension names": list(self.dimensions)}

    def conform(self, track: Track) -> Track:
        """Give a track this type, and give one with no data, which cannot know it, this width."""
        dtype = np.dtype("S1" if self.text else self.dtype)
        if not track.facts.covered:
            return replace(track, features=np.zeros((len(track.mask), self.width), dtype))
        return track if self.text else replace(track, features=track.features.astype(dtype, copy=False))


def odd_videos(facts: Mapping[str, Facts]) -> dict[str, str]:
    """The videos whose rows are unlike those of most, each with what is wrong."""
    sources = {
        video: f"{'text' if fact.text else 'numbers'} of width {' x '.join(map(str, fact.shape))}"
        for video, fact in facts.items()
        if fact.rows
    }
    results = {
        video: f"{' + '.join(map(str, fact.widths))} values once collapsed"
        for video, fact in facts.items()
        if fact.covered
    }
    odd: dict[str, str] = {}
    for kinds in (sources, results):
        alike = {video: kind for video, kind in kinds.items() if video not in odd}
        for usual, _ in Counter(alike.values()).most_common(1):
            example = next(video for video, kind in alike.items() if kind == usual)
            odd |= {
                video: f"from row 0 it has {kind}, but video {example} has {usual}"
                for video, kind in alike.items()
                if kind != usual
            }
    return odd


def find_layout(facts: list[Facts], rule: Rule, metadata: Mapping[str, Any], in_step: bool) -> Layout:
    """The layout of videos that agree, in the widest type that any of them has."""
    known = [f for f in facts if f.covered] or [f for f in facts if f.rows]
    if not known:
        return Layout("float32", (1,), ("0",), in_step)
    first = known[0]
    width = math.prod(first.shape)
    names = metadata.get("dimension names")
    if not isinstance(names, list | tuple) or len(names) != width:
        names = range(width)
    dimensions = [str(name) for name in names]
    if first.text:
        return Layout("str", first.shape, tuple(dimensions), in_step)

    widths, shape = [part or width for part in first.widths], first.shape
    if widths != [width]:
        dimensions = [
            f"{dimensions[i]}_{name}" if part == width else f"{name}_{i}"
            for name, part in zip(map(reducer_name, rule.reducers), widths, strict=True)
            for i in range(part)
        ]
        shape = (len(widths) * shape[0], *shape[1:]) if set(widths) == {width} else (sum(widths),)
    return Layout(np.result_type(*{fact.dtype for fact in known}).name, shape, tuple(dimensions), in_step)
