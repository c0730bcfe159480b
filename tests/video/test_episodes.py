"""`episodes: whole` and `shots`, `fps: native`, and how a loader samples episodes."""

import random

import av
import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

import datafactory as df
from datafactory.config.video import VideoConfig
from datafactory.kinds.video import starter
from datafactory.loaders import ClipDataset
from datafactory.loaders.sampling import Sampling
from tests.curation.scenes import scene
from tests.video.clips import read_number


def numbers(frames):
    return [read_number(each) for each in frames.permute(0, 2, 3, 1).numpy()]


def test_whole_episodes_at_the_native_rate_hold_every_frame_of_each_span(lab):
    lab.add("a.mp4", 150), lab.add("b.mkv", seconds=(0, 0.1, 0.15, 0.9, 1))
    (lab.folder / "list.csv").write_text(
        "path,start,end\nvideos/a.mp4,,\nvideos/a.mp4,1,1.1\nvideos/b.mkv,,\n"
    )
    lab.configure(sources="list.csv", episodes="whole", fps="native").build()
    walks = df.open(lab.out)
    stored = [list(map(read_number, walks.read(id))) for id in walks.items["id"].to_pylist()]
    assert stored == [list(range(150)), [30, 31, 32], list(range(5))]


def test_no_episode_crosses_a_cut_and_the_cuts_are_published(lab, monkeypatch):
    monkeypatch.setattr(
        "datafactory.kinds.video.surveying._SHOT_PIECE_FRAMES", 41
    )  # One cut lies at an edge.
    (lab.folder / "videos").mkdir()
    with av.open(str(lab.folder / "videos/film.mp4"), "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 128, 72
        for shot, length in enumerate([42, 7, 70]):
            picture = np.asarray(scene(shot).convert("RGB"))
            for step in range(length):
                pan = np.ascontiguousarray(picture[:72, step : step + 128])
                flash = np.uint8(90 * (shot == 2 and step == 30))
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.minimum(pan, 255 - flash) + flash)))
        file.mux(stream.encode())
    lab.configure(episodes="shots", min_episode_frames=4).build()
    assert list(lab.parquet("sources").cut_seconds[0] * 30) == pytest.approx([42, 49], abs=1e-3)
    episodes = lab.parquet("episodes")
    assert list((episodes.start_seconds * 30).round()) == [0, 16, 32, 42, 50, 66, 82, 98]
    assert list(episodes.frames) == [8, 8, 5, 4, 8, 8, 8, 8]


@given(st.integers(1, 300), st.integers(1, 20), st.integers(1, 4), st.booleans(), st.integers(1, 5))
def test_every_sampling_stays_inside_any_episode(length, frames, stride, by_segments, views):
    sampling = Sampling(frames, stride, by_segments)
    clips = [
        sampling.random(length, random.Random(0)),
        *(sampling.view(length, each, views) for each in range(views)),
    ]
    for steps in clips:
        assert len(steps) == frames and steps == sorted(steps) and 0 <= steps[0] <= steps[-1] < length
        if by_segments:
            assert all(
                at * length / frames - 1 < step < (at + 1) * length / frames for at, step in enumerate(steps)
            )
    if views > 1 and not by_segments:
        assert (clips[1][0], clips[-1][0]) == (0, max(length - frames * stride, 0))


@pytest.mark.parametrize("storage", ["jpeg", "mp4"])
def test_segments_and_views_serve_every_episode_and_a_window_says_what_it_leaves_out(lab, storage):
    lab.add("a.mp4", 40), lab.add("b.mp4", 2)
    lab.configure(episodes="whole", fps="native", storage=storage).build()
    table, walks = lab.out / "train.lance", df.open(lab.out)
    with pytest.warns(UserWarning, match="1 of the 2 episodes .* are left out"):
        assert ClipDataset(table, 4).left_out == 1

    centred = ClipDataset(table, 4, clips_per_video=1, sampling="segments", starts="center")
    assert [numbers(each["frame"]) for each in centred] == [[5, 15, 25, 35], [0, 0, 1, 1]]
    drawn = np.array(
        [numbers(each["frame"]) for each in ClipDataset(table, 4, 1, 20, sampling="segments")][:20]
    )
    assert (drawn // 10 == [0, 1, 2, 3]).all() and len(np.unique(drawn[:, 0])) > 3

    views = list(ClipDataset(table, 4, views=(2, 3), size=72))
    ids = walks.items["id"].to_pylist()
    assert [(each["id"], each["view"]) for each in views] == [(id, view) for id in ids for view in range(6)]
    whole = torch.from_numpy(walks.read(ids[0])).permute(0, 3, 1, 2)
    for each, (start, left) in zip(
        views, [(start, left) for start in (0, 32) for left in (0, 28, 56)], strict=False
    ):
        assert torch.equal(each["frame"], whole[start : start + 8 : 2, :, :, left : left + 72])


@pytest.mark.parametrize(
    ("folders", "rate", "is_whole"), [("aabb", 30, True), ("aabb", 1, False), ("aaaa", 30, False)]
)
def test_init_keeps_labelled_short_clips_whole(lab, folders, rate, is_whole):
    for number, folder in enumerate(folders):
        lab.add(f"{folder}/{number}.mp4", rate=rate, seed=0)
    config = VideoConfig(**yaml.safe_load(starter.settings(["videos"], lab.folder)))
    assert (config.episodes, config.labels) == (("whole", "folders") if is_whole else ("fixed", "none"))
