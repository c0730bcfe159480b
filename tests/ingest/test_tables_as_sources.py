import json
import os
import unicodedata
import zipfile
from collections import defaultdict

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from datafactory.config.sources import Sources
from datafactory.errors import ConfigError
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from datafactory.urls import MAY_HOLD_SECRETS, public_url, without_renewable

SHORT = {"given_split": "split", "start_seconds": "start", "end_seconds": "end"}
SHOWN = ("source", "label", "group", "reason", "labels", *SHORT)


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return self

    def listing(self, *entries, suffixes=VIDEO_SUFFIXES, **options):
        sources = TypeAdapter(Sources).validate_python(entries)
        return list_sources(sources, base=self.path, suffixes=suffixes, **options)

    def rows(self, *entries, **options):
        """Without empty cells, and with the user's columns under their own names."""
        return [
            {
                SHORT.get(name, name.removeprefix("input_")): value
                for name, value in row.items()
                if value is not None and (name in SHOWN or name.startswith("input_"))
            }
            for row in self.listing(*entries, **options).table.to_pylist()
        ]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path).write(dict.fromkeys(["v/007.mp4", "v/b c.MKV", "v/007.srt"], "x"))


A, B = {"source": "v/007.mp4"}, {"source": "v/b c.MKV"}
RECORDS = [
    {"id": "007", "verb": "run", "start": 1.5, "stars": 4, "day": "2020-01-02", "ok": True},
    {"id": "b c", "verb": "sit down", "start": 62, "stars": None, "day": "2020-01-03", "ok": False},
]
CSV = "id,verb,start,stars,day,ok\n007,run,1.5,4,2020-01-02,True\nb c,sit down,1:02,,2020-01-03,false\n"
FORMATS = {
    "t.csv": (CSV, {}),
    "t.tsv": (CSV.replace(",", "\t"), {}),
    "german.csv": (CSV.replace(",", ";").replace("1.5", "1,5"), {}),
    "headless.csv": ("# made today\n" + CSV.partition("\n")[2], {"header": list(RECORDS[0])}),
    "t.jsonl": ("\n".join(map(json.dumps, RECORDS)), {}),
    "lines.json": ("\n".join(map(json.dumps, RECORDS)), {}),
    "list.json": (RECORDS, {}),
    "map.json": ({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in RECORDS}, {}),
    "wrapped.json": ({"version": 1, "clips": RECORDS}, {}),
    "deep.json": ({"a": {"b": RECORDS}, "c": []}, {"records": "a.b"}),
    "arrays.json": ([list(row.values()) for row in RECORDS], {"header": list(RECORDS[0])}),
    "columns.json": ({name: {"0": RECORDS[0][name], "1": RECORDS[1][name]} for name in RECORDS[0]}, {}),
    "mixed.json": ([RECORDS[0], RECORDS[1] | {"start": "1:02"}], {}),
    "t.parquet": (None, {}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_typed_rows(folder, name):
    content, settings = FORMATS[name]
    if content is None:
        pd.DataFrame(RECORDS).astype({"stars": "Int64", "verb": "category"}).to_parquet(folder.path / name)
    else:
        folder.write({name: content})
    entry = {"table": name, "path": "v/{id}.*", "label": "verb"} | settings
    assert folder.rows(entry) == [
        A | {"label": "run", "start": 1.5, "id": "007", "stars": 4, "day": "2020-01-02", "ok": True},
        B | {"label": "sit down", "start": 62, "id": "b c", "day": "2020-01-03", "ok": False},
    ]
    found = folder.listing(entry)
    assert found.table["input_stars"].type == pa.int64()
    assert found.notes == [f"{name}: uses path = v/{{id}}.*, label = verb, start; keeps id, stars, day, ok."]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("l.txt", "v/007.mp4 1\r\nv/b c.MKV 2 \r\n", [A | {"label": "1"}, B | {"label": "2"}]),
        ("l.csv", 'v/007.mp4 1\n"v/b c.MKV" -1\n', [A | {"label": "1"}, B]),
        ("l.txt", "path label\nv/007.mp4 1\n", [A | {"label": "1"}]),
        (
            "l.csv",
            'v/007.mp4,dog barking\nv/b c.MKV,"a, b"\n',
            [A | {"label": "dog barking"}, B | {"label": "a, b"}],
        ),
        ("l.csv", "v/007.mp4\nv/b c.MKV\n", [A, B]),
        ("l.txt", "v/007.mp4\nv/b c.MKV\n", [A, B]),
        ("l.json", {"v/007.mp4": "cat"}, [A | {"label": "cat"}]),
        ("l.json", ["v/007.mp4"], [A]),
        ("l.csv", "clips.csv\nFrom:,https://h.test/\npath,label\nv/007.mp4,cat\n", [A | {"label": "cat"}]),
        ("l.jsonl", '{"file_name": "v/007.mp4", "labels": [3, 1]}', [A | {"labels": ["3", "1"]}]),
        (
            "l.tsv",
            '"a lake , at dusk today\thttps://h.test/1\nthe sea in a storm"\thttps://h.test/2\n',
            [
                {"source": "https://h.test/1", "text": '"a lake , at dusk today'},
                {"source": "https://h.test/2", "text": 'the sea in a storm"'},
            ],
        ),
        ("l.tsv", 'path\tsaid\nv/007.mp4\t"no" he said\n', [A | {"said": '"no" he said'}]),
        ("l.csv", "path,label,stars\nv/007.mp4,-1,4\n", [A | {"stars": 4}]),
        (
            "l.csv",
            "path,set\nv/007.mp4,Train\nv/b c.MKV,test\n",
            [A | {"split": "train"}, B | {"split": "test"}],
        ),
        (
            "l.csv",
            "path,start_timestamp,stop_timestamp,start_frame\nv/007.mp4,00:00:01.10,01:00:02.00,66\n",
            [A | {"start": 1.1, "end": 3602, "start_frame": 66}],
        ),
    ],
)
def test_a_bare_table_is_read_where_its_meaning_is_plain(folder, name, text, expected):
    assert folder.write({name: text}).rows(name) == expected


