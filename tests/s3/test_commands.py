import dagster as dg
import pytest
from click.testing import CliRunner

from datafactory.cli import main
from datafactory.config import load_project
from datafactory.loaders import ClipDataset, ImageDataset
from datafactory.orchestration.defs import workspace_defs
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables
from tests.s3.server import KEY, READER_KEY, READER_SECRET, SECRET

pytestmark = pytest.mark.s3
HALVES = {"train": 0.5, "val": 0.5}


@pytest.fixture
def run(lab, monkeypatch):
    """A command's output, from this process."""

    def run(*words, status=0, folder=lab.folder):
        monkeypatch.chdir(folder)
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def prepare(lab, kind):
    if kind == "video":
        lab.add("a.mp4")
    elif kind == "images":
        lab.write(photos("cat/1", "dog/1")).configure(IMAGES, formats=["zarr", "tfrecord"])
    else:
        lab.write(timed_tables(2)).configure(SEQUENCES, formats=["lance", "csd"])
    return {"images": "16x16/train.zarr"}.get(kind, "train.lance")


@pytest.mark.parametrize("kind", ["video", "images", "sequences"])
@pytest.mark.exhaustive(but="video")
def test_the_assets_the_checks_and_the_commands_all_point_at_the_bucket(lab, run, gate, kind, tmp_path):
    output = prepare(lab, kind)
    defs = workspace_defs(load_project(lab.file))
    job = defs.resolve_job_def("build_walks")
    session = lab.session(pool=lab._pool)
    events = job.execute_in_process(resources={"datafactory": session})
    session.release()
    shown = [each.materialization.metadata for each in events.get_asset_materialization_events()]
    assert {each["path"].value for each in shown if "path" in each} == {lab.url, f"{lab.url}/card.html"}
    assert f"{lab.url}/{output}" in lab.prefix.get("out/walks/card.md").decode()
    assert "version 1 is up to date" in run("status")
    assert not gate.downloads(".tfrecords")

    gate.requests.clear()
    only_checks = dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())
    checked = (
        dg.Definitions.merge(defs, dg.Definitions(jobs=[only_checks]))
        .resolve_job_def("checks")
        .execute_in_process()
    )
    assert [each.passed for each in checked.get_asset_check_evaluations()] == [True] * len(
        lab.receipt["checks"]
    )
    assert "sources_intact" in run("verify", "walks", "--deep")
    assert "sources_intact" in run("verify", lab.url, "--deep")
    assert f"{lab.url}: all" in run("verify", f"{lab.url}/{output}", folder=tmp_path)
    assert f"{kind}, version 1" in run("inspect", lab.url, folder=tmp_path)
    assert "train:0" in run("preview", "walks", "0", "-o", str(tmp_path / "first.mp4"))
    assert not any(each.writes and "/leases/" not in each.key for each in gate.requests)


def test_build_names_the_bucket_and_leaves_no_credentials_anywhere(lab):
    lab.add("a.mp4")
    done = lab.cli("build", "--json")
    assert f"published version 1 in {lab.url}" in done.stderr
    written = [path.read_bytes() for path in lab.folder.rglob("*") if path.is_file()]
    written += [*map(lab.prefix.get, lab.prefix.etags()), (done.stdout + done.stderr).encode()]
    assert not any(secret.encode() in content for secret in (KEY, SECRET) for content in written)


def test_plan_and_inspect_need_only_the_right_to_read(lab, run, gate, monkeypatch):
    lab.prefix.put({"in/a.mp4": lab.add("a.mp4").read_bytes()})
    lab.configure(sources=[f"{lab.prefix.url}/in"]).build()
    lab.prefix.put({"in/b.mp4": lab.add("b.mp4").read_bytes()})
    gate.requests.clear()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", READER_SECRET)
        lines = [line.split() for line in run("plan", "--workers", "1").splitlines()]
        assert "Versions (1 kept)" in run("inspect", "walks")
    assert ["download", "1", "source"] in lines and ["reuse", "1", "source"] in lines
    assert not gate.downloads("/in/") and not gate.downloads("/data/")
    lab.build()
    assert "in/b.mp4" in run("inspect", "walks", "--diff", "1", "2")


