"""Lance tables with a JPEG for each frame."""
