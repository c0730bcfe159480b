"""`kind: video`: videos to a Lance frame table for each split."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, cast

import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config import Project
from datafactory.config.sequences import download_needs
from datafactory.config.video import VideoConfig
from datafactory.engine.builder import Builder
from datafactory.engine.curating import Measured, curate
from datafactory.engine.draft import Draft
from datafactory.engine.gathering.gather import gather
from datafactory.engine.gathering.identical import skip_copies
from datafactory.engine.source import Source
from datafactory.errors import ConfigError
from datafactory.formats.checks import NO_FAILURES, SPLITS_DISJOINT, Foreign
from datafactory.formats.frames.audit import audit_dataset, foreign_table
from datafactory.formats.frames.schema import EPISODES
from datafactory.ingest.download.copies import Need
from datafactory.ingest.folder_labels import label_videos
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.listed import Listing
from datafactory.ingest.suffixes import VIDEO_SUFFIXES
from datafactory.kinds.video.episodes import (
    Episode,
    Surveyed,
    account_for_damage,
    decode_videos,
    survey_videos,
)
from datafactory.kinds.video.fragments import CROWDED_SOURCES, cover
from datafactory.kinds.video.measured import measured
from datafactory.kinds.video.preview import Episodes
from datafactory.kinds.video.table import episodes_table, source_columns, write_table
from datafactory.storage.receipt import Check, Failed, Receipt

_MAX_CLASSES = 2**15


class VideoBuilder(Builder[VideoConfig]):
    VERSION = 1
    LIBRARIES = ("av", "decord", "pillow", "pylance", "simplejpeg", "yt-dlp")
    CHECKS: ClassVar[dict[str, str]] = {
        "no_failures": NO_FAILURES,
        "multiple_episodes": "There are at least two episodes, and no split is empty.",
        "six_column_schema": "The columns have the right names, order and types.",
        "rows_in_order": "Episodes and steps run from 0 with no gap, and rows are in that order.",
        "frames_decode": "Sampled JPEGs open, and match `h` and `w`.",
        "splits_disjoint": SPLITS_DISJOINT,
    }

    @classmethod
    def listing(cls, project: Project, name: str) -> Listing:
        return list_inputs(project, name, cast(VideoConfig, project.datasets[name]).sources, VIDEO_SUFFIXES)

    def gather(self) -> list[Source]:
        if self.config.decoder == "decord" and not find_spec("decord"):
            raise ConfigError("decord has no build for this machine. Remove `decoder: decord` to use PyAV.")
        listing = self.listing(self.build.project, self.build.name)
        if self.config.labels == "folders":
            listing = Listing(label_videos(listing.table))
        need = Need(self.config.short_edge, *download_needs(self.build.project.datasets, self.build.name))
        sources = gather(self.build, self.config, listing, need, meanwhile=self._decode_early)
        skip_copies(sources)
        return sources

    @cached_property
    def videos(self) -> list[Surveyed]:
        return survey_videos(self.build, self.config, self.sources)

    @cached_property
    def labels(self) -> dict[str, int]:
        labels = self.ledger.number(source.label for source in self.sources if source.sha256)
        if len(labels) > _MAX_CLASSES:
            raise ConfigError(
                f"{self.build.name}: the class '{self.ledger.classes[-1]}' would be number {len(labels) - 1:,}, "
                f"but the label column is int16, which ends at {_MAX_CLASSES - 1:,}."
            )
        return labels

    @cached_property
    def episodes(self) -> list[Episode]:
        """Every decoded episode, in order, damaged ones too."""
        _ = self.labels  # A mistake in the labels or the splits shows before the long wait.
        frames = {id(video.source): video.frames for video in self.videos}
        self.ledger.split_sources(
            self.sources, [frames.get(id(each), 0) for each in self.sources], remember=False
        )
        return decode_videos(self.build, self.config, self.videos, packed=self._crowded)

    @cached_property
    def undamaged(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.rows.damage]

    @cached_property
    def damage(self) -> list[Failed]:
        return account_for_damage(self.episodes)

    def transform(self) -> None:
        _ = self.damage

    def measured(self) -> Measured:
        return measured(self.sources, self.undamaged)

    def draft(self) -> Draft:
        curated = curate(self.build, self.config, self.ledger, self.measured())
        stored = [self.undamaged[position] for position in curated.kept]
        splits = {
            name: [self.undamaged[at] for at in positions] for name, positions in curated.splits.items()
        }

        def write(folder: Path) -> None:
            table = episodes_table(splits, self.labels)
            pq.write_table(table, folder / EPISODES)
            curated.write_filtered(folder)
            for name, members in splits.items():
                if members:
                    rows = table.filter(pc.equal(table["split"], name))
                    write_table(
                        self.build, folder / f"{name}.lance", cover(self.build, members, self._crowded), rows
                    )

        return Draft(
            write=write,
            content=[(episode.key, episode.number) for episode in stored],
            counts=_counts(stored),
            splits={name: _counts(members) for name, members in splits.items()},
            failures=self.damage,
            source_columns=source_columns(self.sources, self.videos, stored),
        )

    @classmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return audit_dataset(folder, list(receipt.splits))

    @classmethod
    def contents(cls, folder: Path, receipt: Receipt) -> Episodes:
        return Episodes(folder, receipt)

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        return foreign_table(path)

    @property
    def _crowded(self) -> bool:
        return len(self.videos) >= CROWDED_SOURCES

    def _decode_early(self, ready: list[Source]) -> None:
        """Fill the cache while other videos download. The verdicts on these sources come later."""
        copies = [copy(source) for source in ready]
        decode_videos(self.build, self.config, survey_videos(self.build, self.config, copies), packed=False)


def _counts(episodes: Sequence[Episode]) -> dict[str, int]:
    return {
        "sources": len({id(episode.video) for episode in episodes}),
        "episodes": len(episodes),
        "frames": sum(episode.rows.frames for episode in episodes),
    }
