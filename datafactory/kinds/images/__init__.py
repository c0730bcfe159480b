"""`kind: images`: class folders or VOC boxes to Zarr splits and TFRecords."""
