"""Class folders for the image benchmarks, cut from the corpus's real photos and kept between runs."""

import io
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from benchmarks import harness

WORK = harness.WORK / "images"
CLASSES = 10
PHOTO_SIZES = [(1200, 900), (1600, 1200), (2048, 1536), (2592, 1944), (3264, 2448), (4000, 3000)]

# Zarr 2 cannot live beside Zarr 3, so the peers get a folder that only their own processes import from.
_PEERS = "zarr==2.18.7 numcodecs==0.15.1 asciitree fasteners deprecated wrapt lmdb webdataset braceexpand"


def peer(*arguments: object) -> list[str]:
    """The command that runs `benchmarks.images_peers`, whose packages are installed on first use."""
    packages = WORK / "peers"
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(packages)]
        subprocess.run([*install, *_PEERS.split()], check=True)
    path = os.pathsep.join([str(packages), str(Path(__file__).parents[1])])
    return [
        "env",
        f"PYTHONPATH={path}",
        sys.executable,
        "-m",
        "benchmarks.images_peers",
        *map(str, arguments),
    ]


def project(name: str, *sources: Path) -> Path:
    """An empty folder with a config that builds `sources` at 96x96."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    listed = "".join(f"      - '{source}'\n" for source in sources)
    (folder / "datafactory.yaml").write_text(
        f"datasets:\n  bench:\n    kind: images\n    sizes: [96]\n    sources:\n{listed}"
    )
    return folder


def photos(count: int) -> Path:
    """JPEGs of 1 to 12 megapixels. Each is tiled from real photos at their own scale, to keep real detail."""

    @cache
    def mosaic(number: int) -> bytes:
        rng, (width, height) = random.Random(number), PHOTO_SIZES[number % len(PHOTO_SIZES)]
        canvas = Image.new("RGB", (width, height))
        for x in range(0, width, 600):
            for y in range(0, height, 600):
                canvas.paste(_patch(rng, 600), (x, y))
        return _jpeg(canvas)

    return _folder(f"photos-{count}", count, lambda number: mosaic(number % 48))


def photos_like_imagenet(count: int) -> Path:
    """JPEGs of 500x375."""

    @cache
    def distinct(number: int) -> bytes:
        return _jpeg(_patch(random.Random(number), 500).crop((0, 0, 500, 375)))

    return _folder(f"imagenet-{count}", count, lambda number: distinct(number % 500))


def thumbnails(count: int, name: str = "distinct") -> Path:
    """96x96 JPEGs that all differ: each blends three patches of real photos, shifted and mirrored."""

    @cache
    def patch(number: int) -> np.ndarray:
        rng = random.Random(number)
        return np.asarray(_patch(rng, rng.randint(150, 580)).resize((128, 128)), np.uint16)

    def thumbnail(number: int) -> bytes:
        rng, total = random.Random(f"{name} {number}"), 0
        for _ in range(3):
            y, x = rng.randrange(32), rng.randrange(32)
            part = patch(rng.randrange(1000))[y : y + 96, x : x + 96]
            total += part[:: rng.choice([1, -1])].swapaxes(0, rng.randrange(2))
        return simplejpeg.encode_jpeg(np.ascontiguousarray(total // 3, np.uint8), 90, colorsubsampling="420")

    return _folder(f"{name}-{count}", count, thumbnail)


def repeats(count: int, name: str = "small") -> Path:
    """96x96 JPEGs of only 2,000 pictures, so that the search for near-duplicates has large groups to find."""

    @cache
    def thumbnail(number: int) -> bytes:
        return _jpeg(_patch(random.Random(number), 288).reduce(3))

    return _folder(f"{name}-{count}", count, lambda number: thumbnail(number % 2000))


def _folder(name: str, count: int, jpeg: Callable[[int], bytes]) -> Path:
    """Pictures repeat, but a comment makes each file distinct, so no tool can skip one as a copy."""
    folder, partial = WORK / name, WORK / f"{name}.partial"
    if not folder.exists():
        for label in range(CLASSES):
            (partial / f"class{label}").mkdir(parents=True, exist_ok=True)
        for number in range(count):
            data, comment = jpeg(number), b"\xff\xfe\0\x22" + f"{name} {number}".encode().ljust(32)
            (partial / f"class{number % CLASSES}" / f"{number}.jpg").write_bytes(
                data[:20] + comment + data[20:]
            )
        partial.rename(folder)
    return folder


@cache
def _real_photos() -> list[Image.Image]:
    names = ["exif/Landscape_1.jpg", "london.jpg", "tokyo.jpg"]
    return [Image.open(harness.corpus() / "media/images" / name).convert("RGB") for name in names]


def _patch(rng: random.Random, side: int) -> Image.Image:
    photo = rng.choice(_real_photos())
    x, y = rng.randint(0, photo.width - side), rng.randint(0, photo.height - side)
    return photo.crop((x, y, x + side, y + side))


def _jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()
