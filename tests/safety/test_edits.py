"""Random edits to sources and config, with a build after each. `DATAFACTORY_EDIT_RUNS` sets how many runs."""

import os
import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.safety.study import Study, run
from tests.upgrade import published

# Hypothesis favours small numbers, and the files at any position should get their turn.
POSITIONS = st.sampled_from(range(24))
FORMS = st.sampled_from(["reencoded", "larger", "original"])


@dataclass(frozen=True)
class File:
    stem: str
    picture: int
    form: str = "original"
    group: str = ""


class Edits(RuleBasedStateMachine):
    """Every third picture is dark. Two that no edit touches keep both classes in train."""

    def __init__(self, folder, pool):
        super().__init__()
        self.study, self.numbers = Study(folder / "project", pool, "images"), count(6)
        self.study.settings |= {"sizes": [8], "duplicates": "group", "exclude": []}
        self.files = [File(f"f{picture}_", picture) for picture in range(6)]
        self.deleted = []
        self.trained = set()

    def stem(self):
        return f"f{next(self.numbers)}_"

    def take(self, position):
        return self.files.pop(position % len(self.files))

    def pick(self, position):
        return self.files[position % len(self.files)]

    def change(self, position, **fields):
        self.files[position % len(self.files)] = replace(self.pick(position), **fields)

    @rule(group=st.sampled_from(["", "a", "b"]))
    def add(self, group):
        self.files.append(File(self.stem(), next(self.numbers), group=group))

    @precondition(lambda self: len(self.files) > 2)
    @rule(position=POSITIONS)
    def delete(self, position):
        self.deleted.append(self.take(position))

    @precondition(lambda self: self.deleted)
    @rule(form=FORMS)
    def bring_back(self, form):
        self.files.append(File(self.stem(), self.deleted.pop(0).picture, form))

    @rule(position=POSITIONS)
    def rename(self, position):
        self.change(position, stem=self.stem())

    @rule(form=FORMS, are_renamed=st.booleans())
    def reencode_all(self, form, are_renamed):
        self.files = [
            replace(each, form=form, stem=self.stem() if are_renamed else each.stem) for each in self.files
        ]

    @rule(position=POSITIONS, form=FORMS)
    def reencode_or_enlarge(self, position, form):
        self.change(position, form=form)

    @rule(position=POSITIONS, form=FORMS, group=st.sampled_from(["", "a", "b"]))
    def copy(self, position, form, group):
        self.files.insert(0, File(self.stem(), self.pick(position).picture, form, group))

    @rule(
        positions=st.lists(POSITIONS, min_size=2, max_size=3, unique=True),
        group=st.sampled_from(["a", "b", ""]),
    )
    def regroup(self, positions, group):
        for position in positions:
            self.change(position, group=group)

    @rule(positions=st.lists(POSITIONS, max_size=2))
    def exclude(self, positions):
        self.study.settings["exclude"] = sorted({f"{self.pick(position).stem}.*" for position in positions})

    @rule()
    def switch_filter(self):
        if not self.study.settings.pop("filter", None):
            self.study.settings["filter"] = {"brightness": {"min": 0.3}}

    @rule(mode=st.sampled_from(["drop", "ignore", "group"]))
    def set_duplicates(self, mode):
        self.study.settings["duplicates"] = mode

    @rule(keeps_old_folder=st.booleans())
    def rename_dataset(self, keeps_old_folder):
        if not keeps_old_folder:
            shutil.rmtree(self.study.out)
        self.study.name = f"study{next(self.numbers)}"

    @invariant()
    def builds_without_a_leak_and_as_from_scratch(self):
        self.write_sources()
        self.study.build()
        self.check_for_leaks()
        fresh = self.study.folder.with_name("fresh")
        shutil.copytree(self.study.folder, fresh, ignore=shutil.ignore_patterns("data"))
        assert run(fresh, self.study.name, self.study.pool, locked=True)[0].outcome.published
        published.assert_same(
            published.read(fresh / "data" / self.study.name), published.read(self.study.out)
        )
        shutil.rmtree(fresh)

    def write_sources(self):
        study = self.study
        shutil.rmtree(study.folder / "media", ignore_errors=True)
        rows = [
            (study.add(f"fixed{picture}", picture), f"c{picture % 2}", "train", "") for picture in (900, 901)
        ]
        for each in self.files:
            name = study.add(each.stem, each.picture, each.form, is_dark=each.picture % 3 == 2)
            rows.append((name, f"c{each.picture % 2}", "", each.group))
        study.list(rows, "path,label,split,group")

    def check_for_leaks(self):
        """Without the search for near-duplicates, a picture is known only by its bytes or its name."""
        known = {"train": set(), "val": set()}
        for item in self.study.items():
            known[item["split"]] |= {item["sha256"], PurePosixPath(item["source"]).stem}
            if item["split"] == "train" or self.study.settings["duplicates"] != "ignore":
                known[item["split"]].add(self.study.pictures[item["sha256"]])
        self.trained |= known["train"]
        assert not known["val"] & self.trained


@pytest.mark.slow
def test_no_edits_leak_a_trained_picture_or_make_a_build_differ_from_scratch(tmp_path_factory, pool):
    run_state_machine_as_test(
        lambda: Edits(tmp_path_factory.mktemp("edits"), pool),
        settings=settings(
            max_examples=int(os.environ.get("DATAFACTORY_EDIT_RUNS", 3)),
            stateful_step_count=12,
            phases=[Phase.generate],  # Shrinking would take minutes, and a dozen steps can be read.
            suppress_health_check=list(HealthCheck),
        ),
    )
