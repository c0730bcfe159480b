"""Sources and a root in a bucket, built on a cluster."""

import shutil

import pytest

from datafactory.errors import DataFactoryError
from tests.s3.conftest import gate, lab, prefix, server  # noqa: F401
from tests.video.clips import make_clip

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not on PATH"),
]


@pytest.mark.exhaustive
def test_nodes_fetch_the_objects_with_their_own_credentials(head, lab, prefix, tmp_path, monkeypatch):  # noqa: F811
    clips = {f"v/{n}.mp4": make_clip(tmp_path / "clip.mp4", 32, first=100 * n).read_bytes() for n in range(3)}
    prefix.put(clips)
    lab.configure(sources=[f"{prefix.url}/v"], max_failed=3)
    with monkeypatch.context() as on_node:
        on_node.setenv("AWS_SECRET_ACCESS_KEY", "WRONG-secret")
        locked_out = head.add("locked-out")
    with pytest.raises(DataFactoryError, match="A node of the cluster cannot fetch sources") as caught:
        lab.build(cluster=head.address)
    assert "WRONG-secret" not in str(caught.value)

    head.remove(locked_out)
    head.add("a")
    outcome = lab.build(cluster=head.address).outcome
    assert (outcome.published, outcome.receipt.failed, outcome.receipt.counts["episodes"]) == (True, 0, 6)
