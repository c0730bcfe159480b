"""Class folders and VOC boxes to Zarr splits and TFRecords. Imports neither torch nor Dagster."""

from datafactory.images.restoring import restore
from datafactory.images.tfrecord import read_examples

__all__ = ["read_examples", "restore"]
