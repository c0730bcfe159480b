"""Listing sources that are in zip and tar files, which `datafactory.archives` reads."""
