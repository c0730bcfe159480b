import pytest

from datafactory.ingest.download.downloads import already_downloaded
from tests.ingest.fetch import content, fetch


def video(name):
    return b"\0\0\0\x18ftypmp42" + name.encode() * 1000


def publish(server, form, names):
    urls = [server.url(f"/{name}.mp4") for name in names]
    if form == "feed":
        return server.add_playlist("/list.rss", urls)
    tags = "".join(f'<video src="{url}"></video>' for url in urls)
    return server.add("/list.html", f"<html><title>../../t</title><body>{tags}</body></html>")


@pytest.fixture(params=["feed", "page"])
def form(request, server):
    for name in "abcd":
        server.add(f"/{name}.mp4", video(name))
    return request.param


def test_a_playlist_is_listed_again_and_only_its_new_items_are_fetched(server, tmp_path, form):
    url = publish(server, form, "abc")
    items = fetch([url], tmp_path, 384)
    assert [(item.position, item.name, content(item)) for item in items] == [
        (position, server.url(f"/{name}.mp4"), video(name)) for position, name in enumerate("abc")
    ]
    publish(server, form, "dca")
    server.requests.clear()
    items = fetch([url], tmp_path, 384)
    assert [(content(item), item.fresh) for item in items] == [(video(name), name == "d") for name in "dca"]
    assert {request.path for request in server.requests if ".mp4" in request.path} == {"/d.mp4"}


def test_one_bad_item_fails_alone_and_a_vanished_playlist_is_used_as_it_was(server, tmp_path, form):
    url = publish(server, form, "axb")
    first, missing, last = fetch([url], tmp_path, 384)
    assert "404" in missing.error and missing.name == server.url("/x.mp4")
    server.files.clear()
    expected = [first.path, None, last.path]
    assert [item.path for item in fetch([url], tmp_path, 384)] == expected
    assert [item.path for item in already_downloaded(url, tmp_path, short_edge=384)] == expected


def test_a_video_listed_alone_and_in_a_playlist_is_fetched_once(server, tmp_path, form):
    items = fetch([server.url("/a.mp4"), publish(server, form, "ab")], tmp_path, 384)
    assert items[0].path == items[1].path
    assert sum(item.fresh for item in items) == 2


def test_an_empty_playlist_is_a_failure(server, tmp_path):
    assert "empty" in fetch([server.add_playlist("/list.rss", [])], tmp_path, 384)[0].error


def test_a_playlist_that_lists_itself_fails_that_item_and_ends(server, tmp_path):
    url = server.add_playlist("/list.rss", [server.add("/a.mp4", video("a")), server.url("/list.rss")])
    good, itself = fetch([url], tmp_path, 384)
    assert content(good) == video("a")
    assert "itself a playlist" in itself.error


def test_an_excluded_item_is_not_fetched(server, tmp_path, form):
    url = publish(server, form, "ab")
    items = fetch([url], tmp_path, 384, exclude=lambda item: "unwanted" if item.endswith("b.mp4") else None)
    assert [item.error for item in items] == [None, "unwanted"]
    assert not server.asked("/b.mp4")


def test_items_that_differ_only_in_a_masked_value_are_named_apart(server, tmp_path):
    urls = [server.add(f"/v.mp4?key=hush{name}", video(name)) for name in "ab"]
    items = fetch([url := server.add_playlist("/list.rss", urls)], tmp_path, 384)
    assert [content(item) for item in items] == [video("a"), video("b")]
    names = [item.name for item in items]
    assert len(set(names)) == 2 and "hush" not in str(names)
    assert [item.name for item in already_downloaded(url, tmp_path, short_edge=384)] == names
