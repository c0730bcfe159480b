"""Outages, kills, second writers and wrong settings."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from datafactory.errors import ConfigError, DataFactoryError
from datafactory.storage.bucket import aws, objects, transfers
from datafactory.storage.bucket.errors import BucketError
from datafactory.storage.remote import lease
from tests.s3.bucket import IMAGES, photos
from tests.s3.server import KEY, READER_KEY, READER_SECRET, SECRET

pytestmark = pytest.mark.s3
BUILD = (
    "from datafactory.config import load_project; from datafactory.engine.session import Session\n"
    "with Session(load_project(), 1) as session: session.build('walks')"
)


def images(lab):
    group = lab.group()
    return group["images"][:].tobytes(), group["labels"][:].tolist(), group.attrs["classes"]


def watch_each_write(gate, look):
    """What a reader sees before every write, which is also what a kill at that moment would leave."""
    seen, one_at_a_time = [], threading.Lock()

    def before(request, _):
        if request.writes:
            with one_at_a_time:
                try:
                    seen.append(look())
                except Exception as error:
                    seen.append(error)

    gate.before = before
    return seen


def test_a_plain_lance_reader_sees_the_old_table_or_the_new_one(lab, gate):
    lab.add("b.mp4")
    lab.build()
    old, seen = lab.table(), watch_each_write(gate, lab.table)
    lab.add("a.mp4")
    lab.build()
    new = lab.table()
    assert old != new and seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert old in seen and new in seen


def test_a_plain_zarr_reader_sees_the_old_group_or_the_new_one(lab, gate):
    lab.write(photos("m/1", "z/1")).configure(IMAGES).build()
    for added in ("a/1", "b/1"):  # Both spellings of the chunk keys are replaced.
        old, seen = images(lab), watch_each_write(gate, lambda: images(lab))
        lab.write(photos(added)).build()
        new = images(lab)
        assert old != new and seen == [old] * seen.count(old) + [new] * seen.count(new)
        assert old in seen and new in seen


@pytest.mark.parametrize(
    ("moment", "rows_meanwhile"),
    [
        ("/data/", 16),
        ("versions/walks/2/receipt.json", 16),
        ("out/walks/train.lance/_", 16),
        ("out/walks/receipt.json", 32),
    ],
)
@pytest.mark.exhaustive(but="receipt")
def test_the_next_build_goes_on_after_an_outage(lab, gate, moment, rows_meanwhile):
    lab.add("a.mp4")
    lab.build()
    lab.add("b.mp4")
    gate.fail_from(lambda request: request.writes and moment in request.key)
    with pytest.raises(BucketError, match=r"Cannot reach s3://"):
        lab.build()
    assert len(lab.table()) == rows_meanwhile and lab.receipt["version"] == 1

    gate.before = None
    result = lab.build()
    assert (result.computed, lab.receipt["version"], len(lab.table())) == (0, 2, 32)
    assert len(gate.uploads("/data/")) == len(set(gate.uploads("/data/")))


def test_an_outage_is_never_taken_for_an_empty_ledger(lab, gate):
    lab.add("a.mp4")
    lab.build()
    gate.before = lambda request, _: request.key.endswith("ledger.parquet")
    with pytest.raises(BucketError, match=r"ledger\.parquet"):
        lab.elsewhere().build()


def test_a_first_build_that_was_cut_off_is_not_taken_for_a_stranger(lab, gate):
    lab.add("a.mp4")
    gate.fail_from(lambda request: request.writes and request.key.endswith("1/receipt.json"))
    with pytest.raises(BucketError):
        lab.build()
    gate.before = None
    assert lab.build().outcome.receipt.version == 1 and len(lab.table()) == 16


def test_another_machine_finishes_the_publish_of_a_killed_one(lab, gate, monkeypatch):
    lab.write(photos("cat/1", "dog/1")).configure(IMAGES).build()
    old = images(lab)
    other = lab.write(photos("dog/2")).elsewhere()
    process = subprocess.Popen([sys.executable, "-c", BUILD], cwd=lab.folder)

    def kill(request):
        at_the_switch = request.writes and request.key.endswith("out/walks/16x16/train.zarr/zarr.json")
        return at_the_switch and not process.kill()

    gate.fail_from(kill)
    assert process.wait(120) == -9 and images(lab) == old

    gate.before = None
    gate.requests.clear()
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    outcome = other.build().outcome
    assert (outcome.changed, outcome.receipt.version, images(lab)[1].count(1)) == (False, 2, 2)
    assert not gate.uploads(".zarr/")


def test_a_second_writer_waits_and_then_builds_on_the_first(lab, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3.0)
    lab.add("a.mp4")
    other, told = lab.elsewhere(), []
    other.add("b.mp4")
    with lab.session(workers=1) as first, other.session(workers=1) as second:
        second.listeners.append(told.append)
        with first.open("walks"):
            waiting = threading.Thread(target=lambda: (second.build("walks"), second.release()))
            waiting.start()
            time.sleep(4.5)  # Longer than the lease, which its holder renews.
        assert waiting.is_alive() and "Waiting for it to finish" in told[0]
        assert first.build("walks").receipt.version == 1
        first.release()
        waiting.join(60)
    assert (lab.receipt["version"], len(lab.table())) == (2, 32)


def test_a_writer_that_lost_its_lease_while_cut_off_writes_nothing(lab, gate, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr(lease.Lease, "_keep_alive", lambda self: None)  # As on a laptop that sleeps.
    lab.add("a.mp4")
    other = lab.elsewhere()
    other.add("b.mp4")
    session = lab.session(pool=lab._pool)
    with session.open("walks") as runner:
        runner.run("episodes")
    other.build()
    before = lab.prefix.etags()
    with pytest.raises(DataFactoryError, match="took over"):
        session.build("walks")
    assert lab.prefix.etags() == before and len(lab.table()) == 32


def test_a_server_that_ignores_conditions_is_refused(lab, gate, monkeypatch):
    put = lease.objects.put
    monkeypatch.setattr(lease.objects, "put", lambda url, content, *_: put(url, content))
    lab.add("a.mp4")
    with pytest.raises(ConfigError, match="ignores conditional writes"):
        lab.build()
    assert not lab.prefix.etags("out/walks")


def test_a_large_file_moves_in_parts_and_appears_whole_or_not_at_all(tmp_path, prefix, gate, monkeypatch):
    monkeypatch.setattr(transfers, "PART_BYTES", 5 << 20)
    monkeypatch.setattr(aws, "COPY_PART_BYTES", 5 << 20)
    (file := tmp_path / "large").write_bytes(content := np.random.default_rng(0).bytes(11 << 20))
    gate.fail_from(lambda request: "partNumber=3" in request.query)
    with pytest.raises(BucketError):
        transfers.upload(file, f"{prefix.url}/one", "hash")
    assert not prefix.etags()

    gate.before = None
    assert prefix.client.list_multipart_uploads(Bucket="lab", Prefix=prefix.name)["Uploads"]
    transfers.abort_unfinished(f"{prefix.url}/")
    assert not prefix.client.list_multipart_uploads(Bucket="lab", Prefix=prefix.name).get("Uploads")
    transfers.upload(file, f"{prefix.url}/one", "hash")
    transfers.copy(f"{prefix.url}/one", f"{prefix.url}/two", len(content), "hash")
    fetched = transfers.Copies(tmp_path).fetch(
        f"{prefix.url}/two", prefix.etags()["two"].strip('"'), len(content)
    )
    assert prefix.get("two") == content == (tmp_path / fetched).read_bytes()
    assert {objects.head(f"{prefix.url}/{name}").sha256 for name in ("one", "two")} == {"hash"}
    assert sum(each.is_copy for each in gate.requests) == 3


def test_an_answer_that_breaks_off_is_resumed(prefix, gate, monkeypatch):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    prefix.put({"large": (content := np.random.default_rng(0).bytes(4 << 20))})
    gate.most_bytes = 3 << 19
    assert objects.read(f"{prefix.url}/large") == content and len(gate.downloads()) > 1
    assert objects.read(f"{prefix.url}/large", (1000, 3_000_000)) == content[1000:3_000_000]


def test_wrong_credentials_are_named_and_appear_in_no_output(lab, monkeypatch):
    lab.add("a.mp4")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", wrong := "wrong/secret+0123456789")
    done = lab.cli("build", "--json", status=1)
    assert "credentials are wrong" in done.stderr and not lab.prefix.etags()
    written = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    for secret in (KEY, wrong):
        assert secret not in done.stdout + done.stderr and secret.encode() not in written


def test_credentials_that_only_read_cannot_build(lab, monkeypatch):
    lab.add("a.mp4")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", READER_SECRET)
    with pytest.raises(BucketError, match="denied"):
        lab.build()


def test_a_profile_serves_every_client(lab, gate, monkeypatch, tmp_path):
    (tmp_path / "aws").write_text(
        f"[profile lab]\nregion = us-east-1\nendpoint_url = {gate.url}\n"
        f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    lab.add("a.mp4")
    with monkeypatch.context() as patch:
        for name in ("ENDPOINT_URL", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            patch.delenv(f"AWS_{name}")
        patch.setenv("AWS_CONFIG_FILE", os.fspath(tmp_path / "aws"))
        patch.setenv("AWS_PROFILE", "lab")
        assert lab.build().outcome.published
    assert len(lab.table()) == 16


def test_a_missing_bucket_is_named_and_not_made(lab, monkeypatch):
    lab.add("a.mp4")
    monkeypatch.setenv("DATAFACTORY_ROOT", "s3://no-such-bucket/out")
    with pytest.raises(ConfigError, match="bucket of s3://no-such-bucket does not exist"):
        lab.build()
    assert [each["Name"] for each in lab.prefix.client.list_buckets()["Buckets"]] == ["lab", "open", "public"]
