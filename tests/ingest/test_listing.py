import glob
import itertools
import json
import os
import unicodedata
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import ConfigError
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

NAME_PARTS = (
    ["a", "b", "...c"],
    ["", ".f1", ".f137", ".temp"],
    [".mp4", ".m4a", ".jpg"],
    ["", ".part", ".aria2"],
)


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"abc")


def listing(base, *entries, suffixes=VIDEO_SUFFIXES, **options):
    return list_sources(entries, base=base, suffixes=suffixes, **options)


def names(base, *entries, **options):
    return [source.name for source in listing(base, *entries, **options).sources]


def skipped(found, column="reason"):
    return {row["source"]: row[column] for row in found.table.to_pylist() if row["status"] == "skipped"}


def test_sources_come_in_the_order_listed_and_by_sorted_path_within_a_folder(tmp_path):
    make(tmp_path, "z.mp4", "v/b/x.MOV", "v/a/x.mov", "v/a b.mkv", "v/a/deep/動画.webm")
    sources = listing(tmp_path, "z.mp4", "v/", "./v/../z.mp4", "v/a").sources
    assert [(source.name, source.folders) for source in sources] == [
        ("z.mp4", ()),
        ("v/a/deep/動画.webm", ("a", "deep")),
        ("v/a/x.mov", ("a",)),
        ("v/a b.mkv", ()),
        ("v/b/x.MOV", ("b",)),
    ]
    first = sources[0]
    assert (first.path, first.size, first.mtime_ns) == (
        str(tmp_path / "z.mp4"),
        3,
        os.stat(first.path).st_mtime_ns,
    )


def test_clutter_is_passed_over_and_unknown_files_are_reported(tmp_path):
    clutter = "._a.mp4 .DS_Store .git/x.mp4 __MACOSX/a.mp4 Thumbs.db b.mp4.part b.mp4.ytdl b.mp4.part-Frag3 "
    clutter += "c.mp4.crdownload a.en.srt a.info.json a.webp a.f137.mp4 a.temp.mp4 d.mkv d.mkv.aria2"
    make(tmp_path, "a.mp4", "e.f1.mp4", "a.r3d", "poster.png", *clutter.split())
    (tmp_path / "b.mp4").touch()
    found = listing(tmp_path, ".")
    assert [source.name for source in found.sources] == ["a.mp4", "e.f1.mp4"]
    assert skipped(found, "reason_code") == {
        **dict.fromkeys(["a.f137.mp4", "a.temp.mp4", "b.mp4", "d.mkv"], "temporary_file"),
        **dict.fromkeys(["a.r3d", "poster.png"], "unknown_type"),
    }


@given(st.sets(st.builds("".join, st.tuples(*map(st.sampled_from, NAME_PARTS))), max_size=8))
def test_every_video_in_a_folder_has_a_row(tmp_path_factory, files):
    make(folder := tmp_path_factory.mktemp("v"), "z.mp4", *files)
    rows = listing(folder, ".").table["source"].to_pylist()
    assert sorted(row for row in rows if row.endswith(".mp4")) == sorted(
        name for name in (*files, "z.mp4") if name.endswith(".mp4")
    )


def test_a_live_photos_movie_is_a_sidecar_among_images(tmp_path):
    make(tmp_path, "IMG_1.HEIC", "IMG_1.MOV", ".ipynb_checkpoints/a.png")
    found = listing(tmp_path, ".", suffixes=IMAGE_SUFFIXES)
    assert ([source.name for source in found.sources], skipped(found)) == (["IMG_1.HEIC"], {})


def test_a_file_named_outright_is_a_source_whatever_its_suffix(tmp_path):
    make(tmp_path, "a.mp4", "b.raw")
    found = listing(tmp_path, ".", "b.raw")
    assert ([source.name for source in found.sources], skipped(found)) == (["a.mp4", "b.raw"], {})


def test_links_are_followed_loops_end_and_what_cannot_be_opened_fails_by_name(tmp_path):
    make(tmp_path, "v/a.mp4", "elsewhere/b.mp4")
    for name, target in {
        "loop": ".",
        "more": "../elsewhere",
        "dead.mp4": "nowhere",
        "self.mp4": "self.mp4",
    }.items():
        (tmp_path / "v" / name).symlink_to(target)
    os.mkfifo(tmp_path / "v/pipe.mp4")
    assert [(source.name, bool(source.problem)) for source in listing(tmp_path, "v").sources] == [
        ("v/a.mp4", False),
        ("v/dead.mp4", True),
        ("v/more/b.mp4", False),
        ("v/pipe.mp4", True),
        ("v/self.mp4", True),
    ]


