"""From URLs, playlists and manifests to published tables, checked by the numbers drawn in the frames."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pandas as pd
import pytest
import yaml

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.kinds.video.steps import listing
from tests.images.pictures import encode, noise
from tests.ingest.fetch import wait_for
from tests.ingest.server import Drop, Stall, Status
from tests.video.clips import make_clip, read_number

SMALL = {"kind": "video", "fps": 10, "short_edge": 72, "episode_frames": 10}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Four videos of three seconds. The frames of video n are numbered from 100 n."""
    folder = tmp_path_factory.mktemp("clips")
    for number in range(4):
        make_clip(folder / f"{number}.mp4", frames=30, rate=10, first=100 * number)
    return folder


def configure(folder, sources, **settings):
    path = folder / "datafactory.yaml"
    path.write_text(
        yaml.safe_dump({"datasets": {"d": SMALL | {"sources": sources, "duplicates": "ignore"} | settings}})
    )
    return path


def build(config):
    with Session(load_project(config), workers=1) as session:
        return session.build("d")


def stored(folder, split="train"):
    """The first frame's number and the label of each episode."""
    table = lance.dataset(folder / f"data/d/{split}.lance").to_table(filter="step_idx = 0").to_pylist()
    return [(read_number(row["frame"]), row["label"]) for row in table]


def whole(*videos):
    return [(100 * video + first, -1) for video in videos for first in (0, 10, 20)]


@pytest.mark.exhaustive
def test_the_command_names_a_failed_url_retries_only_it_and_leaks_no_secret(server, clips, tmp_path):
    server.add_folder("/v", clips)
    server.require_login("ada", "SECRET-password")
    urls = [
        server.url(f"/v/{n}.mp4?token=SECRET-token").replace("//", "//ada:SECRET-password@") for n in (0, 1)
    ]
    server.script("/v/0.mp4", None, Drop(2000))
    server.broken["/v/1.mp4"] = Status(404)
    config = configure(tmp_path, urls)

    def run(*arguments):
        command = [sys.executable, "-m", "datafactory", *arguments, "-c", config]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "SECRET" not in done.stdout + done.stderr
        return done

    failed = run("build", "--json", "--workers", "1")
    result = json.loads(failed.stdout)["datasets"]["d"]
    assert (failed.returncode, result["published"], result["failed"]) == (1, False, 1)
    assert result["failures"][0]["source"] == server.url("/v/1.mp4?token=***")
    assert "404" in result["failures"][0]["reason"]

    server.broken.clear()
    server.requests.clear()
    result = json.loads(run("build", "--json", "--workers", "1").stdout)["datasets"]["d"]
    assert (result["published"], result["computed"], result["reused"]) == (True, 1, 1)
    assert not server.asked("/v/0.mp4")
    assert stored(tmp_path) == whole(0, 1)
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path != config]
    assert [path for path in written if b"SECRET" in path.read_bytes()] == []
    assert "SECRET" not in pd.read_parquet(tmp_path / "data/d/sources.parquet").to_csv()


def test_a_playlist_builds_in_its_order_grows_and_outlives_its_server(server, clips, tmp_path):
    server.add_folder("/v", clips)
    urls = [server.url(f"/v/{number}.mp4") for number in range(4)]
    (tmp_path / "list.csv").write_text(
        f"url,path,text\n{server.add_playlist('/p.rss', [urls[2], urls[1]])},,far\n,{clips / '0.mp4'},near\n"
    )
    config = configure(tmp_path, ["list.csv"])
    assert build(config).published
    assert stored(tmp_path) == whole(2, 1, 0)
    assert pd.read_parquet(tmp_path / "data/d/episodes.parquet").text.tolist() == ["far"] * 6 + ["near"] * 3

    server.add_playlist("/p.rss", [urls[2], urls[3], urls[1]])
    assert build(config).changed
    assert stored(tmp_path) == whole(2, 3, 1, 0)

    server.close()
    outcome = build(config)
    assert outcome.published and not outcome.changed


