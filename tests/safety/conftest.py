import pytest

from tests.safety.study import Study


@pytest.fixture(params=["images", "video"])
def study(request, tmp_path, pool):
    return Study(tmp_path / "tree" / "project", pool, request.param)
