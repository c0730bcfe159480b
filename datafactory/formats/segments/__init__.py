"""Lance tables with a row for each aligned segment."""
