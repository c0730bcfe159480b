"""`steps` and `audio`: what comes with a clip belongs to the frames in it."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import DataLoader

from datafactory.errors import BadInput, ConfigError
from datafactory.loaders import ClipDataset
from tests.video.clips import read_number

FRAMES = np.arange(32)


def write_steps(lab, form, name="a"):
    """`action` is the number of the source frame, and its negative."""
    path, both = (
        lab.folder / f"videos/{name}.{form.partition(' ')[0]}",
        {"action_0": FRAMES, "action_1": -FRAMES},
    )
    match form:
        case "csv":
            pd.DataFrame(both | {"task": "pick"}).to_csv(path, index=False)
        case "csv by frame from 1":
            pd.DataFrame({"Frame": FRAMES + 1} | both)[::-1].to_csv(path, index=False, sep=";")
        case "csv by time at 300 Hz":
            ticks = np.arange(320)
            shown = np.rint(ticks / 10)
            pd.DataFrame({"time (ms)": ticks / 0.3, "action[0]": shown, "action[1]": -shown}).to_csv(
                path, index=False
            )
        case "parquet":
            pd.DataFrame({"timestamp": FRAMES / 30, "action": [[each, -each] for each in FRAMES]}).to_parquet(
                path
            )
        case "npz":
            np.savez(path, action=np.column_stack([FRAMES, -FRAMES]))
    return "{stem}" + path.suffix


@pytest.mark.parametrize("form", ["csv", "csv by frame from 1", "csv by time at 300 Hz", "parquet", "npz"])
def test_each_frame_gets_its_own_row(lab, form):
    lab.add("a.mp4")
    lab.configure(steps=write_steps(lab, form)).build()
    clips = ClipDataset(lab.out / "train.lance", 3, 2, 3, steps=["action", "seconds"])
    (batch,) = DataLoader(clips, batch_size=6)
    shown = np.array(
        [[read_number(each) for each in clip] for clip in batch["frame"].permute(0, 1, 3, 4, 2).numpy()]
    )
    assert np.array_equal(batch["action"], np.stack([shown, -shown], axis=2))
    assert batch["seconds"][..., 0].numpy() == pytest.approx(shown / 30)
    assert clips.mean["action"].tolist() == [15, -15]
    assert clips.std["action"].tolist() == pytest.approx([FRAMES[::2].std()] * 2)


def test_times_follow_the_real_clock_of_a_video_whose_rate_varies(lab):
    seconds = np.cumsum([0] + [0.07, 0.07, 0.3] * 6)
    lab.add("a.mkv", seconds=tuple(seconds))
    pd.DataFrame({"t": np.arange(300) / 100, "x": np.arange(300)}).to_csv(
        lab.folder / "videos/a.csv", index=False
    )
    lab.configure(steps="{stem}.csv").build()
    for clip in ClipDataset(lab.out / "train.lance", 8, 1, 1, steps=["x"]):
        shown = [read_number(each) for each in clip["frame"].permute(0, 2, 3, 1).numpy()]
        assert clip["x"][:, 0].tolist() == pytest.approx(100 * seconds[shown])


def test_an_edit_decodes_nothing_is_refused_by_the_lock_and_statistics_are_of_train(lab):
    for name in ("train/a", "val/b"):
        lab.add(f"{name}.mp4")
        np.save(lab.folder / f"videos/{name}.npy", np.full(32, len(name)))
    lab.configure(steps="{stem}.npy").build()
    np.save(lab.folder / "videos/train/a.npy", np.full(32, 1e9 + 0.5))
    with pytest.raises(Exception, match=r"train/a\.npy"):
        lab.build(locked=True)
    assert lab.build().computed == 0
    assert json.loads((lab.out / "steps/statistics.json").read_text()) == {
        "values": {"mean": [1e9 + 0.5], "std": [0]}
    }
    assert ClipDataset(lab.out / "val.lance", 1, steps=["values"])[0]["values"].tolist() == [[5]]
    with pytest.raises(ConfigError, match="Choose from: seconds, values"):
        ClipDataset(lab.out / "val.lance", 1, steps=["action"])
    with pytest.raises(BadInput, match="published with no audio"):
        ClipDataset(lab.out / "val.lance", 1, audio=True)


def test_a_table_that_does_not_fit_fails_its_video_alone(lab):
    tables = {
        "few": ("action_0,action_1\n" + "1,2\n" * 20, "it has 20 rows, and the video 32 frames"),
        "many": ("action_0,action_1\n" + "1,2\n" * 100, "it has 100 rows, and the video 32 frames"),
        "early": (
            "time,action_0,action_1\n0,1,2\n0.1,1,2\n",
            "from 0.00 to 0.10 s, and the video's from 0 to 1.03",
        ),
        "gap": ("frame,action_0,action_1\n0,1,2\n31,1,2\n", "no row for frame 2"),
        "other": ("speed\n" + "1\n" * 32, "speed (1), and those of most videos action (2)"),
        "bare": ("1,2\n" * 32, "header"),
        "word": ("action_0,action_1\n" + "1,2\n" * 31 + "1,oops\n", "videos/word.csv, line 33"),
        "none": (None, "no readable videos/none.csv"),
    }
    for name, (text, _) in tables.items():
        lab.add(f"{name}.mp4")
        text and (lab.folder / f"videos/{name}.csv").write_text(text)
    for name in "ab":
        lab.add(f"{name}.mp4"), write_steps(lab, "csv", name)
    receipt = lab.configure(steps="{stem}.csv", max_failed=8).build().outcome.receipt
    reasons = {each.source: each.reason for each in receipt.failures}
    assert len(reasons) == len(tables) and set(lab.parquet("episodes").source) == {
        "videos/a.mp4",
        "videos/b.mp4",
    }
    for name, (_, expected) in tables.items():
        assert expected in reasons[f"videos/{name}.mp4"]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.ts", "mp2")])
def test_a_beep_starts_with_its_frame(lab, ffmpeg, tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr("datafactory.kinds.video.tracks._SOUND_SECONDS", 1)
    silent = lab.add("silent.mp4", 96)
    beep = "aevalsrc='0.5*sin(2*PI*1000*t)*between(t,46/30,2.2)':s=48000:d=3.2"
    command = [ffmpeg, "-v", "error", "-i", silent, "-f", "lavfi", "-i", beep, "-c:v", "copy", "-c:a", codec]
    subprocess.run([*command, silent.with_name(name)], check=True)
    lab.configure(audio=16000, episode_frames=24).build()
    clips = ClipDataset(lab.out / "train.lance", 6, 2, 12, audio=True, columns=["has_audio"])
    (batch,) = DataLoader(clips, batch_size=48)
    assert batch["audio"].shape == (48, 12800) and clips.sample_rate == 16000
    assert batch["has_audio"].tolist() == [True] * 24 + [False] * 24 and not batch["audio"][24:].any()
    first = np.array([read_number(each) for each in batch["frame"][:24, 0].permute(0, 2, 3, 1).numpy()]) / 30
    seconds = first[:, None] + np.arange(12800) / 16000
    level = batch["audio"][:24].abs().reshape(24, -1, 16).amax(2).numpy()
    is_on, is_off = (
        np.abs(seconds[:, ::16] - (46 / 30 + 2.2) / 2) < 1 / 3 + margin for margin in (-0.01, 0.01)
    )
    assert is_on.any() and (level[is_on] > 0.3).all() and (level[~is_off] < 0.1).all()
