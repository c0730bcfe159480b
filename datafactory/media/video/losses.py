"""Keep a place for the frames that a damaged file has lost, so that no episode silently jumps over them."""

import numpy as np

from datafactory.errors import BadInput
from datafactory.media.video.bitstream import BROKEN, DISPOSABLE, KEY
from datafactory.media.video.scan import Scan

LOST = -1
"""Stands for the packet of a frame that the file no longer holds."""

_MAX_LOST_FRAMES = 1_000_000
_EDGE_SECONDS = 0.25  # Sound often starts or ends this much apart from the picture.


def with_lost_frames(
    order: np.ndarray, seconds: np.ndarray, scan: Scan, stated_seconds: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """For a file known to have lost packets: fill each gap in time, and flag the packets around it.

    `stated_seconds` is the length in the header, if the format has one. It shows losses at either end.
    """
    usual = float(np.median(np.diff(seconds))) if len(seconds) > 1 else 0
    if not usual:
        raise BadInput("is damaged, and too little of it can be read")
    reach = int((np.maximum.accumulate(order) - order).max())
    if stated_seconds and seconds[0] > _EDGE_SECONDS:
        order, seconds = np.append(LOST, order), np.append(0, seconds)
    if stated_seconds and seconds[-1] + usual < stated_seconds - _EDGE_SECONDS:
        order, seconds = np.append(order, LOST), np.append(seconds, stated_seconds - usual)
    steps = np.diff(seconds)
    gaps = np.flatnonzero(steps > 1.5 * usual)
    for gap in gaps:
        neighbours = [number for number in order[gap : gap + 2] if number != LOST]
        before, after = min(neighbours), max(neighbours)
        around = scan.flags[max(before - reach, scan.first) : after if scan.flags[after] & KEY else after + 1]
        around[:] = around & ~np.uint8(DISPOSABLE) | BROKEN
    counts = np.minimum(np.rint(steps[gaps] / usual) - 1, _MAX_LOST_FRAMES // max(len(gaps), 1)).astype(int)
    at = np.repeat(gaps + 1, counts)
    timed = np.flatnonzero(np.insert(np.ones(len(order), bool), at, False))
    return np.insert(order, at, LOST), np.interp(np.arange(len(order) + len(at)), timed, seconds)
