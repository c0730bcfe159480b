"""What plain readers get from a published dataset, as JSON values, and the comparison of two such readings."""

import hashlib
import io
import json
from pathlib import PurePosixPath

import h5py
import lance
import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

# Stored pixels may differ between releases of these.
DECODERS = ("av", "pillow", "simplejpeg")
SIGNALS = ("brightness", "sharpness", "borders", "motion")
# Bookkeeping, which is tested by what it is for: verifying, and keeping splits.
NOT_COMPARED = ("files.parquet", "ledger.parquet")


def read(folder):
    receipt = json.loads((folder / "receipt.json").read_text())
    readers = {".parquet": _parquet, ".lance": _lance, ".zarr": _zarr, ".tfrecords": _tfrecords, ".csd": _csd}
    paths = {path.relative_to(folder).as_posix(): path for path in [*folder.glob("*"), *folder.glob("*/*")]}
    return {
        **{key: receipt[key] for key in ("classes", "splits", "counts", "failed")},
        "decoders": {name: receipt["libraries"].get(name) for name in DECODERS},
        "tables": {
            name: readers[path.suffix](path)
            for name, path in sorted(paths.items())
            if path.suffix in readers and name not in NOT_COMPARED
        },
        "documents": {
            name: json.loads(path.read_text())
            for name, path in sorted(paths.items())
            if path.name in ("classes.json", "sequences.json")
        },
    }


def assert_same(found, expected):
    """Side tables may gain columns and reword their reasons. Bytes must match where the decoders do."""
    is_exact = all(
        found["decoders"][name] == release for name, release in expected["decoders"].items() if release
    )
    for key in ("classes", "splits", "counts", "failed", "documents"):
        _assert_holds(found[key], expected[key], key, 1e-6 if is_exact else 1e-2)
    assert found["splits"].keys() == expected["splits"].keys()
    assert _without_side_tables(found["tables"]) == _without_side_tables(expected["tables"])
    assert found["tables"].keys() >= expected["tables"].keys()
    for name, table in expected["tables"].items():
        types, rows = found["tables"][name]["types"], found["tables"][name]["rows"]
        _assert_holds(types, table["types"], f"{name} types", 0)
        if not name.endswith(".parquet"):
            assert list(types) == list(table["types"]), name
        assert len(rows) == len(table["rows"]), name
        stored = {row["sha256"] for row in table["rows"] if row.get("status") == "stored"}
        for number, (row, old) in enumerate(zip(rows, table["rows"], strict=True)):
            is_identical_copy = old.get("status") == "skipped" and old["sha256"] in stored
            for column, value in old.items():
                where = f"{name} row {number} ({old.get('source')}) {column}"
                if column == "reason":
                    assert bool(row[column]) == bool(value), where
                elif column == "source" and value.startswith("/"):  # It was outside the project's folder.
                    assert PurePosixPath(row[column]).parts[-2:] == PurePosixPath(value).parts[-2:], where
                elif column == "pixels_sha256" and not is_exact:
                    continue
                elif not (column == "duplicate_of" and is_identical_copy):
                    loose = 3 if column == "quarters" else 0.05 if column in SIGNALS else 1e-2
                    exact = (
                        1.5e-4 if column in SIGNALS else 1e-6
                    )  # Processors round their fourth place differently.
                    _assert_holds(row[column], value, where, exact if is_exact else loose)


def _without_side_tables(tables):
    return [name for name in tables if not name.endswith(".parquet")]


def _assert_holds(found, expected, where, tolerance):
    """Maps may have more keys than expected."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} lacks {key}"
            _assert_holds(found[key], value, f"{where}.{key}", tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for number, pair in enumerate(zip(found, expected, strict=True)):
            _assert_holds(*pair, f"{where}[{number}]", tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=tolerance, nan_ok=True), where
    else:
        assert found == expected, where


def _table(table):
    return {"types": {field.name: str(field.type) for field in table.schema}, "rows": table.to_pylist()}


def _parquet(path):
    return _table(pq.read_table(path))


def _lance(path):
    table = _table(lance.dataset(path).to_table())
    for row in table["rows"]:
        if jpeg := row.pop("frame", None):
            row |= _picture(jpeg, np.asarray(Image.open(io.BytesIO(jpeg))))
    return table


def _zarr(path):
    store = zarr.open_group(path, mode="r")
    images, labels = store["images"], store["labels"]
    return {
        "types": {"images": f"{images.dtype}{images.shape}", "labels": str(labels.dtype)},
        "rows": [
            {"label": label, "class_name": store.attrs["classes"][label] if label >= 0 else None}
            | _picture(image.tobytes(), image.transpose(1, 2, 0))
            for image, label in zip(images[:], labels[:].tolist(), strict=True)
        ],
    }


def _tfrecords(path):
    from datafactory.images import read_examples

    rows = []
    for example in read_examples(path):
        (pixels,) = example.pop("image_raw")
        shape = [example[side][0] for side in ("height", "width", "depth")]
        rows.append(dict(example) | _picture(pixels, np.frombuffer(pixels, np.uint8).reshape(shape)))
    return {"types": {}, "rows": rows}


def _csd(path):
    with h5py.File(path) as file:
        (root,) = file.values()
        rows = [
            {"id": key} | {name: _values(array[()]) for name, array in entry.items()}
            for key, entry in root["data"].items()
        ]
    return {"types": {}, "rows": rows}


def _values(array):
    return (np.char.decode(array.astype(bytes), "utf-8") if array.dtype.kind in "SO" else array).tolist()


def _picture(stored, pixels):
    """A hash, and the mean of each quarter, which tells pictures apart under any decoder."""
    quarters = [part.mean() for half in np.array_split(pixels, 2) for part in np.array_split(half, 2, axis=1)]
    return {
        "pixels_sha256": hashlib.sha256(stored).hexdigest()[:16],
        "quarters": [round(float(mean), 1) for mean in quarters],
    }
