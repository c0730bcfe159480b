import json
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from datafactory.cli import main
from tests.report.reading import COLOURS, ODD
from tests.video.clips import read_number

CAPTION = 22


@pytest.fixture
def preview(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAFACTORY_CONFIG", str(built / "datafactory.yaml"))

    def run(*words, status=0):
        result = CliRunner().invoke(main, ["preview", *words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def listed(result):
    return [line.split()[0] for line in result.stderr.splitlines()[1:]]


def play(ffmpeg, path):
    """Each frame below its caption, the time of each, and the clip's length."""
    entries = "frame=pts_time,width,height:format=duration"
    probe = [f"{ffmpeg[:-4]}probe", "-v", "error", "-of", "json", "-show_entries", entries, path]
    found = json.loads(subprocess.run(probe, capture_output=True, check=True).stdout)
    decode = [ffmpeg, "-v", "error", "-i", path, "-vsync", "0", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    frames = np.frombuffer(subprocess.run(decode, capture_output=True, check=True).stdout, np.uint8)
    frames = frames.reshape(-1, found["frames"][0]["height"], found["frames"][0]["width"], 3)
    seconds = [float(each["pts_time"]) for each in found["frames"]]
    return frames[:, CAPTION:], seconds, float(found["format"]["duration"])


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_a_clip_plays_every_frame_of_the_chosen_episodes_at_their_own_rates(preview, ffmpeg, suffix):
    preview("walks", "train:3", "1", "-o", f"clip.{suffix}")
    frames, seconds, length = play(ffmpeg, f"clip.{suffix}")
    assert frames.shape[1:3] == (512, 512)  # The wide episode and the upright one both fit, enlarged.
    assert [read_number(each[112:400]) for each in frames[:8]] == list(range(16, 32, 2))
    assert [read_number(each[:, 112:400]) for each in frames[8:]] == list(range(1008, 1016))
    assert np.allclose(np.diff(seconds), [1 / 15] * 8 + [1 / 10] * 7, atol=0.002)
    assert length == pytest.approx(8 / 15 + 8 / 10, abs=0.01)


def test_a_sheet_has_a_row_for_each_chosen_episode(preview):
    assert preview("walks", "4", "2-3", "-o", "sheet.PNG").stdout == "sheet.PNG\n"
    rows = np.split(np.asarray(Image.open("sheet.PNG"))[:-4], 3)
    assert [read_number(row[4 + CAPTION :, 4:268]) for row in rows] == [32, 0, 16]


def test_images_come_in_order_of_a_signal_as_a_grid_or_as_slides(preview, ffmpeg):
    preview("photos", "--label", "flat", "--highest", "brightness", "-o", "grid.png")
    grid = np.asarray(Image.open("grid.png"))
    assert [tuple(grid[100, x]) for x in (80, 240)] == [COLOURS["white"], COLOURS["dim"]]
    preview("photos", "--label", "flat", "--lowest", "brightness", "-o", "slides.mp4")
    frames, _, length = play(ffmpeg, "slides.mp4")
    assert np.allclose(frames[:, 200, 200], [COLOURS["dim"], COLOURS["white"]], atol=3)
    assert length == pytest.approx(1)


def test_a_segment_is_drawn_from_its_table_as_the_build_drew_it_from_the_sources(preview, built):
    preview("talks", "train:0", "-o", "segment.png")
    drawn = np.asarray(Image.open("segment.png"))[4 + CAPTION : -4, 4:-4]
    assert np.array_equal(drawn, np.asarray(Image.open(built / "data/talks/timeline.png")))


def test_a_random_choice_repeats_with_its_seed_and_keeps_to_its_options(preview):
    choices = [listed(preview("photos", "-n", "3", "--seed", seed)) for seed in "112"]
    assert choices[0] == choices[1] != choices[2] and len(set(choices[0])) == 3
    assert {name.split(":")[0] for name in listed(preview("photos", "--split", "val"))} == {"val"}
    assert listed(preview("walks", "--source", "*/a.mp4")) == ["train:2", "train:3", "train:4"]
    assert listed(preview("walks", "--source", f"videos/{ODD}/{ODD}.mp4")) == ["train:0", "train:1"]


def test_no_file_is_overwritten(preview, tmp_path):
    (tmp_path / "walks-preview.jpg").write_text("mine")
    (tmp_path / "link.jpg").symlink_to("nowhere.jpg")
    for name in ("walks-preview.jpg", "link.jpg"):
        assert "left untouched" in preview("walks", "-o", name, status=2).stderr
    assert preview("walks").stdout == "walks-preview-2.jpg\n"
    assert (tmp_path / "walks-preview.jpg").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "clip.avi"], "End it in one of .jpg"),
        (["5"], "train has episodes 0 to 4"),
        (["3-1"], "Write it like 3"),
        (["test:0"], "No episode is in the split 'test'. There are train"),
        (["--label", "dog"], "No episode is in the class 'dog'"),
        (["--lowest", "brigthness"], "Did you mean 'brightness'?"),
        (["--source", "*.avi"], "No stored source matches"),
        (["--source", "*/a.mp4", "--label", ODD], "No episode fits"),
        (["0", "-n", "2"], "not both"),
        (["0-4"] * 21, "100 at most"),
        (["--version", "7"], "has no version 7"),
    ],
)
def test_a_wrong_choice_is_explained_and_writes_nothing(preview, tmp_path, words, message):
    assert message in preview("walks", *words, status=2).stderr
    assert not any(tmp_path.iterdir())
