"""Sharded Zarr groups of images and labels."""
