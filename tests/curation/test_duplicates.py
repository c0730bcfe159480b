import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageOps

from datafactory.catalog.duplicates.neighbours import STILLS
from datafactory.catalog.duplicates.search import match_scenes
from datafactory.dataset import run_checks
from datafactory.media.thumbnails import thumbnail
from datafactory.storage.receipt import read_receipt
from tests.curation.scenes import ACTIONS, cropped, pan, recording, scene, speaker, watermarked, write_video

HALVES = {"splits": {"train": 0.5, "val": 0.5}}
VIDEO = {"episode_frames": 16, "duplicates": "group", **HALVES}
IMAGES = {"kind": "images", "sources": ["photos"], "sizes": [32], **HALVES}
EDITS = {
    "cropped": cropped,
    "marked": watermarked,
    "small": lambda picture: picture.resize((128, 72)),
    "boxed": lambda picture: ImageOps.expand(picture, (0, 24)),
}


def groups(lab):
    sources, found = lab.parquet("sources"), {}
    for name, first in zip(sources.source, sources.duplicate_of.fillna(sources.source), strict=True):
        found.setdefault(first, []).append(name.split("/")[-1].split(".")[0])
    return sorted(sorted(names) for names in found.values() if len(names) > 1)


def save(lab, name, picture):
    path = lab.folder / "photos" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=60)


def videos(lab, **pictures):
    for name, frames in pictures.items():
        write_video(lab.folder / f"videos/{name}.mp4", frames)


def test_edited_copies_of_an_image_share_a_split_and_nothing_else_is_grouped(lab):
    for seed in range(40):
        save(lab, f"{seed:02}.jpg", scene(seed))
    for name, edit in EDITS.items():
        save(lab, f"00{name}.jpg", edit(scene(0)))
    for level in (0, 1, 254, 255):
        save(lab, f"blank{level}.png", Image.new("L", (64, 64), level))
    lab.write(IMAGES).build()
    assert groups(lab) == [["00", "00boxed", "00cropped", "00marked", "00small"]]
    assert len({split for name, split in lab.splits().items() if name.startswith("photos/00")}) == 1

    lab.write(IMAGES | {"duplicates": "drop"}).build()
    assert sum(name.startswith("photos/00") for name in lab.splits()) == 1
    assert lab.receipt["counts"]["samples"] == 44
    lab.write(IMAGES | {"duplicates": "ignore"}).build()
    assert groups(lab) == []


