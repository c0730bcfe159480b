import hashlib
import socket

import mlcroissant
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))


@pytest.mark.parametrize(
    ("name", "items", "stores"),
    [
        ("walks", "episodes", {"train.lance"}),
        ("photos", "samples", {"32x32/train.zarr", "32x32/val.zarr"}),
        ("talks", "segments", {"train.lance", "test.lance"}),
    ],
)
def test_mlcroissant_validates_a_copy_and_reads_the_same_rows_as_pandas(copied, name, items, stores):
    folder = copied / "data" / name
    dataset = mlcroissant.Dataset(folder / "croissant.json")
    issues = dataset.metadata.ctx.issues
    assert not issues.errors
    assert all("citeAs" in warning or "license" in warning for warning in issues.warnings)

    for file in dataset.metadata.file_objects:
        assert file.sha256 == hashlib.sha256((folder / file.content_url).read_bytes()).hexdigest()
    assert {each.name for each in dataset.metadata.file_sets} == stores
    assert all(any(folder.glob(each.includes[0])) for each in dataset.metadata.file_sets)

    for table in (items, "sources"):
        expected, records = pd.read_parquet(folder / f"{table}.parquet"), list(dataset.records(table))
        for column, values in expected.dropna(axis="columns").items():
            read = [record[f"{table}/{column}"] for record in records]
            assert [each.decode() if isinstance(each, bytes) else each for each in read] == values.tolist()
