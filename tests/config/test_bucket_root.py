"""What needs no server. The rest is in tests/s3."""

import sys

import pytest

from datafactory.config import load_project
from datafactory.errors import ConfigError
from datafactory.storage.bucket import aws, client
from datafactory.storage.layout import published_folder


@pytest.fixture
def project(tmp_path):
    def load(head):
        (tmp_path / "datafactory.yaml").write_text(
            f"{head}\ndatasets: {{walks: {{kind: video, sources: [v]}}}}"
        )
        return load_project(tmp_path)

    return load


def test_a_root_in_a_bucket_has_a_working_folder_beside_the_config(project, tmp_path):
    found = project("root: s3://lab/sets/")
    assert found.root == tmp_path / ".datafactory-work"
    assert str(published_folder(found, "walks")) == "s3://lab/sets/walks"
    assert str(published_folder(project("root: s3://lab"), "walks")) == "s3://lab/walks"
    for root in ("gs://lab/sets", "az://lab/sets"):
        assert str(published_folder(project(f"root: {root}"), "walks")) == f"{root}/walks"
    assert project("root: s3://lab\nworkdir: fast").root == tmp_path / "fast"


def test_the_environment_overrides_the_root_and_the_working_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAFACTORY_WORKDIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("DATAFACTORY_ROOT", "s3://lab/mine")
    found = project("root: data")
    assert (found.bucket, found.root) == ("s3://lab/mine", tmp_path / "scratch")
    monkeypatch.setenv("DATAFACTORY_ROOT", str(tmp_path / "here"))
    found = project("root: s3://lab/sets")
    assert (found.bucket, found.root) == (None, tmp_path / "here")


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ("root: ftp://lab/sets", "must be a folder, or .*s3://"),
        ("root: az://lab/sets?sv=1&sig=hunter2", "holds a login"),
        ("root: s3:///sets", "does not name a bucket"),
        ("root: s3://lab\nworkdir: s3://lab/work", "workdir.*must be a folder"),
        ("root: s3://me:hunter2@lab/sets", "holds a login"),
        ("root: s3://me:hunter2/x@lab/sets", "holds a login"),
        ("root: s3://lab/sets?aws_secret_access_key=hunter2", "holds a login"),
    ],
)
def test_a_wrong_address_is_refused_without_repeating_its_secret(project, head, words):
    with pytest.raises(ConfigError, match=words) as caught:
        project(head)
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_names_what_to_install(monkeypatch):
    monkeypatch.setattr(aws, "find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[s3\]"'):
        client.connect("s3://lab")
