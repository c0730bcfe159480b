"""The assets of `kind: images`: raw_images > zarr_splits, tfrecords > card."""

from pathlib import Path

import dagster as dg

from datafactory.cards.sheets import jpeg_bytes
from datafactory.images.builder import ImagesBuilder
from datafactory.orchestration import metadata
from datafactory.orchestration.assets import DatasetAssets, Output
from datafactory.orchestration.metadata import Metadata
from datafactory.store.receipt import Receipt


def assets(dataset: DatasetAssets) -> list[dg.AssetsDefinition]:
    formats = {
        "zarr": Output("zarr_splits", "A sharded Zarr group for each size and split.", {"zarr"}, _samples),
        "tfrecord": Output("tfrecords", "A TFRecord file for each size and split.", {"tensorflow"}, _samples),
    }
    outputs = [formats[name] for name in dataset.config.formats]
    return [
        dataset.step("raw_images", metadata.gathered, "The listed images: found and hashed.", {"file"}),
        dataset.publish(outputs, deps=["raw_images"]),
        dataset.card(deps=[output.name for output in outputs]),
    ]


def _samples(folder: Path, receipt: Receipt) -> Metadata:
    tables = ImagesBuilder.details(folder, receipt)
    return {
        "dagster/row_count": receipt.counts["samples"],
        "preview": metadata.picture(jpeg_bytes(ImagesBuilder.preview(folder, receipt))),
        **{title.lower(): metadata.table(*table) for title, table in tables.items()},
        **metadata.column_schema(ImagesBuilder.schema(folder, receipt)),
    }