@pytest.mark.parametrize(
    ("name", "text", "doubt", "expected"),
    [
        ("t.csv", "id,label\n007,cat\n", "no `path` or `url`", A | {"label": "cat", "id": "007"}),
        ("t.csv", "clip,label\nv/007.mp4,cat\n", "no `path` or `url`", A | {"label": "cat"}),
        (
            "t.csv",
            "video,label\n007.mp4,cat\n",
            "none of its files",
            A | {"label": "cat", "video": "007.mp4"},
        ),
        ("t.csv", "path,lable\nv/007.mp4,cat\n", "meant to be `label`", A | {"label": "cat"}),
        ("t.csv", "path,strat\nv/007.mp4,2\n", "meant to be `start`", A | {"start": 2}),
        ("t.csv", "path,label\nv/007.mp4,0.5\n", "line 2: label '0.5' is no class", A | {"label": 0.5}),
        ("t.txt", "v/007.mp4 -2\n", "'-2' is no class", A | {"label": -2}),
        ("t.csv", "path,labels\nv/007.mp4,a;b\n", "several classes", A | {"labels": ["a", "b"]}),
        ("t.csv", "path,label\nv/007.mp4,\"['a', 'b c']\"\n", "holds lists", A | {"labels": ["a", "b c"]}),
        ("t.txt", "v/007.mp4 3 17\n", "several classes", A | {"labels": ["3", "17"]}),
        ("t.csv", "v/007.mp4,1,2\n", "no header line", A | {"column2": 1, "column3": 2}),
        ("t.csv", "path,start_frame\nv/007.mp4,60\n", "is in frames", A | {"start": 2}),
        ("t.csv", "path,clipStart,clipEnd\nv/007.mp4,1,2\n", "spans", A | {"start": 1, "end": 2}),
        ("t.csv", "path,start,duration\nv/007.mp4,1,2\n", "the clip's or", A | {"start": 1, "end": 3}),
        ("t.csv", "path,is_valid\nv/007.mp4,True\n", "give the splits", A | {"split": "val"}),
        ("t.csv", "path,start\nk_000417.mp4,417\n", "cut already", {"source": "k_000417.mp4", "start": 417}),
        (
            "t.json",
            [{"path": "v/007.mp4", "segment": [1, 2]}],
            "spans",
            A | {"start": 1, "end": 2, "segment": [1, 2]},
        ),
        ("t.json", [{"path": "v/007.mp4", "parts": [{"start": 1}]}], "segments", A | {"start": 1}),
        (
            "t.csv",
            'path,segment\nv/007.mp4,"[1, 2.5]"\n',
            "spans",
            A | {"start": 1, "end": 2.5, "segment": "[1, 2.5]"},
        ),
        ("t.txt", "0 v/007.mp4 cat\n", "no header line", A | {"column1": 0, "column3": "cat"}),
        ("t.json", [["v/007.mp4", "cat"]], "lists for rows", A | {"column2": "cat"}),
        ("t.json", {"val": ["v/007.mp4"]}, "several files", A | {"id": "val"}),
        ("t.json", {"images": [{"path": "v/007.mp4"}], "said": [{"a": 1}, {"a": 2}]}, "could be under", A),
        ("t.json", {"labels": [1], "images": [{"path": "v/007.mp4"}]}, "could be under", A),
    ],
)
def test_a_doubt_stops_the_listing_with_config_that_settles_it(folder, name, text, doubt, expected):
    folder.write({name: text, "k_000417.mp4": "x"})
    with pytest.raises(ConfigError, match=doubt) as raised:
        folder.listing(name)
    (entry,) = yaml.safe_load(str(raised.value).partition("\n")[2])["sources"]
    assert folder.rows(entry) == [expected]


