"""TFRecord files of raw images."""
