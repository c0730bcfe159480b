import io
import pickle
import shutil
from collections import Counter

import lance
import pyarrow as pa
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

from datafactory.errors import BadInput, DataFactoryError
from datafactory.loaders import ClipDataset
from datafactory.loaders.draws import Draw
from tests.loaders.frame_tables import (
    SCHEMA,
    assert_holds_its_frames,
    count_reads,
    episode_rows,
    levels_apart,
    noise_jpeg,
    pillow_clip,
    write_table,
)

ROWS = episode_rows([40, 31, 32, 5, 35])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("clips") / "train.lance", ROWS, max_rows_per_file=25)


def test_a_sample_is_every_second_row_from_its_start_as_pillow_decodes_them(table):
    dataset = ClipDataset(table, clips_per_video=4)
    samples = list(dataset)
    assert [sample["episode_idx"] for sample in samples] == [0] * 4 + [2] * 4 + [4] * 4
    assert [type(value) for value in samples[0].values()] == [torch.Tensor, int, int, int]
    assert samples[0]["frame"].dtype == torch.uint8
    assert (dataset[-1]["episode_idx"], dataset[-1]["label"]) == (4, 1)
    assert_holds_its_frames(default_collate(samples), ROWS)
    assert len(ClipDataset(table)) == 3 * 200


def test_starts_are_uniform_over_every_place_where_the_span_fits(table):
    dataset = ClipDataset(table, num_frames=1, frame_stride=32)
    starts = Counter(sample["start"] for sample in dataset.__getitems__([Draw(0, n) for n in range(900)]))
    assert sorted(starts) == list(range(9))
    assert all(70 < count < 130 for count in starts.values())


def test_centred_starts_leave_the_same_room_on_each_side(table):
    assert [sample["start"] for sample in ClipDataset(table, clips_per_video=1, starts="center")] == [4, 0, 1]


def test_pad_short_keeps_short_episodes_and_repeats_their_last_frame(table):
    dataset = ClipDataset(table, clips_per_video=1, pad_short=True)
    assert len(dataset) == 5
    assert levels_apart(dataset[3]["frame"], pillow_clip(ROWS, 3, [0, 2] + [4] * 14)) <= 1
    assert levels_apart(dataset[1]["frame"], pillow_clip(ROWS, 1, range(0, 32, 2))) <= 1


def test_a_batch_is_one_read_of_only_the_chosen_rows(table, monkeypatch):
    reads = count_reads(monkeypatch)
    next(iter(DataLoader(ClipDataset(table, 2, 3, 1, starts="center"), batch_size=3)))
    assert reads == [[17, 20, 40 + 12, 40 + 15, 71 + 13, 71 + 16]]


def test_a_batch_that_could_overflow_a_binary_column_is_read_in_parts(table, monkeypatch):
    monkeypatch.setattr("datafactory.loaders.frame_table.BINARY_COLUMN_BYTES", 20 * 24 * 35 * 2)
    reads = count_reads(monkeypatch)
    assert_holds_its_frames(next(iter(DataLoader(ClipDataset(table, clips_per_video=1), 3))), ROWS)
    assert [len(read) for read in reads] == [20, 20, 8]


def test_torchvision_transforms_change_the_frames_and_keep_the_rest(table):
    transform = v2.Compose([v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True)])
    batch = next(iter(DataLoader(ClipDataset(table, transform=transform, starts="center"), batch_size=2)))
    expected = pillow_clip(ROWS, 0, range(4, 36, 2)).flip(-1) / 255
    torch.testing.assert_close(batch["frame"][1], expected, atol=1.01 / 255, rtol=0)
    assert batch["start"].tolist() == [4, 4]


def test_a_transform_that_expects_a_tensor_is_told_where_the_pixels_are(table):
    with pytest.raises(AttributeError, match=r'sample\["frame"\]'):
        ClipDataset(table, transform=lambda frames: frames.float())[0]


