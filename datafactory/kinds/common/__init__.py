"""The steps that kinds have in common: gathering sources, dealing splits and publishing."""
