"""`storage: mp4`, against the JPEG tables, a demuxer, and ffmpeg."""

import io
import shutil
import subprocess

import av
import lance
import numpy as np
import pyarrow.compute as pc
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import datafactory as df
from datafactory import formats
from datafactory.errors import BadInput
from datafactory.formats.mp4.table import Place
from datafactory.loaders import ClipDataset
from datafactory.media.video.mp4 import Mp4Index, reading, to_rgb
from tests.projects import Lab
from tests.video.clips import damage, read_number

SETTINGS = {"storage": "mp4", "short_edge": 71, "episode_frames": 40, "min_episode_frames": 1}


@pytest.fixture(scope="module")
def built(tmp_path_factory, pool):
    """Episodes of 40, 30 and 1 frames, at an odd size."""
    lab = Lab(tmp_path_factory.mktemp("mp4"), pool)
    lab.add("a.mp4", 140), lab.add("b.mp4", 2)
    assert lab.configure(**SETTINGS).build().outcome.published
    return lab


def demuxed(content):
    with av.open(io.BytesIO(content)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def test_plain_lance_pyav_and_ffmpeg_read_the_frames_that_jpegs_hold(built, lab, ffmpeg, tmp_path):
    table, walks = built.table(), df.open(built.out)
    assert [f"{field.name}:{field.type}" for field in table.schema] == [
        *("episode_idx:int32", "frames:int32", "video:large_binary", "h:int16", "w:int16", "label:int16")
    ]
    assert table["frames"].to_pylist() == [40, 30, 1] and walks.verify(deep=True)
    shutil.copytree(built.folder / "videos", lab.folder / "videos")
    lab.configure(**SETTINGS | {"storage": "jpeg"}).build()
    for row, id in zip(table.to_pylist(), walks.items["id"].to_pylist(), strict=True):
        ours, jpegs = walks.read(id), df.open(lab.out).read(id)
        assert ours.shape == jpegs.shape == (row["frames"], 71, 126, 3)
        assert np.array_equal(ours, demuxed(row["video"])[:, :71])
        assert list(map(read_number, ours)) == list(map(read_number, jpegs))
        error = ours.astype(int) - jpegs
        assert np.abs(error).mean() < 4 and np.abs(error.mean(axis=(0, 1, 2))).max() < 1.5
    (tmp_path / "last.mp4").write_bytes(row["video"])
    command = [ffmpeg, "-v", "error", "-i", tmp_path / "last.mp4", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    theirs = np.frombuffer(subprocess.check_output(command), np.uint8).reshape(1, 72, 126, 3)
    assert np.abs(theirs[:, :71].astype(int) - ours).mean() < 2


@given(st.lists(st.integers(0, 39), min_size=1, max_size=12))
def test_any_frames_are_those_of_a_plain_decode(built, frames):
    content = built.table()["video"][0].as_py()
    found = Mp4Index.of(read := reading(content)).frames(read, frames)
    assert np.array_equal(list(map(to_rgb, found)), demuxed(content)[frames])


def test_the_bytes_do_not_depend_on_the_workers(built, lab):
    shutil.copytree(built.folder / "videos", lab.folder / "videos")
    lab.configure(**SETTINGS).build(workers=1)
    assert lab.table() == built.table()


def test_a_clip_reads_a_small_part_of_a_long_episode_and_a_copied_table_gives_the_same(
    lab, monkeypatch, tmp_path
):
    lab.add("a.mp4", 900, size=(64, 48)), lab.add("b.mp4")
    lab.configure(storage="mp4", episodes="whole", fps="native", short_edge=48).build()
    sizes, read = [], Place._read
    monkeypatch.setattr(Place, "_read", lambda *given: sizes.append(len(data := read(*given))) or data)
    options = {"num_frames": 8, "clips_per_video": 1, "starts": "center"}
    clips = ClipDataset(lab.out / "train.lance", **options)
    frames = clips[0]["frame"]
    assert [read_number(each) for each in frames.permute(0, 2, 3, 1).numpy()] == list(range(442, 458, 2))
    sizes.clear(), clips[0]
    assert 0 < sum(sizes) < len(lab.table()["video"][0].as_py()) / 20
    copy = shutil.copytree(lab.out / "train.lance", tmp_path / "copy.lance")
    assert torch.equal(ClipDataset(copy, **options)[0]["frame"], frames)
    assert all(check.passed for check in formats.foreign(copy).audit())


def test_a_crop_is_the_same_box_as_of_jpegs(built):
    sample = ClipDataset(built.out / "train.lance", 4, 1, size=71, starts="center", pad_short=True)[0]
    walks = df.open(built.out)
    whole = walks.read(walks.items["id"][0].as_py())
    assert np.array_equal(sample["frame"].permute(0, 2, 3, 1), whole[18:22, :, 27:98])


def test_damaged_episodes_are_left_out_of_shared_files(lab, monkeypatch):
    monkeypatch.setattr("datafactory.kinds.video.episodes.CROWDED_SOURCES", 2)
    damage(lab.add("a.mp4", 96, gop=16), 40), lab.add("b.mp4", 64, first=500), lab.add("c.mp4", first=900)
    lab.configure(storage="mp4", max_failed=1).build()
    assert lab.configure(storage="mp4", max_failed=1, exclude=["b.mp4"]).build().computed == 0
    walks = df.open(lab.out)
    firsts = [read_number(walks.read(id)[0]) for id in walks.items["id"].to_pylist()]
    assert firsts == [0, 16, 48, 64, 80, 900, 916] and walks.items["video_file"].null_count == 0


def test_a_damaged_file_fails_the_audit_and_is_named_by_the_loader(built, tmp_path):
    table = built.table()
    cut = table.set_column(2, "video", pc.binary_slice(table["video"], 0, 600))
    lance.write_dataset(cut, tmp_path / "cut.lance")
    assert [each.name for each in formats.foreign(tmp_path / "cut.lance").audit() if not each.passed] == [
        "frames_decode"
    ]
    with pytest.raises(BadInput, match=r"cut\.lance: the MP4 in row 0"):
        ClipDataset(tmp_path / "cut.lance", pad_short=True)[0]
