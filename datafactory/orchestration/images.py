"""The assets of `kind: images`: raw_images > zarr_splits, tfrecords > card."""

import dagster as dg

from datafactory.orchestration import metadata
from datafactory.orchestration.assets import DatasetAssets, Output
from datafactory.orchestration.metadata import Metadata
from datafactory.report.contents import Contents
from datafactory.report.sheets import jpeg_bytes


def assets(dataset: DatasetAssets) -> list[dg.AssetsDefinition]:
    formats = {
        "zarr": Output("zarr_splits", "A sharded Zarr group for each size and split.", {"zarr"}),
        "tfrecord": Output("tfrecords", "A TFRecord file for each size and split.", {"tensorflow"}),
    }
    outputs = [formats[name] for name in dataset.config.formats]
    return [
        dataset.step("raw_images", metadata.gathered, "The listed images: found and hashed.", {"file"}),
        dataset.publish(outputs, _samples, deps=["raw_images"]),
        dataset.card(deps=[output.name for output in outputs]),
    ]


def _samples(contents: Contents) -> Metadata:
    return {
        "dagster/row_count": contents.receipt.counts["samples"],
        "preview": metadata.picture(jpeg_bytes(contents.cover())),
    }
