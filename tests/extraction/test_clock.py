"""A flash, a beep and a caption that coincide in a player land on the same word. FFmpeg makes the files."""

import numpy as np
import pytest
import simplejpeg

from datafactory.sequences import read_frames
from tests.extraction.talks import ACOUSTIC, ENERGY, Studio, failures, run, vtt

FRAME_SECONDS = 1 / 25
BRIGHTNESS = """
def brightness(clip):
    for frame in clip.frames(fps=1000):
        yield frame.start_seconds, frame.end_seconds, frame.rgb.mean()
"""
X264 = "-c:v libx264 -preset veryfast -g 50 -pix_fmt yuv420p"


def picture(at, seconds, rate=25):
    flash = f"negate=enable='between(t,{at - 1e-3},{at + 0.399})'"
    return f'-f lavfi -i "color=black:32x32:r={rate}:d={seconds},{flash}" '


def sound(at, seconds, rate=44100):
    return (
        f"""-f lavfi -i "aevalsrc='0.5*sin(2*PI*220*t)*between(t,{at},{at + 0.4})':s={rate}:d={seconds}" """
    )


BOTH = picture(4, 6) + sound(4, 6)
# For each file: the commands that make it, when a player shows the flash, and when its first frame.
CASES = {
    "plain.mp4": ([f"{BOTH} {X264} plain.mp4"], 4, 0),
    "edit_list.mp4": (["-ss 1.28 -i plain.mp4 -c copy edit_list.mp4"], 2.72, 0),
    "late_sound.mp4": ([f"{picture(4, 6)} -itsoffset 1.5 {sound(2.5, 4.5)} {X264} late_sound.mp4"], 4, 0),
    "late_opus.mkv": (
        [f"{picture(4, 6)} -itsoffset 1.5 {sound(2.5, 4.5, 48000)} {X264} -c:a libopus late_opus.mkv"],
        4,
        0,
    ),
    "late_picture.mkv": (
        [
            f"-itsoffset 1 {picture(3, 5)} {sound(4, 6)} {X264} -fps_mode passthrough -c:a flac late_picture.mkv"
        ],
        4,
        1,
    ),
    "variable.mp4": (
        [f"""{BOTH} -vf "select='gt(t,3.5)+not(mod(n,7))'" -fps_mode vfr {X264} variable.mp4"""],
        4,
        0,
    ),
    "sound_gap.mkv": (
        [f"""{BOTH} -af "aselect='not(between(t,1,2))'" {X264} -c:a pcm_s16le sound_gap.mkv"""],
        4,
        0,
    ),
    "broadcast.ts": (["-i plain.mp4 -c copy -output_ts_offset 5000 broadcast.ts"], 4, 0),
    "border.mp4": (
        [f"{picture(119.8, 122)} {sound(119.8, 122, 8000)} {X264} -aac_coder fast border.mp4"],
        119.8,
        0,
    ),
    "hour.mp4": (
        [
            f"{picture(99, 60.06, '30000/1001')} {sound(99, 60.06, 8000)} {X264} -c:a pcm_s16le minute.mov",
            f"{picture(4.004, 6, '30000/1001')} {sound(4.004, 6, 8000)} {X264} -c:a pcm_s16le end.mov",
            "-f concat -i hour.txt -c:v copy -c:a aac -aac_coder fast hour.mp4",
        ],
        3607.604,
        0,
    ),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory, ffmpeg, pool):
    studio = Studio(tmp_path_factory.mktemp("clock"), pool)
    studio.write("hour.txt", "file minute.mov\nduration 60.06\n" * 60 + "file end.mov\n")
    for name, (commands, at, _) in CASES.items():
        for command in commands:
            run(ffmpeg, command, studio.folder)
        cues = [(at - 0.5, at - 0.06, "before"), (at, at + 0.4, "now"), (at + 0.46, at + 0.9, "after")]
        studio.write(f"{name}.vtt", vtt(cues))
    studio.write(
        "list.csv",
        "path,start\n" + "".join(f"{name},{3590 if name == 'hour.mp4' else ''}\n" for name in CASES),
    )
    studio.write("own.py", BRIGHTNESS)
    light = {"from": "walks", "extract": "own:brightness"}
    studio.configure(
        {"sources": ["list.csv"], "fps": 25, "short_edge": 32, "episode_frames": 25, "min_episode_frames": 1},
        {"light": light, "every_sound": ACOUSTIC, "every_light": light},
        collapse={"every_sound": [], "every_light": []},
    )
    assert not failures(studio.build())
    return studio, studio.rows()


@pytest.mark.parametrize("name", CASES)
def test_the_flash_the_beep_and_the_caption_land_on_one_word(built, name):
    row = built[1][name.partition(".")[0]]
    assert row["words"] == ["before", "now", "after"]
    before, now, after = np.ravel(row["light"])
    assert now > 220 and max(before, after) < 10
    before, now, after = np.array(row["acoustic"])[:, ENERGY]
    assert now > 22 and max(before, after) < 12


@pytest.mark.parametrize("name", CASES)
def test_they_start_within_one_frame_of_each_other_and_of_the_true_time(built, name):
    row, (_, shown_at, first_frame_at) = built[1][name.partition(".")[0]], CASES[name]
    flash = row["every_light_intervals"][np.argmax(np.ravel(row["every_light"]) > 128)][0]
    beep = row["every_sound_intervals"][np.argmax(np.array(row["every_sound"])[:, ENERGY] > 23.5)][0]
    starts = [flash, beep, row["intervals"][1][0], shown_at - first_frame_at]
    assert max(starts) - min(starts) < FRAME_SECONDS * 0.75, starts


@pytest.mark.parametrize("name", CASES)
def test_the_word_is_traced_to_the_stored_frames_of_the_flash(built, name):
    studio, rows = built
    video = name.partition(".")[0]
    frames = read_frames(studio.out, video, *rows[video]["intervals"][1])["frame"].to_pylist()
    bright = [simplejpeg.decode_jpeg(frame).mean() > 128 for frame in frames]
    assert sum(bright) >= 9 and len(bright) - sum(bright) <= 1


def test_recordings_joined_with_a_restarting_clock_are_refused_and_the_advice_works(built, studio, ffmpeg):
    studio.write("videos/joined.ts", (built[0].folder / "broadcast.ts").read_bytes() * 2)
    studio.write("videos/joined.vtt", vtt([(9, 9.9, "before"), (10.1, 10.4, "now")]))
    assert "its clock jumps near 6.0 s" in failures(studio.build())["videos/joined.ts"]
    run(ffmpeg, "-i joined.ts -c copy joined.mp4", studio.folder / "videos")
    (studio.folder / "videos/joined.ts").unlink()
    studio.build()
    before, now = np.array(studio.rows()["joined"]["acoustic"])[:, ENERGY]
    assert before < 12 and now > 22
