"""Class folders and boxes to Zarr splits and TFRecords. Imports neither torch nor Dagster."""

from datafactory.formats.tfrecord.records import read_examples
from datafactory.formats.tfrecord.restoring import restore

__all__ = ["read_examples", "restore"]
