import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.images import datasets as images
from tests.images.pictures import save
from tests.report.reading import (
    COLOURS,
    FILES,
    ODD,
    markdown,
    page,
    pixels,
    rows,
    section,
    strip,
    words,
    write_cards,
)
from tests.sequences import project as talks
from tests.video.clips import read_number

NAMES = ("walks", "photos", "talks")


@pytest.mark.parametrize("name", NAMES)
def test_the_page_stands_alone(built, name):
    root = page(built / "data" / name)
    addresses = [value for each in root.iter() for key, value in each.items() if key in ("src", "href")]
    assert len(root.findall(".//img")) >= 2
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert all(section(root, address[1:]) is not None for address in addresses if address[0] == "#")
    assert root.find(".//script") is None
    assert not re.search(r"url\(|@import", root.find(".//style").text)


@pytest.mark.parametrize("read", [page, markdown])
@pytest.mark.parametrize("name", NAMES)
def test_the_three_lines_load_the_dataset(built, name, read, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    code = read(built / "data" / name).find(".//code").text
    exec(code, scope := {})
    assert len(code.splitlines()) == 3
    assert len(scope[{"walks": "clips", "photos": "images", "talks": "segments"}[name]])


@pytest.mark.parametrize("read", [page, markdown])
def test_names_and_labels_stay_text(built, read):
    root = read(built / "data/walks")
    cells = [cell for row in rows(root) for cell in row]
    assert ODD in cells and f"videos/{ODD}/{ODD}.mp4" in cells
    assert not [each for each in root.iter() if "onerror" in each.attrib or each.get("href") == "b"]


@pytest.mark.parametrize("read", [page, markdown])
def test_splits_and_classes_are_counted_as_the_samples_are(built, read):
    samples, shown = pd.read_parquet(built / "data/photos/samples.parquet"), rows(read(built / "data/photos"))
    for split, own in samples.groupby("split"):
        assert [split, str(len(own)), str(len(own)), f"{len(own) / len(samples):.1%}"] in shown
    for (label, name), own in samples.groupby(["label", "class_name"]):
        counts = [str((own.split == split).sum()) for split in ("train", "val")]
        assert [str(label), name, *counts, f"{len(own) / len(samples):.1%}"] in shown


def test_everything_left_out_is_named_with_its_reason(built):
    def listed(name):
        reasons = section(page(built / "data" / name), "what-was-left-out").iter("details")
        return [(row[0], words(each[0])) for each in reasons for row in rows(each)]

    sources = pd.read_parquet(built / "data/walks/sources.parquet").set_index("source")
    assert listed("walks") == [
        (name, f"{sources.status[name]} 1 source {sources.reason[name]}")
        for name in ("videos/plain/broken.mp4", "videos/plain/short.mp4")
    ]
    ((name, reason),) = listed("photos")
    assert name == "photos/flat/black.png"
    assert reason == "filtered 1 sample brightness is outside the filter's range"
    assert listed("talks") == [
        ("faceless", "dropped 1 video the video is missing from face; the video is missing from labels"),
        ("a[1] of labels", "dropped 1 row it has zero length"),
    ]


def test_reasons_with_different_words_are_grouped_by_code_and_by_signal(tmp_path):
    images.fill(tmp_path / "in", range(3))
    for level in (0, 9, 245, 255):
        save(tmp_path / f"in/flat{level}.png", np.full((8, 8, 3), level, np.uint8))
    (tmp_path / "in/text.png").write_text("text")
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/0.png").read_bytes()[:-60])
    folder = images.build(tmp_path, max_failed=2, filter={"brightness": [0.2, 0.8]}).folder
    write_cards(tmp_path)
    assert [words(each[0]) for each in section(page(folder), "what-was-left-out").iter("details")] == [
        "failed 2 sources the content cannot be decoded",
        "filtered 4 samples brightness is outside the filter's range",
    ]


def test_a_strip_shows_the_episode_that_it_names_from_first_frame_to_last(built):
    shown = strip(page(built / "data/walks"), f"train:1 · {ODD}")
    assert [read_number(pixels(each)) for each in shown.iter("img")] == [1008, 1009, 1011, 1012, 1014, 1015]


def test_histograms_count_every_item_and_the_extremes_are_pictured(built):
    root, stored = page(built / "data/photos"), len(pd.read_parquet(built / "data/photos/samples.parquet"))
    charts = root.findall(".//div[@class='bins']")
    assert len(charts) == 3
    for chart in charts:
        titles = " ".join(each.get("title") for each in chart)
        counts = [sum(map(int, re.findall(rf"(\d+) {what}", titles))) for what in ("stored", "filtered")]
        assert counts == [stored, 1]
    for title, name in (("Lowest brightness", "dim"), ("Highest brightness", "white")):
        first = strip(root, title).find(".//figure")
        assert f"{name}.png" in words(first)
        assert np.allclose(pixels(first[0]), COLOURS[name], atol=3)


def test_near_duplicates_are_side_by_side_and_none_is_ruled_out_without_looking(built):
    group = strip(section(page(built / "data/photos"), "near-duplicates"), "2 sources")
    assert [words(each).split()[1] for each in group.iter("figure")] == ["0.png", "smaller.jpg"]
    first, second = (pixels(each).astype(int) for each in group.iter("img"))
    assert np.abs(first - second).mean() < 4
    assert "not looked for" in words(section(page(built / "data/walks"), "near-duplicates"))
    assert section(page(built / "data/talks"), "near-duplicates") is None


def test_an_identical_video_is_shown_beside_the_stored_one_and_another_span_of_it_is_not(lab):
    shutil.copy(lab.add("x.mp4", 64), lab.folder / "videos/x (1).mp4")
    shutil.copy(lab.folder / "videos/x.mp4", lab.folder / "videos/y.mp4")
    (lab.folder / "list.csv").write_text(
        "path,start,end\nvideos/x.mp4,0,1\nvideos/x (1).mp4,0,1\nvideos/y.mp4,1,2\n"
    )
    lab.configure(sources=["list.csv"], duplicates="group").build()
    write_cards(lab.folder)
    stored, skipped = (
        lab.parquet("sources")
        .query("start_seconds == 0")
        .sort_values("status")
        .source[::-1]
        .str.removeprefix("videos/")
    )
    group = strip(section(page(lab.out), "identical-copies"), "2 sources")
    assert [words(each) for each in group.iter("figure")] == [
        f"train {stored}",
        f"not stored skipped {skipped}",
    ]
    assert "x (1).mp4" not in words(section(page(lab.out), "near-duplicates"))
    assert [f"videos/{skipped}", f"videos/{stored}", "", "skipped", ""] in rows(markdown(lab.out))


@pytest.mark.parametrize("duplicates", ["group", "ignore"])
def test_identical_images_are_all_stored_and_shown_side_by_side(built, tmp_path, duplicates):
    images.fill(tmp_path / "in/a", [1, 2]), images.fill(tmp_path / "in/b", [1, 3])
    folder = images.build(tmp_path, duplicates=duplicates, splits={"train": 1}).folder
    write_cards(tmp_path)
    shown = section(page(folder), "identical-copies")
    assert "1 group of sources with the same bytes: 2 sources." in words(shown)
    assert [each.get("alt") for each in shown.iter("img")] == ["in/a/1.png", "in/b/1.png"]
    assert section(page(folder), "near-duplicates").find(".//img") is None
    assert section(page(built / "data/photos"), "identical-copies") is None


def test_a_dropped_duplicate_has_no_picture(copied):
    shutil.move(copied / "photos/cat", copied / "in")
    folder = images.build(copied, sizes=["original"], formats=["tfrecord"], duplicates="drop").folder
    write_cards(copied)
    group = strip(section(page(folder), "near-duplicates"), "2 sources")
    assert [words(each) for each in group.iter("figure")][1] == "not stored skipped smaller.jpg"
    assert len(group.findall(".//img")) == 1


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        ({"formats": ["csd"]}, ["test", "1", "1", "2", "25.0%"]),
        ({"labels": None, "collapse": []}, ["test", "1", "1", "2", "33.3%"]),
        ({"labels": "moods.csv"}, ["0", "glad", "1", "1", "66.7%"]),
    ],
)
def test_every_shape_of_sequences_gets_a_card(tmp_path, settings, row):
    (tmp_path / "moods.csv").write_text("video_id,start,end,mood\na,0,3,glad\nb,0,2,sad\nc,0,2,glad\n")
    talks.build(talks.write_inputs(tmp_path), **settings)
    write_cards(tmp_path)
    root = page(tmp_path / "data/talks")
    assert row in rows(root)
    assert pixels(root.find(".//img")).shape[1] == 960