@pytest.mark.parametrize("inner", ["", "clips/"])
def test_folders_that_link_to_each_other_give_each_file_once_under_its_own_folder(tmp_path, inner):
    files = [f"v/{number}/{inner}x.mp4" for number in range(10)]
    make(tmp_path, *files)
    for one, other in itertools.permutations(range(10), 2):
        (tmp_path / f"v/{one}/see{other}").symlink_to(f"../{other}")
    assert names(tmp_path, "v") == files
    assert skipped(listing(tmp_path, "v"))[
        f"v/0/see1/{inner}".rstrip("/")
    ] == f"the same folder as v/1/{inner}".rstrip("/")


def test_a_link_is_followed_when_its_target_is_not_taken_under_its_own_name(tmp_path):
    make(tmp_path, "v/all/cat/a.mp4")
    (tmp_path / "v/train").symlink_to("all")
    assert (
        names(tmp_path, "v", exclude=["all"])
        == names(tmp_path, "v/**/train/*/*.mp4")
        == ["v/train/cat/a.mp4"]
    )


def test_a_source_reached_by_relative_paths_has_a_relative_name(tmp_path):
    make(tmp_path, "v/a.mp4", "v/b.raw", "w/c.mp4", "x/d.mp4", "x/e.mp4", "project/f.mp4")
    (tmp_path / "x/m.csv").write_text(f"path\nd.mp4\n{tmp_path}/x/e.mp4\n../project/f.mp4\n")
    (tmp_path / "list.txt").write_text("w/*.mp4\nx/m.csv\n")
    found = listing(tmp_path / "project", "../v/", "../list.txt")
    expected = ["../v/a.mp4", "../w/c.mp4", "../x/d.mp4", f"{tmp_path}/x/e.mp4", "f.mp4", "../v/b.raw"]
    assert found.table["source"].to_pylist() == expected
    assert names(tmp_path / "project", "..", exclude=["../[wx]", "../v/a.mp4"]) == ["f.mp4"]
    assert names(tmp_path / "project", f"{tmp_path}/list.txt")[0] == f"{tmp_path}/w/c.mp4"


def test_patterns_that_match_nothing_are_named_without_their_secrets(tmp_path):
    make(tmp_path, "a.mp4", "b.mp4")
    patterns = ["a.*", "a.mp4", "tpyo", "https://h.test/c?token=hush"]
    assert listing(tmp_path, ".", exclude=patterns).unmatched == ["tpyo", "https://h.test/c?token=***"]


def test_urls_that_look_alike_are_named_apart_and_can_be_excluded_by_those_names(tmp_path):
    urls = [f"https://h.test/get?key={number}" for number in range(3)]
    first, second, third = names(tmp_path, *urls)
    assert len({first, second, third}) == 3
    for pattern in (second, urls[1]):
        found = listing(tmp_path, *urls[:2], exclude=[pattern])
        assert found.table.select(["source", "url"]).to_pydict() == {
            "source": [first, second],
            "url": [urls[0], None],
        }


MANIFEST_ROWS = st.tuples(*map(st.sampled_from, (["a", "b", "c"], ["", "1"], ["", "val", "test"])))


@given(st.lists(MANIFEST_ROWS, min_size=1, max_size=12), st.booleans())
def test_repeated_rows_count_once_for_each_split_across_batches(tmp_path_factory, rows, folder_first):
    make(base := tmp_path_factory.mktemp("m"), *(f"v/k/{name}.mp4" for name in "abc"))
    (base / "m.csv").write_text(
        "path,start,split\n" + "".join("v/k/{}.mp4,{},{}\n".format(*row) for row in rows)
    )
    plain = [(name, "", "") for name in "abc"]
    expected = []
    for row in plain + rows if folder_first else rows + plain:
        same = [at for at, known in enumerate(expected) if known[:2] == row[:2]]
        if same and not expected[same[0]][2]:
            expected[same[0]] = row
        elif row not in expected and (row[2] or not same):
            expected.append(row)
    with mock.patch("datafactory.ingest.collector.BATCH_ROWS", 2):
        table = listing(base, *(["v", "m.csv"] if folder_first else ["m.csv", "v"])).table
    assert [
        (row["source"][4], "1" if row["start_seconds"] else "", row["given_split"] or "")
        for row in table.to_pylist()
    ] == expected


