import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for name in ("DAGSTER_HOME", "DATAFACTORY_CONFIG", "DATAFACTORY_ROOT"):
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


EXHAUSTIVE = bool(os.environ.get("DATAFACTORY_EXHAUSTIVE"))


def pytest_collection_modifyitems(config, items):
    """Leave out what is marked `exhaustive`, except for the cases whose names match its `but`."""

    def is_wanted(item):
        mark = item.get_closest_marker("exhaustive")
        return (
            EXHAUSTIVE or not mark or bool("but" in mark.kwargs and re.search(mark.kwargs["but"], item.name))
        )

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    """mlcroissant brings absl, which would close pytest's captured stream when Dagster sets up logging."""
    if absl := sys.modules.get("absl.logging"):
        absl.get_absl_handler().python_handler.stream = sys.__stderr__


@pytest.fixture(scope="session")
def corpus():
    """The folder of real public files, which holds `media/` and `csd/`."""
    if not os.environ.get("DATAFACTORY_CORPUS"):
        pytest.skip("set DATAFACTORY_CORPUS to the folder of real test files")
    return Path(os.environ["DATAFACTORY_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def ffmpeg():
    """The system's ffmpeg, an oracle that shares no build with the product."""
    return shutil.which("ffmpeg") or pytest.skip("ffmpeg, the oracle of this test, is not installed")


@pytest.fixture(scope="session")
def pool():
    """Workers that builds in this process share, which spares each build their start."""
    from datafactory.engine.workers.pool import Pool

    shared = Pool(2)
    yield shared
    shared.close()


@pytest.fixture
def lab(tmp_path, pool):
    from tests.projects import Lab

    return Lab(tmp_path / "lab", pool)
