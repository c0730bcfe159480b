import shutil

import numpy as np
import pytest

from datafactory.config import load_project
from datafactory.dataset import run_checks
from datafactory.engine.build import Build
from datafactory.engine.plan import Estimate
from datafactory.engine.steps import COMPUTED
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.kinds.sequences.extraction.models import pretrained
from datafactory.report.contents import contents_of
from datafactory.sequences import read_csd, read_frames
from datafactory.storage.receipt import read_receipt
from tests.extraction.talks import ACOUSTIC, PITCH, WORDS, failures, vtt
from tests.video.clips import read_number

HALVES = {"train": 0.5, "test": 0.5}
OWN = {"from": "walks", "extract": "own:extract"}


def numbers(frames):
    return [read_number(frame) for frame in frames["frame"].to_pylist()]


def test_labelled_segments_have_their_words_and_sound_and_lead_back_to_their_frames(studio):
    studio.talk("a", 150)
    studio.talk("b", 300, "four five six", first=100)
    studio.talk("unlabelled", 200)
    studio.write("labels.csv", "video_id,start,end,score\na,0,1,0.5\nb,1.25,2.45,-1\n")
    studio.configure(labels="labels.csv", formats=["lance", "csd"]).build()

    rows = studio.rows()
    assert {key: (row["words"], row["label"]) for key, row in rows.items()} == {
        "a[0]": (["one"], [0.5]),
        "b[0]": (["five", "six"], [-1]),
    }
    np.testing.assert_allclose(np.array(rows["b[0]"]["acoustic"])[:, PITCH], 300, atol=2)
    assert read_csd(studio.out / "csd/acoustic.csd").metadata["dimension names"][PITCH] == "pitch_hz"
    assert studio.sources().reason["videos/unlabelled.mp4"] == "the video is missing from labels"

    traced = studio.parquet("frames")[["id", "episode_idx", "first_step", "first_row", "frames"]]
    assert traced.values.tolist() == [["a[0]", 0, 0, 0, 10], ["b[0]", 4, 2, 42, 8], ["b[0]", 5, 0, 50, 5]]
    assert numbers(read_frames(studio.out, "b[0]")) == list(range(112, 125))
    assert numbers(read_frames(studio.out, "b[0]", 2, 2.2)) == [120, 121]

    studio.talk("_first", 100, first=500)  # This renumbers the table, and the trace keeps to its own version.
    with studio.session(workers=1) as session:
        session.build("walks")
    assert "walks keeps version 1" in studio.cli("gc", "--yes").stderr
    assert numbers(read_frames(studio.out, "b[0]")) == list(range(112, 125))


def test_videos_and_their_captions_may_be_in_an_archive(studio):
    studio.talk("a", 150)
    shutil.make_archive(studio.folder / "talks", "gztar", studio.folder / "videos")
    shutil.rmtree(studio.folder / "videos")
    studio.configure({"sources": ["talks.tar.gz"]}).build()
    (row,) = studio.rows().values()
    assert row["words"] == ["one", "two", "three"]
    np.testing.assert_allclose(np.array(row["acoustic"])[:, PITCH], 150, atol=2)


def test_splits_follow_the_video_dataset_and_verify_sees_when_they_no_longer_do(studio, pool):
    for number in range(6):
        studio.talk(f"t{number}", 100 + 20 * number)

    def splits():
        return studio.sources("walks").split.to_dict(), {
            f"videos/{video}.mp4": split
            for split, video in studio.parquet("segments")[["split", "video_id"]].values
        }

    studio.configure({"splits": HALVES}).build()
    theirs, ours = splits()
    assert ours == theirs and set(ours.values()) == set(HALVES)

    swapped = "".join(f"{name},{'test' if split == 'train' else 'train'}\n" for name, split in ours.items())
    studio.write("list.csv", f"path,split\n{swapped}")
    session = studio.configure({"sources": ["list.csv"], "seed": 1}).session(pool=pool)
    session.build("walks")
    session.release()
    *_, disjoint = run_checks(studio.out, read_receipt(studio.out))
    assert not disjoint.passed and "in walks. `datafactory build spoken`" in disjoint.detail

    assert studio.build().computed == 0
    assert splits()[0] == splits()[1] != ours


def test_only_what_changed_is_extracted_again(studio):
    for name, pitch_hz in (("a", 150), ("b", 300)):
        studio.talk(name, pitch_hz)
    assert studio.build().computed == 4
    again = studio.build()
    assert (again.computed, again.reused, again.outcome.changed) == (0, 4, False)
    studio.talk("c", 200)
    assert studio.build().computed == 2
    studio.write("videos/a.vtt", vtt([(0, 1, "new")]))
    assert studio.build().reused == 4 and studio.rows()["a"]["words"] == ["new"]


@pytest.mark.parametrize("collapse", [["mean"], []])
def test_a_video_with_no_audio_is_masked_and_reported(studio, collapse):
    studio.talk("mute", None)
    studio.configure(collapse=collapse).build()
    row = studio.rows()["mute"]
    assert not any(row["acoustic_mask"]) and np.shape(row["acoustic"])[1] == 43
    note = "acoustic: it has no audio, so its rows are masked"
    assert f"spoken: mute: {note}." in studio.told and studio.sources().note["videos/mute.mp4"] == note
    details = contents_of(studio.out).details()
    assert details["Notes"][1] == [(note, 1, "mute")] and details["Words"][1] == [("words", "vtt", 1, 3, 3)]


