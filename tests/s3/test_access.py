"""Settings of the connection, and what a server's refusals are called."""

import base64
import hashlib
import os
import pickle
import subprocess

import pytest

from datafactory.errors import ConfigError
from datafactory.loaders import ClipDataset
from datafactory.storage.bucket import objects, transfers
from datafactory.storage.bucket.errors import BucketError
from datafactory.storage.bucket.path import locate
from tests.s3.bucket import IMAGES, Prefix, photos
from tests.s3.server import PUBLIC_BUCKET, Gate

pytestmark = pytest.mark.s3


def clips(lab):
    return ClipDataset(f"{lab.url}/train.lance", num_frames=2, clips_per_video=1)


def certificate(folder, name, *options):
    words = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    command = [*words.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.pem").read_text()


@pytest.mark.exhaustive
def test_a_private_certificate_authority_serves_every_client(lab, server, tmp_path, monkeypatch):
    (tmp_path / "bundle.pem").write_text(certificate(tmp_path, "unrelated") + certificate(tmp_path, "ours"))
    signed = (
        "-CA ours.pem -CAkey ours.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    certificate(tmp_path, "server", *signed.split())
    lab.add("a.mp4")
    with Gate(server[0], (tmp_path / "server.pem", tmp_path / "server.key")) as secure:
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "unrelated.pem"))
        with pytest.raises(BucketError, match=r"not trusted.*AWS_CA_BUNDLE"):
            lab.build()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "bundle.pem"))
        assert lab.build().outcome.published and clips(lab)[0]["frame"].any()
        assert secure.uploads("out/walks/train.lance/_versions/")


def test_a_batch_delete_carries_the_md5_of_its_body(prefix, gate):
    prefix.put({"a": b"1", "b": b"2", "c": b"3"})
    seen = []
    gate.before = lambda request, headers: seen.append((request, headers["Content-MD5"]))
    objects.delete([f"{prefix.url}/a", f"{prefix.url}/b"])
    ((request, md5),) = [each for each in seen if each[0].writes]
    assert base64.b64decode(md5) == hashlib.md5(request.body).digest() and list(prefix.etags()) == ["c"]


def test_an_archived_source_is_called_archived(lab, prefix, gate):
    prefix.put(photos("cat/1", "dog/1"))
    lab.configure(IMAGES, sources=[f"{prefix.url}/photos"])
    gate.before = lambda request, _: request.key.endswith("dog/1.png") and (403, "InvalidObjectState")
    with pytest.raises(BucketError, match=r"dog/1\.png is archived.*Restore it"):
        lab.build()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((403, "InvalidObjectState"), "is archived"),
        ((503, "SlowDown"), "is throttling"),
        ((429, "TooManyRequests"), "is throttling"),
        ((500, "InternalError"), "Cannot reach"),
    ],
)
def test_every_client_words_a_refusal_alike(lab, gate, answer, words):
    lab.add("a.mp4")
    lab.build()
    dataset, receipt = clips(lab), locate(lab.url) / "receipt.json"
    gate.before = lambda request, _: not (request.method == "HEAD" and "archived" in words) and answer
    for request in (
        receipt.read_bytes,
        lambda: objects.walk(lab.url),
        lambda: transfers.abort_unfinished(lab.url),
        lambda: dataset[0],
    ):
        with pytest.raises(BucketError, match=words):
            request()


def test_throttling_that_passes_is_waited_out(prefix, gate, monkeypatch):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    prefix.put({"a": b"1"})
    answers = [(503, "SlowDown")] * 3
    gate.before = lambda request, _: request.key and answers and answers.pop()
    assert objects.read(f"{prefix.url}/a") == b"1" and not answers


def test_a_public_bucket_is_read_without_credentials(lab, gate, monkeypatch):
    lab.prefix = Prefix(lab.prefix.client, lab.prefix.name, PUBLIC_BUCKET)
    lab.url = f"{lab.prefix.url}/out/walks"
    lab.add("a.mp4")
    lab.configure().build()
    expected = clips(lab)[0]["frame"].shape
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(ConfigError, match="AWS_SKIP_SIGNATURE"):
        clips(lab)

    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    signatures = []
    gate.before = lambda _, headers: signatures.append(headers["Authorization"])
    assert pickle.loads(pickle.dumps(clips(lab)))[0]["frame"].shape == expected
    assert set(signatures) == {None}


def test_a_requester_that_pays_says_so_in_every_request(lab, gate, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")

    def refuse_others(request, headers):
        finds_region = (request.method, request.key) == ("HEAD", "")  # Its refusal tells the region too.
        return not finds_region and headers["x-amz-request-payer"] != "requester" and (403, "AccessDenied")

    gate.before = refuse_others
    lab.add("a.mp4")
    assert lab.build().outcome.published and clips(lab)[0]["frame"].any()
    transfers.abort_unfinished(lab.url)
    monkeypatch.delenv("AWS_REQUEST_PAYER")
    with pytest.raises(BucketError, match="denied"):
        clips(lab)


def test_a_key_that_the_client_cannot_spell_is_named(prefix):
    prefix.put({"in/a\tb.mp4": b"x"})
    with pytest.raises(ConfigError, match=r"in/a\\tb\.mp4.*Rename"):
        objects.walk(f"{prefix.url}/in")


def test_an_empty_file_is_listed_and_an_empty_folder_is_not(prefix):
    prefix.put({"in/": b"", "in/empty/": b"", "in/full/": b"", "in/full/zero.mp4": b"", "in/one.mp4": b"1"})
    assert set(objects.walk(f"{prefix.url}/in")) == {"full/zero.mp4", "one.mp4"}
    assert os.path.getsize(locate(f"{prefix.url}/in/full/zero.mp4")) == 0
