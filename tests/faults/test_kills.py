"""SIGKILL at seeded steps of each phase of a rebuild of every kind. `DATAFACTORY_KILLS` sets how many."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from datafactory.config import KINDS, load_project
from datafactory.dataset import run_checks
from datafactory.demo import make_demo
from datafactory.engine.session import Session
from datafactory.storage.cache import Cache
from datafactory.storage.layout import Layout
from datafactory.storage.repair import files_intact
from tests.faults.running import Running, contents, wait_for

pytestmark = pytest.mark.slow

CHANGES = {"video": {"jpeg_quality": 70}, "images": {"sizes": [32, 48]}, "sequences": {"collapse": ["max"]}}
PHASES = ("work", "staging", "publishing")


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """For a kind: a published project whose config has changed, its content before and after a rebuild,
    and how many changes to files that rebuild makes in each phase."""
    demo, made = make_demo(tmp_path_factory.mktemp("demo")), {}
    datasets = yaml.safe_load(demo.read_text())["datasets"]

    def prepare(kind):
        if kind not in made:
            folder = shutil.copytree(demo.parent, tmp_path_factory.mktemp(kind) / "project")
            name, settings = next(each for each in datasets.items() if each[1]["kind"] == kind)
            (folder / demo.name).write_text(yaml.safe_dump({"datasets": {name: settings}}))
            assert Running(folder).finish()[0] == 0
            (folder / demo.name).write_text(
                yaml.safe_dump({"datasets": {name: settings | CHANGES[kind] | {"seed": 1}}})
            )
            undisturbed = copy(folder, folder.with_name("undisturbed"))
            build, counts = watched(undisturbed, name)
            assert build.finish()[0] == 0
            made[kind] = (
                folder,
                name,
                contents(folder / "data"),
                contents(undisturbed / "data"),
                {phase: (counts / phase).stat().st_size for phase in PHASES},
            )
        return made[kind]

    return prepare


def copy(folder, target):
    subprocess.run(["cp", "-a", folder, target], check=True)
    return target


def watched(folder, name, pause_at=""):
    """A build under `pausing.py`, and the folder in which that counts."""
    counts = folder.with_name("counts")
    counts.mkdir()
    shutil.copy(Path(__file__).with_name("pausing.py"), counts / "sitecustomize.py")
    env = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(counts), os.environ.get("PYTHONPATH")])),
        "PAUSE_ROOT": str(folder / "data"),
        "PAUSE_DATASET": name,
        "PAUSE_AT": pause_at,
    }
    return Running(folder, env=env), counts


def rebuild(folder, name, pool):
    session = Session(load_project(folder), pool=pool)
    try:
        return session.build(name)
    finally:
        session.release()


def cached_files(root):
    """The blobs that recorded results refer to, with the identity of each one's file."""
    with closing(Cache(Layout(root).cache, root)) as cache:
        return {
            key: [cache.blobs.path(blob).stat().st_ino for blob in blobs] for key, _, blobs in cache.entries()
        }


@pytest.mark.parametrize("seed", range(int(os.environ.get("DATAFACTORY_KILLS", 9))))
@pytest.mark.exhaustive(but=r"\[[0367]\]")
def test_after_a_kill_readers_get_a_whole_version_and_the_next_build_gives_the_same_bytes(
    prepared, pool, tmp_path, seed
):
    kind, phase = list(KINDS)[seed % 3], PHASES[seed // 3 % 3]
    project, name, old, new, changes = prepared(kind)
    folder = copy(project, tmp_path / "project")
    root = folder / "data"

    # How work is cut into tasks, and so into files, depends on timing.
    last = -(-changes[phase] // 2) if phase == "work" else changes[phase]
    build, counts = watched(folder, name, f"{phase} {random.Random(seed).randint(1, last)}")
    wait_for(lambda: (counts / "paused").exists() or build.process.poll() is not None)
    build.process.kill()
    assert build.finish()[0] == -signal.SIGKILL
    is_staged = (Layout(root).scratch(name) / "staged").exists()
    is_publishing = (Layout(root).versions(name) / "2").exists()
    assert (is_staged, is_publishing) == (phase == "staging", phase == "publishing")

    seen = contents(root)
    assert seen.keys() >= old.keys() & new.keys()
    assert all(digest in (old.get(path), new.get(path)) for path, digest in seen.items())
    assert seen == old or phase == "publishing"
    finished = cached_files(root)

    outcome = rebuild(folder, name, pool)
    assert (outcome.published, outcome.receipt.version) == (True, 2)
    assert contents(root) == new != old
    assert finished.items() <= cached_files(root).items()
    checks = [
        *run_checks(root / name, outcome.receipt),
        files_intact(root / name, deep=True),
    ]
    assert all(check.passed for check in checks)
