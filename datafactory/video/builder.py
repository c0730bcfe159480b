"""`kind: video`: videos to a Lance frame table for each split."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.config import Project
from datafactory.config.sequences import download_needs
from datafactory.config.video import VideoConfig
from datafactory.errors import ConfigError
from datafactory.pipeline.builder import Builder
from datafactory.pipeline.checks import NO_FAILURES, SPLITS_DISJOINT
from datafactory.pipeline.draft import Draft, Foreign
from datafactory.pipeline.duplicates import settle_duplicates
from datafactory.pipeline.filtering import Measured
from datafactory.pipeline.gathering.folder_labels import label_by_folders
from datafactory.pipeline.gathering.gather import gather, list_inputs
from datafactory.pipeline.gathering.identical import skip_copies
from datafactory.pipeline.source import Source
from datafactory.sources.copies import Need
from datafactory.sources.listed import Listing
from datafactory.sources.suffixes import VIDEO_SUFFIXES
from datafactory.store.receipt import Check, Failed, Receipt
from datafactory.store.tables import is_table, open_table
from datafactory.video.audit import audit_dataset, audit_tables
from datafactory.video.episodes import Episode, Surveyed, decode_videos, survey_videos
from datafactory.video.fragments import CROWDED_SOURCES, cover
from datafactory.video.measured import fingerprints, measured
from datafactory.video.preview import Episodes
from datafactory.video.table import EPISODES, SCHEMA, episodes_table, write_table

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
        need = Need(self.config.short_edge, *download_needs(self.build.project.datasets, self.build.name))
        sources = gather(self.build, self.config, listing, need, meanwhile=self._decode_early)
        if self.config.labels == "folders":
            label_by_folders(sources)
        skip_copies(sources)
        return sources

    @cached_property
    def videos(self) -> list[Surveyed]:
        return survey_videos(self.build, self.config, self.sources)

    @cached_property
    def episodes(self) -> list[Episode]:
        """Every decoded episode, in order, damaged ones too."""
        self._number_classes(remember=False)
        frames = {id(video.source): video.frames for video in self.videos}
        self.ledger.split_sources(
            self.sources, [frames.get(id(each), 0) for each in self.sources], remember=False
        )
        return decode_videos(self.build, self.config, self.videos, packed=self._crowded)

    def transform(self) -> None:
        _ = self.episodes

    def draft(self) -> Draft:
        failures = self.damage()
        measures = self.measured()
        dropped = measures.apply(self.config.filter)
        passed = [episode for position, episode in enumerate(self._undamaged) if position not in dropped]
        frames: Counter[int] = Counter()
        for episode in passed:
            frames[id(episode.video.source)] += episode.rows.frames
        settle_duplicates(
            self.build,
            self.config.duplicates,
            self.sources,
            self.ledger,
            lambda: fingerprints(self._undamaged),
            size_of=lambda source: frames[id(source)],
        )
        whole = [episode for episode in passed if episode.video.source.usable]
        names = self.ledger.split_sources(self.sources, [frames[id(source)] for source in self.sources])
        splits = {
            name: [episode for episode in whole if episode.video.source.split == name] for name in names
        }
        labels = self._number_classes()

        def write(folder: Path) -> None:
            table = episodes_table(splits, labels)
            pq.write_table(table, folder / EPISODES)
            measures.write_dropped(folder, dropped)
            for name, members in splits.items():
                if members:
                    rows = table.filter(pc.equal(table["split"], name))
                    write_table(
                        self.build, folder / f"{name}.lance", cover(self.build, members, self._crowded), rows
                    )

        return Draft(
            write=write,
            content=[(episode.key, episode.number) for episode in whole],
            counts=_counts(whole),
            splits={name: _counts(members) for name, members in splits.items()},
            failures=failures,
            source_columns=self._source_columns(whole),
        )

    def measured(self) -> Measured:
        return measured(self._undamaged)

    def damage(self) -> list[Failed]:
        """The damaged episodes. Their sources get a reason, and fail if nothing else is left of them."""
        damaged = [episode for episode in self.episodes if episode.rows.damage]
        counts = Counter(id(episode.video) for episode in damaged)
        totals = Counter(id(episode.video) for episode in self.episodes)
        for episode in reversed(damaged):
            count, total, source = counts[id(episode.video)], totals[id(episode.video)], episode.video.source
            source.reason = f"{count} of {total} episodes failed, the first being the {_where(episode)}"
            if count == total:
                source.fail(source.reason)
        return [Failed(episode.video.source.name, _where(episode)) for episode in damaged]

    @classmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return audit_dataset(folder, list(receipt.splits))

    @classmethod
    def schema(cls, folder: Path, receipt: Receipt) -> dict[str, str]:
        return {field.name: str(field.type) for field in SCHEMA}

    @classmethod
    def contents(cls, folder: Path, receipt: Receipt) -> Episodes:
        return Episodes(folder, receipt)

    @classmethod
    def usage(cls, folder: Path, receipt: Receipt) -> str:
        table = folder / f"{next(iter(receipt.splits))}.lance"
        frames = max(min(16, receipt.settings["min_episode_frames"] // 2), 1)
        padding = "" if receipt.settings["min_episode_frames"] > 1 else ", pad_short=True"
        return (
            "from datafactory.loaders import ClipDataset\n"
            f"clips = ClipDataset({str(table)!r}, num_frames={frames}{padding})\n"
            'clips[0]["frame"]  # uint8 tensor (T, 3, H, W)'
        )

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        if not is_table(path):
            return None
        table = open_table(path)
        facts = {
            "rows": table.count_rows(),
            "fragments": len(table.get_fragments()),
            "version": table.version,
        }
        if "episode_idx" in table.schema.names:
            facts["episodes"] = len(table.to_table(columns=["episode_idx"])["episode_idx"].unique())
        return Foreign(
            facts, {field.name: str(field.type) for field in table.schema}, lambda: audit_tables([path])
        )

    @cached_property
    def _undamaged(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.rows.damage]

    @property
    def _crowded(self) -> bool:
        return len(self.videos) >= CROWDED_SOURCES

    def _decode_early(self, ready: list[Source]) -> None:
        """Fill the cache while other videos download. The verdicts on these sources come later."""
        copies = [copy(source) for source in ready]
        decode_videos(self.build, self.config, survey_videos(self.build, self.config, copies), packed=False)

    def _number_classes(self, remember: bool = True) -> dict[str, int]:
        ledger = self.ledger if remember else copy(self.ledger)
        labels = ledger.number(source.label for source in self.sources if source.sha256)
        if len(labels) > _MAX_CLASSES:
            raise ConfigError(
                f"{self.build.name}: the class '{ledger.classes[-1]}' would be number {len(labels) - 1:,}, "
                f"but the label column is int16, which ends at {_MAX_CLASSES - 1:,}."
            )
        return labels

    def _source_columns(self, stored: list[Episode]) -> dict[str, pa.Array]:
        surveys = {id(video.source): video.survey for video in self.videos}
        found = [surveys.get(id(source)) for source in self.sources]
        episodes = Counter(id(episode.video.source) for episode in stored)
        measured = {
            "rate": pa.float64(),
            "stride": pa.int32(),
            "stored_rate": pa.float64(),
            "codec": pa.string(),
        }
        return {
            **{
                name: pa.array([getattr(each, name, None) for each in found], kind)
                for name, kind in measured.items()
            },
            "episodes": pa.array([episodes[id(source)] for source in self.sources], pa.int32()),
            "start_seconds": pa.array([source.start for source in self.sources], pa.float64()),
            "end_seconds": pa.array([source.end for source in self.sources], pa.float64()),
        }


def _counts(episodes: Sequence[Episode]) -> dict[str, int]:
    return {
        "sources": len({id(episode.video) for episode in episodes}),
        "episodes": len(episodes),
        "frames": sum(episode.rows.frames for episode in episodes),
    }


def _where(episode: Episode) -> str:
    start, end = episode.span_seconds
    return f"episode at {start:.1f}-{end:.1f} s: {episode.rows.damage}"
