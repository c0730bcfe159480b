"""`az://` against Azurite, where that is on PATH, and `gs://` against a stand-in for Google's XML API."""

import base64
import hashlib
import hmac
import http.client
import os
import random
import shutil
import subprocess
import time
import zlib
from email.utils import formatdate

import pytest
import torch
import yaml
from click.testing import CliRunner

from datafactory.cli import main
from datafactory.loaders import ImageDataset
from datafactory.storage.bucket import objects, transfers
from tests.projects import SMALL_VIDEO, Lab
from tests.s3.bucket import IMAGES, photos
from tests.s3.server import OPEN_BUCKET
from tests.s3.test_loaders import clips, frames, pixels

pytestmark = pytest.mark.s3
ACCOUNT, ACCOUNT_KEY = "lab", b"a key for tests"


def create_container(port, name):
    date, version = formatdate(usegmt=True), "2023-11-03"
    signed = "PUT" + "\n" * 12 + f"x-ms-date:{date}\nx-ms-version:{version}\n"
    signed += f"/{ACCOUNT}/{ACCOUNT}/{name}\nrestype:container"
    signature = base64.b64encode(hmac.digest(ACCOUNT_KEY, signed.encode(), hashlib.sha256)).decode()
    headers = {
        "x-ms-date": date,
        "x-ms-version": version,
        "Authorization": f"SharedKey {ACCOUNT}:{signature}",
    }
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("PUT", f"/{ACCOUNT}/{name}?restype=container", headers=headers)
    assert connection.getresponse().status == 201


@pytest.fixture(scope="module")
def azurite(server):
    """The variables that reach it. `server` has made sure that there is no network but loopback."""
    program = shutil.which("azurite-blob") or pytest.skip("Azurite (`azurite-blob`) is not on PATH")
    port, key = random.randrange(20_000, 30_000), base64.b64encode(ACCOUNT_KEY).decode()
    options = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry --silent"
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}
    with subprocess.Popen([program, *options.split()], env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                try:
                    create_container(port, "sets")
                    break
                except ConnectionError:
                    assert process.poll() is None
                    time.sleep(0.2)
            yield {
                "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
                "AZURE_STORAGE_ACCOUNT_KEY": key,
                "AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/{ACCOUNT}",
            }
        finally:
            process.kill()


def as_google(gate):
    """Google's XML API is S3's, but for the headers' names and for conditions on an object's generation."""
    etags = {}

    def translate(_, headers):
        del headers["Authorization"]
        for name, value in headers.items():
            if name == "x-goog-if-generation-match":
                headers.add_header(*(("If-None-Match", "*") if value == "0" else ("If-Match", etags[value])))
            elif name.startswith("x-goog-"):
                headers[name.replace("x-goog-", "x-amz-")] = value

    def answer(name, value):
        if name.lower() == "etag":
            etags[generation := str(zlib.crc32(value.encode()) + 1)] = value
            return [(name, value), ("x-goog-generation", generation)]
        return [(name.lower().replace("x-amz-meta-", "x-goog-meta-"), value)]

    gate.before, gate.answer = translate, answer
    return {"GOOGLE_BASE_URL": gate.url, "GOOGLE_BEARER_TOKEN": "a-token", "GOOGLE_STORAGE_TOKEN": "a-token"}


@pytest.fixture(params=["az", "gs"])
def root(request, gate, prefix, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    settings = request.getfixturevalue("azurite") if request.param == "az" else as_google(gate)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return f"az://sets/{prefix.name}" if request.param == "az" else f"gs://{OPEN_BUCKET}/{prefix.name}"


@pytest.mark.parametrize("kind", ["video", "images"])
@pytest.mark.exhaustive(but="video")
def test_sources_versions_loaders_and_gc_work_as_in_a_folder(root, kind, tmp_path, pool, monkeypatch):
    local, remote = Lab(tmp_path / "local", pool), Lab(tmp_path / "remote", pool)
    settings, folder = (SMALL_VIDEO, "videos") if kind == "video" else (IMAGES, "photos")
    local.file.write_text(yaml.safe_dump({"datasets": {"walks": settings}}))
    settings = settings | {"sources": [f"{root}/{folder}"]}
    remote.file.write_text(yaml.safe_dump({"root": f"{root}/out", "datasets": {"walks": settings}}))

    def read(home, **options):
        if kind == "video":
            return frames(clips(f"{home}/train.lance", **options), num_workers=1)
        return pixels(ImageDataset(f"{home}/16x16/train.zarr", **options), num_workers=1)

    for name in ("m/1", "a/1"):
        if kind == "video":
            file = local.add(f"{name}.mp4")
        else:
            (file := local.folder / f"photos/{name}.png").parent.mkdir(parents=True)
            file.write_bytes(*photos(name).values())
        objects.put(f"{root}/{file.relative_to(local.folder)}", file.read_bytes())
        assert local.build().outcome.changed and remote.build().outcome.changed
    assert not remote.build().outcome.changed
    assert torch.equal(read(f"{root}/out/walks", version=1), read(local.out, version=1))

    monkeypatch.chdir(remote.folder)
    for command in ("gc --yes", "verify walks --deep"):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert {name[0] for name in objects.walk(f"{root}/out/.datafactory/versions/walks")} == {"2"}
    assert torch.equal(read(f"{root}/out/walks"), read(local.out))


def test_a_public_bucket_at_google_is_read_without_a_token(gate, prefix, tmp_path, pool, monkeypatch):
    for name, value in as_google(gate).items():
        monkeypatch.setenv(name, value)
    lab, root = Lab(tmp_path / "lab", pool), f"gs://{OPEN_BUCKET}/{prefix.name}"
    lab.add("a.mp4")
    lab.file.write_text(yaml.safe_dump({"root": root, "datasets": {"walks": SMALL_VIDEO}}))
    lab.build()
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    tokens = []
    gate.before = lambda _, headers: tokens.append(headers["Authorization"])
    assert frames(clips(f"{root}/walks/train.lance")).any() and set(tokens) == {None}


def test_a_large_file_moves_in_parts(root, tmp_path):
    (file := tmp_path / "large").write_bytes(content := random.Random(0).randbytes(transfers.PART_BYTES + 9))
    transfers.upload(file, f"{root}/one", "hash")
    transfers.copy(f"{root}/one", f"{root}/two", len(content), "hash")
    stat = objects.head(f"{root}/two")
    fetched = transfers.Copies(tmp_path).fetch(f"{root}/two", stat.etag, stat.st_size)
    assert stat.sha256 == "hash" and (tmp_path / fetched).read_bytes() == content
