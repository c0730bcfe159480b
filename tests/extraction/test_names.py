"""Which id a video has, and which caption file is its own."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import BadInput
from datafactory.formats.csd.entries import split_key
from datafactory.kinds.sequences.extraction.names import video_ids
from datafactory.kinds.sequences.extraction.sidecars import Sidecars, choose


def test_an_id_is_the_stem_and_grows_only_where_stems_agree():
    expected = {
        "videos/talk.v2.mp4": "talk.v2",
        "videos/left/clip.mp4": "left_clip",
        "videos/right/clip.mp4": "right_clip",
        "Title [dQw4].webm": "Title (dQw4)",
        "a.mp4": "a.mp4",
        "a.mkv": "a.mkv",
        "https://video.example/watch?v=2iD-tVS8NPw&t=3": "2iD-tVS8NPw",
        "s3://bucket/talks/intro.mp4": "intro",
    }
    assert video_ids(expected) == expected


@given(st.lists(st.text("ab_/.[(2", min_size=1, max_size=5), unique=True, max_size=12))
def test_ids_are_distinct_and_usable_whatever_the_order(names):
    ids = video_ids(names)
    assert ids == video_ids(names[::-1]) and len(set(ids.values())) == len(names)
    assert all(split_key(each) == (each, -1) and "/" not in each and each.strip(".") for each in ids.values())


@pytest.mark.parametrize(
    ("files", "language", "chosen"),
    [
        ("talk.srt talk.vtt talk.TextGrid talks.json3", None, "talk.TextGrid"),
        ("talk.mp4.srt talk.mov.vtt", None, "talk.mp4.srt"),
        ("talk.de.srt", None, "talk.de.srt"),
        ("talk.de.vtt talk.srt", None, "talk.srt"),
        ("talk.de.vtt talk.fr-orig.vtt", None, "talk.fr-orig.vtt"),
        ("talk.de.vtt talk.en-GB.vtt talk.en_US.srt talk.srt", "en-us", "talk.en_US.srt"),
        ("talk.de.vtt talk.en-GB.vtt", "en", "talk.en-GB.vtt"),
        ("talk.de.vtt talk.srt", "en", "talk.srt"),
        ("talk.de.vtt", "en", None),
        ("talk.old.vtt talk.old.mp4 talk.part2.vtt ._talk.vtt", None, None),
    ],
)
def test_a_video_gets_the_best_captions_that_are_its_own(tmp_path, files, language, chosen):
    for name in ["talk.mp4", *files.split()]:
        (tmp_path / name).touch()
    found = choose(Sidecars(tmp_path).beside(os.path.join(tmp_path, "talk.mp4")), language)
    assert (found and found.name) == chosen


def test_captions_in_several_languages_need_one_named(tmp_path):
    for name in ("talk.de.vtt", "talk.en.vtt"):
        (tmp_path / name).touch()
    with pytest.raises(BadInput, match=r"captions in de, en\. Set `language`"):
        choose(Sidecars(tmp_path).beside(os.path.join(tmp_path, "talk.mp4")), None)
