"""`kind: images`: class folders or boxes to Zarr splits and TFRecords."""
