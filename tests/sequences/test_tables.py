import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datafactory.errors import BadInput
from datafactory.sequences import read_folds, read_timed_table

HEADER = "video_id,start,end,score\n"


def saved(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,2,3.5,0.25\nb,0,1,7\n007,0,1,\n",
        "\ufeffScores\n\nVideo ID;Start (ms);End (ms);score\r\n007;2000;3500;0,25\r\nb;0;1000;7\r\n007;0;1000;n/a\r\n",
        "video_id,start,end,score,Remarks\n007,2,3.5,0.25,check\nb,0,1,7,\n007,0,1,,\n",
        ",score,end,start,video\n0,0.25,0:03.5,0:02,007\n1,7,0:01,0:00,b\n2,NaN,0:01,0:00,007\n",
    ],
)
def test_rows_are_grouped_by_video_in_the_files_order_however_it_was_saved(tmp_path, text):
    table = read_timed_table(saved(tmp_path, text))
    assert (list(table), table.metadata["dimension names"]) == (["007", "b"], ["score"])
    assert table["007"].intervals.tolist() == [[2, 3.5], [0, 1]]
    np.testing.assert_array_equal(table["007"].features, [[0.25], [np.nan]])


def test_words_that_look_like_numbers_or_gaps_stay_words(tmp_path):
    tokens = ["none", "of", "2", "null", "", "cafés"]
    entry = read_timed_table(saved(tmp_path, HEADER + "".join(f"v,0,1,{word}\n" for word in tokens)))["v"]
    assert entry.features[:, 0].tolist() == [word.encode() for word in tokens]
    assert entry.mask.tolist() == [bool(word) for word in tokens]


def test_accents_are_the_same_whether_composed_or_not(tmp_path):
    table = read_timed_table(saved(tmp_path, HEADER + "\u00e9,0,1,\u00e9\ne\u0301,1,2,e\u0301\n"))
    assert list(table) == ["\u00e9"]
    assert table["\u00e9"].features.tolist() == [["\u00e9".encode()]] * 2


def test_columns_and_text_settle_what_the_cells_cannot(tmp_path):
    path = saved(tmp_path, "video_id,start,end,Stars,mood\nv,0,1,5,good\n")
    with pytest.raises(BadInput, match=r"'mood' holds text.*columns: \[Stars\]"):
        read_timed_table(path)
    assert read_timed_table(path, ["stars"])["v"].features.tolist() == [[5]]
    assert read_timed_table(path, ["stars"], text=True)["v"].features.tolist() == [[b"5"]]


def test_a_parquet_column_may_hold_vectors(tmp_path):
    def read(vectors):
        times = pa.array([0, 1, 2], pa.float32())
        columns = {
            "video_id": [7, 7, 7],
            "start": times,
            "end": times,
            "x": pa.array(vectors, pa.list_(pa.float32())),
        }
        pq.write_table(pa.table(columns), tmp_path / "x.parquet")
        return read_timed_table(tmp_path / "x.parquet")

    table = read([[1, 2], None, [3, 4]])
    assert table.metadata["dimension names"] == ["x_0", "x_1"]
    assert table["7"].intervals.dtype == np.float32
    np.testing.assert_array_equal(
        table["7"].features, np.float32([[1, 2], [np.nan] * 2, [3, 4]]), strict=True
    )
    with pytest.raises(BadInput, match="row 3: x has 1 values in video 7, after 2"):
        read([[1, 2], None, [3]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("v,2,1,0", r"end '1' is not a time after 2.0, its start in video v"),
        ("v,,1,0", "start has no number"),
        ("v,0,1,oops", "score 'oops' is not a number"),
        ("V,0,1,0", "video_id 'V' is nearly 'v'"),
        ("a/b,0,1,0", "video_id 'a/b' cannot be"),
    ],
)
def test_a_bad_cell_is_named_by_its_line(tmp_path, row, message):
    with pytest.raises(BadInput, match=f"table.csv, line 4: {message}"):
        read_timed_table(saved(tmp_path, f"{HEADER}v,0,1,1\nv,1,2,2\n{row}\n"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.csv", "Video ID;Mode\n-a;Train\n-a;train\n255;test\n"),
        ("f.json", '{"train": ["-a"], "test": [255]}'),
        ("f.json", '{"-a[0]": "train", "255": "test"}'),
        ("f.py", "raise SystemExit\nstandard_train_fold=['-a']\n\nstandard_test_fold=['255']\n"),
    ],
)
def test_folds_read_the_same_from_every_format_and_python_is_never_run(tmp_path, name, text):
    assert read_folds(saved(tmp_path, text, name)) == {"-a": "train", "255": "test"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.csv", "video_id,split\na,train\na,test\n", "line 3: video a is in both train and test"),
        ("f.json", '{"a": "train", "a": "test"}', "video a is in both"),
        ("f.json", '{"../up": ["a"]}', "cannot name a fold"),
        ("f.json", '{"train": {"a": 1}}', "must hold a list of video ids"),
        ("f.json", '["a"]', "must look like"),
        ("f.json", '{"train": ["a"', "line 1: this is not JSON"),
        ("f.py", "standard_train_fold = list('a')", "must be a plain list"),
        ("f.py", "", "puts no video in any fold"),
    ],
)
def test_bad_folds_are_explained(tmp_path, name, text, message):
    with pytest.raises(BadInput, match=message):
        read_folds(saved(tmp_path, text, name))
