"""Downloading URLs and playlists."""
