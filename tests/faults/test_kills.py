"""SIGKILL at seeded moments of a rebuild of every kind. `DATAFACTORY_KILLS` sets how many."""

import os
import random
import shutil
import subprocess
import time
from contextlib import closing

import pytest
import yaml

from datafactory.config import KINDS, load_project
from datafactory.demo import make_demo
from datafactory.engine.builder import builder_class
from datafactory.engine.session import Session
from datafactory.storage.cache import Cache
from datafactory.storage.layout import Layout
from datafactory.verify import files_intact
from tests.faults.running import Running, contents, wait_for

CHANGES = {"video": {"jpeg_quality": 70}, "images": {"sizes": [32, 48]}, "sequences": {"collapse": ["max"]}}
PHASES = {"work": "scratch/*/drafts", "staging": "scratch/*/staged", "publishing": "versions/*/2"}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, pool):
    """For a kind: a published project whose config has changed, and its content before and after a rebuild."""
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
            started = time.monotonic()
            rebuild(undisturbed, name, pool)
            made[kind] = (
                folder,
                name,
                contents(folder / "data"),
                contents(undisturbed / "data"),
                time.monotonic() - started,
            )
        return made[kind]

    return prepare


def copy(folder, target):
    subprocess.run(["cp", "-a", folder, target], check=True)
    return target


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


@pytest.mark.parametrize("seed", range(int(os.environ.get("DATAFACTORY_KILLS", 6))))
def test_after_a_kill_readers_get_a_whole_version_and_the_next_build_gives_the_same_bytes(
    prepared, pool, tmp_path, seed
):
    kind, phase = KINDS[seed % 3], list(PHASES)[(2 - seed // 3 * 2) % 3]
    project, name, old, new, seconds = prepared(kind)
    folder = copy(project, tmp_path / "project")
    root = folder / "data"

    build = Running(folder)
    wait_for(
        lambda: any(Layout(root).state.glob(PHASES[phase])) or build.process.poll() is not None, every=0.001
    )
    time.sleep(random.Random(seed).random() * {"work": seconds, "staging": 0.1, "publishing": 0.02}[phase])
    build.process.kill()
    build.finish()

    seen = contents(root)
    assert seen.keys() >= old.keys() & new.keys()
    assert all(digest in (old.get(path), new.get(path)) for path, digest in seen.items())
    finished = cached_files(root)

    outcome = rebuild(folder, name, pool)
    assert (outcome.published, outcome.receipt.version) == (True, 2)
    assert contents(root) == new != old
    assert finished.items() <= cached_files(root).items()
    checks = [
        *builder_class(kind).run_checks(root / name, outcome.receipt),
        files_intact(root / name, deep=True),
    ]
    assert all(check.passed for check in checks)
