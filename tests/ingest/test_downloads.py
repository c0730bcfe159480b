"""Real yt-dlp against a loopback server. Bytes are compared with what the server holds."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest

from datafactory.errors import ConfigError
from datafactory.ingest.download import hosts
from datafactory.ingest.download import queue as pool
from datafactory.ingest.download.downloads import already_downloaded, download
from tests.ingest.fetch import content, fetch, wait_for
from tests.ingest.server import Drop, Server, Short, Stall, Status

DATA = random.Random(0).randbytes(600_000)
OTHER = random.Random(1).randbytes(600_000)
both_kinds = pytest.mark.parametrize("short_edge", [None, 384], ids=["file", "video"])


def look_up(short_edge):
    """A video's first request only asks what the URL is."""
    return [None] if short_edge else []


@both_kinds
def test_a_finished_url_is_never_fetched_again_and_outlives_its_server(server, tmp_path, short_edge):
    url = server.add("/a.mp4", DATA)
    assert already_downloaded(url, tmp_path, short_edge=short_edge) is None
    (first,) = fetch([url, url], tmp_path, short_edge)
    assert (content(first), first.fresh, first.name, Path(first.path).suffix) == (DATA, True, url, ".mp4")
    server.requests.clear()
    del server.files["/a.mp4"]
    (again,) = fetch([url], tmp_path, short_edge)
    assert (again.path, again.fresh, server.requests) == (first.path, False, [])
    assert already_downloaded(url, tmp_path, short_edge=short_edge) == [again]


