"""The first step of a build: from the entries in a config to local files with known content."""
