"""Comparing two thumbnails closely, after one is fitted over the other."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from datafactory.media.signals import Floats, Pictures
from datafactory.media.thumbnails import detail_of, taper

_FITTING_STEPS = 4
_LARGEST_SHIFT = 0.16
"""How far an edge of the picture may move, as a share of its side."""
_BLOCKS = 4
_SPOILED_BLOCKS = 2
_SAME_PIXELS = 0.5
_UNFITTED_SHADING, _UNFITTED_SHARE = 1.5, 0.25
_LARGEST_BRIGHTENING = 24
_PLAIN_LEVELS = 3
_LONE_DETAIL = 0.995
_LARGEST_GAIN = 1.25
_LARGEST_NOISE_LEVELS = 8


def likeness(first: Pictures, second: Pictures) -> tuple[Floats, Floats]:
    """For each pair, the correlation of their fine detail, and their difference in shading, in grey levels.

    Both leave out the blocks that agree least, which allows for a watermark. Fitting one picture over the
    other allows for a crop. It is costly, so pairs that are plainly the same or different go without.
    """
    difference = first.astype(np.int16) - second
    same = np.abs(difference).mean(axis=(1, 2)) <= _SAME_PIXELS
    detail, (shading, spread) = same.astype(np.float32), _shading(first, second)
    unsure = ~same & (shading <= _UNFITTED_SHADING + _UNFITTED_SHARE * spread)
    unsure &= np.abs(difference.mean(axis=(1, 2))) <= _LARGEST_BRIGHTENING
    if unsure.any():
        first, second = first[unsure], second[unsure]
        lone = _is_lone_figure(first) | _is_lone_figure(second)
        one, other = first.astype(np.float32), second.astype(np.float32)
        if not lone.all():
            moves = fit(one[~lone], other[~lone])
            one[~lone], other[~lone] = warp(one[~lone], moves), warp(other[~lone], -moves)
        correlation = _detail_correlation(one, other)
        detail[unsure] = np.where(lone & (correlation < _LONE_DETAIL), 0, correlation)
        shading[unsure] = _shading(one, other)[0]
    return detail, shading


def same_everywhere(first: Pictures, second: Pictures) -> NDArray[np.bool_]:
    """Whether each pair differs only as compression and scaling make it: a little, and not in one place above all."""
    difference = first.astype(np.float32) - second
    difference -= difference.mean(axis=(1, 2), keepdims=True)
    spots = difference[:, 1:] + difference[:, :-1]
    spots = np.abs(spots[..., 1:] + spots[..., :-1]).reshape(len(first), -1) / 4
    return spots.max(axis=1) <= np.minimum(2 + 6 * np.percentile(spots, 80, axis=1), _LARGEST_NOISE_LEVELS)


def _is_lone_figure(thumbnails: Pictures) -> NDArray[np.bool_]:
    """A figure on a plain ground, such as a handwritten digit. Fitted, it would match many of its shape."""
    rim = np.concatenate(
        [thumbnails[:, 0], thumbnails[:, -1], thumbnails[:, :, 0], thumbnails[:, :, -1]], axis=1
    )
    ground = np.median(rim, axis=1, keepdims=True)
    plain_rim = (np.abs(rim - ground) <= _PLAIN_LEVELS).mean(axis=1)
    plain = (np.abs(thumbnails - ground[..., None]) <= _PLAIN_LEVELS).mean(axis=(1, 2))
    return (plain_rim > 0.75) & (plain > 0.5)


def fit(one: Floats, other: Floats) -> Floats:
    """For each pair, the `moves` for which `warp(one, moves)` lies over `warp(other, -moves)`."""
    moves = np.zeros((len(one), 2, 2), np.float32)
    for step in range(_FITTING_STEPS):
        softness = 1.5 if step < 2 else 0.7
        change = _fitting_step(
            detail_of(warp(one, moves), softness), detail_of(warp(other, -moves), softness)
        )
        moves = np.clip(moves + change / 2, -_LARGEST_SHIFT / 2, _LARGEST_SHIFT / 2)
    return moves


def _detail_correlation(one: Floats, other: Floats) -> Floats:
    one, other = detail_of(one), detail_of(other)
    means = [_block_means(each) for each in (one * other, one**2, other**2)]
    best = np.argsort(means[1] + means[2] - 2 * means[0], axis=1)[:, :-_SPOILED_BLOCKS]
    products, squares, other_squares = (np.take_along_axis(each, best, 1).sum(axis=1) for each in means)
    return products / np.sqrt((squares + 0.02) * (other_squares + 0.02))


def _shading(one: Floats | Pictures, other: Floats | Pictures) -> tuple[Floats, Floats]:
    """How much the blocks' grey levels differ after allowing for brightness and contrast, and how much they vary."""
    levels, other_levels = (
        _centred(_block_means(each) / _block_weights(each.shape[1])) for each in (one, other)
    )
    spread, other_spread = (np.abs(each).mean(axis=1, keepdims=True) + 1 for each in (levels, other_levels))
    gain = np.clip(spread / other_spread, 1 / _LARGEST_GAIN, _LARGEST_GAIN)
    # A watermark also changes the spread, so the contrast may well be the same.
    differences = np.abs([_centred(levels - other_levels * each) for each in (gain, 1)])
    return np.sort(differences)[..., : -2 * _SPOILED_BLOCKS].mean(axis=2).min(axis=0), spread[:, 0]