def test_a_manifest_of_files_and_urls_gives_labelled_spans_in_their_splits(server, clips, tmp_path):
    server.add_folder("/v", clips)
    (tmp_path / "clips.csv").write_text(
        "Path;URL;Label;Start;End;Split\n"
        f"{clips}/0.mp4;;walk;0,5;1,5;train\n"
        f";{server.url('/v/1.mp4')};run;0;1;train\n"
        f";{server.url('/v/1.mp4')};walk;0:02;;train\n"
        f"{clips}/2.mp4;;run;;2;Val\n"
    )
    outcome = build(configure(tmp_path, ["clips.csv"]))
    assert outcome.published
    run, walk = map(outcome.receipt.classes.index, ("run", "walk"))
    assert stored(tmp_path) == [(5, walk), (100, run), (120, walk)]
    assert stored(tmp_path, "val") == [(200, run), (210, run)]


@pytest.mark.parametrize("seed", range(2))
def test_the_sources_of_one_group_share_a_split(clips, tmp_path, seed):
    rows = "".join(f"{clips}/{number}.mp4,{group}\n" for number, group in enumerate("abba"))
    (tmp_path / "clips.csv").write_text(f"path,group\n{rows}")
    assert build(configure(tmp_path, ["clips.csv"], splits={"train": 0.5, "val": 0.5}, seed=seed)).published
    assert sorted([stored(tmp_path), stored(tmp_path, "val")]) == [whole(0, 3), whole(1, 2)]


def test_a_row_whose_file_is_missing_is_a_named_failure(clips, tmp_path):
    (tmp_path / "clips.csv").write_text(f"path\n{clips}/0.mp4\ngone.mp4\n")
    outcome = build(configure(tmp_path, ["clips.csv"], max_failed=1))
    assert [failure.source for failure in outcome.receipt.failures] == ["gone.mp4"]
    assert stored(tmp_path) == whole(0)


def test_a_dash_manifest_builds(server, streams, tmp_path):
    server.add_folder("/v", streams)
    assert build(configure(tmp_path, [server.url("/v/v.mpd")])).receipt.counts["frames"] == 30


def test_one_video_is_decoded_while_the_next_downloads(server, clips, tmp_path):
    server.add_folder("/v", clips)
    server.script("/v/1.mp4", None, Stall(1000))
    config = configure(tmp_path, [server.url("/v/0.mp4"), server.url("/v/1.mp4")])
    with ThreadPoolExecutor() as background:
        building = background.submit(build, config)
        try:
            wait_for(lambda: any(map(holds_jpegs, files_in(tmp_path))), seconds=25)
        finally:
            server.release.set()
        assert building.result().published
    assert stored(tmp_path) == whole(0, 1)


def test_a_picture_that_many_urls_give_is_a_placeholder(server, lab):
    seeds = {"a": 1, "b": 2, "b2": 2, "b3": 2} | {f"gone{n}": 9 for n in range(4)}
    urls = [server.add(f"/{name}.png", encode(noise(8, 8, seed))) for name, seed in seeds.items()]
    dataset = {"kind": "images", "sources": urls, "sizes": [8], "splits": {"train": 1}}
    assert not lab.write(dataset).build().outcome.published
    lab.write(dataset | {"max_failed": 4}).build()
    assert list(lab.parquet("samples").source) == urls[:4]
    assert list(lab.parquet("sources").reason_code[4:]) == ["placeholder"] * 4


def files_in(folder):
    """Unlike `rglob`, it passes over folders that vanish meanwhile."""
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def holds_jpegs(path):
    try:
        return b"\xff\xd8\xff\xe0" in path.read_bytes()
    except OSError:  # a folder, or a file that the build has just renamed
        return False


def test_the_walking_tours_example_lists_its_ten_videos():
    project = load_project(Path(__file__).parents[2] / "examples/walking_tours.yaml")
    assert len(listing(project, "walking_tours").table["url"].unique()) == 10
