"""`kind: video`: videos to a Lance frame table for each split."""
