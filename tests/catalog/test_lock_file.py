"""The ledger and the lock file, written and read back without a build."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datafactory.catalog import columns
from datafactory.catalog.history import read_history
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.lock_file import Entry, LockFile
from datafactory.catalog.locked import public_settings, require_same
from datafactory.config import Project
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.storage.receipt import Receipt
from tests.catalog.tables import config_of, curated, ledger_of, sources_of

NAMES = ['quo"te', "é,\n", "plain", '    {"', "last"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "BATCH_ROWS", 2)
    return Project(tmp_path / "datafactory.yaml", tmp_path / "data", {"one": config_of(), "two": config_of()})


def pin(project, name, result):
    entry = Entry(
        name, public_settings(project.datasets[name]), result.ledger().classes, "rows", {"mine:f": "1"}
    )
    with LockFile(project) as lock:
        lock.write(name, entry, result.sources, result.ledger(), project.datasets)


@pytest.fixture
def result(project):
    result = curated(sources_of(*NAMES), ledger_of([9], gone="train"), hashes=[1, [2, 3], 4, 5, 6])
    pin(project, "one", result)
    pin(project, "two", curated(sources_of("other")))
    return result


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text), indent=2),
        lambda text: json.dumps(json.loads(text)),
    ],
)
def test_the_lock_file_is_json_and_gives_the_ledger_back_however_it_is_saved(project, result, saved):
    path = project.file.with_suffix(".lock")
    assert [row["source"] for row in json.loads(path.read_text())["datasets"]["one"]["sources"]] == NAMES
    path.write_text(saved(path.read_text()), newline="")
    pin(project, "two", curated(sources_of("another")))
    assert read_history(project, "one", result.sources).table.equals(result.ledger().table)
    require_same(project, "one", result.sources, {"mine:f": "1"}, "rows")


def test_a_lock_file_with_conflict_markers_is_refused(project, result):
    path = project.file.with_suffix(".lock")
    path.write_text(path.read_text().replace('    {"source":"plain', '<<<<<<< HEAD\n    {"source":"plain'))
    with pytest.raises(ConfigError, match="not a datafactory lock file"):
        read_history(project, "one", result.sources)


@pytest.mark.parametrize(
    ("change", "code", "rows", "listed"),
    [
        (lambda table: table.take([0, 1, 2, 4, 3]), "1", "rows", "reordered: last is pinned after"),
        (lambda table: columns.update(table, [2], split="test"), "1", "rows", "moved: plain is pinned in"),
        (lambda table: columns.update(table, [2], label="cat"), "1", "rows", "relabelled: plain"),
        (lambda table: table[:4], "1", "rows", "vanished: last"),
        (lambda table: table.take([0, 1, 2, 3, 4, 4]), "1", "rows", "new: last"),
        (lambda table: table, "2", "rows", "edited: mine:f"),
        (lambda table: table, "1", "other", "rows: "),
    ],
)
def test_each_difference_is_listed_and_nothing_else(project, result, change, code, rows, listed):
    with pytest.raises(DataFactoryError) as raised:
        require_same(project, "one", change(result.sources), {"mine:f": code}, rows)
    (line,) = str(raised.value).splitlines()[1:-1]
    assert line.strip().startswith(listed)


def test_a_setting_that_the_lock_file_lacks_is_pinned_at_its_default(project, result):
    path = project.file.with_suffix(".lock")
    path.write_text(path.read_text().replace('"shuffle":false,', ""))
    require_same(project, "one", result.sources)
    project.datasets["one"] = config_of(shuffle=True)
    with pytest.raises(DataFactoryError, match="setting shuffle: its default is pinned"):
        require_same(project, "one", result.sources)


def test_a_ledger_holds_until_the_shares_or_the_seed_change(tmp_path):
    ledger = Ledger(ledger_of([1, 2], a="train", b="val").table, ["cat"])
    ledger.write(tmp_path, config_of())
    assert Ledger.read(tmp_path, config_of()) == ledger
    assert Ledger.read(tmp_path, config_of(seed=1)) == Ledger(classes=["cat"])


def test_a_ledger_of_format_1_is_read_without_the_secrets_that_it_may_hold(tmp_path):
    keys = ["group:g", "name:https://example.org/token/a1b2c3d4e5f6g7h8i9j0k1/a.jpg", f"sha256:{'ab' * 32}"]
    pq.write_table(pa.table({"key": keys, "split": ["val", "train", "val"]}), tmp_path / "ledger.parquet")
    blank = dict.fromkeys(["name", "kind", "created", "fingerprint", "base"], "") | {
        k: {} for k in ("libraries", "counts", "splits")
    }
    Receipt(
        datafactory_format=1,
        version=1,
        settings=config_of().settings(),
        classes=[],
        failed=0,
        failures=[],
        **blank,
    ).write(tmp_path)
    rows = [
        {name: value for name, value in row.items() if value}
        for row in Ledger.read(tmp_path, config_of()).table.to_pylist()
    ]
    assert rows == [
        {"sha256": b"\xab" * 32, "split": "val"},
        {"source": "https://example.org/token/***/a.jpg", "split": "train"},
        {"group": "g", "split": "val"},
    ]
