"""A class that datafactory's own dropping or filtering empties from train fails a check."""

import pytest


def failed_checks(outcome):
    return {check.name: check.detail for check in outcome.receipt.checks if not check.passed}


def assert_emptied(study, **settings):
    outcome = study.attempt(labels="folders", **settings)
    assert not outcome.published
    assert list(failed_checks(outcome)) == ["classes_in_train"]
    assert "owl" in failed_checks(outcome)["classes_in_train"]
    assert outcome.receipt.counts["emptied_classes"] == ["owl"]


@pytest.fixture
def study(study):
    study.settings["splits"] = {"train": 1}
    return study


def test_by_a_filter(study):
    study.fill("hen/", pictures=[0, 1])
    study.add("owl/2", 2, is_dark=True)
    assert_emptied(study, filter={"brightness": {"min": 0.3}})
    study.add("owl/3", 3)
    assert study.build()["train"] == {0, 1, 3}


def test_by_dropping_near_duplicates(study):
    study.fill("hen/", "larger", [0, 1])
    study.fill("owl/", pictures=[0, 1])
    assert_emptied(study, duplicates="drop")


@pytest.mark.parametrize("form", ["original", "reencoded"])
def test_by_leaving_out_copies_of_held_out_sources(study, form):
    study.fill("train/hen/", pictures=[0, 1])
    study.add("train/owl/2", 2, form)
    study.add("val/hen/3", 3)
    study.add("val/owl/2", 2)
    assert_emptied(study)


def test_a_class_that_the_user_holds_out_or_excludes_passes(study):
    study.fill("train/hen/", pictures=[0, 1])
    study.add("train/owl/2", 2)
    study.add("val/hen/3", 3)
    study.add("val/unseen/4", 4)
    assert study.build(labels="folders", exclude=["owl"]) == {"train": {0, 1}, "val": {3, 4}}
    assert "classes_in_train" in [check.name for check in study.result.outcome.receipt.checks]
