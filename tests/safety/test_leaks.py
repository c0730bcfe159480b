"""What was trained on never enters a held-out split."""

import shutil
import subprocess

import pytest

from datafactory.errors import ConfigError
from tests.projects import COMMAND
from tests.safety.study import Study


def one_of_each(splits):
    return min(splits["train"]), min(splits["val"])


def grown(study):
    """Build in two steps, so that some of what a fresh deal holds out is trained on."""
    fresh = Study(study.folder.with_name("fresh"), study.pool, study.kind)
    fresh.fill()
    held_out = fresh.build()["val"]
    study.fill(pictures=held_out)
    study.build()
    study.fill()
    splits = study.build()
    assert splits["train"] & held_out
    return splits


@pytest.mark.parametrize("duplicates", ["group", "drop", "ignore"])
@pytest.mark.exhaustive(but="images")
def test_sources_that_are_reencoded_keep_their_splits(study, duplicates):
    names = study.fill()
    before = study.build(duplicates=duplicates)
    study.remove(*names.values())
    study.fill(form="reencoded")
    assert study.build() == before


@pytest.mark.parametrize("duplicates", ["group", "drop"])
@pytest.mark.parametrize("form", ["reencoded", "larger"])
@pytest.mark.exhaustive(but="images")
def test_copies_under_new_names_keep_the_splits_of_the_originals(study, form, duplicates):
    names = study.fill()
    before = study.build(duplicates=duplicates)
    study.remove(*names.values())
    for picture in names:
        study.add(f"converted/clip_{picture * 7 % 23}", picture, form)
    assert study.build() == before


@pytest.mark.parametrize("after", ["gc", "losing the root"])
@pytest.mark.exhaustive(but="images")
def test_originals_are_remembered_long_after_they_went(study, after):
    names = study.fill()
    before = study.build()
    study.remove(*names.values())
    for last in (102, 103, 104):
        study.fill(pictures=range(100, last))
        study.build()
    if after == "gc":
        subprocess.run([*COMMAND, "gc", "--yes"], cwd=study.folder, check=True, capture_output=True)
        study.fill("back_", "reencoded")
    else:  # Only the lock file is left, and the same bytes return.
        study.forget_root()
        study.fill("back_", pictures=before["train"])
    splits = study.build()
    assert splits["train"] >= before["train"]
    assert not splits["val"] & before["train"]


@pytest.mark.parametrize("duplicates", ["group", "drop"])
@pytest.mark.exhaustive(but="images")
def test_larger_copies_beside_the_originals_and_then_alone(study, duplicates):
    names = study.fill()
    before = study.build(duplicates=duplicates)
    larger = study.fill("large_", "larger")
    assert study.build() == before
    stored = {item["source"] for item in study.items()}
    assert stored == {*larger.values(), *(names.values() if duplicates == "group" else ())}
    study.remove(*names.values())
    assert study.build() == before


def test_a_copy_of_a_source_that_is_now_excluded(study):
    study.fill()
    before = study.build()
    study.fill("new_", "reencoded")
    assert study.build(exclude=["*.png", "*.mp4"]) == before


@pytest.mark.parametrize("form", ["original", "reencoded"])
def test_a_newcomer_with_a_trained_picture_and_a_held_out_group_is_left_out(study, form):
    rows = [(name, f"g{picture}") for picture, name in study.fill().items()]
    study.list(rows, "path,group")
    before = study.build()
    trained, held_out = one_of_each(before)
    newcomer = study.add("+newcomer", trained, form)
    study.list([(newcomer, f"g{held_out}"), *rows], "path,group")
    assert study.build() == before
    assert study.source(newcomer)["status"] == "skipped" and study.source(newcomer)["reason"]


def test_newcomers_whose_group_joins_two_splits(study):
    rows = [(name, "") for name in study.fill().values()]
    study.list(rows, "path,group")
    before = study.build()
    copies = [(study.add(f"+copy_{each}", each, "reencoded"), "both") for each in one_of_each(before)]
    study.list([*copies, *rows], "path,group")
    assert study.build() == before
    assert "skipped" in [study.source(name)["status"] for name, _ in copies]


