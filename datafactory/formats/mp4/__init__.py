"""Lance tables with an MP4 file for each episode."""
