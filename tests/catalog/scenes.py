"""Pictures with the spectrum of photographs, and videos that pan across them."""

import av
import numpy as np
from PIL import Image, ImageDraw


def scene(seed, size=(256, 144)):
    """A grey picture: soft shading, with hard-edged patches on it."""
    random, (width, height) = np.random.default_rng(seed), size
    shading = random.integers(60, 200, (height // 36, width // 36), np.uint8)
    picture = Image.fromarray(shading).resize(size, Image.Resampling.BICUBIC)
    for _ in range(width // 8):
        x, y, across, down = random.uniform(0, [width, height, 40, 40])
        ImageDraw.Draw(picture).rectangle((x, y, x + across + 4, y + down + 4), int(random.integers(30, 230)))
    return picture


def pan(seed, frames=48, step=1):
    wide = scene(seed, (512, 144))
    return [wide.crop((step * number, 0, step * number + 256, 144)) for number in range(frames)]


def cropped(picture, share=0.04):
    width, height = picture.size
    return picture.resize(
        picture.size, box=(share * width, share * height / 2, (1 - share / 2) * width, height)
    )


def watermarked(picture):
    marked = picture.copy()
    ImageDraw.Draw(marked).rectangle((6, 6, 44, 24), 255, outline=0)
    return marked


def write_video(path, pictures):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 15, {"preset": "ultrafast", "threads": "1"})
        stream.width, stream.height = pictures[0].size
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture.convert("RGB"))))
        container.mux(stream.encode())
    return path
