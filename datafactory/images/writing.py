"""Copy cached samples into a staged folder's Zarr groups and TFRecord files. Nothing is decoded."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from datafactory.images.geometry import Rect, Size
from datafactory.images.packs import read_spans
from datafactory.images.samples import Sample, Store, label_of
from datafactory.images.tfrecord import CLASSES_FILE, image_example, write_examples
from datafactory.images.zarr_store import write_split
from datafactory.pipeline.build import Build
from datafactory.pipeline.progress import Activity
from datafactory.store.blobs import Blob

_IMAGES_PER_REPORT = 512


def stored_bytes(region: Rect, sizes: Sequence[Size | None]) -> int:
    """What a sample takes at these sizes together."""
    return sum(3 * height * width for height, width in (size or region.size for size in sizes))


def write_stores(
    build: Build,
    folder: Path,
    stores: Sequence[Store],
    sizes: Sequence[Size | None],
    splits: Mapping[str, Sequence[Sample]],
    numbers: Mapping[str, int],
) -> None:
    activity = Activity(f"{build.name}: Writing", len(stores) * sum(map(len, splits.values())), "images")

    def spans(store: Store, samples: Sequence[Sample]) -> Iterator[tuple[Blob, int, int]]:
        before = sizes[: store.slot]
        for sample in samples:
            activity.done += 1
            if activity.done % _IMAGES_PER_REPORT == 0:
                build.tell(activity)
            height, width = store.size or sample.region.size
            yield sample.pack, sample.offset + stored_bytes(sample.region, before), 3 * height * width

    for store in stores:
        (folder / store.folder_name).mkdir(exist_ok=True)
        for split, samples in splits.items():
            path, images = folder / store.name(split), read_spans(build.blobs, spans(store, samples))
            labels = [label_of(sample, numbers) for sample in samples]
            if store.format == "zarr":
                size = store.size or next(each for members in splits.values() for each in members).region.size
                write_split(path, images, size, labels, list(numbers))
            else:
                shapes = (store.size or sample.region.size for sample in samples)
                write_examples(path, map(image_example, map(_interleaved, images, shapes), labels))
                path.with_name(CLASSES_FILE).write_text(json.dumps(list(numbers), indent=2) + "\n")
    activity.finished = True
    build.tell(activity)


def _interleaved(planes: bytes, size: Size) -> np.ndarray:
    """(3, H, W) bytes as an (H, W, 3) array. Pillow does it in a fraction of NumPy's time."""
    bands = np.frombuffer(planes, np.uint8).reshape(3, -1)
    return np.asarray(Image.merge("RGB", [Image.frombuffer("L", size[::-1], band) for band in bands]))