def test_a_deep_verify_finds_rot_and_changed_sources_and_the_next_build_repairs(lab, run):
    lab.prefix.put(photos("cat/1", "dog/1"))
    lab.configure(IMAGES, sources=[f"{lab.prefix.url}/photos"]).build()
    good, key = lab.group()["images"][:], f"{lab.prefix.name}/out/walks/16x16/train.zarr/images/c.0.0.0.0"
    stored = lab.prefix.client.get_object(Bucket="lab", Key=key)
    rotten = bytearray(stored["Body"].read())
    rotten[0] ^= 1
    lab.prefix.client.put_object(Bucket="lab", Key=key, Body=rotten, Metadata=stored["Metadata"])
    run("verify", "walks")
    assert "c.0.0.0.0 has changed content" in run("verify", "walks", "--deep", status=1)
    assert lab.build().outcome.changed and (lab.group()["images"][:] == good).all()

    run("verify", "walks", "--deep")
    lab.prefix.put({"photos/cat/1.png": b"other"})
    lab.prefix.delete("photos/dog/1.png")
    found = run("verify", "walks", "--deep", status=1)
    assert "cat/1.png has changed" in found and "dog/1.png has vanished" in found


def test_init_tells_the_kind_from_the_objects(prefix, run, tmp_path):
    prefix.put(photos("cat/1", "dog/1"))
    run("init", f"{prefix.url}/photos/", folder=tmp_path)
    (config,) = load_project(tmp_path).datasets.values()
    assert (config.kind, config.sources) == ("images", (f"{prefix.url}/photos/",))


def test_a_table_without_a_receipt_is_inspected_and_verified(lab, run):
    lab.add("a.mp4")
    table = lab.locally().out / "train.lance"
    lab.prefix.put(
        {
            f"t.lance/{path.relative_to(table)}": path.read_bytes()
            for path in table.rglob("*")
            if path.is_file()
        }
    )
    assert "episodes" in run("inspect", f"{lab.prefix.url}/t.lance")
    assert "all 4 checks passed" in run("verify", f"{lab.prefix.url}/t.lance")
    assert "does not exist" in run("verify", f"{lab.prefix.url}/typo", status=2)


@pytest.mark.exhaustive
def test_gc_frees_what_only_old_versions_use(lab, run):
    first = lab.add("a.mp4")
    lab.add("b.mp4")
    lab.configure(splits=HALVES).build()
    lab.configure().build()
    first.unlink()
    lab.build()
    lab.prefix.put({"out/walks/notes.txt": b"theirs"})
    before = lab.prefix.etags()
    assert "2 old versions" in run("gc", "--dry-run") and lab.prefix.etags() == before

    run("gc", "--yes", "--keep", "2")
    assert not lab.prefix.etags("out/walks/val.lance/data")
    assert ClipDataset(f"{lab.url}/train.lance", num_frames=2, clips_per_video=1, version=2)[3]["frame"].any()
    run("gc", "--yes")
    data = {key.removeprefix("out/walks/") for key in lab.prefix.etags("out/walks/train.lance/data")}
    assert data == {path for path in lab.parquet("files").path if "/data/" in path}
    assert "out/walks/notes.txt" in lab.prefix.etags() and "Versions (1 kept)" in run("inspect", "walks")
    run("verify", "walks", "--deep")
    assert not lab.build().outcome.changed and "Nothing to free in s3://" in run("gc", "--yes")


def test_gc_frees_old_chunks_but_not_while_another_machine_builds(lab, run):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    lab.write(photos("dog/2")).build()
    session = lab.elsewhere().session(pool=lab._pool)
    with session.open("walks"):
        before = lab.prefix.etags("out/walks")
        assert "being built now" in run("gc", "--yes") and lab.prefix.etags("out/walks") == before
    session.release()
    run("gc", "--yes")
    assert len(lab.prefix.etags("out/walks/16x16/train.zarr/images/c")) == 1
    assert (ImageDataset(f"{lab.url}/16x16/train.zarr")[2][0].numpy() == lab.group()["images"][2]).all()