def test_what_is_on_disk_comes_without_importing_yt_dlp(server, tmp_path):
    url = server.add("/a.mp4", DATA)
    fetch([url], tmp_path, 384)
    script = (
        "import sys; from datafactory.ingest.download.downloads import download\n"
        "[[item]] = download([sys.argv[1]], sys.argv[2], short_edge=384)\n"
        "assert item.path and not {'yt_dlp', 'pyarrow', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, url, tmp_path], check=True)


@both_kinds
def test_dropped_connections_resume_for_as_long_as_they_make_progress(server, tmp_path, short_edge):
    url = server.add("/a.mp4", DATA)
    server.script("/a.mp4", *look_up(short_edge), *[Drop(70_000)] * 7)
    (item,) = fetch([url], tmp_path, short_edge)
    assert content(item) == DATA
    assert server.requests[-1].sent < len(DATA) / 2


def test_a_server_without_ranges_is_read_again_from_the_start(server, tmp_path):
    server.ranges = False
    server.script("/a.csd", Drop(100_000))
    assert content(*fetch([server.add("/a.csd", DATA)], tmp_path)) == DATA


def test_a_range_that_ends_early_is_not_taken_for_the_whole_file(server, tmp_path):
    server.broken["/a.csd"] = Short(100_000)
    assert content(*fetch([server.add("/a.csd", DATA)], tmp_path)) == DATA


@both_kinds
@pytest.mark.parametrize("new", [OTHER, OTHER[:5000]], ids=["same length", "shorter than our part"])
def test_a_file_that_changed_between_two_builds_is_not_spliced(server, tmp_path, short_edge, new):
    url = server.add("/a.mp4", DATA)
    server.script("/a.mp4", *look_up(short_edge), Drop(200_000), Status(403))
    assert fetch([url], tmp_path, short_edge)[0].error
    server.add("/a.mp4", new)
    assert content(*fetch([url], tmp_path, short_edge)) == new


def test_a_part_that_lacks_only_its_rename_is_finished(server, tmp_path):
    url = server.add("/a.csd", DATA)
    server.script("/a.csd", Drop(200_000), Status(403))
    fetch([url], tmp_path)
    next(tmp_path.rglob("*.part")).write_bytes(DATA)
    assert content(*fetch([url], tmp_path)) == DATA


def test_a_copy_that_was_cut_short_on_disk_is_fetched_again(server, tmp_path):
    url = server.add("/a.csd", DATA)
    Path(fetch([url], tmp_path)[0].path).write_bytes(DATA[:100])
    assert content(*fetch([url], tmp_path)) == DATA


@both_kinds
def test_failures_are_named_and_a_rerun_asks_only_for_them(server, tmp_path, short_edge):
    urls = [server.add(f"/{name}.mp4", DATA) for name in ("good", "limited", "private")] + [
        server.url("/gone.mp4")
    ]
    server.broken = {"/limited.mp4": Status(429), "/private.mp4": Status(403)}
    good, limited, private, gone = fetch(urls, tmp_path, short_edge)
    assert good.error is None
    for item, reason in (
        (limited, "429: Too Many Requests"),
        (private, "403: Forbidden"),
        (gone, "404: Not Found"),
    ):
        assert item.path is None
        assert item.error.endswith(f"HTTP Error {reason}") and "ERROR" not in item.error
    assert [len(server.asked(f"/{name}.mp4")) for name in ("limited", "private", "gone")] == [4, 1, 1]

    server.broken.clear()
    server.requests.clear()
    server.add("/gone.mp4", DATA)
    assert [item.fresh for item in fetch(urls, tmp_path, short_edge)] == [False, True, True, True]
    assert not server.asked("/good.mp4")


def test_waits_grow_and_heed_retry_after(server, tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "BACKOFF_SECONDS", (0.05, 0.2, 0.01))
    server.script("/a.csd", Status(503), Status(500), Status(429, {"Retry-After": "1"}))
    assert content(*fetch([server.add("/a.csd", DATA)], tmp_path)) == DATA
    gaps = [later.at - earlier.at for earlier, later in pairwise(server.requests)]
    assert all(gap >= least for gap, least in zip(gaps, (0.05, 0.2, 1), strict=True))


def test_a_host_that_asks_for_an_hour_is_not_waited_for(server, tmp_path):
    server.broken["/a.csd"] = Status(429, {"Retry-After": "3600"})
    assert "429" in fetch([server.add("/a.csd", DATA)], tmp_path)[0].error
    assert len(server.requests) == 1


def test_a_host_that_refuses_everything_is_left_alone(server, tmp_path):
    server.broken = {f"/{number}.jpg": Status(429) for number in range(300)}
    items = fetch([server.url(path) for path in server.broken], tmp_path)
    assert len(items) == 300 and all("429" in item.error for item in items)
    assert len(server.requests) < 100


@both_kinds
def test_a_server_that_is_down_is_a_named_failure(server, tmp_path, short_edge):
    url = server.url("/a.mp4")
    server.close()
    assert "refused" in fetch([url], tmp_path, short_edge)[0].error


@pytest.mark.parametrize("body", ["<!DOCTYPE html><title>Sign in</title>", ""], ids=["login page", "nothing"])
def test_what_is_plainly_not_the_file_is_not_kept(server, tmp_path, body):
    url = server.add("/a.csd", body)
    assert fetch([url], tmp_path)[0].error
    server.add("/a.csd", DATA)
    assert content(*fetch([url], tmp_path)) == DATA


@both_kinds
def test_requests_to_one_host_are_limited(server, tmp_path, short_edge):
    server.delay_seconds = 0.15
    fetch([server.add(f"/{number}.mp4", DATA[:2000]) for number in range(7)], tmp_path, short_edge)
    assert 1 < server.most_at_once <= (pool.VIDEOS_PER_HOST if short_edge else pool.FILES_PER_HOST)


def test_a_stalled_host_does_not_hold_up_another(server, tmp_path):
    server.broken = {f"/{number}": Stall(10) for number in range(20)}
    with Server() as other:
        batches = download(
            [*(server.add(path, DATA) for path in server.broken), other.add("/a", OTHER)],
            tmp_path,
            short_edge=None,
        )
        assert content(*next(filter(None, batches))) == OTHER
        batches.close()


def test_downloads_go_on_while_the_caller_is_busy_and_report_their_bytes(server, tmp_path):
    urls = [server.add(f"/{number}.csd", DATA) for number in range(6)]
    progress = []
    batches = download(urls, tmp_path, short_edge=None, on_progress=lambda *counts: progress.append(counts))
    assert next(batches) == []
    wait_for(lambda: all(already_downloaded(url, tmp_path, short_edge=None) for url in urls))
    assert sum(map(len, batches)) == 6
    assert progress[-1] == (6 * len(DATA), 6 * len(DATA))


def test_it_ticks_while_waiting_and_closes_within_a_second(server, tmp_path):
    url = server.add("/a.csd", DATA)
    server.script("/a.csd", Stall(100_000))
    batches = download([url], tmp_path, short_edge=None)
    while not server.requests:
        assert next(batches) == []
    assert next(batches) == []
    started = time.monotonic()
    batches.close()
    assert time.monotonic() - started < 1
    server.release.set()
    assert content(*fetch([url], tmp_path)) == DATA
    assert "Range" in server.requests[-1].headers


def test_a_killed_process_leaves_a_part_that_is_resumed(server, tmp_path):
    url = server.add("/a.csd", DATA)
    server.script("/a.csd", Stall(400_000))
    script = "import sys; from tests.ingest.fetch import fetch; fetch([sys.argv[1]], sys.argv[2])"
    with subprocess.Popen(
        [sys.executable, "-c", script, url, tmp_path], cwd=Path(__file__).parents[2]
    ) as process:
        try:
            wait_for(lambda: any(part.stat().st_size > 100_000 for part in tmp_path.rglob("*.part")))
        finally:
            process.kill()
    assert already_downloaded(url, tmp_path, short_edge=None) is None
    assert content(*fetch([url], tmp_path)) == DATA
    assert server.requests[-1].sent < 500_000
    assert not list(tmp_path.rglob("partial"))


def test_two_builds_that_share_the_folder_fetch_each_url_once(server, tmp_path):
    server.delay_seconds = 0.1
    urls = [server.add(f"/{number}.csd", DATA) for number in range(6)]
    with ThreadPoolExecutor() as builds:
        one, two = builds.map(lambda _: fetch(urls, tmp_path), range(2))
    assert [content(item) for item in one + two] == [DATA] * 12
    assert len(server.requests) == sum(item.fresh for item in one + two) == 6


@both_kinds
@pytest.mark.parametrize(
    "name", ["..%2F..%2F..%2Fout.mp4", "%25(title)s.mp4", "x" * 400 + ".mp4", "clip.ivf", "get.php"]
)
def test_no_name_in_a_url_becomes_a_path(server, tmp_path, short_edge, name):
    server.add("/" + name.replace("%2F", "/").replace("%25", "%"), DATA)
    (item,) = fetch([server.url(f"/{name}")], tmp_path / "a" / "b", short_edge)
    assert content(item) == DATA
    assert all(path.is_relative_to(tmp_path / "a" / "b") for path in tmp_path.rglob("*") if path.is_file())
    assert name.rpartition(".")[0] not in Path(item.path).name


def test_secrets_are_used_and_reach_neither_the_disk_nor_any_output(server, tmp_path, capfd):
    server.require_login("ada", "SECRET-password")
    server.add("/a.mp4", DATA)
    server.add("/cut.mp4", DATA)
    server.add("/page.html", "<html><body>nothing here</body></html>")
    server.script("/cut.mp4", None, Drop(100_000), Status(404))
    login = server.url("").replace("//", "//ada:SECRET-password@")
    server.add_playlist("/list.rss", [f"{login}/a.mp4?token=SECRET-item"])
    paths = ("a.mp4", "list.rss", "cut.mp4", "gone.mp4", "page.html")
    items = fetch([f"{login}/{path}?access_token=SECRET-token&v=1" for path in paths], tmp_path, 384)
    assert [item.error is None for item in items] == [True, True, False, False, False]
    assert items[0].name == server.url("/a.mp4?access_token=***&v=1")
    assert "SECRET" not in repr([(item.name, item.path, item.error) for item in items])
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert capfd.readouterr() == ("", "")


@both_kinds
def test_cookies_are_sent_and_their_file_is_left_as_it_was(server, tmp_path, short_edge):
    server.required_headers["Cookie"] = "session=SECRET"
    cookies = tmp_path / "cookies.txt"
    cookies.write_bytes(text := b"# mine\r\n#HttpOnly_127.0.0.1\tTRUE\t/\tFALSE\t0\tsession\tSECRET\r\n")
    url = server.add("/a.mp4", DATA)
    assert "403" in fetch([url], tmp_path / "d", short_edge)[0].error
    assert content(*fetch([url], tmp_path / "d", short_edge, cookies=cookies)) == DATA
    assert cookies.read_bytes() == text


def test_a_malformed_cookies_file_is_refused_without_showing_it(server, tmp_path):
    (tmp_path / "cookies.txt").write_text('\n[{"value": "SECRET"}]')
    with pytest.raises(ConfigError, match="line 2 is not a cookie") as caught:
        fetch([server.url("/a.mp4")], tmp_path, cookies=tmp_path / "cookies.txt")
    assert "SECRET" not in str(caught.value)
