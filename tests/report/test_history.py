"""`gc` erases the pictures that release 0.2.0 left in Dagster's history, from the disk too."""

import base64
import random

import dagster as dg
import pytest
from click.testing import CliRunner
from sqlalchemy import Engine, event

from datafactory.cli import main
from datafactory.config import load_project
from datafactory.orchestration.instance import open_instance
from tests.projects import snapshot


@pytest.fixture(autouse=True)
def sqlite_keeps_deleted_text():
    """As most builds of it do, though not Debian's."""

    def on_connect(connection, _):
        connection.execute("PRAGMA secure_delete = OFF")

    event.listen(Engine, "connect", on_connect)
    yield
    event.remove(Engine, "connect", on_connect)


def record(lab, asset, path, version, seed=None):
    """A run like one of 0.2.0, or without a `seed` like one of today. Returns its id and its picture."""
    picture = base64.b64encode(random.Random(seed).randbytes(60_000)).decode() if seed else ""
    shown = {"path": dg.MetadataValue.path(str(path)), "version": version}
    shown |= {"preview": dg.MetadataValue.md(f"![Samples](data:image/jpeg;base64,{picture})")} if seed else {}
    step = dg.asset(key=["walks", asset])(lambda: dg.MaterializeResult(metadata=shown))
    with open_instance(load_project(lab.file)) as instance:
        return dg.materialize([step], instance=instance).run_id, picture


def on_disk(lab, picture):
    """Whether any stretch of it is left. SQLite cuts long text into pages."""
    history = b"".join(snapshot(lab.root / ".datafactory/dagster").values())
    return any(picture[at : at + 40].encode() in history for at in range(0, len(picture) - 40, 500))


def test_gc_erases_the_pictures_of_removed_versions_and_nothing_else(lab, monkeypatch):
    for name in ("a.mp4", "b.mp4"):
        lab.add(name)
        lab.build()
    card = lab.out / "card.html"
    kept = [record(lab, "card", lab.folder / "other/walks/card.html", 1, seed=1)]
    kept += [record(lab, "zarr_splits", lab.out, 2, seed=2)]
    erased = [record(lab, "tfrecords", lab.out, 1, seed=3), record(lab, "card", card, 1, seed=4)]
    todays, _ = record(lab, "card", card, 1)
    assert all(on_disk(lab, picture) for _, picture in kept + erased)

    monkeypatch.chdir(lab.folder)
    assert "Removed." in CliRunner().invoke(main, ["gc", "--yes"], catch_exceptions=False).output
    assert [on_disk(lab, picture) for _, picture in kept + erased] == [True, True, False, False]
    with open_instance(load_project(lab.file)) as instance:
        runs = {each.dagster_run.run_id for each in instance.get_run_records()}
        assert runs == {todays, *(run_id for run_id, _ in kept)}
        assert {key.path[-1] for key in instance.get_asset_keys()} == {"card", "zarr_splits"}
        assert instance.get_latest_materialization_event(dg.AssetKey(["walks", "card"])).run_id == todays
