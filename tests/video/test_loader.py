import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.media.video.loader import VideoLoader, batch_order
from tests.video.clips import make_clip, read_number

SHAPE = (3, 48, 64, 3)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [make_clip(folder / f"{n}.mp4", frames, first=100 * n) for n, frames in enumerate([40, 4, 29])]


def starts(loader):
    return [tuple(indices[0]) for _, indices in loader]


def test_frames_are_interval_apart_and_batches_skip_apart(paths):
    frames = [indices[:, 1].tolist() for _, indices in VideoLoader(paths[:1], SHAPE, 1, 0, 0)]
    assert (frames[:2], frames[-1]) == ([[0, 2, 4], [5, 7, 9]], [35, 37, 39])
    assert starts(VideoLoader(paths, SHAPE, interval=2, skip=10)) == [(0, 0), (0, 17), (2, 0), (2, 17)]


@pytest.mark.parametrize("shuffle", range(4))
def test_every_frame_is_the_one_that_its_indices_name(paths, shuffle):
    loader = VideoLoader(paths, SHAPE, 1, 0, shuffle)
    batches = list(loader)
    assert len(batches) == len(loader) == 8 + 0 + 5
    for frames, indices in batches:
        assert (frames.shape, indices.shape) == (SHAPE, (3, 2))
        assert [read_number(frame) for frame in frames] == (indices @ [100, 1]).tolist()


@given(st.lists(st.integers(0, 9), max_size=5), st.integers(0, 3), st.integers(0, 99))
def test_each_order_holds_every_batch_once_and_mixes_only_what_it_should(counts, shuffle, seed):
    counts = np.array([30, 30, *counts])
    order = batch_order(counts, shuffle, np.random.default_rng(seed))
    assert sorted(order.tolist()) == [
        [video, at] for video, count in enumerate(counts) for at in range(count)
    ]
    videos_in_order = (np.diff(order[:, 0]) >= 0).all()
    each_in_order = all((np.diff(order[order[:, 0] == video, 1]) > 0).all() for video in range(len(counts)))
    assert (videos_in_order, each_in_order) == (shuffle in (0, 3), shuffle in (0, 1))


def test_the_order_follows_from_seed_and_epoch(paths):
    loader, resumed = (VideoLoader(paths, SHAPE, shuffle=2, seed=7) for _ in range(2))
    first, second = starts(loader), starts(loader)
    resumed.epoch = 1
    assert starts(resumed) == second != first != starts(VideoLoader(paths, SHAPE, shuffle=2, seed=8))


def test_torch_takes_the_arrays_without_a_copy(paths):
    torch = pytest.importorskip("torch")
    for array in next(iter(VideoLoader(paths, SHAPE))):
        tensor = torch.from_numpy(array)
        assert (tensor.data_ptr(), tensor.is_contiguous()) == (array.ctypes.data, True)


def test_many_videos_do_not_hold_many_files_open(paths):
    psutil = pytest.importorskip("psutil")
    before = psutil.Process().num_fds()
    assert (
        max(psutil.Process().num_fds() for _ in VideoLoader(paths[1:2] * 60, SHAPE, shuffle=2)) <= before + 16
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (3, 3, 48, 64)}, "height, width, 3"),
        ({"shape": SHAPE, "interval": -1}, "interval must be a whole number of at least 0, not -1"),
        ({"shape": SHAPE, "shuffle": 4}, "shuffle is 4"),
        ({"shape": SHAPE, "interval": 50}, "no video has the 103 frames"),
    ],
)
def test_mistakes_are_named(paths, arguments, message):
    with pytest.raises(ValueError, match=message):
        VideoLoader(paths, **arguments)
