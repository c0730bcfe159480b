"""Small sequences for tests, and a reader of .csd files that shares no code with the product."""

import h5py
import numpy as np


def rows(intervals, features, dtype=np.float32):
    features = np.array(features, dtype)
    features = features[:, None] if features.ndim == 1 else features
    return {"intervals": np.array(intervals, float).reshape(-1, 2), "features": features}


def words(*tokens, start=0):
    """One word a second."""
    return rows([[start + i, start + i + 1] for i in range(len(tokens))], [t.encode() for t in tokens], "S")


def plain_read(path):
    with h5py.File(path) as file:
        (root,) = file.values()
        return {
            key: {name: array[()] for name, array in group.items()} for key, group in root["data"].items()
        }


def plain_write(path, entries, **options):
    with h5py.File(path, "w") as file:
        data = file.create_group("root/data")
        for key, entry in entries.items():
            for name, array in entry.items():
                data.create_dataset(f"{key}/{name}", data=array, **options)
    return path


def assert_same_entry(ours, theirs):
    np.testing.assert_array_equal(ours["intervals"], theirs["intervals"])
    assert ours["features"].shape == theirs["features"].shape
    if ours["features"].dtype.kind == "S":
        np.testing.assert_array_equal(ours["features"], theirs["features"])
    else:
        np.testing.assert_allclose(ours["features"], theirs["features"], rtol=1e-5, atol=1e-6)


def assert_same_file(ours, theirs):
    ours, theirs = plain_read(ours), plain_read(theirs)
    assert ours.keys() == theirs.keys()
    for key in theirs:
        assert_same_entry(ours[key], theirs[key])
