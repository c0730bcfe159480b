"""`columns=` and `where=`, against pandas on the published Parquet files."""

import datetime
import decimal
import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate

import datafactory as df
from datafactory.catalog.query import matching
from datafactory.errors import BadInput, ConfigError
from datafactory.loaders import ClipDataset, ImageDataset, MixtureDataset, ResumableSampler
from datafactory.loaders.columns import _batchable
from tests.projects import Lab


@pytest.fixture(scope="module")
def photos(tmp_path_factory, pool):
    lab = Lab(tmp_path_factory.mktemp("photos"), pool)
    for number in range(20):
        path = lab.folder / f"photos/{'ab'[number % 2]}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (10 * number,) * 3).save(path)
    lab.write(
        {"kind": "images", "sources": "photos", "sizes": 8, "shuffle": True, "duplicates": "ignore"}
    ).build()
    return lab


@pytest.mark.parametrize("workers", [0, 1])
def test_images_that_meet_the_condition_come_with_their_own_columns(photos, workers):
    wanted = photos.parquet("samples").query("split == 'train' and brightness > 0.3 and class_name == 'b'")
    images = ImageDataset(
        photos.out / "8x8/train.zarr",
        columns=["id", "brightness", "index"],
        where="BRIGHTNESS > 0.3 AND class_name = 'b'",
    )
    (batch,) = DataLoader(pickle.loads(pickle.dumps(images)), batch_size=20, num_workers=workers)
    assert batch["id"] == list(wanted.id) and 3 < len(images) == len(wanted)
    assert batch["index"].tolist() == list(wanted["index"]) and batch["index"].dtype == torch.int64
    assert batch["label"].tolist() == images.labels.tolist() == [1] * len(wanted)
    assert (batch["image"][:, 0, 0, 0] / 255).tolist() == pytest.approx(
        batch["brightness"].tolist(), abs=1e-3
    )
    assert images[-1]["id"] == wanted.id.iloc[-1]
    with pytest.raises(IndexError):
        images[len(images)]


def test_clips_of_selected_episodes_mix_and_resume(lab):
    lab.add("a.mp4"), lab.add("b.mp4")
    lab.build()
    walks = df.open(lab.out)

    def mixture(*names):
        options = {"num_frames": 8, "frame_stride": 1, "clips_per_video": 2, "columns": ["id", "source"]}
        return MixtureDataset(
            [
                ClipDataset(lab.out / "train.lance", where=f"source LIKE '%/{name}.mp4'", **options)
                for name in names
            ]
        )

    both = mixture("a", "b")
    sampler = ResumableSampler(both)
    batches = iter(DataLoader(both, batch_size=4, sampler=sampler))
    first, state, second = next(batches), sampler.state_dict(), next(batches)
    assert sorted(first["source"] + second["source"]) == ["videos/a.mp4"] * 4 + ["videos/b.mp4"] * 4
    for id, frames in zip(first["id"], first["frame"], strict=True):
        assert np.array_equal(frames.permute(0, 2, 3, 1), walks.read(id))

    again = ResumableSampler(both := mixture("a", "b"))
    again.load_state_dict(state)
    assert [batch["id"] for batch in DataLoader(both, batch_size=4, sampler=again)] == [second["id"]]
    with pytest.raises(ValueError, match="first run's `where`"):
        ResumableSampler(mixture("b", "a")).load_state_dict(state)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", None], ["a", ""]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
        ([None, None], ["", ""]),
        ([datetime.date(2024, 5, 1), None], ["2024-05-01", ""]),
        ([b"\xff", None], [b"\xff", b""]),
        (pa.array([1, 200], pa.uint8()), torch.tensor([1, 200])),
        ([True, False], torch.tensor([True, False])),
        ([1, None], torch.tensor([1, np.nan], dtype=torch.float64)),
        ([True, None], torch.tensor([1, np.nan], dtype=torch.float64)),
        ([decimal.Decimal("0.5")] * 2, torch.tensor([0.5, 0.5], dtype=torch.float64)),
        ([[1, 2], [3, 4]], torch.tensor([[1, 2], [3, 4]])),
        ([[1, 2], [3]], [[1, 2], [3]]),
        ([["a", "b"], ["c", "d"]], [["a", "b"], ["c", "d"]]),
        ([["a"], None], [["a"], []]),
        ([{"a": None}, {"a": 1}], [{"a": None}, {"a": 1}]),
    ],
)
def test_every_type_of_column_batches_with_the_default_collate_function(values, expected):
    rows = np.arange(2)
    batch = default_collate([{"x": each} for each in _batchable(pa.chunked_array([values]), rows)(rows)])["x"]
    if isinstance(expected, list):
        assert batch == expected
    else:
        torch.testing.assert_close(batch, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": ["captoin"]}, ConfigError, "no column 'captoin'. Choose from: split"),
        ({"where": "brightnes > 1"}, ConfigError, "brightnes.*The columns are split"),
        ({"where": 'class_name = "a"'}, ConfigError, "single quotes"),
        ({"where": "brightness >"}, ConfigError, "cannot be used"),
        ({"where": "brightness"}, ConfigError, "not true or false"),
        ({"where": "brightness > 2"}, BadInput, "selects none of the 18"),
    ],
)
def test_a_mistake_is_explained(photos, options, error, message):
    with pytest.raises(error, match=message):
        ImageDataset(photos.out / "8x8/train.zarr", **options)


def test_a_condition_touches_no_file_and_is_the_same_each_time(tmp_path):
    table, (secret, made) = pa.table({"x": range(1000)}), (tmp_path / "secret.csv", tmp_path / "made.csv")
    secret.write_text("x\n1\n")
    for where in (f"x IN (SELECT x FROM read_csv('{secret}'))", f"true; COPY (SELECT 1) TO '{made}'"):
        with pytest.raises(ConfigError):
            matching(table, where)
    assert not made.exists()
    tenth = matching(table, "random() < 0.1")
    assert 50 < tenth.sum() < 150 and np.array_equal(tenth, matching(table, "random() < 0.1"))