def test_our_output_is_never_entered_even_through_a_link(tmp_path):
    make(tmp_path, "a.mp4", "data/b.mp4")
    (tmp_path / "link").symlink_to("data")
    assert names(tmp_path, ".", "**/*.mp4", skip_dirs=[tmp_path / "data", tmp_path / "not yet"]) == ["a.mp4"]
    with pytest.raises(ConfigError, match="where datasets are written"):
        names(tmp_path, "data", skip_dirs=[tmp_path / "data"])


def test_a_path_outside_the_project_is_named_in_full(tmp_path, monkeypatch):
    make(tmp_path, "home/a.mp4")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert names(tmp_path / "ho", "~/a.mp4", "~/*.mp4") == [str(tmp_path / "home/a.mp4")]


def test_names_that_are_not_utf8_can_be_stored_and_opened(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9/\xff.mp4"))
    (source,) = listing(tmp_path, ".").sources
    assert pa.array([source.name, *source.folders]).to_pylist() == ["caf\\xe9/\\xff.mp4", "caf\\xe9"]
    assert json.dumps(source.name, ensure_ascii=False).encode()
    assert os.path.exists(source.path)


def test_globs_give_the_folders_below_their_fixed_part(tmp_path):
    make(tmp_path, "v [1]/cat/a.MP4", "v [1]/cat/b.mov", "v [1]/dog/c.dat")
    assert [source.folders for source in listing(tmp_path, "v [1]/*/*.mp4").sources] == [("cat",)]
    assert names(tmp_path, "v [1]/c*") == ["v [1]/cat/a.MP4", "v [1]/cat/b.mov"]
    assert names(tmp_path, "**/*.dat") == ["v [1]/dog/c.dat"]


def test_a_real_name_with_brackets_is_not_a_glob(tmp_path):
    make(tmp_path, "a[1].mp4", "a1.mp4")
    assert names(tmp_path, "a[1].mp4") == ["a[1].mp4"]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    make(
        folder,
        *(f"{a}{b}{c}.mp4" for a in ("", "a/", "ab/") for b in ("", "a/", "b/") for c in ("a", "b", "ab")),
    )
    return folder


@given(
    st.lists(st.sampled_from(["a", "*", "**", "a*", "?", "[ab]", "[!a]"]), max_size=3),
    st.sampled_from(["*.mp4", "a*.mp4", "?.mp4", "[!a].mp4"]),
)
def test_globs_match_what_pythons_glob_does(tree, folders, file):
    pattern = "/".join([*folders, file])
    if expected := set(glob.glob(pattern, root_dir=tree, recursive=True)):
        assert set(names(tree, pattern)) == expected
    else:
        with pytest.raises(ConfigError):
            names(tree, pattern)


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("drafts", ["v/drafts/b.MOV"]),
        ("v/drafts/", ["v/drafts/b.MOV"]),
        ("**/drafts/**", ["v/drafts/b.MOV"]),
        ("*.mov", ["v/drafts/b.MOV"]),
        ("./v/a.mp4", ["v/a.mp4"]),
        ("c [x].mp4", ["v/c [x].mp4"]),
        ("v/*.mp4", ["v/a.mp4", "v/c [x].mp4"]),
        ("project", []),
        ("draft", []),
    ],
)
def test_excluded_files_are_skipped_with_the_pattern(tmp_path, pattern, excluded):
    make(tmp_path / "project", "v/a.mp4", "v/drafts/b.MOV", "v/c [x].mp4")
    found = listing(tmp_path / "project", "v", exclude=[pattern])
    assert skipped(found) == dict.fromkeys(excluded, f"excluded by {pattern!r}")
    assert len(found.sources) == 3 - len(excluded)