def test_photos_from_one_fixed_camera_keep_their_ready_made_splits_while_a_copy_is_found(lab):
    for number in range(12):
        photo, left, top = scene(0), 20 + 50 * (number % 4), 20 + 35 * (number // 4)
        ImageDraw.Draw(photo).ellipse((left, top, left + 14, top + 14), 255, outline=0, width=2)
        save(lab, f"{'val' if number % 3 else 'train'}/x/{number}.jpg", photo)
    save(lab, "train/x/again.jpg", photo.resize((128, 72)))
    assert [name for name, _ in lab.write(IMAGES).build().skipped] == ["photos/train/x/again.jpg"]


def test_of_near_copies_in_ready_made_splits_the_training_one_is_left_out(lab):
    for name, picture in {"train/x/a": cropped(scene(0)), "train/x/b": scene(1), "val/x/c": scene(0)}.items():
        save(lab, f"{name}.jpg", picture)
    ((name, reason),) = lab.write(IMAGES).build().skipped
    assert name == "photos/train/x/a.jpg"
    assert "near-duplicate of photos/val/x/c.jpg in 'val'" in reason


def test_copies_are_found_among_mp4_files_too(lab):
    videos(lab, a=pan(0), cropped=[*map(cropped, pan(0))], other=pan(1))
    lab.configure(**VIDEO, storage="mp4").build()
    assert groups(lab) == [["a", "cropped"]]


def test_edited_and_trimmed_videos_form_one_group_that_the_audit_covers(lab):
    original = pan(0, 96)
    videos(lab, a=original, trimmed=original[27:70], other=pan(1, 96), third=pan(2, 96))
    videos(lab, **{name: [*map(edit, original)] for name, edit in EDITS.items()})
    lab.configure(**VIDEO).build()
    assert groups(lab) == [["a", "boxed", "cropped", "marked", "small", "trimmed"]]
    splits = lab.splits()
    assert splits["videos/a.mp4"] == splits["videos/trimmed.mp4"] != splits["videos/other.mp4"]

    table = pq.read_table(lab.out / "sources.parquet")
    claimed = pa.array(["videos/a.mp4" if "other" in name else None for name in table["source"].to_pylist()])
    pq.write_table(
        table.drop_columns("duplicate_of").append_column("duplicate_of", claimed), lab.out / "sources.parquet"
    )
    failed = [check.name for check in run_checks(lab.out, read_receipt(lab.out)) if not check.passed]
    assert failed == ["splits_disjoint"]


def test_takes_before_a_fixed_camera_stay_apart_and_their_edited_copies_are_found(lab):
    expected = []
    for camera, (action, (name, edit)) in enumerate(zip(ACTIONS, EDITS.items(), strict=True)):
        takes = {f"{action.__name__}{take}": recording(action, take, camera=camera) for take in range(6)}
        first, second, *_ = takes
        videos(
            lab,
            **takes,
            **{f"{first}{name}": [*map(edit, takes[first])], f"{second}part": takes[second][13:]},
        )
        expected += [[first, f"{first}{name}"], [second, f"{second}part"]]
    lab.configure(**VIDEO).build()
    assert groups(lab) == sorted(expected)


def test_only_videos_that_look_alike_have_their_frames_read_again(lab):
    videos(lab, a=pan(0), b=pan(1), c=pan(2))
    lab.configure(**VIDEO).build()
    assert not list(lab.folder.rglob("*.grey"))
    videos(lab, d=[*map(cropped, pan(0))])
    lab.build()
    assert [each.stat().st_size for each in lab.folder.rglob("*.grey")] == [48 * 32 * 32] * 2


def test_a_cropped_copy_is_found_in_a_crowd_of_takes_in_ready_made_splits(lab):
    for take in range(24):
        videos(lab, **{f"{'val' if take < 4 else 'train'}/talk/{take}": recording(speaker, take, 3)})
    videos(lab, **{"train/talk/copy": [*map(cropped, recording(speaker, 0, 3))]})
    ((name, reason),) = lab.configure(episode_frames=15, duplicates="group", labels="folders").build().skipped
    assert name == "videos/train/talk/copy.mp4"
    assert "near-duplicate of videos/val/talk/0.mp4" in reason


def test_dropping_keeps_the_longest_copy(lab):
    videos(lab, a_part=pan(0, 96)[20:60], whole=pan(0, 96))
    assert lab.configure(episode_frames=16, duplicates="drop").build().skipped == [
        ("videos/a_part.mp4", "a near-duplicate of videos/whole.mp4")
    ]


def test_blank_frames_and_a_shared_title_card_link_nothing(lab):
    title, black = [scene(99)] * 64, [Image.new("L", (256, 144))] * 64
    videos(lab, **{f"titled{seed}": title + pan(seed, 32, 2) for seed in range(3)})
    videos(lab, **{f"dark{seed}": black + pan(seed, 32, 2) for seed in range(3, 6)})
    lab.configure(**VIDEO).build()
    assert groups(lab) == []


def test_a_new_source_that_links_two_splits_is_left_out_with_the_reason(lab):
    videos(lab, a=pan(0), b=pan(1))
    lab.configure(**VIDEO).build()
    before = lab.splits()
    videos(lab, both=pan(0) + pan(1))
    for _ in range(2):
        ((name, reason),) = lab.build().skipped
    assert name == "videos/both.mp4"
    assert all(f"{source} in '{split}'" in reason for source, split in before.items())
    assert lab.splits() == before


@pytest.mark.parametrize("ground", [0, 255])
def test_like_figures_on_a_plain_ground_are_not_copies_of_each_other(lab, ground):
    for number in range(30):
        picture = Image.new("L", (96, 96), ground)
        ImageDraw.Draw(picture).circle((34 + 5 * (number % 6), 36 + 5 * (number // 6)), 20, 128)
        save(lab, f"{number:02}.jpg", picture)
    save(lab, "29again.jpg", picture.resize((64, 64)).point(lambda level: level * 0.96 + 6))
    lab.write(IMAGES).build()
    assert groups(lab) == [["29", "29again"]]


@pytest.mark.parametrize("bars", [(0, 24), (40, 0), (150, 20), (20, 100)])
def test_black_bars_leave_a_thumbnail_as_it_is_also_with_a_logo_in_them(bars):
    boxed = ImageOps.expand(scene(0), bars)
    ImageDraw.Draw(boxed).rectangle((2, 2, 30, 14), 255)
    plain, found = (thumbnail(np.asarray(each), 32).astype(int) for each in (scene(0), boxed))
    assert np.abs(plain - found).mean() < 3


@pytest.mark.exhaustive
def test_copies_are_found_among_enough_pictures_to_need_an_index_and_with_any_number_of_threads():
    pictures = [scene(seed, (72, 72)) for seed in range(4000)]
    thumbnails = np.stack(
        [thumbnail(np.asarray(each), 32) for each in [*pictures, *map(cropped, pictures[:100])]]
    )
    ones = np.ones(len(thumbnails), np.int64)
    alone, shared = (
        match_scenes(thumbnails, ones, ones.astype(np.float32), STILLS, threads).pairs for threads in (1, 3)
    )
    assert alone == shared
    assert all(abs(a - b) == 4000 for a, b in alone) and len({min(pair) for pair in alone}) >= 95
