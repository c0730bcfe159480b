"""Each blocking check is made to fail in a real Dagster run, and readers keep the previous version."""

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datafactory.dataset import checks_of
from datafactory.formats.frames.audit import audit_tables
from datafactory.kinds.common import publishing
from datafactory.orchestration import build_defs
from tests.projects import snapshot

SPLITS = {"train": 0.5, "val": 0.5}


def with_column(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))


def rewrite_table(change):
    def spoil(folder):
        path = folder / "train.lance"
        lance.write_dataset(change(lance.dataset(path).to_table()), path, mode="overwrite")

    return spoil


def leak_a_source(folder):
    episodes = pq.read_table(folder / "episodes.parquet")
    pq.write_table(
        with_column(episodes, "source", ["videos/a.mp4"] * len(episodes)), folder / "episodes.parquet"
    )


STAGING_FAULTS = {
    "six_column_schema": rewrite_table(lambda table: table.append_column("extra", table["h"])),
    "rows_in_order": rewrite_table(lambda table: table.take([1, 0, *range(2, len(table))])),
    "frames_decode": rewrite_table(lambda table: with_column(table, "frame", [b"junk"] * len(table))),
    "splits_disjoint": leak_a_source,
}


@pytest.mark.parametrize("check", ["no_failures", "multiple_episodes", *STAGING_FAULTS])
def test_a_failed_check_is_reported_and_readers_keep_the_previous_version(lab, pool, monkeypatch, check):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.configure(splits=SPLITS).build()
    published = snapshot(lab.out)

    if check == "no_failures":
        (lab.folder / "videos/broken.mp4").touch()
    elif check == "multiple_episodes":
        (lab.folder / "videos/b.mp4").unlink()
    else:
        lab.add("c.mp4")
        audit = publishing.run_checks
        spoil = STAGING_FAULTS[check]
        monkeypatch.setattr(
            publishing, "run_checks", lambda folder, receipt: spoil(folder) or audit(folder, receipt)
        )
    session = lab.session(pool=pool)
    job = build_defs(lab.file).resolve_job_def("build_walks")
    run = job.execute_in_process(resources={"datafactory": session}, raise_on_error=False)
    session.release()

    verdicts = {each.check_name: each.passed for each in run.get_asset_check_evaluations()}
    assert verdicts == {name: name != check for name in checks_of("video")}
    assert [event.asset_key.path[1] for event in run.get_asset_materialization_events()] == [
        "raw_videos",
        "episodes",
        "splits",
    ]
    assert snapshot(lab.out) == published


@pytest.mark.parametrize(
    ("change", "check", "detail"),
    [
        (lambda table: table.slice(0, 8), "multiple_episodes", "this has 1"),
        (lambda table: table.drop_columns("label"), "six_column_schema", "lacks label"),
        (
            lambda table: table.select([1, 0, 2, 3, 4, 5]),
            "six_column_schema",
            "in the order step_idx, episode_idx",
        ),
        (
            lambda table: table.set_column(3, "h", table["h"].cast("int64")),
            "six_column_schema",
            "h as int64, not int16",
        ),
        (lambda table: table.slice(8), "rows_in_order", "episode 1, step 0 comes first"),
        (
            lambda table: table.take([*range(8), *range(16, 24)]),
            "rows_in_order",
            "episode 2, step 0 follows episode 0",
        ),
        (lambda table: table.take([*range(8), *range(9, 24)]), "rows_in_order", "episode 1, step 1 follows"),
        (
            lambda table: with_column(table, "w", [99] * len(table)),
            "frames_decode",
            "128x72, but w and h say 99x72",
        ),
        (
            lambda table: with_column(table, "frame", [jpeg[:-300] for jpeg in table["frame"].to_pylist()]),
            "frames_decode",
            "not a whole JPEG",
        ),
    ],
)
def test_a_table_made_elsewhere_is_told_exactly_what_is_wrong(lab, tmp_path, change, check, detail):
    lab.add("a.mp4", 48)
    lab.build()
    lance.write_dataset(change(lab.table()), tmp_path / "other.lance")
    failed = {
        each.name: each.detail for each in audit_tables([tmp_path / "other.lance"], "jpeg") if not each.passed
    }
    assert list(failed) == [check]
    assert detail in failed[check]
