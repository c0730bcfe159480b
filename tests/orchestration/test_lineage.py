"""What Dagster shows after partial runs and changes, asked of the resolver that answers the UI."""

import shutil

import dagster as dg
import pyarrow.parquet as pq
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

import datafactory
from datafactory.config import load_project
from datafactory.orchestration.defs import workspace_defs
from datafactory.orchestration.observing import observations
from datafactory.status import try_listing
from tests.images.datasets import fill

STEPS = ["raw_videos", "episodes", "splits", "lance_table", "card"]


class Site:
    """An instance, and definitions that are loaded again for each question."""

    def __init__(self, lab, pool):
        self.lab, self.pool, self.instance = lab, pool, dg.DagsterInstance.ephemeral()

    def run(self, *assets, checks=None):
        session = self.lab.session(pool=self.pool)
        job = workspace_defs(session.project).resolve_job_def("build_walks")
        if checks:
            keys = {dg.AssetCheckKey(key("lance_table"), each) for each in checks}
            job = job.get_subset(asset_selection=set(), asset_check_selection=keys)
        elif assets:
            job = job.get_subset(asset_selection=set(map(key, assets)))
        try:
            return job.execute_in_process(
                instance=self.instance, resources={"datafactory": session}, raise_on_error=False
            )
        finally:
            session.release()

    def check(self, *names):
        found = self.run(checks=names).get_asset_check_evaluations()
        return {each.check_name: (each.passed, each.metadata["found"].value) for each in found}

    def observe(self):
        """As a tick of the sensor. Returns what it added."""
        project = load_project(self.lab.file)
        events = observations(project, "walks", self.instance, try_listing(project, "walks"))
        for event in events:
            self.instance.report_runless_asset_event(event)
        return [plain(event.metadata) for event in events]

    def unsynced(self):
        graph = workspace_defs(load_project(self.lab.file)).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(self.instance, graph, LoadingContextForTest(self.instance))
        return {
            each.path[1]: {cause.category.value for cause in resolver.get_stale_causes(each)}
            for each in graph.materializable_asset_keys
            if resolver.get_status(each).value != "FRESH"
        }

    def page(self, asset):
        return plain(
            self.instance.get_latest_materialization_event(key(asset)).asset_materialization.metadata
        )


def key(asset):
    return dg.AssetKey(["walks", asset])


def rows(table):
    return [tuple(row.data[column.name] for column in table.schema.columns) for row in table.records]


def plain(metadata):
    return {name: rows(each) if hasattr(each, "records") else each.value for name, each in metadata.items()}


@pytest.fixture
def site(lab, pool):
    lab.add("a.mp4")
    return Site(lab, pool)


def test_changes_show_as_unsynced_and_a_partial_run_leaves_every_page_true_or_flagged(site, lab):
    assert site.run().success and site.unsynced() == {}
    assert [each["status"] for each in site.observe()] == ["up to date"] and site.observe() == []
    assert site.unsynced() == {}

    lab.configure(episode_frames=4).add("b.mp4")
    assert site.unsynced() == {name: {"CODE"} for name in STEPS[1:]}
    (seen,) = site.observe()
    assert (seen["new"], seen["changed"], seen["gone"], seen["changes"]) == (
        1,
        0,
        0,
        [("videos/b.mp4", "new")],
    )
    assert ("the setting episode_frames was 8, and is now 4",) in seen["why"]
    assert site.unsynced()["raw_videos"] == {"DATA"}

    assert site.run("lance_table").success
    assert site.unsynced() == {"raw_videos": {"DATA"}}
    assert site.page("episodes")["dagster/row_count"] == lab.receipt["counts"]["episodes"] == 4
    assert site.page("card")["version"] == 2 and "ersion 2" in (lab.out / "card.md").read_text()
    for name in STEPS:
        page = site.page(name)
        assert [row[0] for row in page["sources"]] == ["videos/a.mp4"]
        assert dict(page["settings"]).get("episode_frames") == (None if name == "raw_videos" else "4")

    lab.configure(episode_frames=16)
    assert "episodes" in site.unsynced(), "what was recorded in passing has a code version too"
    lab.configure(episode_frames=4)
    assert site.run("raw_videos").success and site.unsynced() == {"episodes": {"DATA"}}


