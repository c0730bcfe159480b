import pytest
from pydantic import ValidationError

from datafactory.config.images import ImagesConfig


def test_sizes_are_sides_pairs_or_original_and_each_counts_once():
    config = ImagesConfig(sources="in", sizes=[32, [48, 64], "original", [32, 32]], background=0)
    assert config.sizes == ((32, 32), (48, 64), "original")
    assert config.background == (0, 0, 0)
    assert ImagesConfig.model_validate(config.settings()) == config


@pytest.mark.parametrize("size", [0, -1, 9000, 1.5, True, [1, 2, 3], [8, "a"], "big", "64x48"])
def test_a_bad_size_is_refused_with_the_way_to_write_one(size):
    with pytest.raises(ValidationError, match=r"\[height, width\]"):
        ImagesConfig(sources="in", sizes=[size])
