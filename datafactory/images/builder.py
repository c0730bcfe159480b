"""`kind: images`: class folders or VOC boxes to Zarr splits and TFRecords, at every size in one pass."""

import shutil
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import ClassVar, cast

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.images import rendering
from datafactory.images.annotations import pair
from datafactory.images.audit import audit_dataset
from datafactory.images.foreign import describe
from datafactory.images.labels import label_images
from datafactory.images.measured import fingerprints, measured
from datafactory.images.photos import Photo, decode_photos, read_annotations, release_unused_pixels
from datafactory.images.preview import Samples
from datafactory.images.rendering import Recipe
from datafactory.images.samples import Sample, Store, class_balance, published_stores, stores, write_samples
from datafactory.images.writing import stored_bytes, write_stores
from datafactory.pipeline.builder import Builder
from datafactory.pipeline.checks import NO_FAILURES, SPLITS_DISJOINT
from datafactory.pipeline.draft import Details, Draft, Foreign
from datafactory.pipeline.duplicates import settle_duplicates
from datafactory.pipeline.filtering import Measured
from datafactory.pipeline.gathering.gather import gather, list_inputs
from datafactory.pipeline.gathering.identical import skip_leaks
from datafactory.pipeline.lock_file import public_settings
from datafactory.pipeline.source import Source
from datafactory.sources.listed import Listing
from datafactory.sources.suffixes import IMAGE_SUFFIXES
from datafactory.store.cache import cache_key
from datafactory.store.receipt import Check, Receipt
from datafactory.wording import some

