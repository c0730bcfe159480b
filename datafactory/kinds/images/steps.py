"""The steps of `kind: images`: raw_images > samples > splits > zarr_splits and tfrecords."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.columns import Rows
from datafactory.catalog.duplicates.neighbours import STILLS
from datafactory.catalog.locked import public_settings
from datafactory.config import Project
from datafactory.config.curation import CuratedConfig
from datafactory.config.images import ImagesConfig
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.steps import Kind, Step
from datafactory.ingest.folder_labels import label_images
from datafactory.ingest.gather import gather
from datafactory.ingest.layouts.guard import list_dataset
from datafactory.ingest.listed import Listing
from datafactory.kinds.common.duplicates import search_thumbnails
from datafactory.kinds.common.forecast import filter_forecast
from datafactory.kinds.common.gathering import gathering_step
from datafactory.kinds.common.publishing import publishing_step
from datafactory.kinds.common.splitting import curating_step
from datafactory.kinds.images import demo, rendering, starter
from datafactory.kinds.images.boxes import reading
from datafactory.kinds.images.boxes.files import refuse_box_tables, with_annotation_files
from datafactory.kinds.images.boxes.pairing import with_folder_splits
from datafactory.kinds.images.packs import read_spans
from datafactory.kinds.images.rendering import THUMBNAIL_SIDE, Recipe
from datafactory.kinds.images.samples import REGION, decode_samples
from datafactory.kinds.images.writing import BYTES_A_SECOND, write_version

_VERSION = 2
"""Raise it when the same samples give other published files."""
_ASSETS = {
    "zarr": ("zarr_splits", ("A sharded Zarr group for each size and split.", "zarr")),
    "tfrecord": ("tfrecords", ("A TFRecord file for each size and split.", "tensorflow")),
}


def steps(project: Project, name: str) -> list[Step]:
    config = cast(ImagesConfig, project.datasets[name])
    label = with_folder_splits if config.boxes else label_images
    boxes = (reading.VERSION, config.box_columns, config.first_pixel) if config.boxes else ()
    return [
        gathering_step(
            "raw_images",
            "The listed images: found, downloaded and hashed.",
            (config.model_dump(include={"sources"}), config.exclude, config.labels, config.boxes, *boxes[:1]),
            partial(listing, project, name),
            lambda build, table: gather(build, config, label(table, project, config)),
        ),
        Step(
            "samples",
            "Each image or box at every size, cached by content.",
            decode_samples,
            ("raw_images",),
            (rendering.VERSION, Recipe.of(config), config.splits, *boxes),
            uses=(*type(config).model_fields.keys() - {*CuratedConfig.model_fields, "formats"}, "splits"),
        ),
        curating_step(config, "samples", _find_links, _hashes, REGION, _count),
        publishing_step(
            config,
            dict(_ASSETS[each] for each in config.formats),
            ("samples", "splits"),
            (_VERSION, rendering.VERSION),
            write_version,
        ),
    ]


def listing(project: Project, name: str) -> Listing:
    config = cast(ImagesConfig, project.datasets[name])
    if not config.boxes:
        refuse_box_tables(project, config.sources)
    images = list_dataset(project, name)
    return with_annotation_files(project, name, images) if config.boxes else images


def _find_links(build: Build, decoded: Record) -> Rows:
    """An image's thumbnail is of all of it, whatever its samples show. It ends the image's span in its pack."""
    images, packs, size = decoded["images"], decoded.facts["packs"], THUMBNAIL_SIDE**2

    def spans() -> Iterator[tuple[str, int, int]]:
        for batch in images.select(["pack", "offset", "bytes"]).to_batches(columns.BATCH_ROWS):
            for pack, offset, span in zip(*(each.to_numpy().tolist() for each in batch.columns), strict=True):
                yield packs[pack], offset + span - size, size

    identity, ones = columns.digest(images.select(["key"])), np.ones(len(images))
    found = search_thumbnails(
        build, identity, lambda: read_spans(build.blobs, spans()), THUMBNAIL_SIDE, STILLS, ones, ones
    )
    return images["source_row"].to_numpy()[np.array(found.pairs, np.intp).reshape(-1, 2)].astype(np.intp)


def _hashes(decoded: Record) -> pa.Array:
    images = decoded["images"]
    ends = np.searchsorted(images["source_row"].to_numpy(), np.arange(len(decoded["sources"]) + 1))
    return columns.from_offsets(8 * ends, images["perceptual_hash"].to_numpy().tobytes(), pa.binary())


def _count(items: pa.Table, rows: np.ndarray) -> dict[str, int]:
    return {
        "sources": int(np.count_nonzero(np.bincount(items["source_row"].to_numpy()[rows]))),
        "samples": len(rows),
    }


def _forecast(build: Build, records: Mapping[str, Record]) -> list[tuple[str, str]]:
    """Most changes shift the samples, so that every file is written again."""
    images, current, planned = records["samples"]["images"], build.publisher.current(), build.planned
    published = current and (current.settings, current.counts["sources"])
    if planned and (planned.disk_bytes or published != (public_settings(build.config), len(images))):
        speed = BYTES_A_SECOND * build.workers.size
        planned.add_copies(pc.sum(images["bytes"]).as_py() or 0, len(build.config.formats), speed)
    return filter_forecast(build.config.filter, records["samples"])


KIND = Kind(
    steps,
    listing,
    libraries=("pillow", "pillow-heif", "simplejpeg", "zarr"),
    forecast=_forecast,
    demos=(demo,),
    starter=starter,
)
