"""Cached, parallel work: `Build.compute` with real workers."""

import hashlib
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from datafactory.engine.build import NOT_COMPUTED
from datafactory.engine.plan import Estimate
from datafactory.engine.stages import Failure, SourceFile, Stage, Work, WorkItem, one_by_one
from datafactory.errors import DataFactoryError
from tests.engine import tasks

SQUARE = Stage("Squaring", one_by_one(tasks.square), int, version=("square", 1))
KEEP = Stage("Keeping", one_by_one(tasks.keep), tasks.Kept, version=("keep", 1))


def items(stage, *payloads, **more):
    return [WorkItem(stage.key(each), each, 0.001, **more) for each in payloads]


def test_only_what_the_cache_lacks_is_asked_for_and_each_key_once(open_build):
    open_build().compute(SQUARE, items(SQUARE, 2))
    numbers, asked = [3, 2, 3, 4], []

    def inputs(positions):
        asked.extend(positions.tolist())
        return [(numbers[at], None) for at in positions]

    results = open_build().compute(SQUARE, Work(list(map(SQUARE.key, numbers)), inputs, 0.001))
    assert (list(results), results.computed.tolist(), asked) == (
        [9, 4, 9, 16],
        [True, False, True, True],
        [0, 3],
    )


def test_another_version_of_a_stage_computes_again(open_build):
    open_build().compute(SQUARE, items(SQUARE, 2))
    newer = replace(SQUARE, version=("square", 2))
    assert open_build().compute(newer, items(newer, 2)).computed.all()


@pytest.mark.parametrize(("fault", "code"), [("bad", None), ("crash", "crashed"), ("hang", "crashed")])
def test_a_fault_fails_its_row_alone_and_is_tried_once_in_a_build(open_build, fault, code):
    open_build().compute(SQUARE, items(SQUARE, 5, 6))
    build = open_build(stall_seconds=1.5 if fault == "hang" else 60)
    one, failure, other = build.compute(SQUARE, items(SQUARE, 1, fault, 3))
    assert (one, failure.code, other) == (1, code, 9)
    build.told.clear()
    assert list(build.compute(SQUARE, items(SQUARE, fault))) == [failure] and not build.told


def test_a_failure_is_not_cached(open_build):
    key = SQUARE.key("flaky")
    assert isinstance(open_build().compute(SQUARE, [WorkItem(key, "bad", 0.001)])[0], Failure)
    assert open_build().compute(SQUARE, [WorkItem(key, 7, 0.001)])[0] == 49


def test_a_record_whose_blob_is_damaged_is_computed_again(open_build):
    build = open_build()
    path = build.blobs.path(build.compute(KEEP, items(KEEP, "text"))[0].blobs[0])
    path.write_text("tuxt")
    os.utime(path, ns=(1, 1))
    assert open_build().compute(KEEP, items(KEEP, "text")).computed.all() and path.read_text() == "text"


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda path: os.utime(path, ns=(5, 5)), True),
        (lambda path: path.with_name("other").replace(path), False),
        (lambda path: path.unlink(), False),
    ],
)
def test_a_result_counts_only_if_its_file_still_has_the_listed_content(open_build, tmp_path, change, kept):
    for name, content in (("file", b"one"), ("other", b"two")):
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, ns=(1, 1))
    stat = (path := tmp_path / "file").stat()
    file = SourceFile(
        str(path), 3, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino, hashlib.sha256(b"one").digest()
    )
    change(path)
    (result,) = open_build().compute(SQUARE, items(SQUARE, 2, file=file))
    assert result == 4 if kept else result.code == "changed"
    assert open_build().cache.has(SQUARE.key(2)) == kept


def test_a_plan_measures_the_work_and_keeps_none_of_it(open_build):
    build = open_build()
    build.planned = Estimate()
    assert list(build.compute(KEEP, items(KEEP, "ab", "cde"))) == [NOT_COMPUTED] * 2
    assert build.planned.disk_bytes == 5 and not build.blobs.folder.exists()


def test_work_that_cannot_fit_is_refused(open_build):
    stage = replace(KEEP, knows_bytes=True)
    with pytest.raises(DataFactoryError, match="Make room"):
        open_build().compute(stage, items(stage, "a", disk_bytes=10**18))


def test_workers_for_images_and_sequences_load_no_arrow_or_lance():
    modules = ("images.rendering", "images.copying", "common.duplicates_task", "sequences.tasks")
    imports = ", ".join(f"datafactory.kinds.{each}" for each in modules)
    code = f"import sys, {imports}; print(sorted({{'pyarrow', 'lance'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