def test_an_unchanged_version_writes_nothing_and_a_missing_file_comes_back_the_same(built):
    folder = built / "data/walks"
    before = {name: ((folder / name).stat().st_mtime_ns, (folder / name).read_bytes()) for name in FILES}
    (folder / "card.html").unlink()
    assert write_cards(built) == []
    assert (folder / "card.html").read_bytes() == before.pop("card.html")[1]
    assert all((folder / name).stat().st_mtime_ns == stamp for name, (stamp, _) in before.items())


def test_a_new_version_gets_a_new_card_that_forgets_an_excluded_source(lab):
    lab.add("kept.mp4")
    erased = lab.add("erased.mp4")
    for version in (1, 2):
        lab.build()
        write_cards(lab.folder)
        assert f"version {version}" in words(page(lab.out).find(".//header"))
        assert (b"erased" in b"".join((lab.out / name).read_bytes() for name in FILES)) == erased.exists()
        erased.unlink(missing_ok=True)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "change", [lambda old: b"mine", lambda old: old + b"\nLicence: CC0"], ids=["own", "edited"]
)
def test_a_file_that_is_not_as_we_wrote_it_is_kept_and_the_others_are_written(copied, name, change):
    folder = copied / "data/talks"
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    before = {each: (folder / each).read_bytes() for each in FILES}
    (message,) = write_cards(copied, "talks")  # The copy has another path, so it needs another card.
    assert str(folder / name) in message and "left untouched" in message
    assert [each for each in FILES if (folder / each).read_bytes() == before[each]] == [name]
