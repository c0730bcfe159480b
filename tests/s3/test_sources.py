from pathlib import Path

import dagster as dg
import pytest

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.errors import ConfigError
from datafactory.ingest.layouts.guard import list_dataset
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import VIDEO_SUFFIXES
from datafactory.orchestration import polling
from datafactory.storage.bucket.errors import BucketError
from tests.orchestration.automated import Daemon, run_with_retries
from tests.s3.bucket import IMAGES, SEQUENCES, photos, timed_tables

pytestmark = pytest.mark.s3
TREE = [
    "v/a.mp4",
    "v/a.json",
    "v/a-b/c.MOV",
    "v/a-b/e.mp4",
    "v/a/b #1 100%+é.mp4",
    "v/.cache/x.mp4",
    "v/b.xyz",
    "v/...c.mp4",
    "v/a.f137.mp4",
    *(f"v/published/{name}" for name in ("sources.parquet", "card.md", "card.html", "x/y.mp4")),
    "v/b[1].mp4",
    "v2/d.mp4",
]


def listing(*entries, base=Path("/"), exclude=()):
    return list_sources(entries, base=base, suffixes=VIDEO_SUFFIXES, exclude=exclude)


def test_archives_in_a_bucket_are_refused(prefix):
    prefix.put({"shards/0.tar": b"x"})
    for entry in ("shards", "shards/0.tar", "shards/*.tar"):
        with pytest.raises(ConfigError, match="disk"):
            listing(f"{prefix.url}/{entry}")


def test_a_bucket_is_listed_as_the_same_files_on_a_disk_are(lab, prefix):
    files = dict.fromkeys(TREE, b"x") | {
        "all.txt": b"v2\nv/a.mp4\n",
        "v/rows.csv": b"path,label\na.mp4,x\n../v2/d.mp4,y\n",
    }
    prefix.put(files | {"v/empty/": b""})
    lab.write(files)

    def described(found):
        sources = [
            (each.name.removeprefix(f"{prefix.url}/"), each.size, each.folders, each.label)
            for each in found.sources
        ]
        return sources, [
            (row.name.removeprefix(f"{prefix.url}/"), row.problem) for row in found.rows if row.skipped
        ]

    for entry in (
        "v",
        "v/",
        "v/a.mp4",
        "v/b[1].mp4",
        "v/*.mp4",
        "v*/**/*.mp4",
        "v/*.xyz",
        "all.txt",
        "v/rows.csv",
    ):
        for exclude in ([], ["a-b", "b #*"]):
            expected = described(listing(entry, base=lab.folder, exclude=exclude))
            assert expected[0] and described(listing(f"{prefix.url}/{entry}", exclude=exclude)) == expected, (
                entry
            )
    found = listing(f"{prefix.url}/v", exclude=[f"{prefix.url}/v/a/", f"{prefix.url}/v/*.mp4"])
    assert [each.name for each in found.sources] == [
        f"{prefix.url}/v/a-b/{name}" for name in ("c.MOV", "e.mp4")
    ]


@pytest.mark.exhaustive
def test_more_than_a_page_of_keys_is_listed_and_a_manifest_of_them_takes_few_requests(prefix, gate, tmp_path):
    keys = [f"v/{number:04}.mp4" for number in range(1100)]
    prefix.put(dict.fromkeys(keys, b"x"))
    urls = [f"{prefix.url}/{key}" for key in keys]
    assert [each.name for each in listing(f"{prefix.url}/v/").sources] == urls

    (tmp_path / "rows.csv").write_text("\n".join(["path", *reversed(urls), f"{prefix.url}/v/0000-gone.mp4"]))
    gate.requests.clear()
    *present, gone = listing("rows.csv", base=tmp_path).sources
    assert [each.name for each in present if each.etag and each.size == 1] == urls[::-1]
    assert gone.problem == "there is no such object" and len(gate.requests) < 5


def test_an_entry_that_matches_nothing_is_refused(prefix):
    with pytest.raises(ConfigError, match=r"/typo has no source files"):
        listing(f"{prefix.url}/typo")


def test_videos_are_fetched_once_and_again_when_they_change(lab, prefix, gate):
    prefix.put({f"in/{name}": lab.add(name).read_bytes() for name in ("run/a.mp4", "walk/b.mp4")})
    lab.configure(sources=[f"{prefix.url}/in/"], labels="folders")
    assert lab.build().computed == 2 and lab.receipt["classes"] == ["run", "walk"]
    assert not lab.build().outcome.changed and len(gate.downloads("/in/")) == 2

    prefix.put({"in/run/a.mp4": lab.add("c.mp4", frames=48).read_bytes()})
    result = lab.build()
    assert (result.computed, result.reused, len(gate.downloads("/in/")), len(lab.table())) == (1, 1, 3, 40)
    assert lab.parquet("sources").url.tolist() == [
        f"{prefix.url}/in/run/a.mp4",
        f"{prefix.url}/in/walk/b.mp4",
    ]


