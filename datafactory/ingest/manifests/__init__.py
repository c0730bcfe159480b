"""Manifests: tables with a file or URL in each row, and what is known of it."""