def _centred(values: Floats) -> Floats:
    return values - np.median(values, axis=1, keepdims=True)


def _block_means(pictures: Floats | Pictures) -> Floats:
    pool = _pooling(pictures.shape[1])
    return (pool @ pictures.astype(np.float32, copy=False) @ pool.T).reshape(len(pictures), -1)


@cache
def _block_weights(side: int) -> Floats:
    return _block_means(np.ones((1, side, side), np.float32))


@cache
def _pooling(side: int) -> Floats:
    return np.eye(_BLOCKS, dtype=np.float32).repeat(side // _BLOCKS, axis=1) * taper(side) * (_BLOCKS / side)


def _fitting_step(one: Floats, other: Floats) -> Floats:
    """One Gauss-Newton step: how far the two ends of each axis should move for `one` to become `other`."""
    count, side, _ = one.shape
    one, other = (each / (each.std(axis=(1, 2), keepdims=True) + 1e-3) for each in (one, other))
    down, across = np.gradient((one + other) * (side / 2), axis=(1, 2))
    ends = _ends(side)
    slopes = np.stack(
        [down * ends[0][:, None], down * ends[1][:, None], across * ends[0], across * ends[1]], axis=1
    )
    slopes, misfit = slopes.reshape(count, 4, -1), (other - one).reshape(count, -1, 1)
    weighted = slopes * (_window(side).ravel() / (1 + misfit[:, None, :, 0] ** 2))
    normal = weighted @ slopes.swapaxes(1, 2) + np.float32(side**2) * np.eye(4, dtype=np.float32)
    return np.linalg.solve(normal, weighted @ misfit).reshape(count, 2, 2)


def warp(pictures: Floats, moves: Floats) -> Floats:
    """Resample with the ends of each axis moved by these shares of the side."""
    side = pictures.shape[1]
    cells = np.arange(side, dtype=np.float32)
    places = np.clip(cells + side * moves @ _ends(side), 0, side - 1)
    weights = np.maximum(1 - np.abs(places[..., None] - cells), 0)
    return weights[:, 0] @ pictures @ weights[:, 1].swapaxes(1, 2)


@cache
def _ends(side: int) -> Floats:
    ramp = np.linspace(0, 1, side, dtype=np.float32)
    return np.stack([1 - ramp, ramp])


@cache
def _window(side: int) -> Floats:
    return np.outer(taper(side), taper(side))
