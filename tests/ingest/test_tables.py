import csv
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import BadInput
from datafactory.ingest.tables.reading import read_table

COLUMNS = {"video_id": ["video"], "start": []}
CLEAN = "video_id,start,pitch\n007,0.5,-1234.5\nb c,62.25,3\n"


def read(folder, text):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(folder / "t.csv", COLUMNS)


def values(table):
    others = {name: table.numbers(name).tolist() for name in table.others}
    return table.text("video_id", required=True), table.seconds("start", required=True).tolist(), others


SAVED = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "German": "sep=;\nvideo_id;start;pitch\n007;0,5;-1.234,5\nb c;62,25;3\n",
    "French": "video_id;start;pitch\n007;0,5;\u22121\u202f234,5\nb c;62,25;3\n",
    "quoted commas": 'video_id,start,pitch\n007,"0,5","-1234,5"\nb c,"62,25",3\n',
    "thousands": CLEAN.replace("-1234.5", '"-1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": 'video_id, start, pitch\n"007", "0.5", -1234.5\n"b c", 62.25, 3\n',
    "titles": "Video\nExported:,today\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n") + "  \n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": CLEAN.replace("5\n", "5,\n"),
    "other names": CLEAN.replace("video_id,start", "VIDEO ID,Start (s)"),
    "clock times": CLEAN.replace("62.25", "1:02.25").replace("0.5", "00:00:00.500"),
    "milliseconds": "video,start_ms,pitch\n007,500,-1234.5\nb c,62250,3\n",
    "units": CLEAN.replace("0.5", "500 ms").replace("62.25", "62.25s"),
    "pandas index": ",video_id,start,pitch\n0,007,0.5,-1234.5\n1,b c,62.25,3.0\n",
    "two files joined": CLEAN.replace("b c", "video_id,start,pitch\nb c"),
    "Markdown": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,62.75,-1231.5\n\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_a_table_gives_the_same_values(tmp_path, text):
    assert values(read(tmp_path, text)) == (["007", "b c"], [0.5, 62.25], {"pitch": [-1234.5, 3]})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;1,250;1", 1.25),
        ("a;1.250;1", 1.25),
        ("a;1.250;2,5", 1250),
        ("a;1,250;2.5", 1250),
        ("a;1.250.000;1", 1250000),
        ("a;1:02:03,5;1", 3723.5),
        ("a;90:00;1", 5400),
    ],
)
def test_the_rest_of_the_table_says_what_a_mark_means(tmp_path, rows, expected):
    assert read(tmp_path, f"video_id;start;pitch\n{rows}\n").seconds("start").tolist() == [expected]


def test_missing_and_infinite_values_are_kept_as_such(tmp_path):
    table = read(
        tmp_path, "video_id,start,x\n" + "".join(f"a,0,{x}\n" for x in ("", "n/a", "NaN", "-Inf", "1E3"))
    )
    np.testing.assert_equal(table.numbers("x"), [math.nan] * 3 + [-math.inf, 1000])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('video_id,start\na,"1,250"\n', "line 2: start '1,250' could be 1.250 or 1250"),
        ("title\n\n" + CLEAN + "\nc,soon,1\n", "line 7: start 'soon' is not a time"),
        (CLEAN + '"c\nd",1,1\ne,1,#DIV/0!\n', "line 6: pitch '#DIV/0!' is not a number"),
        (CLEAN + "c,1:75,1\n", "line 4: start '1:75' is not a time"),
        (CLEAN + "c,,1\n", "line 4: start has no number"),
        (CLEAN + ",1,1\n", "line 4: video_id is empty"),
        (CLEAN + "c,1", "line 4: the row has 2 cells and the header has 3"),
        (CLEAN + "c,1,5,2\n", "line 4: the row has 4 cells"),
        (CLEAN + 'c,1,"2\nd,1,2\n', "line 4: a quote opens here"),
        ("video_id,start,\na,1,5\n", "line 2: column 3 has a value and no name"),
        ("video_id,begin\na,1\n", "line 1: no column is named start"),
        ("video_id,start,Start\na,1,2\n", "two columns are named 'start'"),
        ("video_id,start\n\n", "a header and no rows"),
        ("video_id,start", "a header and no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.replace("b c", "é").encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_value(tmp_path, text, message):
    with pytest.raises(BadInput, match=rf"t\.csv.*{message}"):
        values(read(tmp_path, text))


def test_parquet_is_read_by_the_same_names(tmp_path):
    frame = {"Video": [7, 8], "start": pd.to_timedelta([0.5, 2], unit="s"), "pitch": np.float32([1.5, 2])}
    pd.DataFrame(frame, index=["x", "y"]).to_parquet(tmp_path / "t.parquet")
    assert values(read_table(tmp_path / "t.parquet", COLUMNS)) == (["7", "8"], [0.5, 2], {"pitch": [1.5, 2]})


@given(
    st.lists(
        st.tuples(st.text('ab é,;"\n|', min_size=1).map("x{}x".format), st.floats(allow_nan=False)),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pythons_csv_writes_is_read_back_exactly(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = [(name, repr(number).replace(".", "," if separator == ";" else ".")) for name, number in rows]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("video_id", "start"), *cells])
    table = read_table(path, COLUMNS)
    assert list(zip(table.text("video_id"), table.numbers("start").tolist(), strict=True)) == rows


def test_nested_segments_in_json_are_rows(tmp_path):
    (tmp_path / "t.json").write_text('{"007": [{"start": 0.5, "pitch": 1}, {"start": "1:02", "pitch": 2}]}')
    table = read_table(tmp_path / "t.json", {"video_id": ["id"], "start": []})
    assert values(table) == (["007", "007"], [0.5, 62], {"pitch": [1, 2]})


@given(st.lists(st.tuples(st.integers(0, 200_000), st.text("0159", max_size=4), st.booleans()), min_size=1))
def test_clock_times_are_the_same_numbers_as_seconds(tmp_path_factory, times):
    rows = [
        f"a,{f'{whole // 3600}:' * (long or whole >= 3600)}{whole // 60 % 60:02}:{whole % 60:02}.{fraction}\n"
        for whole, fraction, long in times
    ]
    table = read(tmp_path_factory.getbasetemp(), "video_id,start\n" + "".join(rows))
    assert table.seconds("start").tolist() == [float(f"{whole}.{fraction}") for whole, fraction, _ in times]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1;-2;;NA", [1, -2, None, None]),
        ("1;2.5;1e-3", [1.0, 2.5, 0.001]),
        ("TRUE;false", [True, False]),
        ("0,5;1.234,5", [0.5, 1234.5]),
        ("007;12", ["007", "12"]),
        ("12345678901234567890;1", ["12345678901234567890", "1"]),
        ("12e345;1", ["12e345", "1"]),
        ("NA;US", ["NA", "US"]),
    ],
)
def test_a_column_takes_the_type_that_all_its_cells_have(tmp_path, cells, expected):
    table = read(tmp_path, "video_id;start;x\n" + "".join(f"a;0;{cell}\n" for cell in cells.split(";")))
    assert repr(table.typed("x").to_pylist()) == repr(expected)
