import math

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from datafactory.errors import ConfigError
from datafactory.kinds.video.meter import Meter
from datafactory.media.signals import picture_signals
from tests.curation.scenes import pan, scene, write_video
from tests.video.test_builds import frame_files

IMAGES = {"kind": "images", "sources": ["photos"], "sizes": [144], "splits": {"train": 1}}


def measure(pictures):
    meter = Meter()
    for picture in pictures:
        meter.add(np.asarray(picture))
    return meter.finish()


def blurred(picture):
    return picture.filter(ImageFilter.GaussianBlur(3))


def dark(picture):
    return picture.point(lambda level: level // 10)


def test_brightness_and_borders_are_shares():
    boxed = ImageOps.expand(Image.new("L", (100, 60), 255), (0, 20))
    brightness, _, borders = picture_signals(np.asarray(boxed)[None])[0]
    assert (brightness, borders) == pytest.approx((0.6, 0.4))
    assert measure([boxed]).borders == pytest.approx(0.4, abs=0.02)
    assert measure([scene(0)]).borders == measure([Image.new("L", (64, 64))]).borders == 0


def test_sharpness_falls_with_blur_and_ignores_contrast():
    sharp, faint, soft = (
        measure([each]).sharpness for each in (scene(0), scene(0).point(lambda v: v // 3), blurred(scene(0)))
    )
    assert soft < 0.5 < 0.8 < faint == pytest.approx(sharp, rel=0.15)


def test_real_photos_are_sharp_and_their_blurred_copies_are_not(corpus):
    for name in ("london.jpg", "tokyo.jpg", "flower.jpg", "exif/Landscape_1.jpg"):
        photo = ImageOps.cover(Image.open(corpus / "media/images" / name).convert("L"), (384, 384))
        assert measure([blurred(photo)]).sharpness < 0.5 < measure([photo]).sharpness


def test_motion_grows_with_speed_and_a_cut_is_not_motion():
    still, slow, fast = (measure(pan(0, 32, step)) for step in (0, 1, 8))
    assert 0 == still.motion < slow.motion < fast.motion
    assert still.cuts == slow.cuts == fast.cuts == 0
    edited = measure(pan(0, 9, 0) + pan(1, 9, 0) + pan(2, 9, 0))
    assert (edited.cuts, edited.motion) == (2, 0)
    assert math.isnan(measure(pan(0, 1)).motion)


def test_a_flash_is_not_a_cut():
    frames = pan(0, 16)
    frames[8] = Image.new("L", frames[8].size, 255)
    assert measure(frames).cuts == 0


def test_filters_drop_episodes_without_decoding_and_keep_the_numbering_gapless(lab):
    good = pan(0, 128)
    episodes = [
        good,
        [*map(dark, good)],
        [good[0]] * 128,
        [*map(blurred, good)],
        good[:64] + pan(1, 64),
        pan(2, 128),
    ]
    write_video(lab.folder / "videos/mixed.mp4", [frame for episode in episodes for frame in episode])
    write_video(lab.folder / "videos/night.mp4", [*map(dark, pan(3, 128))])
    settings = {"episode_frames": 128, "short_edge": 144}
    lab.configure(**settings).build()
    everything, files = lab.table(), frame_files(lab)
    assert len(lab.parquet("episodes")) == 7 and not (lab.out / "filtered.parquet").exists()

    lab.configure(**settings, filter={"drop": ["dark", "frozen", "blurred", "cuts"]})
    planned = " ".join(lab.cli("plan").stdout.split())
    assert (
        "brightness below 0.08 drops 2 of the 7 episodes" in planned and "cuts above 0 drops 1 of" in planned
    )
    assert lab.build().computed == 0
    assert frame_files(lab) < files
    assert (
        lab.table()["frame"].to_pylist()
        == everything["frame"].take([*range(128), *range(640, 768)]).to_pylist()
    )
    assert lab.table()["episode_idx"].unique().to_pylist() == [0, 1]
    assert [reason.split()[1] for reason in lab.parquet("filtered").reason] == [
        *("brightness", "motion", "sharpness", "cuts", "brightness")
    ]
    assert list(lab.parquet("sources").status) == ["stored", "skipped"]

    lab.configure(**settings, filter={"brightness": [0, 0.08]}).build()
    assert list(lab.parquet("episodes").source) == ["videos/mixed.mp4", "videos/night.mp4"]


def test_short_episodes_that_share_a_file_are_filtered_one_by_one(lab):
    write_video(lab.folder / "videos/a.mp4", [*pan(0, 8), *map(dark, pan(0, 8)), *pan(1, 8)])
    lab.build()
    frames = lab.table()["frame"].to_pylist()
    lab.configure(filter={"drop": "dark"}).build()
    assert lab.table()["frame"].to_pylist() == frames[:8] + frames[16:]
    assert lab.configure().build().computed == 0
    assert lab.table()["frame"].to_pylist() == frames


def test_filters_drop_images_and_single_boxes(lab):
    (lab.folder / "photos").mkdir()
    half_dark = scene(3)
    half_dark.paste(dark(scene(4, (128, 144))))
    for name, picture in {"a": scene(0), "b": dark(scene(1)), "c": blurred(scene(2)), "d": half_dark}.items():
        picture.save(lab.folder / f"photos/{name}.png")
    lab.write(IMAGES).build()
    assert lab.write(IMAGES | {"filter": {"drop": ["dark", "blurred"]}}).build().computed == 0
    assert list(lab.parquet("samples").source) == ["photos/a.png", "photos/d.png"]
    assert lab.parquet("samples").sharpness.min() > 0.8

    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>144</ymax></bndbox></object>"
    (lab.folder / "boxes").mkdir()
    objects = box.format("night", 1, 120) + box.format("day", 135, 256)
    (lab.folder / "boxes/d.xml").write_text(f"<annotation><filename>d.png</filename>{objects}</annotation>")
    lab.write(IMAGES | {"sources": ["photos/d.png"], "boxes": "boxes", "filter": {"drop": ["dark"]}})
    assert [check.name for check in lab.build().outcome.receipt.checks if not check.passed] == [
        "classes_in_train"
    ]
    (lab.folder / "boxes/d.xml").write_text((lab.folder / "boxes/d.xml").read_text().replace("night", "day"))
    lab.build()
    assert list(lab.parquet("samples").class_name) == ["day"]
    assert list(lab.parquet("filtered")["object"]) == [1]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"brigthness": {}}, "Did you mean 'brightness'"),
        ({"drop": "blur"}, "'blurred'"),
        ({"motion": 3}, "not a range"),
    ],
)
def test_a_mistake_in_a_filter_is_explained(lab, wanted, expected):
    with pytest.raises(ConfigError, match=expected):
        lab.configure(filter=wanted).build()