def test_images_take_classes_and_splits_from_folders_and_our_output_is_no_source(lab, prefix):
    prefix.put(photos("train/cat/1", "train/dog/1", "val/dog/2"))
    prefix.put({f"out/{key}": prefix.get(key) for key in prefix.etags()})
    lab.configure(IMAGES, sources=[f"{prefix.url}/photos"]).build()
    samples = lab.parquet("samples")
    assert sorted(zip(samples.split, samples.class_name, strict=True)) == [
        ("train", "cat"),
        ("train", "dog"),
        ("val", "dog"),
    ]

    prefix.put({"out/walks/card.jpg": prefix.get("photos/val/dog/2.png")})
    lab.configure(IMAGES, sources=[f"{prefix.url}/out"]).build()
    assert len(lab.parquet("sources")) == 3


def test_boxes_pair_with_their_images(lab, prefix):
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>12</xmax><ymax>12</ymax></bndbox>"
    xml = f"<annotation><filename>one.png</filename><object><name>cat</name>{box}</object></annotation>"
    prefix.put(photos("one") | {"boxes/one.xml": xml.encode()})
    lab.configure(IMAGES, sources=[f"{prefix.url}/photos"], boxes=f"{prefix.url}/boxes").build()
    assert lab.parquet("samples").class_name.tolist() == ["cat"]


def test_sequences_from_a_bucket_equal_those_from_a_disk(lab, prefix):
    prefix.put(timed_tables(3))
    expected = lab.write(timed_tables(3)).configure(SEQUENCES).locally().table()
    modalities = {name: f"{prefix.url}/{file}" for name, file in SEQUENCES["modalities"].items()}
    lab.configure(SEQUENCES, modalities=modalities, labels=f"{prefix.url}/labels.csv").build()
    assert lab.table() == expected


def test_an_outage_stops_the_build_even_when_sources_may_fail(lab, prefix, gate):
    prefix.put(photos("cat/1", "dog/1"))
    lab.configure(IMAGES, sources=[f"{prefix.url}/photos"], max_failed=5)
    gate.before = lambda request, _: request.key.endswith("dog/1.png")
    with pytest.raises(BucketError, match=r"Cannot reach .*dog/1\.png"):
        lab.build()


def test_an_object_that_changes_after_it_was_listed_fails(lab, prefix, gate):
    prefix.put(photos("cat/1", "dog/1"))
    other = {"photos/dog/1.png": photos("x")["photos/x.png"]}
    gate.before = lambda request, _: request.key.endswith("dog/1.png") and prefix.put(other)
    (failure,) = lab.configure(IMAGES, sources=[f"{prefix.url}/photos"]).build().outcome.receipt.failures
    assert failure.source.endswith("dog/1.png") and "changed during the build" in failure.reason


def test_the_sensor_sees_an_object_change_with_its_size_the_same_and_outlasts_an_outage(
    lab, prefix, gate, monkeypatch
):
    prefix.put({"in/a.mp4": b"one"})
    daemon = Daemon(lab.configure(sources=[f"{prefix.url}/in"], watch=True), monkeypatch)
    assert len(daemon.requests(6)) == 1
    gate.before = lambda *_: (503, "SlowDown")
    with pytest.raises(dg.Failure, match="throttling"):
        daemon.requests()
    gate.before = None
    assert not daemon.requests()
    prefix.put({"in/a.mp4": b"two"})
    assert len(daemon.requests(6)) == 1


def test_the_sensor_asks_for_one_page_a_tick_on_average(lab, prefix, gate, monkeypatch):
    monkeypatch.setattr(polling, "PAGE_KEYS", 5)
    prefix.put({f"in/{number}.mp4": b"x" for number in range(20)})
    daemon = Daemon(lab.configure(sources=[f"{prefix.url}/in"], watch=True), monkeypatch)
    assert len(daemon.requests(12)) == 1
    assert sum("list-type" in each.query and "%2Fin" in each.query for each in gate.requests) == 3


@pytest.mark.parametrize(
    ("refusal", "is_outage"), [((503, "SlowDown"), True), ((403, "AccessDenied"), False)]
)
def test_a_retry_policy_retries_an_outage_and_no_denial(lab, prefix, gate, monkeypatch, refusal, is_outage):
    prefix.put(photos("cat/1", "dog/1"))
    gate.before = lambda request, _: request.key.endswith("dog/1.png") and refusal

    def recover(session, release=Session.release):
        if session.results["walks"].error:
            gate.before = None
        release(session)

    monkeypatch.setattr(Session, "release", recover)
    result, retried = run_with_retries(lab.configure(IMAGES, sources=[f"{prefix.url}/photos"]))
    assert (result.success, retried) == (is_outage, ["walks__raw_images"] * is_outage)


def test_annotations_in_a_bucket_are_not_passed_over(lab, prefix):
    prefix.put(
        {"v/a.mp4": b"x", "v/b.mp4": b"y", "v/metadata.csv": b"file_name,label\na.mp4,run\nb.mp4,sit\n"}
    )
    lab.configure(sources=[f"{prefix.url}/v"])
    with pytest.raises(ConfigError, match=r"/v/metadata.csv'?\n +path: file_name\n +label: label"):
        list_dataset(load_project(lab.file), "walks")