def test_an_asset_that_is_materialized_alone_records_the_steps_that_it_had_to_run(site, lab):
    def recorded(asset):
        return [event.asset_key.path[1] for event in site.run(asset).get_asset_materialization_events()]

    assert recorded("episodes") == ["raw_videos", "episodes"] and not lab.out.exists()
    assert recorded("lance_table") == ["splits", "lance_table", "card"]
    assert recorded("lance_table") == ["lance_table"] and site.unsynced() == {}


def test_pages_follow_a_build_that_this_instance_did_not_see(site, lab):
    site.run()
    lab.add("b.mp4")
    lab.build()
    site.observe()
    assert site.unsynced() == {"raw_videos": {"DATA"}}
    assert site.run("lance_table").success and site.unsynced() == {}
    assert site.page("raw_videos")["dagster/row_count"] == 2


def test_an_edited_function_shows_as_unsynced_and_loading_the_definitions_does_not_run_it(site, lab):
    (lab.folder / "mine.py").write_text("def fine(dataset): return True")
    lab.configure(checks=["mine:fine"])
    site.run()
    (lab.folder / "mine.py").write_text("raise SystemExit")
    assert site.unsynced() == {"lance_table": {"CODE"}, "card": {"CODE"}}
    assert site.observe()[0]["why"] == [("mine:fine has been edited",)]


def test_a_check_that_stopped_a_build_stays_red_and_a_deleted_table_is_named(site, lab):
    site.run()
    broken = lab.folder / "videos/cut.mp4"
    broken.write_bytes(lab.add("cut.mp4").read_bytes()[:900])
    assert not site.run().success
    found = site.check("no_failures", "frames_decode")
    assert (
        found["frames_decode"][0]
        and not found["no_failures"][0]
        and "videos/cut.mp4" in found["no_failures"][1]
    )

    broken.unlink()
    assert site.run().success
    shutil.rmtree(lab.out / "train.lance")
    advice = "train.lance is missing; materialize `lance_table`."
    assert site.check("no_failures", "multiple_episodes") == {
        "no_failures": (True, "nothing failed"),
        "multiple_episodes": (False, advice),
    }
    assert "Add " not in str(verified := datafactory.open(lab.out).verify())
    assert verified[1].detail == "train.lance is missing; `datafactory build` repairs this."
    assert advice in site.run("card").get_step_failure_events()[0].step_failure_data.error.message
    assert site.run("lance_table").success and site.check("multiple_episodes")["multiple_episodes"][0]


def test_one_format_that_is_materialized_alone_records_the_other_with_the_checks(site, lab):
    fill(lab.folder / "in/a", range(12))
    lab.write({"kind": "images", "sources": ["in"], "sizes": [8], "formats": ["zarr", "tfrecord"]})
    site.run()
    min((lab.folder / "in/a").iterdir()).unlink()
    site.run("raw_images")
    result = site.run("tfrecords")
    assert result.success and site.unsynced() == {}
    assert [site.page(name)["dagster/row_count"] for name in ("zarr_splits", "tfrecords")] == [11, 11]
    checks = result.get_asset_check_evaluations()
    assert {(each.passed, each.target_materialization_data.run_id) for each in checks} == {
        (True, result.run_id)
    }
    assert len(checks) == 5


def test_every_published_column_has_a_type_and_comes_from_a_column_of_an_earlier_asset(site, lab):
    (lab.folder / "list.csv").write_text("path,label,caption,codec\nvideos/a.mp4,walk,a bridge,mine\n")
    lab.configure(sources=["list.csv"])
    assert site.run().success
    page = site.page("lance_table")
    types = {column.name: column.type for column in page["dagster/column_schema"].columns}
    stored = pq.read_schema(lab.out / "episodes.parquet").names
    assert list(types) == [*lab.table().column_names, *(f"episodes.{name}" for name in stored)]
    origins = {
        column: [(dep.asset_key.path[1], dep.column_name) for dep in deps]
        for column, deps in page["dagster/column_lineage"].deps_by_column.items()
    }
    assert origins.keys() == types.keys()
    assert origins["episodes.caption"] == [("raw_videos", "sources.input_caption")]
    assert origins["episodes.codec"] == [("raw_videos", "sources.input_codec")]
    assert origins["episodes.split"] == [("splits", "sources.split")]
    assert origins["episodes.motion"] == [("episodes", "items.motion")]
    for asset, column in {each for own in origins.values() for each in own}:
        assert column in [each.name for each in site.page(asset)["dagster/column_schema"].columns]
