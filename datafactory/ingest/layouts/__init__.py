"""Recognising datasets as they are published, and writing the config that reads them."""