def test_every_video_is_stored_skipped_or_failed_with_its_reason(studio):
    studio.talk("good", 100)
    studio.talk("good_copy", 100)
    studio.talk("plain", 120, text=None)
    studio.talk("music", 140, text="[Music]")
    studio.talk("unwanted", 160)
    studio.talk("wrong", 180)
    studio.write("videos/wrong.vtt", vtt([(2, 1, "x")]))
    studio.write("videos/broken.mp4", "not a video")
    studio.configure({"max_failed": 1}, exclude=["unw*"])
    refused = studio.build()
    assert not refused.outcome.published and list(failures(refused)) == ["videos/wrong.vtt"]
    assert failures(refused)["videos/wrong.vtt"].startswith("line 3: the cue ends before it starts")

    studio.configure({"max_failed": 1}, exclude=["unw*"], max_failed=1).build()
    assert list(studio.rows()) == ["good"]
    reasons = studio.sources().reason.dropna()
    for video, reason in {
        "good_copy": "left out of walks: byte-identical",
        "broken": "left out of walks: is not a video",
        "plain": "it has no captions",
        "music": "no words were found in it",
        "unwanted": "the video is excluded by unw*",
        "wrong": "its words failed, in videos/wrong.vtt",
    }.items():
        assert reasons[f"videos/{video}.mp4"].startswith(reason)
        assert reason in studio.parquet("dropped").set_index("video_id").reason[video]


def test_stretches_in_a_manifest_limit_the_words_and_captions_may_have_their_own_folder(studio):
    studio.talk("a", text=None)
    studio.write("aligned/a.srt", vtt([(0, 1, "one"), (1, 2, "two"), (2, 3, "three")]))
    studio.write("list.csv", "path,start,end\nvideos/a.mp4,2,3\nvideos/a.mp4,0,1\n")
    studio.configure({"sources": ["list.csv"]}, {"words": WORDS | {"captions": "aligned"}}).build()
    row = studio.rows()["a"]
    assert (row["words"], row["acoustic_mask"]) == (["one", "three"], [True, True])
    assert numbers(read_frames(studio.out, "a")) == [*range(10), *range(20, 30)]
    assert not len(read_frames(studio.out, "a", 1.2, 1.8))


def test_files_and_extracted_modalities_align_together(studio):
    studio.talk("a")
    studio.write("gaze.csv", "video_id,start,end,x\na,0,2,7\n")
    studio.configure(modalities={"gaze": "gaze.csv"}).build()
    assert studio.rows()["a"]["gaze"] == [[7], [7], [0]]


def test_nothing_is_built_from_a_video_dataset_that_was_refused(studio):
    studio.talk("a").with_name("broken.mp4").touch()
    with pytest.raises(DataFactoryError, match="made from walks, which was not published"):
        studio.build()
    assert not (studio.out / "receipt.json").exists()


def test_a_plan_counts_the_work_and_leaves_it_undone(studio, pool):
    studio.talk("a")
    session = studio.session(pool=pool)
    with session.open("spoken") as runner:
        runner.build.planned = needs = Estimate()
        sources = runner.run_all()["sources"]
    session.release()
    assert (sources["status"].to_pylist(), runner.work.tolist()) == (["stored"] * 2, [COMPUTED] * 2)
    assert needs.disk_bytes > 300 * 43 * 4
    assert studio.build().computed == 1


def test_a_missing_extra_says_what_to_install(studio, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: name != "transformers")
    studio.talk("a", 100)
    studio.configure(modalities={"words": {"from": "walks", "extract": "words"}})
    assert studio.build().outcome.published, "captions need no extra"
    studio.talk("b", 200, text=None)
    assert 'pip install ".[speech]"' in failures(studio.build())["videos/b.mp4"]
    studio.configure(modalities={"visual": {"from": "walks", "extract": "visual"}})
    with pytest.raises(ConfigError, match=r'pip install "\.\[visual\]"'):
        studio.build()


def test_an_own_extractor_runs_again_only_for_a_new_version_options_or_code(studio):
    studio.talk("a")
    code = (
        "def extract(clip, scale):\n    return [(0, clip.end_seconds, [scale * len(clip.audio(100)), {}])]\n"
    )

    def build(**settings):
        computed = studio.configure(modalities={"own": OWN | settings}).build().computed
        return studio.rows()["a"]["own"][0], computed > 0

    studio.write("value", "1")
    studio.write("own.py", code.format(f"int(open({str(studio.folder / 'value')!r}).read())"))
    assert build(options={"scale": 1}) == ([300, 1], True)
    studio.write("value", "2")
    assert build(options={"scale": 1}) == ([300, 1], False)
    assert build(options={"scale": 1}, version=2) == ([300, 2], True)
    assert build(options={"scale": 2}, version=2) == ([600, 2], True)
    studio.write("own.py", code.format(9))
    assert build(options={"scale": 2}, version=2) == ([600, 9], True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "own:extract raised ZeroDivisionError"),
        ("return [(0, 1)]", "must give (start, end, value)"),
        ("return [(0, 1, [1]), (1, 2, [1, 2])]", "row 1: the value is int64 (2,), after int64 (1,)"),
        ("return [(0, 1, None)]", "row 0: the value must be numbers or one text"),
        ("return [(1, 0, 5)]", "row 0 ends before it starts"),
    ],
)
def test_a_mistake_in_an_own_extractor_fails_the_video_with_the_cause(studio, body, message):
    studio.talk("a")
    studio.write("own.py", f"def extract(clip):\n    {body}\n")
    assert message in failures(studio.configure(modalities={"own": OWN}).build())["videos/a.mp4"]


