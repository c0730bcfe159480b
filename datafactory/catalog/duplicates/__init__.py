"""Finding near-duplicates among sources."""
