"""The account of an alignment: how much of each modality was there, and what was left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from datafactory.kinds.sequences.overlap import offsets_of
from datafactory.kinds.sequences.segments import Dropped, Segments
from datafactory.kinds.sequences.tracks import Facts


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