def test_a_subclass_that_overrides_getitem_is_used_for_batches_too(table):
    class Pairs(ClipDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            return sample["frame"], sample["label"]

    frames, labels = next(iter(DataLoader(Pairs(table, clips_per_video=1), batch_size=3)))
    assert (frames.shape, labels.tolist()) == ((3, 16, 3, 24, 35), [0, 2, 1])


def test_grey_and_progressive_jpegs_decode_as_pillow_does(tmp_path):
    rows = episode_rows([2])
    Image.open(io.BytesIO(rows[0]["frame"])).convert("L").save(grey := io.BytesIO(), "JPEG")
    rows[0]["frame"], rows[1]["frame"] = grey.getvalue(), noise_jpeg(1, 24, 35, progressive=True)
    dataset = ClipDataset(write_table(tmp_path / "t.lance", rows), 2, 1)
    assert levels_apart(dataset[0]["frame"], pillow_clip(rows, 0, [0, 1])) <= 1


def test_a_table_with_whole_episodes_deleted_still_gives_the_right_rows(tmp_path):
    path = write_table(tmp_path / "t.lance", ROWS)
    lance.dataset(path).delete("episode_idx in (0, 3)")
    batch = default_collate(list(ClipDataset(path, clips_per_video=1)))
    assert batch["episode_idx"].tolist() == [2, 4]
    assert_holds_its_frames(batch, ROWS)


def test_it_stays_on_the_version_it_opened_in_new_workers_and_after_a_chdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = ClipDataset(write_table("t.lance", ROWS), clips_per_video=1)
    rebuilt = episode_rows([33], seed=1)
    write_table("t.lance", rebuilt, mode="overwrite")
    monkeypatch.chdir(tmp_path.parent)
    assert_holds_its_frames(next(iter(DataLoader(dataset, batch_size=3, num_workers=1))), ROWS)
    for version, rows in [(dataset.version, ROWS), (None, rebuilt)]:
        assert_holds_its_frames(
            default_collate([ClipDataset(tmp_path / "t.lance", version=version)[0]]), rows
        )


def test_a_table_deleted_and_made_again_is_an_error_rather_than_other_frames(tmp_path):
    dataset = ClipDataset(write_table(tmp_path / "t.lance", ROWS))
    shutil.rmtree(tmp_path / "t.lance")
    write_table(tmp_path / "t.lance", episode_rows([40], seed=1))
    with pytest.raises(DataFactoryError, match=r"t\.lance.*deleted"):
        pickle.loads(pickle.dumps(dataset))[0]


def with_cell(row, **values):
    return [*ROWS[:row], ROWS[row] | values, *ROWS[row + 1 :]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "is empty"),
        (ROWS[40:71], "no episode long enough.* 32 frames.* longest has 31.*pad_short"),
        (ROWS[40:71] + ROWS[:40], r"out of order: row 31 \(episode 0, step 0\) follows episode 1, step 30"),
        (ROWS[:7] + ROWS[8:], r"out of order: row 7 \(episode 0, step 8\) follows episode 0, step 6"),
        (ROWS[:40] * 2, "out of order: row 40"),
        (ROWS[::-1], "out of order: row 0"),
        (with_cell(9, w=36), "changes inside episode 0, at row 9"),
        (with_cell(50, label=None), "no label in row 50"),
    ],
)
def test_an_unusable_table_is_refused_by_name_with_the_cause(tmp_path, rows, message):
    with pytest.raises(BadInput, match=rf"bad\.lance.*{message}"):
        ClipDataset(write_table(tmp_path / "bad.lance", rows, max_rows_per_file=7))


def test_what_is_not_a_frame_table_is_refused(table, tmp_path):
    with pytest.raises(BadInput, match=r"Cannot open .*nowhere\.lance"):
        ClipDataset(tmp_path / "nowhere.lance")
    with pytest.raises(BadInput, match="Cannot open version 9"):
        ClipDataset(table, version=9)
    lance.write_dataset(pa.Table.from_pylist(ROWS, SCHEMA).drop(["h", "frame"]), tmp_path / "other.lance")
    with pytest.raises(BadInput, match="no column h, frame"):
        ClipDataset(tmp_path / "other.lance")


@pytest.mark.parametrize("size", [None, 8])
@pytest.mark.parametrize(
    "frame", [None, b"", b"not a picture", ROWS[2]["frame"][:700], noise_jpeg(0, 35, 24)]
)
def test_a_bad_frame_is_named_by_table_and_row(tmp_path, frame, size):
    dataset = ClipDataset(write_table(tmp_path / "t.lance", with_cell(2, frame=frame)[:32]), size=size)
    with pytest.raises(BadInput, match=r"t\.lance: the JPEG in row 2"):
        dataset[0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_frames": 0},
        {"frame_stride": 1.5},
        {"clips_per_video": -1},
        {"starts": "middle"},
        {"crop": "random"},
        {"size": (1, 2, 3)},
        {"crop_scale": (0.5, 2), "size": 8},
    ],
)
def test_a_bad_argument_is_named(table, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ClipDataset(table, **arguments)
