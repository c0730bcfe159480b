"""Every real file, against SOURCES.tsv and against ffmpeg. The longest are checked at their start."""

import csv
import io
import os
import random
import zlib
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datafactory.media.video.index import index_video
from datafactory.media.video.reader import VideoReader
from datafactory.media.video.selection import select_frames
from tests.video.decoding.kinds import jpegs, run_ffmpeg

PIXEL_BUDGET = 10**12 if os.environ.get("DATAFACTORY_EXHAUSTIVE") else 15_000_000


def facts():
    if not os.environ.get("DATAFACTORY_CORPUS"):
        return [{"path": "no corpus"}]
    with open(Path(os.environ["DATAFACTORY_CORPUS"]) / "media/SOURCES.tsv", encoding="utf-8") as table:
        return [row for row in csv.DictReader(table, delimiter="\t") if row["path"].startswith("video/")]


pytestmark = pytest.mark.parametrize("row", facts(), ids=lambda row: Path(row["path"]).name)


def test_count_size_and_picture_are_what_ffmpeg_shows(corpus, ffmpeg, row):
    path = corpus / "media" / row["path"]
    index = index_video(path)
    assert (len(index), index.codec) == (int(row["frames_decoded"]), row["codec"])
    assert f"{index.width}x{index.height}" == row["display_size"]
    positions = select_frames(index, 15).positions
    positions = positions[: max(1, np.searchsorted(positions, PIXEL_BUDGET // (index.width * index.height)))]
    stored = jpegs(path, positions, short_edge=min(384, index.width, index.height))
    assert all(isinstance(jpeg, bytes) for jpeg in stored)

    image = Image.open(io.BytesIO(stored[-1]))
    ours = np.asarray(image).ravel()
    matrix = "bt709" if index.codec != "vp8" and min(index.width, index.height) > 576 else "bt601"
    guess = f":in_color_matrix={matrix}" if row["colour"].split("/")[1] == "-" else ""
    scale = f"scale={image.width}:{image.height}:flags=bilinear+accurate_rnd+full_chroma_int{guess}"
    convert = f"select='eq(n,{positions[-1]})',{scale},format=rgb24"
    words = ("-map", "0:v:0", "-vf", convert, "-vsync", 0, "-frames:v", 1, "-f", "rawvideo", "-")
    theirs = np.frombuffer(run_ffmpeg(ffmpeg, "-reinit_filter", 0, "-i", path, *words), np.uint8)
    if row["colour"].endswith(("smpte2084", "arib-std-b67")):  # This ffmpeg command does not tone-map.
        assert np.corrcoef(ours, theirs)[0, 1] > 0.85
    else:
        error = (ours - theirs.astype(float)).reshape(-1, 3)
        assert np.abs(error).mean() < 7
        assert np.abs(error.mean(axis=0)).max() < 1


def test_random_access_returns_the_frames_of_a_sequential_decode(corpus, row):
    path = corpus / "media" / row["path"]
    index = index_video(path)
    count = min(len(index), PIXEL_BUDGET // (index.width * index.height))
    expected = [zlib.crc32(frame) for frame in islice(VideoReader(path, height=96), count)]
    reader, chance = VideoReader(path, height=96), random.Random(0)
    for _ in range(40 if count * index.width * index.height > 15_000_000 else 3):
        picks = chance.choices(range(count), k=2)
        assert [zlib.crc32(frame) for frame in reader.get_batch(picks)] == [expected[pick] for pick in picks]
