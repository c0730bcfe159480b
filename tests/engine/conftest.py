import pytest

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.engine.build import Build
from datafactory.engine.dispatch import Dispatcher


@pytest.fixture
def open_build(tmp_path, pool):
    """Gives a new `Build` of one dataset on each call, as a new process would have. `told` is what it said."""
    project = Project(tmp_path / "datafactory.yaml", tmp_path / "data", {"set": ImagesConfig(sources=["in"])})
    opened = []

    def open_build(stall_seconds=60):
        while opened:
            opened.pop().close()
        told = []
        opened.append(Build(project, "set", Dispatcher(pool, lambda: pool.size, stall_seconds), told.append))
        opened[0].told = told
        return opened[0]

    yield open_build
    while opened:
        opened.pop().close()