def test_tables_named_like_splits_are_splits(folder):
    folder.write({"k400_train.txt": "v/007.mp4 0\n", "k400_val.txt": "v/b c.MKV\n"})
    assert folder.rows("k400_*.txt") == [A | {"label": "0", "split": "train"}, B | {"split": "val"}]
    assert folder.rows("k400_train.txt") == [A | {"label": "0"}]


def test_a_split_may_lack_a_column_and_types_are_those_of_all_files(folder):
    folder.write(
        {"a.csv": "id,verb,n,code\n007,run,1,12\n", "b.json": [{"id": "b c", "n": 0.5, "code": "01"}]}
    )
    entry = {"table": {"train": "a.csv", "test": "b.json"}, "path": "v/{id}.*", "label": "verb"}
    assert folder.rows(entry) == [
        A | {"label": "run", "split": "train", "id": "007", "n": 1.0, "code": "12"},
        B | {"split": "test", "id": "b c", "n": 0.5, "code": "01"},
    ]
    with pytest.raises(ConfigError, match=r"no column 'noun', which `label` names. Its columns are id, verb"):
        folder.listing(entry | {"label": "noun"})


@pytest.mark.parametrize(
    ("settings", "span"),
    [
        ({"fps": 10}, (1.1, 2)),
        ({"fps": "rate", "first_frame": 1, "end_included": True}, (0.5, 1)),
        ({"end": False, "duration": 10}, (11, 21)),
        ({"precut": True}, (None, None)),
    ],
)
def test_spans_are_counted_as_the_entry_says(folder, settings, span):
    folder.write({"t.csv": "path,start,end,rate\nv/007.mp4,11,20,20\n"})
    table = folder.listing({"table": "t.csv"} | settings).table
    assert (table["start_seconds"][0].as_py(), table["end_seconds"][0].as_py()) == span
    assert ("input_start" in table.column_names) == ("precut" in settings)


def test_nested_segments_become_rows_and_a_bad_span_is_left_out_alone(folder):
    segments = [
        {"segment": [1, 2], "label": "x"},
        {"segment": [3, 3], "label": "x"},
        {"segment": [5, 4], "id": 1},
    ]
    database = {"007": {"subset": "training", "annotations": segments}, "b c": {"annotations": []}}
    folder.write({"t.json": {"version": "1", "taxonomy": [{"a": 1}], "database": database}})
    entry = {"table": "t.json", "records": "database", "explode": "annotations", "path": "v/{id}.*"}
    entry |= {
        "start": "segment[0]",
        "end": "annotations.segment[1]",
        "replace": {"subset": {"training": "train"}},
    }
    assert [{k: v for k, v in row.items() if k not in ("id", "segment")} for row in folder.rows(entry)] == [
        A | {"label": "x", "split": "train", "start": 1, "end": 2},
        A
        | {
            "split": "train",
            "start": 5,
            "end": 4,
            "annotations.id": 1,
            "reason": "its span ends before it starts",
        },
        B,
        A | {"start": 3, "end": 3, "reason": "its span has no length"},
    ]


