"""`kind: sequences`: timed features to aligned segments, in a table for each split."""
