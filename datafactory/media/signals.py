"""Quality signals of pictures. Each function takes a stack of grey pictures, uint8 (N, H, W)."""

import numpy as np
from numpy.typing import NDArray

SIGNALS = {
    "brightness": "Mean grey level, from 0 (black) to 1 (white).",
    "sharpness": "How abrupt the edges are at the stored size: above 0.8 when crisp, under 0.5 when blurred.",
    "motion": "Mean change of grey level between stored frames, from 0 to 1, leaving out cuts.",
    "borders": "Share of the picture that is black bars.",
    "cuts": "Shot changes inside the episode.",
}
PICTURE_SIGNALS = ("brightness", "sharpness", "borders")

Pictures = NDArray[np.uint8]
Floats = NDArray[np.float32]

BLACK = 20
_LINES = 12
_CUT_CHANGE = 0.04
_CUT_CONTRAST = 3
_NOISE = 16.0  # The mean fourth power of the curvature that rounding and compression add to a smooth picture.


def picture_signals(pictures: Pictures) -> Floats:
    """A row of `PICTURE_SIGNALS` for each picture, to four places."""
    return (
        np.column_stack([brightness(pictures), sharpness(pictures), borders(pictures)]).round(4).astype("<f4")
    )


def brightness(pictures: Pictures) -> Floats:
    return (pictures.sum(axis=(1, 2), dtype=np.uint64) / (255 * pictures[0].size)).astype(np.float32)


def sharpness(pictures: Pictures) -> Floats:
    """Curvature over slope along a few rows and columns, in the blurrier direction.

    The ratio is about 1 / width for an edge of any contrast. Fourth powers let the strong edges decide it.
    """
    ratios = []
    for view in (pictures, pictures.swapaxes(1, 2)):
        step = max(view.shape[1] // _LINES, 1)
        slopes = np.diff(view[:, step // 2 :: step].astype(np.float32))
        curvature = np.maximum(_mean_fourth_power(np.diff(slopes)) - _NOISE, 0)
        ratios.append(curvature / (_mean_fourth_power(slopes) + _NOISE))
    return np.minimum(*ratios) ** np.float32(0.25)


def borders(pictures: Pictures) -> Floats:
    """Only black rows at both the top and the bottom count, and black columns at both sides."""
    lit, inside = pictures > BLACK, np.ones(len(pictures), np.float32)
    for lines in (lit.max(axis=2), lit.max(axis=1)):
        inside *= 1 - 2 * (lines | lines[:, ::-1]).argmax(axis=1) / lines.shape[1]
    return 1 - inside


def cuts(frames: Floats) -> NDArray[np.bool_]:
    """Whether a shot starts at each frame but the first. `frames` are small pictures, (T, planes, H, W).

    A cut is a large change, far larger than those around it. A flash is not one, since it is undone at once.
    """
    if len(frames) < 2:
        return np.zeros(0, bool)
    changes = _change(frames[:-1], frames[1:])
    padded = np.pad(changes, 2)
    around = np.sort([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], axis=0)[-2]
    found = (changes > _CUT_CHANGE) & (changes > _CUT_CONTRAST * around)
    for at in np.flatnonzero(found[:-1] & found[1:]):
        if _change(frames[at], frames[at + 2]) < changes[at] / 2:
            found[at : at + 2] = False
    return found


def _change(before: Floats, after: Floats) -> Floats:
    return np.abs(after - before).mean(axis=(-2, -1)).sum(axis=-1) / 255


def _mean_fourth_power(values: Floats) -> Floats:
    squares = np.square(values)
    return np.einsum("nij,nij->n", squares, squares) / np.float32(max(squares[0].size, 1))