def test_lists_side_by_side_and_segments_in_text_are_exploded(folder):
    folder.write({"t.json": {"007": {"times": [[0, 1], [1, 2]], "said": ["a", "b"]}}})
    entry = {
        "table": "t.json",
        "explode": ["times", "said"],
        "path": "v/{id}.*",
        "start": "times[0]",
        "text": "said",
    }
    assert [(row["start"], row["text"]) for row in folder.rows(entry)] == [(0, "a"), (1, "b")]

    folder.write(
        {"t.csv": "path,acts\nv/007.mp4,c1 0 1.5;c2 1 2\nv/b c.MKV,\n", "n.txt": "c1 Sit down\nc2 Get up\n"}
    )
    entry = {
        "table": "t.csv",
        "explode": {"column": "acts", "separator": ";"},
        "extract": {"acts": r"(?P<acts>\S+) (?P<at>\S+)"},
        "multi_label": "acts",
        "label_names": {"table": "n.txt", "header": ["code", "name"], "key": "code", "name": "name"},
    }
    assert folder.rows(entry) == [A | {"labels": ["Sit down", "Get up"], "at": [0, 1]}, B | {"labels": []}]


def test_a_glob_of_tables_is_filtered_and_its_file_names_are_a_column(folder):
    folder.write(
        {"s/run_1.txt": "007.mp4 1 \ngone.mp4 0 \n", "s/sit_1.txt": "b c.MKV 2 \n", "s/sit_2.txt": "x"}
    )
    entry = {
        "table": "s/*_1.txt",
        "header": ["file", "set"],
        "path": "*/{file}",
        "split": "set",
        "label": "_file",
    }
    entry |= {
        "only": {"set": [1, 2]},
        "replace": {"set": {1: "train", 2: "test"}},
        "remove": {"_file": "_1$"},
    }
    assert folder.rows(entry) == [
        A | {"label": "run", "split": "train", "file": "007.mp4"},
        B | {"label": "sit", "split": "test", "file": "b c.MKV"},
    ]
    assert "s/*_1.txt: `only` passes over 1 row." in folder.listing(entry).notes


def test_a_join_repeats_rows_and_they_merge_into_lists(folder):
    said = [{"id": "007", "caption": "a", "n": 1}, {"id": "x", "caption": "?"}, {"id": "007", "caption": "b"}]
    folder.write({"t.json": {"videos": [{"id": "007", "kind": 3}, {"id": "b c", "kind": 4}], "said": said}})
    entry = {"table": "t.json", "records": "videos", "path": "v/{id}.*", "text": "caption"}
    assert folder.rows(entry | {"join": {"table": "t.json", "records": "said", "key": "id"}}) == [
        A | {"text": ["a", "b"], "id": "007", "kind": 3, "n": 1},
        B | {"id": "b c", "kind": 4},
    ]


def test_tables_about_the_same_files_add_to_each_other(folder):
    folder.write({"a.csv": "path,said\nv/007.mp4,a\nv/007.mp4,b\n", "b.csv": "path,label,n\nv/007.mp4,x,1\n"})
    assert folder.rows("v", "a.csv", "b.csv") == [A | {"label": "x", "said": ["a", "b"], "n": 1}, B]


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("ab", ["", "1"], ["", "cat", "dog"], [None, 1, 2]))), min_size=1
    )
)
def test_merging_matches_grouping_in_python(tmp_path_factory, rows):
    folder = Folder(tmp_path_factory.getbasetemp())
    lines = [f"https://h.test/{name},{start},{label},{n or ''}\n" for name, start, label, n in rows]
    table = folder.write({"merged.csv": "url,start,label,n\n" + "".join(lines)}).listing("merged.csv").table
    groups = defaultdict(list)
    for name, start, label, n in rows:
        groups[name, start].append((label, n))
    labels = [list(dict.fromkeys(label for label, _ in own if label)) for own in groups.values()]
    numbers = [[n for _, n in own] for own in groups.values()]
    assert table["label"].to_pylist() == [own[0] if len(own) == 1 else None for own in labels]
    if any(len(own) > 1 for own in labels):
        assert table["labels"].to_pylist() == [own or None for own in labels]
    if any(len(set(own) - {None}) > 1 for own in numbers):
        assert table["input_n"].to_pylist() == [own if any(own) else None for own in numbers]
    else:
        assert table["input_n"].to_pylist() == [next(filter(None, own), None) for own in numbers]


