"""Which steps run, and what they are given. Each call of `run` stands for a new process."""

from dataclasses import replace

import pyarrow as pa
import pytest

from datafactory.engine.plan import Estimate
from datafactory.engine.runner import Runner
from datafactory.engine.steps import Output, Step
from datafactory.storage.uses import Uses


class Chain:
    """`listed` looks at `world`, `scaled` multiplies what that stored, and `total` adds it up."""

    def __init__(self, open_build):
        self.open_build, self.world, self.factor, self.path = open_build, [1, 2], 10, "here"
        self.scaling, self.changes = {}, {}

    def run(self, name=None, planned=None):
        """Returns the steps whose function ran."""
        steps = [
            Step("listed", "", self._list, observes=True, is_current=lambda *_: False),
            replace(Step("scaled", "", self._scale, ("listed",), self.factor), **self.changes),
            Step("total", "", self._add, ("scaled",), plans=False, publishes={"total": ("", "")}),
        ]
        self.runner, self.reported = Runner(self.open_build(), steps), []
        self.runner.build.planned = planned
        self.record = (
            self.runner.run(name, lambda step, _, is_new: self.reported.extend([step.name] * is_new))
            if name
            else self.runner.run_all()
        )
        return [step.name for step in steps if step.name in self.runner.made]

    def _list(self, _):
        tables = {"numbers": pa.table({"n": self.world}), "paths": pa.table({"path": [self.path]})}
        return Output(tables, local=["paths"])

    def _scale(self, build, listed):
        build.uses.add([bytes([self.factor]) * 16])
        return Output(
            {"numbers": pa.table({"n": listed["numbers"]["n"].to_numpy() * self.factor})}, **self.scaling
        )

    def _add(self, _, scaled):
        return Output(facts={"sum": sum(scaled["numbers"]["n"].to_pylist())})


@pytest.fixture
def chain(open_build):
    chain = Chain(open_build)
    assert chain.run() == ["listed", "scaled", "total"] and chain.record.facts == {"sum": 30}
    return chain


def test_a_step_is_reused_while_its_inputs_are_the_same_but_for_local_tables(chain):
    fingerprint, chain.path = chain.record.fingerprint, "moved"
    assert chain.run() == ["listed"] and chain.record.fingerprint == fingerprint
    assert chain.runner.records["listed"]["paths"]["path"].to_pylist() == ["moved"]
    chain.world = [1, 3]
    assert chain.run() == ["listed", "scaled", "total"] and chain.record.fingerprint != fingerprint


def test_a_step_takes_what_was_recorded_and_not_what_is_there_now(chain):
    chain.world = [5]
    assert chain.run("total") == [] and chain.record.facts == {"sum": 30}
    assert chain.run("listed") == ["listed"]
    assert chain.run("total") == ["scaled", "total"]
    assert (chain.record.facts, chain.reported) == ({"sum": 50}, ["scaled"])


def test_other_settings_code_or_outside_state_run_a_step_again(chain):
    chain.factor = 2
    assert chain.run("total") == ["scaled", "total"] and chain.record.facts == {"sum": 6}
    chain.changes = {"code": lambda _: {"mine:scale": "edited"}}
    assert chain.run("total") == ["scaled", "total"]
    chain.changes["reads"] = {"a model": lambda *_: False}
    assert chain.run("total") == ["scaled"], "it gave the same, so nothing after it runs"


def test_failures_are_taken_as_they_are_by_later_steps_and_tried_again_by_their_own(chain):
    chain.factor, chain.scaling = 3, {"has_failures": True}
    assert chain.run("scaled") == ["scaled"]
    assert chain.run("total") == ["total"]
    assert chain.run("scaled") == ["scaled"]


@pytest.mark.parametrize("name", ["numbers.arrow", "record.json", "cache-keys"])
@pytest.mark.parametrize(
    "spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-1])]
)
def test_a_damaged_record_is_made_again(chain, name, spoil):
    spoil(chain.runner.records["scaled"].folder / name)
    assert chain.run("total") == ["scaled"] and chain.record.facts == {"sum": 30}


def test_a_record_whose_blobs_are_gone_is_made_again(chain):
    chain.factor, chain.scaling = 3, {"blobs": [f"{'0' * 64}-1.bin"]}
    chain.run("scaled")
    assert chain.run("total") == ["scaled", "total"]


def test_notes_are_told_again_when_a_record_is_reused(chain):
    chain.factor, chain.scaling = 3, {"notes": ["mind this"]}
    for made in (["listed", "scaled", "total"], ["listed"]):
        assert chain.run() == made and chain.runner.build.told == ["set: mind this"]


def test_gc_keeps_the_keys_of_unpublished_work_and_then_only_those_of_the_records(chain):
    def kept():
        return {key[0] for key in Uses(chain.runner.build.layout, "set").read()}

    chain.factor = 3
    chain.run("scaled")
    assert kept() == {3, 10}
    chain.run("total")
    assert kept() == {3}


def test_a_plan_leaves_the_records_alone(chain):
    chain.world = [5]
    assert chain.run(planned=Estimate()) == ["listed", "scaled"]
    assert chain.run("total") == []
