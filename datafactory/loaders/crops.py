"""One box for a whole clip, resized to a fixed size."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import interpolate

from datafactory.arguments import positive_range, whole_number
from datafactory.loaders.sampling import spread

ATTEMPTS = 10


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True)
class Crop:
    """Centred, or drawn from the distribution of torchvision's `RandomResizedCrop`."""

    height: int
    width: int
    is_random: bool
    scale: tuple[float, float]
    ratio: tuple[float, float]

    @classmethod
    def checked(
        cls, size: int | Sequence[int], is_random: bool, scale: Sequence[float], ratio: Sequence[float]
    ) -> "Crop":
        sides = list(size) if isinstance(size, Sequence) else [size, size]
        if len(sides) != 2:
            raise ValueError(f"size must be a side or (height, width), not {size!r}")
        height, width = (whole_number("size", side) for side in sides)
        scale = positive_range("crop_scale", scale, at_most=1)
        return cls(height, width, is_random, scale, positive_range("crop_ratio", ratio))

    def view(self, height: int, width: int, view: int, views: int) -> Box:
        """One of several boxes of the largest size, spread evenly along the side that has room."""
        _, _, rows, columns = _largest_centred(height, width, self.width / self.height)
        return Box(spread(height - rows, view, views), spread(width - columns, view, views), rows, columns)

    def box(self, height: int, width: int, generator: random.Random) -> Box:
        if not self.is_random:
            return _largest_centred(height, width, self.width / self.height)
        for _ in range(ATTEMPTS):
            area = height * width * generator.uniform(*self.scale)
            ratio = math.exp(generator.uniform(*map(math.log, self.ratio)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = generator.randint(0, height - rows), generator.randint(0, width - columns)
                return Box(top, left, rows, columns)
        return _largest_centred(height, width, min(max(width / height, self.ratio[0]), self.ratio[1]))


def resize_into(pixels: np.ndarray, frames: torch.Tensor) -> None:
    """Contiguous (T, H, W, 3) into channels-last (T, 3, h, w): the pixels that torchvision gives."""
    clip = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    frames.copy_(interpolate(clip, frames.shape[-2:], mode="bilinear", antialias=True))


def _largest_centred(height: int, width: int, ratio: float) -> Box:
    rows, columns = max(1, min(height, round(width / ratio))), max(1, min(width, round(height * ratio)))
    return Box((height - rows) // 2, (width - columns) // 2, rows, columns)