def test_multi_label_comes_from_text_or_from_columns_of_0_and_1(folder):
    header = "# made today\n# YTID, start_seconds, tags\n"
    folder.write(
        {"a.csv": header + '--PJHxphWEs, 30.000, "/m/0,/t/1"\n', "b.csv": "path,x,y\nv/007.mp4,0,1.0\n"}
    )
    assert folder.rows({"table": "a.csv", "multi_label": {"column": "tags", "separator": ","}}) == [
        {
            "source": "https://www.youtube.com/watch?v=--PJHxphWEs",
            "start": 30,
            "labels": ["/m/0", "/t/1"],
            "YTID": "--PJHxphWEs",
        }
    ]
    assert folder.rows({"table": "b.csv", "multi_label": ["x", "y"]}) == [A | {"labels": ["y"]}]


def test_classes_and_splits_that_are_nearly_alike_are_one(folder):
    labels = ["Hot dog", "hot dog", "hot  dog", "hotdog.", "a", "A"]
    splits = ["train", "Train.", " TRAIN"] * 2
    lines = [
        f"https://h.test/{at},{label},{split}\n"
        for at, (label, split) in enumerate(zip(labels, splits, strict=True))
    ]
    found = folder.write({"t.csv": "url,label,split\n" + "".join(lines)}).listing("t.csv")
    assert found.table["label"].to_pylist() == ["hot dog"] * 4 + ["a", "A"]
    assert set(found.table["given_split"].to_pylist()) == {"train"}
    assert "'Hot dog' as 'hot dog'" in found.notes[1]


def test_classes_that_share_a_name_stay_apart(folder):
    folder.write({"t.txt": "v/007.mp4 n1\nv/b c.MKV n2\n", "n.json": {"n1": "Cardigan", "n2": "cardigan"}})
    entry = {
        "table": "t.txt",
        "header": ["path", "label"],
        "label_names": {"table": "n.json", "key": "id", "name": "value"},
    }
    assert [row["label"] for row in folder.rows(entry)] == ["Cardigan (n1)", "cardigan (n2)"]


def test_wildcards_find_each_file_without_trying_names(folder, monkeypatch):
    accent = unicodedata.normalize("NFD", "é")
    folder.write(
        dict.fromkeys(
            ["k/x/a_07.mp4", "k/x/y/b_08.webm", "k/c_09.mp4", "k/x/c_09.avi", f"k/{accent}_10.mp4"], "x"
        )
    )
    folder.write({"t.csv": "id,n\na,7\nb,8.0\nc,9\né,10\nd,1\n"})
    entry, asked, stat = {"table": "t.csv", "path": "k/**/{id}_{n:02d}.*"}, [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **how: asked.append(os.fsdecode(path)) or stat(path, **how))
    assert [(row["source"], row.get("reason")) for row in folder.rows(entry | {"missing": "skip"})] == [
        ("k/x/a_07.mp4", None),
        ("k/x/y/b_08.webm", None),
        ("k/**/c_09.*", "could be k/c_09.mp4 or k/x/c_09.avi. Remove all but one"),
        (f"k/{accent}_10.mp4", None),
        ("k/**/d_01.*", "not there"),
    ]
    assert sum("a_07" in path for path in asked) == 1


def test_a_template_starts_at_the_config_and_a_column_at_its_table(folder):
    folder.write({"ann/t.csv": "id,file\n007,../v/007.mp4\n"})
    assert folder.rows({"table": "ann/t.csv", "path": "v/{id}.mp4"})[0]["source"] == "v/007.mp4"
    assert folder.rows({"table": "ann/t.csv", "path": "file"})[0]["source"] == "v/007.mp4"
    assert folder.rows("ann/t.csv", "v/b c.MKV", exclude=["007.*"])[1] == A | {
        "reason": "excluded by '007.*'"
    }


def test_a_table_and_its_files_may_be_in_an_archive(folder):
    with zipfile.ZipFile(folder.path / "d.zip", "w") as archive:
        archive.writestr("t.csv", "id,label\na,cat\n")
        archive.writestr("v/a.mp4", "x")
    assert folder.rows({"table": "d.zip/t.csv", "path": "d.zip/v/{id}.*"}) == [
        {"source": "d.zip/v/a.mp4", "label": "cat", "id": "a"}
    ]