@pytest.mark.parametrize(
    ("modality", "settings", "message"),
    [
        (
            ACOUSTIC | {"from": "walk"},
            {},
            r"line \d+: .*x\.from: 'walk' is not a dataset.*Did you mean 'walks'",
        ),
        (ACOUSTIC | {"from": "spoken"}, {}, "'spoken' is not a video dataset"),
        ({"extract": "acoustic"}, {}, "modalities.x: the key 'from' is missing"),
        ({"from": "walks"}, {}, "the key 'extract' is missing"),
        (ACOUSTIC | {"extract": "acustic"}, {}, "Did you mean 'acoustic'"),
        (ACOUSTIC | {"model": "m"}, {}, "x.model: unknown key 'model'"),
        (WORDS | {"language": "English"}, {}, "not a language code"),
        (ACOUSTIC | {"extract": "word_vectors", "vectors": "v", "words": "word"}, {}, "Did you mean 'words'"),
        (ACOUSTIC, {"splits": HALVES}, "spoken.splits: the splits follow those of 'walks'"),
        (ACOUSTIC, {"folds": "f.json"}, "spoken.folds: the splits follow"),
    ],
)
def test_a_mistake_in_the_config_is_reported_in_its_place(studio, modality, settings, message):
    with pytest.raises(ConfigError, match=message):
        load_project(studio.configure(modalities={"x": modality}, **settings).file)


def test_word_vectors_may_be_the_pivot(studio):
    studio.talk("a", 100)
    studio.talk("plain", 200, text=None)
    studio.write("vectors.txt", "one 1 2\nthree 3 4\n")
    glove = {"from": "walks", "extract": "word_vectors", "vectors": "vectors.txt"}
    studio.configure(modalities={"glove": glove, "acoustic": None}, pivot="glove").build()
    ((video, row),) = studio.rows().items()
    assert (video, row["words"], row["glove"]) == ("a", ["one", "two", "three"], [[1, 2], [0, 0], [3, 4]])
    assert studio.sources().reason_code["videos/plain.mp4"] == "no_words"


def test_a_namesake_neither_brings_back_an_excluded_video_nor_loses_its_labels(studio):
    for name, pitch_hz in (("left/clip", 100), ("other", 150)):
        studio.talk(name, pitch_hz)
    studio.configure(modalities={"acoustic": None}, exclude=["clip"]).build()
    studio.talk("right/clip", 200)
    studio.build()
    assert list(studio.rows()) == ["other"] and not [each for each in studio.told if "match nothing" in each]
    studio.write("labels.csv", "video_id,start,end,score\nclip,0,1,1\nother,0,1,2\n")
    with pytest.raises(ConfigError, match=r"labels.csv has rows for the video 'clip'.*left_clip, right_clip"):
        studio.configure(modalities={"acoustic": None}, labels="labels.csv").build()


def test_the_labels_of_a_video_that_the_video_dataset_excludes_are_erased(studio):
    def holders():
        return [
            path for path in studio.root.rglob("*") if path.is_file() and b"hushhush" in path.read_bytes()
        ]

    for name, pitch_hz in (("a", 100), ("b", 200)):
        studio.talk(name, pitch_hz)
    studio.write("remarks.csv", "video_id,start,end,said\na,0,1,fine\nb,0,1,hushhush\n")
    modalities = {"acoustic": None, "remarks": "remarks.csv"}
    studio.configure(modalities=modalities).build()
    assert holders()
    studio.configure({"exclude": ["b.mp4"]}, modalities).build()
    studio.cli("gc", "--yes")
    assert holders() == [] and list(studio.rows()) == ["a"]


def test_a_gpu_is_declared_for_the_extractor_alone_and_changes_no_version(studio, monkeypatch):
    declared, compute = {}, Build.compute

    def watched(build, stage, work):
        declared[stage.title] = stage.gpus
        return compute(build, stage, work)

    studio.talk("a")
    studio.write("own.py", "def extract(clip):\n    return [(0, 1, [1])]\n")
    monkeypatch.setattr(Build, "compute", watched)
    studio.configure(modalities={"own": OWN | {"gpus": 0.5}}).build()
    assert {title: gpus for title, gpus in declared.items() if gpus} == {"Extracting own": 0.5}
    assert not studio.configure(modalities={"own": OWN}).build().outcome.changed
