"""What `datafactory init` writes for images."""

import json
from collections.abc import Sequence
from pathlib import Path

from datafactory.media.suffixes import IMAGE_SUFFIXES

SUFFIXES = IMAGE_SUFFIXES
AFTER_LAYOUT = """\
sizes: [96]               # each is a side, [height, width], or original
fit: crop                 # or pad, stretch
splits: {train: 0.9, val: 0.1}   # for the images that have no ready-made split
formats: [zarr]           # and tfrecord
# labels: none            # when the folders are not classes
"""
"""The settings that follow those of a recognised layout."""


def settings(entries: Sequence[str], base: Path) -> str:
    """The dataset's commented settings, without indentation."""
    return f"""\
sources: {json.dumps(entries, ensure_ascii=False)}   # a folder for each class, train/ and val/, or a .csv manifest
# boxes: annotations/     # VOC, COCO or YOLO: one sample for each box
{AFTER_LAYOUT}"""
