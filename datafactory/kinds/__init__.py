"""The kinds of dataset. Each has a config model and the steps that build it."""
