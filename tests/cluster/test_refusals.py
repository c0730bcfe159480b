"""Clusters that cannot do the job say why, quickly, and no source is blamed."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import datafactory
from datafactory.errors import DataFactoryError
from tests.cluster.nodes import closed_port
from tests.ingest.server import Server
from tests.orchestration.automated import run_with_retries

pytestmark = pytest.mark.ray

# This is another folder in each process, as a path on a machine's own disk is on each machine.
UNSHARED = "/proc/self/cwd"


@pytest.fixture
def odd_node(head):
    yield lambda **options: head.add("odd", **options)
    head.remove(head.nodes[-1])


def refused(lab, head):
    with pytest.raises(DataFactoryError) as caught:
        lab.build(cluster=head.address)
    assert not lab.out.joinpath("receipt.json").exists()
    return str(caught.value)


def build_after(code, lab, address):
    """The error of `datafactory build --cluster`, run after some code."""
    script = f"{code}; from datafactory.cli import main; main()"
    command = [sys.executable, "-c", script, "build", "--json", "--cluster", address]
    done = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)["error"]


def test_a_closed_port_is_refused_at_once(no_way_out, lab):
    address, started = f"127.0.0.1:{closed_port()}", time.monotonic()
    error = lab.cli("build", "--cluster", address, status=1).stderr
    assert f"Cannot reach the Ray cluster at {address}: Connection refused" in error
    assert time.monotonic() - started < 15


def test_a_retry_policy_retries_a_cluster_that_is_away_and_no_bad_address(no_way_out, lab):
    lab.add("a.mp4")
    result, retried = run_with_retries(lab, cluster=f"127.0.0.1:{closed_port()}")
    assert len(retried) == 1 and not result.success
    result, retried = run_with_retries(lab, cluster="no address")
    assert not retried and not result.success


def test_a_port_that_is_not_a_ray_head_is_given_up(head, lab):
    with Server() as server:
        hurry = "from datafactory.engine.cluster import connection; connection.CONNECT_SECONDS = 1"
        error = build_after(hurry, lab, server.url("").removeprefix("http://"))
    assert "The port must be the one that `ray start --head` printed" in error


def test_a_wrong_token_is_named_and_not_shown(head, lab):
    error = build_after("import os; os.environ['RAY_AUTH_TOKEN'] = 'SECRET'", lab, head.address)
    assert "token" in error and "SECRET" not in error


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("import ray; ray.__version__ = '2.0.1'", "Ray: 2.0.1"),
        (
            "import ray, sys; ray._private.utils.compute_version_info = lambda: (ray.__version__, '3.9.1')",
            "3.9.1",
        ),
    ],
)
@pytest.mark.exhaustive
def test_another_ray_or_python_is_named(head, lab, code, shown):
    error = build_after(code, lab, head.address)
    assert shown in error and "Use the same Python and Ray everywhere" in error


@pytest.mark.exhaustive
def test_a_node_must_see_the_root_and_the_very_same_sources(head, odd_node, lab, tmp_path, monkeypatch):
    (own_disk := tmp_path / "node").mkdir()
    odd_node(cwd=own_disk)
    lab.add("a.mp4")
    monkeypatch.chdir(lab.folder)

    lab.configure(sources=[f"{UNSHARED}/videos"], max_failed=5)
    assert f"The node odd cannot read {UNSHARED}/videos/a.mp4: No such file" in refused(lab, head)

    (own_disk / "videos").mkdir()
    shutil.copy(lab.add("../stale.mp4", frames=40), own_disk / "videos/a.mp4")
    assert "it has another file at that path" in refused(lab, head)

    lab.configure()
    lab.file.write_text(f"root: {UNSHARED}/data\n{lab.file.read_text()}")
    assert f"The node odd cannot write in {UNSHARED}/data" in refused(lab, head)
    assert not list(lab.root.rglob("probe-*"))


@pytest.mark.exhaustive
def test_other_code_and_other_libraries_on_a_node_are_named(head, odd_node, lab, tmp_path):
    (site := tmp_path / "site").mkdir()
    shutil.copytree(Path(datafactory.__file__).parent, site / "datafactory")
    (site / "datafactory/patch.py").write_text("QUALITY = 80\n")
    (site / "av-1.0.dist-info").mkdir()
    (site / "av-1.0.dist-info/METADATA").write_text("Name: av\nVersion: 1.0\n")
    odd_node(python_path=site)
    lab.add("a.mp4")
    error = refused(lab, head)
    assert "The node odd could give other bytes" in error
    assert "av is 1.0 there" in error and "datafactory is " in error and "numpy" not in error

    shutil.rmtree(site / "datafactory/engine/cluster")
    assert "The node odd cannot load this datafactory: ModuleNotFoundError" in refused(lab, head)


def test_a_cluster_with_no_cores_is_not_waited_for_without_end(head, lab, monkeypatch):
    monkeypatch.setattr("datafactory.engine.cluster.slots.NO_NODE_SECONDS", 1)
    lab.add("a.mp4")
    assert "has no node for a task that needs 1 CPU, and none joined" in refused(lab, head)


def test_auto_says_when_this_machine_is_in_no_cluster(head, lab, tmp_path):
    hide = f"import os, psutil; os.environ['RAY_TMPDIR'] = {str(tmp_path)!r}; psutil.pids = list"
    assert "auto found no Ray cluster on this machine" in build_after(hide, lab, "auto")
