"""Thumbnails, which are tiny grey pictures, and the short descriptors by which copies of one are sought."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from datafactory.media.signals import BLACK, Floats, Pictures

_FREQUENCIES = 7
_BLANK_DETAIL = 0.6
_MARKED_SHARE = 0.35
"""How much of a row in a black bar may be lit, as by a channel's logo."""
_FRAMES_WITH_SAME_BARS = 128
_REGIONS = 5
_LEVELS_PER_NEPER = 40


def thumbnail(picture: Pictures, side: int) -> Pictures:
    """A grey picture without its black bars, squeezed into a square."""
    top, bottom, left, right = _inside_bars(picture)
    return _shrink(picture[top:bottom, left:right], side)


def frame_thumbnails(frames: Iterable[Pictures], side: int) -> Iterator[Pictures]:
    """Stacks of the thumbnails of a video's grey frames. Neighbouring frames lose the same bars."""
    frames, box = iter(frames), None
    while some := list(islice(frames, _FRAMES_WITH_SAME_BARS)):
        stack = np.stack(some)
        found = _inside_bars(stack[::4].mean(axis=0).astype(np.uint8))
        if box is None or np.abs(np.subtract(found, box)).max() > 2:
            box = found
        yield _shrink(stack[:, box[0] : box[1], box[2] : box[3]], side)


def _shrink(pictures: Pictures, side: int) -> Pictures:
    """One grey picture, or a stack of them, squeezed into a square."""
    rows, columns = (_shrinking(length, side) for length in pictures.shape[-2:])
    return (rows @ pictures.astype(np.float32) @ columns.T + 0.5).astype(np.uint8)