def test_pictures_keep_a_column_named_start(folder):
    folder.write({"t.csv": "path,start\na.png,soon\n", "a.png": "x"})
    assert folder.listing("t.csv", suffixes=IMAGE_SUFFIXES).table["input_start"].to_pylist() == ["soon"]


def test_no_kept_column_holds_a_secret(folder):
    folder.write(
        {"t.json": [{"id": "a", "pw": "SECRET", "more": {"at": ["https://u:SECRET@h.test/b"]}, "none": {}}]}
    )
    assert folder.rows({"table": "t.json", "url": "https://h.test/{id}?token={pw}"}) == [
        {"source": "https://h.test/a?token=***", "id": "a", "more": {"at": ["https://h.test/b"]}}
    ]


@given(
    st.lists(
        st.sampled_from([*"/?&=@:~#", "u", "token", "/bot1:", "Sig", "/eyJa.eyJ", "a1" * 12, "/key/"]),
        max_size=9,
    )
)
def test_urls_that_are_passed_over_hold_no_secret(parts):
    url = "https://" + "".join(parts)
    if not pc.match_substring_regex(url, MAY_HOLD_SECRETS).as_py():
        assert public_url(url) == without_renewable(url) == url


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("path,start\nv/007.mp4,NaN\n", {}, "line 2: start 'NaN' is not a time"),
        ('[{"path": "v/007.mp4", "end": NaN}]', {}, "row 1: end 'nan' is not a time"),
        ('[{"path": "v/007.mp4"},\n{]', {}, "line 2: this is not JSON"),
        ('{"a": {"n": 1}, "a": {"n": 2}}', {}, "the key 'a' is given twice"),
        ('{"a": []}', {"records": "b"}, "no key 'b'.* Its keys are a"),
        ("id\n007\n", {"path": "w/{id}.*"}, r"none of the files of t.csv is there, such as w/007\.\*"),
        ("id\n007\n", {"path": "v/{id}*"}, r"\* can stand for a suffix"),
        ("id\nx\n", {"path": "v/{id:03d}.mp4"}, "line 2: id 'x' is not a whole number"),
        ("id,start\n007,1\n", {"path": "v/{id}_{start}.mp4"}, "precut: true"),
        ("path,n\nv/007.mp4,2\n", {"only": {"n": 1}}, "`only` leaves no row"),
        ("path,n\nv/007.mp4,x\n", {"extract": {"n": r"(?P<m>\d)"}}, "line 2: n 'x' does not match"),
        ("path,a,b\nv/007.mp4,0,2\n", {"multi_label": ["a", "b"]}, "line 2: b '2' is not 0 or 1"),
        ("path\nftp://h.test/a\n", {}, "line 2: cannot fetch"),
        ("path\nv/007.mp4\n", {"table": "gone*.csv"}, "there is no table"),
    ],
)
def test_a_table_that_does_not_fit_its_entry_is_refused(folder, text, settings, message):
    name = "t.json" if text[0] in "[{" else "t.csv"
    with pytest.raises(ConfigError, match=message):
        folder.write({name: text}).listing({"table": name} | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "{id"},
        {"path": "{id!r}"},
        {"extract": {"a": "(.)"}},
        {"precut": True, "start": "a"},
        {"first_frame": 1},
    ],
)
def test_settings_that_make_no_sense_are_refused(folder, settings):
    with pytest.raises(ValidationError):
        folder.listing({"table": "t.csv"} | settings)


def test_a_build_publishes_the_columns_and_a_new_caption_decodes_nothing(lab):
    lab.add("01.mp4"), lab.add("02.mp4", frames=16)
    lab.configure(sources=[{"table": "t.csv", "path": "videos/{id}.*", "label": "verb", "text": "said"}])
    for verb, said in (("run", "first"), ("walk", "second")):
        (lab.folder / "t.csv").write_text(f"id,verb,said,n\n01,{verb},{said},0.5\n02,sit,other,2\n")
        outcome = lab.build()
        episodes = pd.read_parquet(lab.out / "episodes.parquet")
        assert episodes[["input_id", "text", "n"]].to_numpy().tolist() == [["01", said, 0.5]] * 2 + [
            ["02", "other", 2]
        ]
        assert [lab.receipt["classes"][label] for label in episodes["label"]] == [verb, verb, "sit"]
    assert (outcome.computed, outcome.reused) == (0, 2)
