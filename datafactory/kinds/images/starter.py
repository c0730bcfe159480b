"""What `datafactory init` writes for images."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from datafactory.errors import DataFactoryError
from datafactory.ingest.listing import list_sources
from datafactory.kinds.images.boxes.voc import parse
from datafactory.media.suffixes import IMAGE_SUFFIXES

SUFFIXES = IMAGE_SUFFIXES
_IMAGE_FOLDERS = ("images", "jpegimages")
_FILES_TRIED = 5


def settings(entries: Sequence[str], base: Path) -> str:
    """The dataset's commented settings, without indentation."""
    found = next(_voc_folders(entries, base), None)
    boxes = f"boxes: {json.dumps(found, ensure_ascii=False)}" if found else "# boxes: annotations/"
    return f"""\
sources: {json.dumps(entries, ensure_ascii=False)}   # a folder for each class, train/ and val/, or a .csv manifest
{boxes:<23}   # Pascal VOC XML: one sample for each box
sizes: [96]               # each is a side, [height, width], or original
fit: crop                 # or pad, stretch
splits: {{train: 0.9, val: 0.1}}
formats: [zarr]           # and tfrecord
# labels: none            # when the folders are not classes
"""


def _voc_folders(entries: Sequence[str], base: Path) -> Iterator[str]:
    """Folders of VOC files inside the listed folders, or beside one that is called `images`."""
    for entry in entries:
        folder = base / os.path.expanduser(entry)
        if not folder.is_dir():
            continue
        beside = folder.parent.glob("[Aa]nnotation*") if folder.name.lower() in _IMAGE_FOLDERS else ()
        for candidate in (folder, *beside):
            with suppress(DataFactoryError):
                files = list_sources([str(candidate)], base=base, suffixes=frozenset({".xml"})).sources
                if any(_is_voc(file.path or "") for file in files[:_FILES_TRIED]):
                    yield os.path.commonpath([os.path.dirname(file.name) or "." for file in files]) or "."


def _is_voc(path: str) -> bool:
    try:
        parse(Path(path).read_bytes())
    except (DataFactoryError, OSError):
        return False
    return True
