"""`kind: sequences`: timed features to aligned segments, in a table for each fold."""

from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

from datafactory.config import Project
from datafactory.config.sequences import REDUCERS, SequencesConfig
from datafactory.engine.builder import Builder
from datafactory.engine.draft import Draft
from datafactory.engine.functions import UserFunction
from datafactory.engine.gathering.gather import gather
from datafactory.engine.source import Source
from datafactory.errors import BadInput
from datafactory.formats.checks import NO_FAILURES, Foreign
from datafactory.ingest.listed import Listing
from datafactory.kinds.sequences import audit, describe
from datafactory.kinds.sequences.entries import decode
from datafactory.kinds.sequences.extracted import FromVideos
from datafactory.kinds.sequences.extraction.footage import Footage
from datafactory.kinds.sequences.files import FOLDS, Files, find_files
from datafactory.kinds.sequences.folds import read_folds
from datafactory.kinds.sequences.output import Output
from datafactory.kinds.sequences.plan import Plan, make_plan, no_shared_video
from datafactory.kinds.sequences.preview import AlignedSegments
from datafactory.kinds.sequences.segments import LABELS, Dropped
from datafactory.kinds.sequences.stages import Input, Tracks, align_videos, index_inputs
from datafactory.storage.blobs import blob_bytes
from datafactory.storage.receipt import Check, Receipt

_WRITTEN_BYTES_PER_SECOND = 2e8


