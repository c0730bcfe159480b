"""The step that decodes images into samples, through the cache."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from datafactory.catalog import columns
from datafactory.catalog.columns import Rows
from datafactory.catalog.identical import skip_identical
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import conform, is_stored, names, skip
from datafactory.engine.build import Build, Results
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, Work
from datafactory.engine.steps import COMPUTED, REUSED, Output
from datafactory.ingest.hashing import fail_rows, source_files
from datafactory.kinds.common.gathering import work_shown
from datafactory.kinds.images import rendering
from datafactory.kinds.images.boxes.files import describes_many
from datafactory.kinds.images.boxes.geometry import Drawn
from datafactory.kinds.images.boxes.pairing import Paired, left_out_row, pair_annotations
from datafactory.kinds.images.packs import SAMPLE, Packed, repack
from datafactory.kinds.images.rendering import Recipe, pack_images
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.blobs import Blob, blob_bytes
from datafactory.storage.cache import KEY_BYTES, Key, cache_key

REGION = ["xmin", "ymin", "xmax", "ymax"]
_PIXELS_PER_FILE_BYTE = 5  # Usual for JPEG photos.
_IMAGE = np.dtype(
    [("position", "i4"), ("pack", "i4"), ("offset", "i8"), ("bytes", "i8"), ("samples", "i4"), ("hash", "V8")]
)


def decode_samples(build: Build, gathered: Record) -> Output:
    """The record has these tables besides `sources`, and the fact `packs`, to which `pack` refers by position:

    - `images`, for each decoded file: `source_row`, its cache `key`, its `perceptual_hash`, and its `pack`,
      `offset` and `bytes`;
    - `items`, for each sample: `source_row`, `image_row`, the number of its `object` from 1, its region, its signals
      and its `offset` from its image's. With `boxes`, also its `class_name`, its `annotation_row` in `sources`, and
      its attributes as `input_*`.
    """
    config, sources, files = build.config, gathered["sources"], gathered["files"]
    paired, is_image = None, np.ones(len(sources), bool)
    if config.boxes:
        paired = pair_annotations(build, sources, files)
        sources, is_image = paired.sources, paired.is_image
    sources = skip_identical(sources, config.splits, keep_one=False, among=is_image)
    rows = np.flatnonzero(is_stored(sources) & is_image)
    recipe = Recipe.of(config)
    stage = Stage("Decoding", partial(pack_images, recipe), Packed, "images", (0.25, 1))
    work = _work(recipe, sources, files, rows, paired)
    results = build.compute(stage, work)
    done = np.zeros(len(sources), np.uint8)
    done[rows] = np.where(results.computed, COMPUTED, REUSED)

    packs, images, samples, failed = _unpack(results)
    if not build.planned:
        _drop_unused(build, work.keys, results, packs, images)
    keys = pa.array(work.keys, pa.binary(KEY_BYTES)).take(images["position"].copy())
    del work, results
    decoded = rows[images["position"]].astype(np.int32)
    sources = fail_rows(sources, rows[list(failed)], failed.values(), Reason.UNDECODABLE)
    sources = skip(
        sources, decoded[images["samples"] == 0], Reason.EMPTY_BOX, "none of its boxes has an area"
    )
    items = _items(decoded, images["samples"], samples)
    if paired:
        items, sources = _with_boxes(items, sources, decoded, paired)
    places = {name: images[name].copy() for name in ("pack", "offset", "bytes")}
    hashes = np.ascontiguousarray(images["hash"]).view(np.uint64)
    return Output(
        tables={
            "sources": sources,
            "images": pa.table({"source_row": decoded, "key": keys, "perceptual_hash": hashes, **places}),
            "items": items,
        },
        facts={"noun": "boxes" if config.boxes else "images", "packs": packs},
        blobs=set(packs),
        notes=paired.notes if paired else (),
        shown={"dagster/row_count": len(items)} | work_shown(sources, done),
        work=done,
        has_failures=bool(columns.equals(sources["status"], "failed").any()),
    )


def _work(recipe: Recipe, sources: pa.Table, files: pa.Table, rows: Rows, paired: Paired | None) -> Work:
    settings, sha256 = cache_key("images", rendering.VERSION, recipe), columns.whole(sources["sha256"])
    file_bytes = files["bytes"].to_numpy()[rows]
    boxes, areas = np.ones(len(rows)), file_bytes * _PIXELS_PER_FILE_BYTE
    if paired:
        described = paired.described_by[rows]
        boxes, areas = (
            np.diff(paired.annotations.starts)[described],
            paired.annotations.areas(described, areas),
        )
    size_bytes = 3 * (
        boxes * sum(size.height * size.width for size in recipe.sizes if size)
        + areas * (None in recipe.sizes)
    )

    def drawn(some: Rows) -> list[Drawn | None]:
        return (
            list(map(paired.annotations.drawn, paired.described_by[some])) if paired else [None] * len(some)
        )

    def keys() -> Iterator[Key]:
        for some in np.split(rows, range(columns.BATCH_ROWS, len(rows), columns.BATCH_ROWS)):
            for content, each in zip(
                sha256.take(some).to_numpy(zero_copy_only=False), drawn(some), strict=True
            ):
                yield cache_key(settings, content, each and (each if each.is_relative else each[:2]))

    def inputs(positions: Rows) -> list[tuple[tuple[str, Drawn | None], SourceFile | None]]:
        some = rows[positions]
        return [
            ((file.path, each), file)
            for file, each in zip(source_files(files, some, sha256), drawn(some), strict=True)
        ]

    return Work(list(keys()), inputs, 1e-4 + file_bytes * 8e-9 + size_bytes * 2e-9, disk_bytes=3 * size_bytes)


def _unpack(results: Results) -> tuple[list[Blob], np.ndarray, np.ndarray, dict[int, Failure]]:
    """The packs, an `_IMAGE` for each record, their samples, and the failures by position."""
    packs: dict[Blob, int] = {}
    failed: dict[int, Failure] = {}
    samples = bytearray()

    def images() -> Iterator[tuple[object, ...]]:
        for position, each in enumerate(results):
            if isinstance(each, Failure):
                failed[position] = each
                continue
            samples.extend(each.samples)
            pack, count = packs.setdefault(each.pack, len(packs)), len(each.samples) // SAMPLE.itemsize
            yield position, pack, each.offset, each.size_bytes, count, each.perceptual_hash

    found = np.fromiter(images(), _IMAGE)
    return list(packs), found, np.frombuffer(samples, SAMPLE), failed


def _drop_unused(
    build: Build, keys: Sequence[Key], results: Results, packs: list[Blob], images: np.ndarray
) -> None:
    """Move images out of packs that also hold others, and update `packs` and `images`.

    `gc` can then remove those packs, and with them the pixels of images that were excluded or deleted.
    """
    order = np.argsort(images["pack"], kind="stable")
    for number, members in enumerate(np.split(order, np.cumsum(np.bincount(images["pack"])))[: len(packs)]):
        _, spans = np.unique(images["offset"][members], return_index=True)
        if images["bytes"][members[spans]].sum() != blob_bytes(packs[number]):
            positions = images["position"][members].tolist()
            records = [results[position] for position in positions]
            repack(build.blobs, records)
            build.revise(zip(map(keys.__getitem__, positions), records, strict=True))
            packs[number], images["offset"][members] = records[0].pack, [record.offset for record in records]


def _items(decoded: Rows, counts: np.ndarray, samples: np.ndarray) -> pa.Table:
    image_rows = np.repeat(np.arange(len(decoded), dtype=np.int32), counts)
    fields = {
        "object": samples["object"].astype(np.int64),
        **dict(zip(REGION, samples["region"].T, strict=True)),
        **dict(zip(PICTURE_SIGNALS, samples["signals"].T, strict=True)),
        "offset": samples["offset"],
    }
    contiguous = {name: np.ascontiguousarray(values) for name, values in fields.items()}
    return pa.table({"source_row": decoded[image_rows], "image_row": image_rows, **contiguous})


def _with_boxes(
    items: pa.Table, sources: pa.Table, decoded: Rows, paired: Paired
) -> tuple[pa.Table, pa.Table]:
    """The items with their classes and attributes, and the sources with a row for each box that is left out."""
    annotations = paired.annotations
    described = paired.described_by[items["source_row"].to_numpy()]
    stored = annotations.starts[described] + items["object"].to_numpy() - 1
    own = annotations.boxes.select(["class_name", *annotations.attributes]).take(stored)
    items = columns.with_columns(
        items,
        annotation_row=annotations.images["annotation_row"].take(described),
        **dict(zip(own.column_names, own.columns, strict=True)),
    )
    described = paired.described_by[decoded]
    counts = np.diff(annotations.starts)[described]
    has_empty = np.bincount(items["image_row"].to_numpy(), minlength=len(decoded)) < counts
    is_item = np.zeros(len(annotations.boxes), bool)
    is_item[stored] = True
    left_out = list(paired.left_out)
    for image, at in zip(names(sources, decoded[has_empty]), described[has_empty].tolist(), strict=True):
        file, first = (
            sources["source"][annotations.images["annotation_row"][at].as_py()].as_py(),
            annotations.starts[at],
        )
        place = f"{file}, image {annotations.images['name'][at]}" if describes_many(file) else file
        for number, corners in enumerate(annotations.drawn(at).corners):
            if not is_item[first + number]:
                name = annotations.boxes["class_name"][first + number]
                reason = f"the '{name}' box {tuple(round(each, 4) for each in corners)} has zero area inside {image}"
                left_out.append(
                    left_out_row(f"{place}, object {number + 1}", "skipped", Reason.EMPTY_BOX, reason)
                )
    return items, pa.concat_tables([sources, conform(pa.Table.from_pylist(left_out), sources.schema)])