@pytest.mark.parametrize("study", ["video"], indirect=True)
@pytest.mark.parametrize("duplicates", ["group", "drop"])
@pytest.mark.parametrize("has_trained_original", [True, False])
@pytest.mark.exhaustive
def test_a_video_made_of_both_splits_is_left_out(study, duplicates, has_trained_original):
    names = study.fill()
    before = study.build(duplicates=duplicates)
    trained, held_out = one_of_each(before)
    if not has_trained_original:
        study.remove(names[trained])
        before = study.build()
    newcomer = study.add("+compilation", (held_out, trained))
    assert study.build() == before
    assert study.source(newcomer)["status"] == "skipped"


def test_a_held_out_source_that_joins_a_trained_group_moves_to_train(study):
    names = study.fill()
    study.list([(name, "") for name in names.values()], "path,group")
    before = study.build()
    tied = one_of_each(before)
    study.list([(name, "both" if picture in tied else "") for picture, name in names.items()], "path,group")
    after = study.build()
    assert after == {"train": before["train"] | {tied[1]}, "val": before["val"] - {tied[1]}}
    study.list([(name, "") for name in names.values()], "path,group")
    assert study.build() == after


def test_a_source_given_to_val_that_joins_a_trained_group_is_left_out(study):
    names = study.fill()

    def list_with_group(tied):
        rows = [(name, "val" * (each == 0), "both" * (each in tied)) for each, name in names.items()]
        study.list(rows, "path,split,group")

    list_with_group(())
    before = study.build()
    list_with_group((0, min(before["train"])))
    assert study.build() == {"train": before["train"], "val": before["val"] - {0}}
    assert study.source(names[0])["status"] == "skipped"


def test_copies_in_two_splits_go_to_train_once_the_search_is_on(study):
    study.fill()
    study.fill("copy_of_", "reencoded")
    before = study.build(duplicates="ignore")
    assert before["train"] & before["val"]
    assert study.build(duplicates="group") == {
        "train": before["train"],
        "val": before["val"] - before["train"],
    }


@pytest.mark.parametrize("form", ["original", "reencoded"])
@pytest.mark.parametrize("given_by", ["manifest", "folders"])
@pytest.mark.exhaustive(but="images")
def test_listing_trained_content_for_val_never_puts_it_there(study, given_by, form):
    def lay_out(splits):
        shutil.rmtree(study.folder / "media", ignore_errors=True)
        rows = [
            (
                study.add(f"{split}/all/{each}", each, form if (each, split) == (0, "val") else "original"),
                split,
            )
            for each, split in enumerate(splits)
        ]
        if given_by == "manifest":
            study.list(rows, "path,split")
        return rows[0][0]

    lay_out(["train", "train", "val"])
    assert study.build(labels="folders") == {"train": {0, 1}, "val": {2}}
    moved = lay_out(["val", "train", "val"])
    if form == "original":
        with pytest.raises(ConfigError, match=moved):
            study.build()
        assert study.version() == 1
    else:  # That it is the same picture is less than certain, which does not stop a build.
        assert study.build() == {"train": {1}, "val": {2}}
        assert study.source(moved)["reason_code"] == "would_leak"
    assert study.build(seed=1) == {"train": {1}, "val": {0, 2}}


@pytest.mark.parametrize("old_folder", ["kept", "removed", "renamed", "root removed", "lock file removed"])
@pytest.mark.exhaustive(but="images|video-kept")
def test_a_renamed_dataset_keeps_its_splits(study, old_folder):
    before, old = grown(study), study.out
    study.name = "renamed"
    if old_folder == "removed":
        shutil.rmtree(old)
    elif old_folder == "renamed":
        old.rename(study.out)
    elif old_folder == "root removed":
        study.forget_root()
    elif old_folder == "lock file removed":
        study.remove("datafactory.lock")
    assert study.build() == before
    study.forget_root()
    assert study.build(locked=True) == before


@pytest.mark.exhaustive(but="images")
def test_a_dataset_renamed_while_it_grows_and_renamed_back(study):
    before = grown(study)
    study.name = "renamed"
    study.fill(pictures=range(50, 54))
    middle = study.build()
    assert all(middle[split] >= before[split] for split in before)
    study.name = "study"
    study.fill(pictures=range(60, 64))
    assert not study.build()["val"] & middle["train"]


@pytest.mark.parametrize("study", ["images"], indirect=True)
@pytest.mark.parametrize("change", [{"seed": 1}, {"splits": {"train": 0.25, "val": 0.75}}])
def test_changing_splits_or_seed_deals_again(study, change):
    before = grown(study)
    fresh = Study(study.folder.with_name("other"), study.pool, study.kind)
    fresh.fill()
    assert study.build(**change) == fresh.build(**change) != before
