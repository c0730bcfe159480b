"""`datafactory ui` in a real Chromium. The tests share one server, and run in order."""

import os
import shutil
import signal
import socket
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from datafactory.config import load_project
from datafactory.demo import make_demo
from datafactory.storage.receipt import read_receipt
from tests.faults.running import contents, wait_for
from tests.faults.test_processes import FAULTY_DECODER
from tests.projects import COMMAND
from tests.video.clips import make_clip

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)

AUTOMATED = """\
  timed: {kind: video, sources: [videos/right], short_edge: 32, episode_frames: 32, schedule: "* * * * *"}
  watched: {kind: video, sources: [inbox], short_edge: 32, episode_frames: 8, watch: true}
"""


@dataclass
class Site:
    folder: Path
    instance: dg.DagsterInstance
    page: object
    printed: Path

    def launch(self, path, button="Materialize all"):
        """Press the button on a page, and return the id of the run that it launches."""
        self.page.goto(path)
        with self.page.expect_response(lambda each: "LaunchPipelineExecution" in each.url) as answer:
            self.page.get_by_role("button", name=button).first.click()
        return answer.value.json()["data"]["launchPipelineExecution"]["run"]["id"]

    def status(self, run_id):
        wait_for(lambda: self.instance.get_run_by_id(run_id).is_finished, seconds=200, every=0.25)
        return self.instance.get_run_by_id(run_id).status.value

    def version(self, name):
        receipt = read_receipt(self.folder / "data" / name)
        return receipt and receipt.version


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    folder, hooks = make_demo(tmp_path_factory.mktemp("site")).parent, tmp_path_factory.mktemp("hooks")
    (hooks / "sitecustomize.py").write_text(FAULTY_DECODER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    search_path = os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))
    with open(printed := hooks / "printed.txt", "wb") as terminal:
        server = psutil.Popen(
            [*COMMAND, "ui", "--port", str(port)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": search_path},
            stderr=terminal,
        )
    try:
        wait_for(
            lambda: any(each.laddr == ("127.0.0.1", port) for each in psutil.net_connections()), every=0.25
        )
        with (
            sync_playwright() as playwright,
            dg.DagsterInstance.from_config(str(folder / "data/.datafactory/dagster")) as instance,
        ):
            offline = [
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ]
            browser = playwright.chromium.launch(executable_path=chromium, args=offline)
            page = browser.new_page(
                base_url=f"http://127.0.0.1:{port}", viewport={"width": 1600, "height": 1000}
            )
            page.set_default_timeout(60_000)
            yield Site(folder, instance, page, printed)
    finally:
        family = [server, *server.children(recursive=True)]
        server.send_signal(signal.SIGINT)
        _, left = psutil.wait_procs(family, timeout=40)
        left = [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
        for process in left:
            process.kill()
        print(printed.read_text())
    assert not left


def test_materialize_all_builds_every_kind_from_cold_with_checks_and_previews(site):
    assert site.status(site.launch("/asset-groups")) == "SUCCESS"
    assert "The UI will be at" in site.printed.read_text() and "DEBUG" not in site.printed.read_text()
    for name in load_project(site.folder).datasets:
        assert site.version(name) == 1
        site.page.goto(f"/assets/{name}/card")
        picture = site.page.get_by_role("img", name="Samples").first
        expect(picture).to_be_visible()
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300
    site.page.goto("/assets/walks/lance_table?view=checks")
    expect(site.page.get_by_text("frames_decode").first).to_be_visible()
    expect(site.page.get_by_text("Passed").or_(site.page.get_by_text("Succeeded")).nth(5)).to_be_visible()


def test_a_click_opens_the_card(site):
    site.page.goto("/assets/shapes/card")
    site.page.get_by_role("link", name="Open the card").first.click()
    card = site.page.context.pages[-1]
    expect(card.get_by_role("heading", name="What came out")).to_be_visible()
    assert (
        card.get_by_role("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 64
    )


def test_a_broken_file_is_named_by_the_failed_check_and_the_old_version_is_served(site):
    served = contents(site.folder / "data")
    broken = site.folder / "videos/left/broken.mp4"
    broken.write_text("not a video")
    assert site.status(site.launch("/locations/datafactory.definitions/jobs/build_walks")) == "FAILURE"
    site.page.goto("/assets/walks/lance_table?view=checks&checkDetail=no_failures")
    expect(site.page.get_by_text("videos/left/broken.mp4").first).to_be_visible()
    assert contents(site.folder / "data") == served
    broken.unlink()


@pytest.mark.exhaustive
def test_terminate_stops_a_run_and_its_hanging_worker_within_2_s(site):
    hang = make_clip(site.folder / "videos/left/hang.mp4", 64)
    run_id = site.launch("/locations/datafactory.definitions/jobs/build_walks")
    wait_for(hang.with_name("hang.mp4.txt").exists)
    workers = [
        each
        for each in psutil.Process().children(recursive=True)
        if "workers.child" in " ".join(each.cmdline())
    ]
    site.page.goto(f"/runs/{run_id}")
    site.page.get_by_role("button", name="Terminate").first.click()
    with site.page.expect_response(lambda each: "Terminate" in each.url):
        site.page.get_by_role("dialog").get_by_role("button", name="Terminate 1 run").click()
    assert workers and not psutil.wait_procs(workers, timeout=2)[1]
    assert (site.status(run_id), site.version("walks")) == ("CANCELED", 1)
    hang.unlink()


@pytest.mark.exhaustive
def test_a_config_mistake_reads_well_and_then_a_schedule_and_a_sensor_fire_unasked(site):
    config = site.folder / "datafactory.yaml"
    (site.folder / "inbox").mkdir()
    for number in range(3):
        make_clip(site.folder / f"inbox/{number}.mp4", 32, seed=number)
    good = config.read_text() + AUTOMATED

    config.write_text(good.replace("watch:", "wacth:"))
    site.page.goto("/asset-groups")
    site.page.get_by_role("button", name="Reload definitions").click()
    expect(site.page.get_by_text("unknown key 'wacth'. Did you mean 'watch'?").first).to_be_visible()

    config.write_text(good)
    site.page.goto("/deployment/locations")
    site.page.get_by_role("button", name="Reload all").click()
    wait_for(lambda: site.version("timed") and site.version("watched"), seconds=240, every=0.5)
    assert site.instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": "timed_schedule"}))
    assert len(site.instance.get_runs(dg.RunsFilter(tags={"dagster/sensor_name": "watched_watch"}))) == 1
