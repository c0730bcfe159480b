"""What every video of a modality must share: its type, its width and the names of its dimensions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from datafactory.formats.csd.entries import row_kind, unlike_most
from datafactory.formats.segments.schema import Layout
from datafactory.kinds.sequences.collapse import reducer_name
from datafactory.kinds.sequences.tracks import Facts, Rule, Track


def conform(track: Track, layout: Layout) -> Track:
    """Give a track the layout's type, and give one with no data, which cannot know it, its width."""
    dtype = np.dtype("S1" if layout.text else layout.dtype)
    if not track.facts.covered:
        return replace(track, features=np.zeros((len(track.mask), layout.width), dtype))
    return track if layout.text else replace(track, features=track.features.astype(dtype, copy=False))


def odd_videos(facts: Mapping[str, Facts]) -> dict[str, str]:
    """The videos whose rows are unlike those of most, each with what is wrong."""
    odd = unlike_most({video: row_kind(fact.text, fact.shape) for video, fact in facts.items() if fact.rows})
    return odd | unlike_most(
        {
            video: f"{' + '.join(map(str, fact.widths))} values once collapsed"
            for video, fact in facts.items()
            if fact.covered and video not in odd
        }
    )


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