class SequencesBuilder(Builder[SequencesConfig]):
    VERSION = 1
    LIBRARIES = (
        "av",
        "deflate",
        "h5py",
        "kaldi-native-fbank",
        "pillow",
        "praat-parselmouth",
        "pylance",
        "transformers",
    )
    CHECKS: ClassVar[dict[str, str]] = {
        "no_failures": NO_FAILURES,
        "rows_in_step": "There are segments, and in each, every modality has one row for each pivot row.",
        "splits_disjoint": "No video is in two splits, here or with the video dataset that it comes from.",
    }

    @classmethod
    def listing(cls, project: Project, name: str) -> Listing:
        files, config = find_files(project, name).listing, cast(SequencesConfig, project.datasets[name])
        return Listing.of(files.rows + Footage.listing(project, config)) if config.upstream else files

    def gather(self) -> list[Source]:
        sources = gather(self.build, self.config, self._files.listing)
        for role, places in self._files.places.items():
            expected = self._files.settings[role].sha256
            for source in (sources[place] for place in places):
                if expected and source.usable and source.sha256 != expected:
                    source.fail(
                        f"its sha256 is {source.sha256}, not {expected}. Replace or delete {source.path}"
                    )
        return sources + (self.from_videos.footage.sources if self.from_videos else [])

    @cached_property
    def from_videos(self) -> FromVideos | None:
        return FromVideos(self.build, self.config) if self.config.upstream else None

    @cached_property
    def plan(self) -> Plan:
        config, base = self.config, self.build.project.base
        collapse = {
            name: [
                each if each in REDUCERS else UserFunction.find(each, base, "collapse")
                for each in config.reducers(name)
            ]
            for name in config.modalities
        }
        labelled = config.labels is not None
        return make_plan(
            collapse, config.pivot, labelled, collapse, config.non_finite, config.tolerance_seconds
        )

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Each modality, and the labels."""
        extracted = self.config.extracted
        sources = {name: self._sources_of(name) for name in self.plan.rules if name not in extracted}
        inputs = index_inputs(self.build, sources, self._files.settings)
        if self.from_videos:
            inputs |= self.from_videos.inputs(
                lambda video: (
                    not self._exclusion(video) and all(video in each.videos for each in inputs.values())
                ),
                {name: self._sources_of(name)[0] for name in extracted if name in self._files.places},
            )
        return {name: inputs[name] for name in self.plan.rules}

    @cached_property
    def folds(self) -> dict[str, str] | None:
        if self.config.folds is None:
            return None
        (source,) = self._sources_of(FOLDS)
        try:
            return read_folds(source.path) if source.usable else {}
        except BadInput as error:
            source.fail(source.without_path(str(error)))
            return {}

    @cached_property
    def tracks(self) -> Tracks:
        """The first stage of alignment, for every video that is wanted and that each sequence has."""
        ids: dict[str, dict[str, Any]] = {name: each.videos for name, each in self.inputs.items()}
        shared, dropped = self.plan.shared_videos(ids)
        wanted = []
        for video in shared:
            if pattern := self._exclusion(video):
                dropped.append(Dropped(video, None, None, f"the video is excluded by {pattern}"))
            elif self.from_videos and (reason := self.from_videos.left_out(video)):
                dropped.append(Dropped(video, None, None, reason))
            elif self.folds is not None and video not in self.folds:
                dropped.append(Dropped(video, None, None, "the video is in no fold"))
            else:
                wanted.append(video)
        absent = sorted(set(self.folds or ()).difference(*ids.values()))
        dropped += [
            Dropped(video, None, None, "the video is in a fold, but in no sequence") for video in absent
        ]
        if (
            not (shared if self.from_videos else wanted)
            and all(source.status != "failed" for source in self.sources)
            and not self.build.planned
        ):
            named = ids if self.folds is None else {**ids, "the folds file": self.folds}
            self.build.tell(f"{self.build.name}: {no_shared_video(named)}")
        return align_videos(self.build, self.plan, self.inputs, wanted, dropped)

    def transform(self) -> None:
        cached = {blob for own in self.tracks.videos.values() for each in own.values() for blob in each.blobs}
        planned = self.build.planned
        if planned and (
            any(each.work == "computed" for each in self.sources) or not self.publisher.current()
        ):
            planned.add_copies(
                sum(map(blob_bytes, cached)), len(self.config.formats), _WRITTEN_BYTES_PER_SECOND
            )

    def draft(self) -> Draft:
        tracks, from_videos = self.tracks, self.from_videos
        words = self._label_words()
        self.ledger.number(word for counts in words.values() for word in counts)
        if from_videos:
            fold_of, names = from_videos.folds(tracks)
        elif self.folds is None:
            unit = LABELS if self.config.labels else self.plan.reference
            weights = {video: max(own[unit].facts.rows, 1) for video, own in tracks.videos.items()}
            strata = {video: counts.most_common(1)[0][0] for video, counts in words.items() if counts}
            fold_of, names = self.ledger.split_ids(weights, strata), list(self.config.splits)
        else:
            fold_of, names = self.folds, list(dict.fromkeys(self.folds.values()))
        folds = {name: [video for video in tracks.videos if fold_of[video] == name] for name in names}
        output = Output(
            self.build, self.plan, self.inputs, tracks, folds, self.ledger.classes, self.config.formats
        )
        roles = [
            [role for role, at in self._files.places.items() if n in at] for n in range(len(self.sources))
        ]
        draft = Draft(
            write=output.write,
            content=(repr(self.plan), folds),
            counts=output.counts,
            splits=output.splits,
            failures=tracks.failures,
            source_columns={"used_as": [", ".join(role.strip("()") for role in own) for own in roles]},
        )
        return from_videos.extend(draft, self.sources) if from_videos else draft

    @classmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return audit.audit_dataset(folder, receipt)

    @classmethod
    def contents(cls, folder: Path, receipt: Receipt) -> AlignedSegments:
        return AlignedSegments(folder, receipt)

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        return describe.foreign(path)

    @cached_property
    def _files(self) -> Files:
        return find_files(self.build.project, self.build.name)

    def _exclusion(self, video: str) -> str | None:
        return next((pattern for pattern in self.config.exclude if fnmatchcase(video, pattern)), None)

    def _sources_of(self, role: str) -> list[Source]:
        return [self.sources[place] for place in self._files.places[role]]

    def _label_words(self) -> dict[str, Counter[str]]:
        """How often each video has each class, when the labels are text."""
        labels = {
            video: own[LABELS].load(self.build.blobs)
            for video, own in self.tracks.videos.items()
            if LABELS in own and own[LABELS].facts.text
        }
        return {video: Counter(decode(track.features[track.mask])) for video, track in labels.items()}