def _inside_bars(picture: Pictures) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of a grey picture without its black bars."""
    top, bottom, left, right = 0, picture.shape[0], 0, picture.shape[1]
    for _ in range(2):  # Between bars on all four sides, one pair may show only once the other has gone.
        first, end = _between_bars(picture[top:bottom, left:right])
        top, bottom = top + first, top + end
        first, end = _between_bars(picture[top:bottom, left:right].T)
        left, right = left + first, left + end
        if (bottom - top, right - left) == picture.shape:
            break
    return top, bottom, left, right


def _between_bars(picture: Pictures) -> tuple[int, int]:
    """The rows inside a pair of bars, less the one on each side that a bar may darken in part.

    A bar ends in a straight edge, which tells it from the black around a dark scene.
    """
    if np.count_nonzero(picture[0] > BLACK) > _MARKED_SHARE * picture.shape[1]:
        return 0, len(picture)
    lit_shares = (picture > BLACK).mean(axis=1)
    wide = np.flatnonzero(lit_shares > _MARKED_SHARE)
    if len(wide) < max(len(picture) / 4, 4) or wide[-1] == len(picture) - 1:
        return 0, len(picture)
    top, bottom = int(wide[0]), int(wide[-1])
    bars = np.concatenate([lit_shares[:top], lit_shares[bottom + 1 :]])
    inner, outer = (
        lit_shares[[top + 1, bottom - 1]],
        lit_shares[[max(top - 2, 0), min(bottom + 2, len(picture) - 1)]],
    )
    is_straight = inner.min() >= 0.5 and outer.min() == 0 and (inner - outer).min() > _MARKED_SHARE
    return (top + 1, bottom) if is_straight and bars.mean() < _MARKED_SHARE / 3 else (0, len(picture))


def is_blank(thumbnails: Pictures) -> NDArray[np.bool_]:
    """Flat colours and smooth gradients, which look alike without being copies."""
    return detail_of(thumbnails.astype(np.float32)).std(axis=(1, 2)) < _BLANK_DETAIL


def outlines(thumbnails: Pictures) -> Floats:
    """Unit vectors of the coarse structure, for an index: those of copies lie close together."""
    grey = _tamed(thumbnails)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    cosines, frequencies = cosine_basis(thumbnails.shape[1]), np.arange(_FREQUENCIES, dtype=np.float32)
    # Natural pictures fall off as 1 / frequency. Undoing that makes every coefficient count.
    vectors = (cosines @ grey @ cosines.T * np.hypot(frequencies, frequencies[:, None])).reshape(
        len(thumbnails), -1
    )
    return vectors[:, 1:] / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-6))


def textures(thumbnails: Pictures) -> Pictures:
    """For each of four directions and each region, how steeply the picture brightens that way, on a log scale.

    It barely changes with a crop, and it tells apart most pictures that merely have the same outline.
    """
    grey, pool = thumbnails.astype(np.float32), _regions(thumbnails.shape[1] - 2)
    rises = []
    for slope in (grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]):
        net = slope.reshape(len(thumbnails), -1) @ pool
        gross = np.abs(slope, out=slope).reshape(len(thumbnails), -1) @ pool
        rises += [gross + net, gross - net]
    return np.rint(_LEVELS_PER_NEPER * np.log1p(np.stack(rises, axis=1) / 2)).astype(np.uint8)


def texture_gap(first: Pictures, second: Pictures) -> Floats:
    """How far pairs of `textures` are apart in the half of the regions that agree best, which spares a watermark."""
    gaps = np.abs(first.astype(np.int16) - second)
    best = np.sort(gaps[:, 0] + gaps[:, 1] + gaps[:, 2] + gaps[:, 3])[:, : _REGIONS**2 // 2]
    return best.mean(axis=1, dtype=np.float32) / (4 * _LEVELS_PER_NEPER)


def detail_of(pictures: Floats, softness: float = 0.6) -> Floats:
    """What lies between two blurs: neither pixel noise nor lighting."""
    fine, coarse = _blur(pictures.shape[1], softness), _blur(pictures.shape[1], 3 * softness)
    return fine @ pictures @ fine.T - coarse @ pictures @ coarse.T


@cache
def taper(side: int) -> Floats:
    """Weights that fade towards the edges, which crops remove."""
    return (np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 0.75).astype(np.float32)


def _tamed(thumbnails: Pictures) -> Floats:
    """Without the extreme grey levels, so that a bright mark cannot outweigh a faint picture."""
    sample = np.sort(thumbnails[:, ::2, ::2].reshape(len(thumbnails), -1, 1, 1), axis=1).astype(np.float32)
    low, high = sample[:, sample.shape[1] // 8], sample[:, -sample.shape[1] // 8]
    margin = np.maximum((high - low) / 4, 4)
    return np.clip(thumbnails, low - margin, high + margin)


@cache
def _blur(side: int, sigma: float) -> Floats:
    """A Gaussian blur as a matrix. The picture is continued by point reflection, so gradients stay straight."""
    reach = side - 1
    continued = np.pad(np.eye(side), [(reach, reach), (0, 0)], "reflect", reflect_type="odd")
    weights = np.exp(-0.5 * ((np.arange(side)[:, None] - np.arange(-reach, side + reach)) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True) @ continued).astype(np.float32)


@cache
def cosine_basis(side: int) -> Floats:
    """The lowest frequencies of a tapered cosine transform, as a matrix."""
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(side) + 0.5) / side)
    return (waves * taper(side)).astype(np.float32)


@lru_cache(256)
def _shrinking(length: int, side: int) -> Floats:
    """A bilinear resize with antialiasing, as a matrix."""
    step = length / side
    distances = np.abs((np.arange(side)[:, None] + 0.5) * step - 0.5 - np.arange(length))
    weights = np.maximum(1 - distances / max(step, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@cache
def _regions(side: int) -> Floats:
    """A matrix that gives the weighted mean of each region of a flattened picture. Regions fade into each other."""
    width = side / _REGIONS
    centres = (np.arange(_REGIONS) + 0.5) * width - 0.5
    weights = (
        np.exp(-0.5 * ((np.arange(side)[:, None] - centres) / (0.42 * width)) ** 2) * taper(side)[:, None]
    )
    weights /= weights.sum(axis=0)
    return np.kron(weights, weights).astype(np.float32)
