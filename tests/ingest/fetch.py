import time
from pathlib import Path

from datafactory.ingest.download.downloads import download


def fetch(urls, folder, short_edge=None, **options):
    """Every download, in the order listed."""
    items = [
        item for batch in download(urls, Path(folder), short_edge=short_edge, **options) for item in batch
    ]
    return sorted(items, key=lambda item: (urls.index(item.listed_url), item.position))


def content(item):
    assert item.error is None, item.error
    return Path(item.path).read_bytes()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
