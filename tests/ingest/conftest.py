import subprocess

import pytest

from datafactory.ingest.download import hosts
from tests.ingest.server import Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hosts, "BACKOFF_SECONDS", (0.01, 0.02, 0.04))
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def streams(ffmpeg, tmp_path_factory):
    """Three seconds at three sizes, with the sound apart, as DASH (`v.mpd`) and as HLS (`master.m3u8`)."""
    folder = tmp_path_factory.mktemp("streams")
    command = (
        "-v error -f lavfi -i testsrc2=s=256x144:r=10:d=3 -f lavfi -i sine=d=3:r=16000 "
        "-map 0 -map 0 -map 0 -map 1 -s:v:0 64x36 -s:v:1 128x72 -c:v libx264 -preset veryfast -g 10 -c:a aac "
        "-f dash -seg_duration 1 -hls_playlist 1 -adaptation_sets"
    )
    subprocess.run([ffmpeg, *command.split(), "id=0,streams=v id=1,streams=a", folder / "v.mpd"], check=True)
    return folder
