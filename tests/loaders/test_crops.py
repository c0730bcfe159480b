import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from datafactory.loaders import ClipDataset
from datafactory.loaders.batches import ClipBatch
from datafactory.loaders.crops import Crop, resize_into
from datafactory.loaders.draws import Draw
from datafactory.loaders.jpeg import decode_into
from tests.loaders.frame_tables import episode_rows, levels_apart, noise_jpeg, pillow_clip, write_table

ROWS = episode_rows([4, 4], sizes=[(48, 86), (86, 48)])
RANDOM = Crop.checked(16, is_random=True, scale=(0.08, 1), ratio=(3 / 4, 4 / 3))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("crops") / "train.lance", ROWS)


def test_portrait_and_landscape_batch_together_as_torchvision_would_centre_crop_them(table):
    batch = next(iter(DataLoader(ClipDataset(table, 4, 1, 1, size=(20, 30)), batch_size=2)))
    for episode, box in enumerate([(48, 72), (32, 48)]):
        expected = v2.Resize((20, 30))(v2.CenterCrop(box)(pillow_clip(ROWS, episode, range(4))))
        assert levels_apart(batch["frame"][episode], expected) <= 1


def test_without_a_size_mixed_batches_say_to_give_one(table):
    with pytest.raises(ValueError, match="size=224"):
        next(iter(DataLoader(ClipDataset(table, 4, 1, 1), batch_size=2)))


def test_a_random_crop_is_torchvisions_resized_crop_of_one_box_for_the_whole_clip(table):
    dataset = ClipDataset(table, 4, 1, 1, size=32, crop="random", starts="center")
    for seed in range(20):
        clip = pillow_clip(ROWS, seed % 2, range(4))
        box = RANDOM.box(*clip.shape[-2:], random.Random(seed))
        expected = v2.functional.resized_crop(clip, *box, size=[32, 32])
        assert levels_apart(dataset[Draw(seed % 2, seed)]["frame"], expected) <= 1


@given(st.integers(1, 3), st.lists(st.sampled_from([1, 2, 7, 33]), min_size=4, max_size=4))
def test_resizing_into_a_batch_row_matches_torchvision_for_any_sides_even_unchanged_ones(frames, sides):
    pixels = np.random.default_rng(0).integers(0, 256, (frames, *sides[:2], 3), dtype=np.uint8)
    row = ClipBatch(2).row(1, (frames, 3, *sides[2:]))
    resize_into(pixels, row.target)
    assert levels_apart(row.frames, v2.Resize(sides[2:])(torch.from_numpy(pixels).permute(0, 3, 1, 2))) <= 1


def test_random_boxes_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    frame = torch.empty(3, 384, 683)
    theirs = [v2.RandomResizedCrop.get_params(frame, RANDOM.scale, RANDOM.ratio) for _ in range(3000)]
    ours = [RANDOM.box(384, 683, random.Random(seed)) for seed in range(3000)]
    quartiles = [np.percentile(boxes, [25, 50, 75], axis=0) for boxes in (ours, theirs)]
    np.testing.assert_allclose(*quartiles, atol=15)


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(1, 500), st.booleans(), st.integers(0, 999))
def test_a_box_is_never_empty_and_never_leaves_the_frame(height, width, side, is_random, seed):
    box = Crop.checked((side, 50), is_random, (0.08, 1), (0.5, 2)).box(height, width, random.Random(seed))
    assert 0 <= box.top < box.top + box.height <= height
    assert 0 <= box.left < box.left + box.width <= width


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_rows": 1}]
)
def test_decoding_only_the_top_rows_gives_exactly_those_of_a_whole_decode(options):
    jpeg = memoryview(noise_jpeg(0, 70, 45, **options))
    decode_into(jpeg, whole := np.zeros((70, 45, 3), np.uint8))
    for rows in range(1, 71):
        decode_into(jpeg, top := np.zeros_like(whole), rows)
        np.testing.assert_array_equal(top[:rows], whole[:rows])


def test_rows_below_the_box_are_not_decoded_and_damage_above_it_is_still_noticed():
    jpeg, pixels = memoryview(noise_jpeg(0, 70, 45)), np.zeros((70, 45, 3), np.uint8)
    decode_into(jpeg, pixels, 20)
    assert not pixels[32:].any()
    with pytest.raises(ValueError, match="Premature end"):
        decode_into(jpeg[:1000], pixels, 40)
