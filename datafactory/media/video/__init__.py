"""From a video file to the frames that a player shows: index, select, decode, convert."""

VERSION = 2
"""Enters the cache key. Raise it when the index's format, or any stored byte, can change."""
