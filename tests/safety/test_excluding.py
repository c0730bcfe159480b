"""`exclude` says when it does not do what was meant, and with `gc` it erases."""

import subprocess

import pytest

from tests.projects import COMMAND
from tests.safety.study import Study, run, write_config

SECRET = "SECRETWORD"


def test_the_copy_that_takes_over_from_an_excluded_file_is_named(study):
    study.fill(pictures=[1, 2])
    copies = {study.add(stem, 0) for stem in ("x (1)", "x")}
    study.build(splits={"train": 1}, duplicates="drop" if study.kind == "images" else "group")
    (stored,) = copies & {item["source"] for item in study.items()}
    (other,) = copies - {stored}
    assert 0 in study.build(exclude=[stored.removeprefix("media/")])["train"]
    assert [message for message in study.messages if stored in message and other in message]


def test_a_pattern_that_matches_nothing_is_named(study):
    study.fill(pictures=range(3))
    study.add("drafts/9", 9)
    for _ in ("publishing", "with nothing to do"):
        assert study.build(splits={"train": 1}, exclude=["drafts", "*_prxy.*"])["train"] == {0, 1, 2}
        (message,) = [each for each in study.messages if "*_prxy.*" in each]
        assert "drafts" not in message


def talks(folder, **settings):
    words = [
        f"v{video},{at},{at + 1},{SECRET if video == 2 else 'well'}" for video in range(4) for at in (0, 1)
    ]
    voice = [f"v{video},0,2,{video}" for video in range(4)]
    (folder / "words.csv").write_text("\n".join(["video_id,start,end,word", *words]) + "\n")
    (folder / "voice.csv").write_text("\n".join(["video_id,start,end,pitch", *voice]) + "\n")
    modalities = {"words": "words.csv", "voice": "voice.csv"}
    dataset = {"kind": "sequences", "modalities": modalities, "pivot": "words", "formats": ["lance", "csd"]}
    write_config(folder, {"talks": dataset | settings})


def holders(folder):
    files = [path for path in (folder / "data").rglob("*") if path.is_file()]
    return [path.relative_to(folder) for path in files if SECRET.encode() in path.read_bytes()]


def assert_erased(folder, pool):
    assert holders(folder)
    assert run(folder, "talks", pool)[0].outcome.changed
    subprocess.run([*COMMAND, "gc", "--yes"], cwd=folder, check=True, capture_output=True)
    assert holders(folder) == []
    outcome = run(folder, "talks", pool)[0].outcome
    assert (outcome.published, outcome.changed, holders(folder)) == (True, False, [])


def test_a_pattern_that_matches_no_sequence_is_named(tmp_path, pool):
    talks(tmp_path, exclude=["v2", "w3*"])
    (message,) = [each for each in run(tmp_path, "talks", pool)[1] if isinstance(each, str) and "w3*" in each]
    assert "v2" not in message


@pytest.mark.exhaustive
def test_a_video_excluded_from_tables_is_erased(tmp_path, pool):
    talks(tmp_path)
    run(tmp_path, "talks", pool)
    talks(tmp_path, exclude=["v2"])
    assert_erased(tmp_path, pool)


@pytest.mark.parametrize(("dataset", "pattern"), [("study", "2.mp4"), ("talks", "2")])
@pytest.mark.exhaustive(but="study")
def test_the_words_of_an_excluded_video_are_erased(tmp_path, pool, dataset, pattern):
    study = Study(tmp_path / "project", pool, "video")
    for picture, name in study.fill(pictures=range(3)).items():
        word = SECRET if picture == 2 else "well"
        (study.folder / name).with_suffix(".vtt").write_text(f"WEBVTT\n\n00:00.100 --> 00:01.000\n{word}\n")
    words = {"from": "study", "extract": "words", "transcribe": False}
    datasets = {
        "study": study.settings | {"splits": {"train": 1}},
        "talks": {"kind": "sequences", "modalities": {"words": words}, "pivot": "words"},
    }
    write_config(study.folder, datasets)
    run(study.folder, "talks", pool)
    datasets[dataset]["exclude"] = [pattern]
    write_config(study.folder, datasets)
    assert_erased(study.folder, pool)
