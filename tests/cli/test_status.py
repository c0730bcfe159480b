"""`datafactory status`. Its oracle is the build: a dataset is current exactly when building makes no new version."""

import json
import os
import shutil

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datafactory.config import load_project
from datafactory.ingest import changes
from datafactory.ingest.listed import Listed, Listing
from datafactory.status import project_status
from tests.projects import snapshot


def reasons(lab):
    return project_status(load_project(lab.file))["walks"].reasons


def test_it_gives_a_reason_exactly_when_a_build_makes_a_new_version(lab):
    first = lab.add("a.mp4")
    assert reasons(lab) == ["it is not published yet"] and not lab.root.exists()
    lab.build()
    for change, expected in [
        (lambda: os.utime(first, (0, 0)), []),
        (lambda: lab.configure(watch=True), []),
        (lambda: lab.add("b.mp4"), ["1 source is new: videos/b.mp4"]),
        (lambda: lab.add("b.mp4", seed=1), ["1 source is changed: videos/b.mp4"]),
        (lambda: first.with_name("notes.xyz").touch(), ["the list of skipped files has changed"]),
        (first.unlink, ["1 source is gone: videos/a.mp4"]),
        (lambda: lab.configure(fps=30), ["the setting fps was 15.0, and is now 30.0"]),
        (lambda: shutil.rmtree(lab.out / "train.lance"), ["train.lance is missing"]),
    ]:
        change()
        assert reasons(lab) == expected
        assert lab.build().outcome.changed == bool(expected) and reasons(lab) == []


def test_other_bytes_of_the_same_size_and_time_are_a_change(lab):
    path = lab.add("a.mp4")
    lab.build()
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reasons(lab) == ["1 source is changed: videos/a.mp4"]


def test_a_build_that_was_made_in_part_or_refused_is_not_current(lab, pool):
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4").write_text("not a video")
    session = lab.session(pool=pool)
    with session.open("walks") as runner:
        runner.run("raw_videos")
    session.release()
    assert reasons(lab) == ["raw_videos changed after episodes last ran"]
    lab.build()
    (reason,) = reasons(lab)
    assert reason.startswith("the last build was not published. no_failures: videos/b.mp4")


@pytest.mark.slow
def test_the_command_writes_nothing_and_exits_with_0_when_sources_are_away(lab):
    lab.add("a.mp4")
    lab.build()
    shutil.rmtree(lab.folder / "videos")
    before = snapshot(lab.folder)
    report = json.loads(lab.cli("status", "--json").stdout)["datasets"]["walks"]
    assert report["current"] is False and report["reasons"][0].startswith("its sources cannot be listed")
    assert lab.cli("status", "walks").stdout.startswith("walks: version 1 is out of date\n  its sources")
    assert snapshot(lab.folder) == before


ROWS = st.lists(
    st.tuples(
        st.sampled_from("abcd"),
        st.sampled_from([None, 1.0, float("nan")]),
        st.sampled_from([None, [], ["x"]]),
    ),
    max_size=5,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(ROWS, ROWS)
def test_a_source_has_changed_when_any_of_its_rows_has(before, now):
    def listing(rows):
        table = Listing.of(Listed(name, start=start) for name, start, _ in rows).table
        return table.append_column("input_tags", pa.array([row[2] for row in rows], pa.list_(pa.string())))

    def by_name(rows):
        return {name: repr([row for row in rows if row[0] == name]) for name, *_ in rows}

    record = {
        changes.LISTED: changes.snapshot(listing(before)),
        "sources": pa.table({"source": ["a"], "sha256": [b""]}),
    }
    found, old, new = changes.source_changes(listing(now), record), by_name(before), by_name(now)
    assert {change: sorted(names.to_pylist()) for change, names in found.names().items()} == {
        "new": sorted(new.keys() - old),
        "changed": sorted(name for name in new.keys() & old if new[name] != old[name]),
        "gone": sorted(old.keys() - new),
    }
    assert bool(found) == (repr(before) != repr(now))
