"""Whole builds on a head and two worker nodes."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from datafactory.config import load_project
from datafactory.demo import make_demo
from datafactory.engine.session import Session
from datafactory.orchestration.defs import build_defs
from tests.archives.packing import pack
from tests.cluster.nodes import wait_for
from tests.faults.running import contents
from tests.ingest.server import Server, Stall, Status
from tests.projects import Lab
from tests.video.clips import make_clip

pytestmark = pytest.mark.ray


@pytest.fixture
def server():
    with Server() as running:
        yield running


def published_bytes(root):
    """Every published file that holds data. Lance names some files at random, so those go by their content."""
    files = {}
    for path in sorted(root.glob("[!.]*/**/*")):
        name = path.relative_to(root).as_posix()
        dated = path.name in ("receipt.json", "files.parquet") or "/_" in name
        if path.is_file() and not dated:
            place = name.rpartition("/")[0] if ".lance/" in name else name
            files.setdefault(place, set()).add(path.read_bytes())
    return files


def test_every_kind_has_the_bytes_of_a_local_build(cluster, pool, tmp_path, request):
    project = load_project(make_demo(tmp_path / "demo"))

    def build(**settings):
        with Session(project, **settings) as session:
            outcomes = [session.build(name) for name in project.datasets]
        assert all(outcome.published and outcome.changed for outcome in outcomes)
        found = {each.receipt.name: each.receipt.fingerprint for each in outcomes} | contents(project.root)
        files = published_bytes(project.root)
        shutil.rmtree(project.root)
        (project.base / "datafactory.lock").unlink()
        return found, files

    local, local_files = build(pool=pool)
    request.getfixturevalue("only_remote")
    remote, remote_files = build(cluster=cluster.address)
    assert {dataset.kind for dataset in project.datasets.values()} == {"video", "images", "sequences"}
    assert remote.keys() == local.keys() and [name for name in local if remote[name] != local[name]] == []
    assert len(local_files) > 10 and remote_files.keys() == local_files.keys()
    assert [name for name in local_files if remote_files[name] != local_files[name]] == []


def test_nodes_read_archives(cluster, tmp_path, only_remote):
    lab = Lab(tmp_path / "lab")
    for name in ("a.zip", "b.tar", "c.tar.gz"):
        pack(lab.folder / name, {"clip.mp4": lab.add(f"{name}.mp4").read_bytes()})
    lab.configure(sources=["a.zip", "b.tar", "c.tar.gz"])
    assert lab.build(cluster=cluster.address).outcome.receipt.counts["episodes"] == 6
    assert lab.configure().build(cluster=cluster.address).computed == 0


@pytest.mark.exhaustive
def test_downloads_run_on_the_nodes_politely_and_leak_no_secret(cluster, server, tmp_path, only_remote):
    for number in range(6):
        server.add(f"/{number}.mp4", make_clip(tmp_path / "clip.mp4", 32, first=100 * number).read_bytes())
    server.add_playlist("/list.rss", [server.url("/3.mp4")])
    server.add("/page.html", '<html><video src="/4.mp4"></video><video src="/5.mp4"></video></html>')
    server.add("/gone.mp4", b"")
    server.broken["/gone.mp4"] = Status(404)
    server.script("/0.mp4", Status(429, {"Retry-After": "1"}))
    server.required_headers["Cookie"] = "id=SECRET-cookie"
    server.delay_seconds = 0.1
    names = ["0.mp4", "1.mp4", "2.mp4", "list.rss", "page.html", "gone.mp4"]
    urls = [server.url(f"/{name}?token=SECRET-token") for name in names]
    lab = Lab(tmp_path / "lab").configure(sources=urls, cookies="cookies.txt", max_failed=1)
    (lab.folder / "cookies.txt").write_text("127.0.0.1\tFALSE\t/\tFALSE\t0\tid\tSECRET-cookie\n")

    receipt = lab.build(cluster=cluster.address).outcome.receipt
    assert receipt.counts["sources"] == 6
    (failure,) = receipt.failures
    assert "gone.mp4" in failure.source and "404" in failure.reason
    assert server.most_at_once == 2
    for folder in (cluster.folder, lab.root):
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert files and [path for path in files if b"SECRET" in path.read_bytes()] == []


@pytest.mark.exhaustive
def test_a_download_whose_node_is_lost_goes_on_from_where_it_was(cluster, server, tmp_path, only_remote):

    clip = make_clip(tmp_path / "clip.mp4", 32).read_bytes() + b"\0\x10\0\x08free" + bytes(1 << 20)
    url = server.add("/a.mp4", clip)
    server.script("/a.mp4", None, Stall(600_000))
    lab = Lab(tmp_path / "lab").configure(sources=[url])
    cluster.add("spare")

    def downloader():
        holders = [worker for node in cluster.nodes for worker in node.workers() if worker.net_connections()]
        return any(part.stat().st_size for part in lab.root.rglob("stream.part")) and holders

    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(lab.build, cluster=cluster.address)
        (worker,) = wait_for(downloader)
        (node,) = [node for node in cluster.nodes if worker in node.workers()]
        node.kill()
        receipt = building.result(60).outcome.receipt
    assert (receipt.failed, receipt.counts["episodes"]) == (0, 2)
    assert 0 < server.asked("/a.mp4")[-1].sent < len(clip)
    assert lab.parquet("sources")["bytes"].tolist() == [len(clip)]


@pytest.mark.exhaustive
def test_the_launchpad_setting_sends_a_run_to_the_cluster(cluster, tmp_path, only_remote):
    lab = Lab(tmp_path / "lab")
    lab.add("a.mp4")
    settings = {"resources": {"datafactory": {"config": {"cluster": cluster.address, "workers": 1}}}}
    job = build_defs(lab.file).resolve_job_def("build_walks")
    assert job.execute_in_process(settings, dg.DagsterInstance.ephemeral()).success
    assert lab.table().num_rows == 16