_XML = frozenset({".xml"})
_WRITTEN_BYTES_A_SECOND = 5e8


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
        files = [file for file in boxes.sources if _is_xml(file.name)]
        return Listing(
            images.sources + files, images.skipped + [each for each in boxes.skipped if _is_xml(each[0])]
        )

    def gather(self) -> list[Source]:
        sources = gather(self.build, self.config, self.listing(self.build.project, self.build.name))
        label_images(self._images(sources), self.build.project, self.config)
        return sources

    @cached_property
    def photos(self) -> list[Photo]:
        """Every image that decodes, in order."""
        images, pairs = self._images(self.sources), {}
        if self.config.boxes:
            files = [source for source in self.sources if _is_xml(source.name)]
            pairs = pair(images, read_annotations(self.build, files))
        skip_leaks(images)
        return decode_photos(self.build, Recipe.of(self.config), images, pairs)

    def transform(self) -> None:
        cached_bytes = sum(photo.packed.size_bytes for photo in self.photos)
        if planned := self.build.planned:  # Any change writes every sample again, in each format.
            current = self.publisher.current()
            published = current and (current.settings, current.counts["sources"])
            if planned.disk_bytes or published != (public_settings(self.config), len(self.photos)):
                written_bytes = (cached_bytes + planned.disk_bytes) * len(self.config.formats)
                planned.disk_bytes += written_bytes
                planned.seconds += written_bytes / _WRITTEN_BYTES_A_SECOND

    def draft(self) -> Draft:
        self._report_doubts()
        numbers = self.ledger.number(
            {source.label for source in self.sources if source.sha256}
            | {name for photo in self.photos for name in photo.class_names()}
        )
        measures = self.measured()
        dropped = self._curate(measures)
        names = self._assign_splits()
        counts = dict.fromkeys(names, 0)
        for photo in self.photos:
            counts[photo.source.split or ""] += len(photo.class_names())
        files = Counter(photo.source.split for photo in self.photos)

        def write(folder: Path) -> None:
            measures.write_dropped(folder, dropped)
            self._write(folder, names, numbers)

        return Draft(
            write=write,
            content=rendering.VERSION,
            counts={
                "sources": files.total() - files[None],
                "samples": sum(counts.values()),
                "classes": len(numbers),
            },
            splits={name: {"sources": files[name], "samples": counts[name]} for name in names},
        )

    def measured(self) -> Measured:
        return measured(self.photos)

    @classmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return audit_dataset(folder, receipt)

    @classmethod
    def schema(cls, folder: Path, receipt: Receipt) -> dict[str, str]:
        schema = {}
        for store in _stores(folder, receipt):
            height, width = store.size or ("H", "W")
            schema[store.name("<split>")] = (
                f"images uint8 (N, 3, {height}, {width}), labels int32 (N,)"
                if store.format == "zarr"
                else f"height, width, depth, label int64, image_raw bytes ({height}, {width}, 3)"
            )
        return schema

    @classmethod
    def contents(cls, folder: Path, receipt: Receipt) -> Samples:
        return Samples(folder, receipt, _stores(folder, receipt))

    @classmethod
    def usage(cls, folder: Path, receipt: Receipt) -> str:
        store = max(_stores(folder, receipt), key=lambda store: store.format == "zarr")
        path = str(
            folder / store.name(max(receipt.splits, key=lambda split: receipt.splits[split]["samples"]))
        )
        if store.format == "zarr":
            return (
                "from datafactory.loaders import ImageDataset\n"
                f"images = ImageDataset({path!r})\n"
                "image, label = images[0]  # uint8 tensor (3, H, W), int"
            )
        return (
            "from datafactory.images import read_examples  # or tf.data.TFRecordDataset\n"
            f"example = next(read_examples({path!r}))\n"
            'example["label"], example["image_raw"]  # a list of values for each feature'
        )

    @classmethod
    def details(cls, folder: Path, receipt: Receipt) -> Details:
        balance = class_balance(folder, list(receipt.splits))
        total = receipt.counts["samples"]
        rows = [[name or "(none)", *counts, f"{sum(counts) / total:.1%}"] for name, counts in balance.items()]
        return {"Class balance": (["class name", *receipt.splits, "share of all"], rows)}

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        return describe(path)

    def _images(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if not (self.config.boxes and _is_xml(source.name))]

    def _report_doubts(self) -> None:
        for photo in self.photos:
            self.sources.extend(photo.empty_boxes())
            if not any(photo.packed.regions):
                photo.source.skip("none of its boxes has an area")
        self.photos[:] = [photo for photo in self.photos if photo.source.usable]
        if doubts := [
            f"{photo.source.name}: {photo.packed.warning}" for photo in self.photos if photo.packed.warning
        ]:
            self.build.tell(f"{self.build.name}: stored, but worth a look: {some(doubts, separator='; ')}")

    def _curate(self, measures: Measured) -> dict[int, str]:
        """Apply the filter and settle near-duplicates. Returns what the filter dropped."""
        dropped = measures.apply(self.config.filter)
        photos = {id(photo.source): photo for photo in self.photos} if dropped else {}
        for position in dropped:
            photos[id(measures.sources[position])].dropped += (measures.places["object"][position],)
        settle_duplicates(
            self.build,
            self.config.duplicates,
            self.sources,
            self.ledger,
            lambda: fingerprints(self.photos, self.build.blobs),
            size_of=lambda source: source.size,
        )
        self._left_out = [photo for photo in self.photos if not photo.source.usable]
        self.photos[:] = [photo for photo in self.photos if photo.source.usable]
        return dropped

    def _assign_splits(self) -> list[str]:
        """A photo with boxes weighs as many samples as it gives, and is dealt with its rarest class."""
        if not self.config.boxes:
            return self.ledger.split_sources(self.sources, [1] * len(self.sources))
        classes = {id(photo.source): photo.class_names() for photo in self.photos}
        totals = Counter(name for names in classes.values() for name in names)
        images = [source for source in self.sources if id(source) in classes]
        rarest = [min(classes[id(image)], key=lambda name: (totals[name], name)) for image in images]
        return self.ledger.split_sources(images, [len(classes[id(image)]) for image in images], rarest)

    def _write(self, folder: Path, names: list[str], numbers: dict[str, int]) -> None:
        release_unused_pixels(self.build, self.photos + self._left_out)
        sizes = Recipe.of(self.config).sizes
        samples = [sample for photo in self.photos for sample in photo.samples(sizes)]
        if self.config.shuffle:
            samples.sort(key=lambda each: cache_key(self.config.seed, each.source.sha256, each.object_number))
        splits = {name: [sample for sample in samples if sample.source.split == name] for name in names}
        write_samples(folder, splits, numbers)
        if not samples:
            return
        for name in (name for name in names if not splits[name]):
            self.build.tell(f"{self.build.name}: '{name}' is empty. Add images, or change `splits`.")
        chosen = self._choose_stores(samples)
        self._require_room(folder, samples, chosen)
        write_stores(self.build, folder, chosen, sizes, splits, numbers)

    def _choose_stores(self, samples: list[Sample]) -> list[Store]:
        first = samples[0]
        other = next((sample for sample in samples if sample.region.size != first.region.size), None)
        chosen = stores(self.config, one_shape=other is None)
        if other and chosen != stores(self.config, one_shape=True):
            shapes = [
                f"{each.source.name} gives {'x'.join(map(str, each.region.size))}" for each in (first, other)
            ]
            problem = f"{self.build.name}: a Zarr array has one shape, but {shapes[0]} and {shapes[1]}."
            if "tfrecord" not in self.config.formats:
                raise ConfigError(f"{problem} Replace `original` in `sizes`, or add tfrecord to `formats`.")
            self.build.tell(f"{problem} The originals are stored as TFRecords alone.")
        return chosen

    def _require_room(self, folder: Path, samples: list[Sample], chosen: list[Store]) -> None:
        sizes = [store.size for store in chosen]
        needed = sum(
            count * stored_bytes(region, sizes)
            for region, count in Counter(each.region for each in samples).items()
        )
        if needed > (free := shutil.disk_usage(folder).free):
            raise DataFactoryError(
                f"{self.build.name} needs {needed / 1e6:,.0f} MB more, and {self.build.layout.root} has "
                f"{free / 1e6:,.0f} MB free. Make room or run `datafactory gc`; the decoded images are kept."
            )


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _stores(folder: Path, receipt: Receipt) -> list[Store]:
    return published_stores(folder, ImagesConfig.model_validate(receipt.settings))
