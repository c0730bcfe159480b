import pytest

from tests.extraction.talks import Studio
from tests.ingest.conftest import server  # noqa: F401


@pytest.fixture
def studio(tmp_path, pool):
    return Studio(tmp_path / "studio", pool)
