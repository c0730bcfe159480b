import pytest

from tests.storage.stores import Store


@pytest.fixture
def store(tmp_path):
    """Version 1 is published, with 1 and 2 in train and 3 in val."""
    made = Store(tmp_path / "project")
    made.build()
    return made