def test_a_list_holds_any_entry_and_its_paths_start_beside_it(tmp_path):
    make(tmp_path, "lists/a b.mp4", "v/c.mp4", "lists/#1.mp4")
    lines = [
        "\ufeff# mine",
        '"a b.mp4"',
        "",
        "..\\v ",
        "#1.mp4",
        "all.txt",
        "https://u:pw@h.test/x?token=1 # nice",
    ]
    (tmp_path / "lists/all.txt").write_bytes("\r\n".join([*lines, "https://h.test/watch?v=bad"]).encode())
    found = listing(tmp_path, "lists/*.txt", exclude=["*v=bad"])
    assert [source.name for source in found.sources] == [
        "lists/a b.mp4",
        "v/c.mp4",
        "lists/#1.mp4",
        "https://h.test/x?token=***",
    ]
    assert found.sources[-1].url == "https://u:pw@h.test/x?token=1"
    assert list(skipped(found)) == ["https://h.test/watch?v=bad"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("missing", "missing does not exist"),
        ("drive/*.mp4", r"drive/\*.mp4 does not exist"),
        ("empty", "empty has no source files"),
        ("*.mov", r"\*.mov has no source files"),
        ("list.txt", "list.txt, line 2: .*gone.mp4 does not exist"),
        ("blank.txt", "lists no sources"),
        ("ftp://u:pw@h.test/a.mp4", "cannot fetch ftp://h.test/a.mp4"),
        ("", "not a path or a URL"),
    ],
)
def test_an_entry_with_nothing_behind_it_is_an_error_even_beside_good_ones(tmp_path, entry, message):
    make(tmp_path, "a.mp4", "empty/.keep")
    (tmp_path / "list.txt").write_text("a.mp4\ngone.mp4\n")
    (tmp_path / "blank.txt").write_text("# later\n")
    with pytest.raises(ConfigError, match=message):
        listing(tmp_path, "a.mp4", entry)


def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch):
    def refuse(path, scandir=os.scandir):  # permissions do not stop root, who runs many CI jobs
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    make(tmp_path, "a.mp4", "locked/b.mp4")
    monkeypatch.setattr(os, "scandir", refuse)
    with pytest.raises(ConfigError, match="locked: Permission denied"):
        listing(tmp_path, ".")


def manifest(folder, text, *before):
    (folder / "m.csv").write_text(text)
    found = listing(folder, *before, "m.csv").sources
    return [(row.name, row.label, row.start, row.end, row.split, row.group) for row in found]


def test_a_manifest_gives_labels_spans_splits_and_groups(tmp_path):
    make(tmp_path, "v/a.mp4")
    text = "Path,URL,Label,Start,End,Split,Group,Notes\n"
    text += "v/a.mp4,,cat,0,1:02.5,Train,7.0,x\n" * 2 + "v\\a.mp4,,NA,70\n,https://h.test/b,3\n"
    assert manifest(tmp_path, text) == [
        ("v/a.mp4", "cat", 0, 62.5, "train", "7"),
        ("v/a.mp4", "NA", 70, None, None, None),
        ("https://h.test/b", "3", None, None, None, None),
    ]


def test_a_kinetics_manifest_is_read_as_published(tmp_path):
    text = "label,youtube_id,time_start,time_end,split,is_cc\nair drumming,-_aaaaaaaa0,417,427,train,0\n"
    assert manifest(tmp_path, text) == [
        ("https://www.youtube.com/watch?v=-_aaaaaaaa0", "air drumming", 417, 427, "train", None)
    ]


def test_a_manifest_labels_a_file_that_its_folder_also_lists(tmp_path):
    make(tmp_path, "v/a.mp4", "v/b.mp4")
    assert [row[:2] for row in manifest(tmp_path, "path,label\nv/b.mp4,cat\n", "v")] == [
        ("v/a.mp4", None),
        ("v/b.mp4", "cat"),
    ]


def test_a_row_whose_file_is_missing_fails_alone_and_accents_match_either_way(tmp_path):
    make(tmp_path, unicodedata.normalize("NFD", "é.mp4"))
    (tmp_path / "m.csv").write_text("path\né.mp4\ngone.mp4\n")
    assert [source.problem for source in listing(tmp_path, "m.csv").sources] == [
        None,
        "cannot open the file: No such file or directory",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,start,end\na.mp4,1,2\n\na.mp4,5,3\n", "line 4: end '3' is not after the start"),
        ("path,start\na.mp4,-1\n", "line 2: start '-1' is outside"),
        ("path,label\na.mp4,cat\0\n", "line 2: label .* holds a control character"),
        ("path,label\n,cat\n", "line 2: the row has no path"),
        ("youtube_id\n#NAME?\n", "line 2: youtube_id '#NAME\\?' is not a YouTube id"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        manifest(tmp_path, text)


def test_every_real_video_and_image_is_a_source(corpus):
    for folder, suffixes in (("media/video", VIDEO_SUFFIXES), ("media/images", IMAGE_SUFFIXES)):
        files = sorted(path for path in (corpus / folder).rglob("*") if path.is_file())
        assert [source.path for source in listing(corpus, folder, suffixes=suffixes).sources] == list(
            map(str, files)
        )
