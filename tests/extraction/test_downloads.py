"""Sound and captions in downloads, from pages on a loopback server."""

import numpy as np
import pytest
import yaml

from datafactory.errors import BadInput
from datafactory.ingest.download.captions import choose_track
from tests.extraction.talks import PITCH, WALKS, WORDS, failures, run, talk_bytes, vtt
from tests.ingest.server import Status


def page(server, name, pitch_hz=200, **captions):
    tracks = ""
    for language, word in captions.items():
        server.add(f"/{name}.{language}.vtt", vtt([(0, 2, word)]))
        tracks += f'<track kind="subtitles" srclang="{language}" src="/{name}.{language}.vtt?token=hushhush">'
    server.add(f"/{name}.mp4", talk_bytes(pitch_hz))
    return server.add(
        f"/{name}.html", f'<html><title>t</title><video src="/{name}.mp4">{tracks}</video></html>'
    )


def build_walks_alone(studio, url):
    studio.file.write_text(yaml.safe_dump({"datasets": {"walks": WALKS | {"sources": [url]}}}))
    with studio.session(workers=1) as session:
        assert session.build("walks").published


@pytest.mark.exhaustive
def test_captions_are_fetched_once_and_only_when_a_dataset_needs_them(studio, server):
    url = page(server, "talk", en="hello", de="hallo")
    build_walks_alone(studio, url)
    assert not server.asked("/talk.de.vtt")
    transfers = len(server.asked("/talk.mp4"))

    studio.configure({"sources": [url]})
    assert "captions in de, en. Set `language`" in failures(studio.build())[url]
    studio.configure({"sources": [url]}, {"words": WORDS | {"language": "de"}}).build()
    assert studio.rows()["talk"]["words"] == ["hallo"]
    assert len(server.asked("/talk.mp4")) == transfers and not server.asked("/talk.en.vtt")
    asked = len(server.requests)
    assert not studio.build().outcome.changed and len(server.requests) == asked


def test_a_failed_caption_download_keeps_the_video_and_is_tried_again(studio, server):
    urls = [
        page(server, "good", 100, en="hello"),
        page(server, "bad", 200, en="again"),
        page(server, "none", 300),
    ]
    server.broken["/bad.en.vtt"] = Status(429)
    studio.configure({"sources": urls}, max_failed=1)
    assert (
        "captions could not be downloaded" in (reason := failures(studio.build())[urls[1]])
        and "429" in reason
    )
    assert set(studio.sources("walks").status) == {"stored"} and list(studio.rows()) == ["good"]
    assert studio.sources().reason[urls[2]] == "it has no captions"
    assert not any(b"hushhush" in path.read_bytes() for path in studio.root.rglob("*") if path.is_file())

    server.broken["/bad.html"] = Status(503)
    assert "503" in failures(studio.build())[urls[1]]
    assert set(studio.sources("walks").status) == {"stored"}

    server.broken.clear()
    assert not failures(studio.build()) and studio.rows()["bad"]["words"] == ["again"]
    assert len(server.asked("/none.html")) == len(server.asked("/good.html")) < len(server.asked("/bad.html"))


def test_sound_that_a_site_keeps_apart_is_downloaded_when_a_dataset_needs_it(
    studio, server, ffmpeg, tmp_path
):
    (folder := tmp_path / "site").mkdir()
    run(ffmpeg, f"-i {studio.talk('a', 220)} -c copy -f dash -seg_duration 1 talk.mpd", folder)
    server.add_folder("/site", folder)
    build_walks_alone(studio, server.url("/site/talk.mpd"))
    assert not server.asked("/site/init-stream1.m4s")

    studio.write("captions/talk.vtt", vtt([(1, 2, "hum")]))
    studio.configure(
        {"sources": [server.url("/site/talk.mpd")]}, {"words": WORDS | {"captions": "captions"}}
    ).build()
    np.testing.assert_allclose(studio.rows()["talk"]["acoustic"][0][PITCH], 220, atol=1)


def tracks(name, query=""):
    return [{"ext": ext, "url": f"/{name}.{ext}?{query}"} for ext in ("ttml", "vtt", "json3")]


def test_the_spoken_language_with_word_times_is_chosen_and_never_a_machine_translation():
    automatic = {"en": tracks("en", "tlang=en"), "de": tracks("de"), "de-orig": tracks("original")}
    info = {
        "automatic_captions": automatic,
        "subtitles": {"de": tracks("made"), "fr": tracks("fr"), "live_chat": []},
    }
    assert choose_track(info, "")["url"] == choose_track(info, "de")["url"] == "/original.json3?"
    assert choose_track(info, "fr")["url"] == "/fr.json3?"
    assert choose_track(info, "en") is None
    assert choose_track({"subtitles": info["subtitles"], "language": "de-DE"}, "")["url"] == "/made.json3?"
    with pytest.raises(BadInput, match="de, fr"):
        choose_track({"subtitles": info["subtitles"]}, "")
