"""`kind: images`: class folders or VOC boxes to Zarr splits and TFRecords, at every size in one pass."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar, cast

import numpy as np

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.engine.builder import Builder
from datafactory.engine.curating import Measured, curate
from datafactory.engine.draft import Draft
from datafactory.engine.gathering.gather import gather
from datafactory.engine.gathering.identical import skip_leaks
from datafactory.engine.lock_file import public_settings
from datafactory.engine.source import Source
from datafactory.errors import ConfigError
from datafactory.formats.checks import NO_FAILURES, SPLITS_DISJOINT, Foreign
from datafactory.formatting import some
from datafactory.ingest.folder_labels import label_images
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.listed import Listing
from datafactory.ingest.suffixes import IMAGE_SUFFIXES
from datafactory.kinds.images import rendering
from datafactory.kinds.images.annotations import pair, read_annotations
from datafactory.kinds.images.audit import audit_dataset
from datafactory.kinds.images.foreign import describe
from datafactory.kinds.images.measured import measured
from datafactory.kinds.images.photos import Photos, decode_photos
from datafactory.kinds.images.preview import Samples
from datafactory.kinds.images.rendering import Recipe
from datafactory.kinds.images.samples import choose_stores, write_samples
from datafactory.kinds.images.writing import BYTES_A_SECOND, Stores
from datafactory.storage.cache import cache_key
from datafactory.storage.receipt import Check, Receipt

_XML = frozenset({".xml"})


class ImagesBuilder(Builder[ImagesConfig]):
    VERSION = 1
    LIBRARIES = ("pillow", "pillow-heif", "simplejpeg", "zarr")
    CHECKS: ClassVar[dict[str, str]] = {
        "no_failures": NO_FAILURES,
        "counts_match": "Every size and format holds the samples and labels that `samples.parquet` lists.",
        "round_trip": "Sampled stored images and labels match their sources, decoded afresh.",
        "splits_disjoint": SPLITS_DISJOINT,
    }

    @classmethod
    def listing(cls, project: Project, name: str) -> Listing:
        config = cast(ImagesConfig, project.datasets[name])
        images = list_inputs(project, name, config.sources, IMAGE_SUFFIXES)
        if not config.boxes:
            return images
        try:
            boxes = list_inputs(project, name, [config.boxes], _XML)
        except ConfigError as error:
            raise ConfigError(str(error).replace("sources:", "boxes:", 1)) from None
        return Listing.of(images.rows + [file for file in boxes.rows if _is_xml(file.name)])

    def gather(self) -> list[Source]:
        table = self.listing(self.build.project, self.build.name).table
        return gather(self.build, self.config, Listing(label_images(table, self.build.project, self.config)))

    @cached_property
    def photos(self) -> Photos:
        images, pairs = self._images(self.sources), {}
        if self.config.boxes:
            files = [source for source in self.sources if _is_xml(source.name)]
            pairs = pair(images, read_annotations(self.build, files))
        skip_leaks(images)
        return decode_photos(self.build, Recipe.of(self.config), images, pairs)

    def transform(self) -> None:
        files = self.photos.files
        if (
            planned := self.build.planned
        ):  # Most changes shift the samples, so that every file is written again.
            current = self.publisher.current()
            published = current and (current.settings, current.counts["sources"])
            if planned.disk_bytes or published != (public_settings(self.config), len(files)):
                speed = BYTES_A_SECOND * self.build.workers.size
                planned.add_copies(int(files["bytes"].sum()), len(self.config.formats), speed)

    def measured(self) -> Measured:
        return measured(self.photos, self.build.blobs)

    def draft(self) -> Draft:
        photos, name = self.photos, self.build.name
        self.sources.extend(photos.empty_boxes())
        if doubts := [
            f"{each.name}: {each.reason}" for each in photos.sources if each.reason and each.usable
        ]:
            self.build.tell(f"{name}: stored, but worth a look: {some(doubts, separator='; ')}")
        numbers = self.ledger.number(
            {each.label for each in self.sources if each.sha256}.union(photos.class_names)
        )
        labels = np.array([-1 if each is None else numbers[each] for each in photos.class_names], np.int32)
        curated = curate(self.build, self.config, self.ledger, self.measured())
        splits = {split: self._in_order(members) for split, members in curated.splits.items()}
        chosen, remark = choose_stores(name, self.config, photos, curated.kept)
        stores = Stores(photos, chosen, Recipe.of(self.config).sizes, splits, labels)
        self.build.uses.add(item.key for item in stores.items.values())  # Also if nothing has changed.

        def write(folder: Path) -> None:
            curated.write_filtered(folder)
            write_samples(folder, photos, splits, labels)
            for split in (split for split, members in splits.items() if chosen and not len(members)):
                self.build.tell(f"{name}: '{split}' is empty. Add images, or change `splits`.")
            if remark:
                self.build.tell(remark)
            stores.write(self.build, folder, self.ledger.classes)

        return Draft(
            write=write,
            content=rendering.VERSION,
            counts=self._counts(curated.kept) | {"classes": len(numbers)},
            splits={split: self._counts(members) for split, members in curated.splits.items()},
        )

    @classmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return audit_dataset(folder, receipt)

    @classmethod
    def contents(cls, folder: Path, receipt: Receipt) -> Samples:
        return Samples(folder, receipt)

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        return describe(path)

    def _images(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if not (self.config.boxes and _is_xml(source.name))]

    def _counts(self, members: np.ndarray) -> dict[str, int]:
        return {
            "sources": int(np.count_nonzero(np.bincount(self.photos.file_of[members]))),
            "samples": len(members),
        }

    def _in_order(self, members: np.ndarray) -> np.ndarray:
        """A shuffled sample's place follows from its content and the seed."""
        if not self.config.shuffle:
            return members
        photos = self.photos
        ranks = [
            cache_key(self.config.seed, photos.sources[owner].sha256, number if photos.pairs else None)
            for owner, number in zip(
                photos.owners[members], photos.samples["object"][members].tolist(), strict=True
            )
        ]
        return members[sorted(range(len(members)), key=ranks.__getitem__)]


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")
