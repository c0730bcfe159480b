"""Pictures with the spectrum of photographs, videos that pan across them, and recordings from fixed cameras."""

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


def recording(action, take, seconds=4, rate=15, camera=0):
    """One of many takes of an action before the same background. It is drawn large and reduced, to move smoothly."""
    ground, frames = scene(1000 + camera).resize((512, 288)), []
    draw = action(np.random.default_rng([camera, take]), seconds)
    for number in range(round(seconds * rate)):
        frame = ground.copy()
        draw(ImageDraw.Draw(frame), number / rate)
        frames.append(frame.reduce(2))
    return frames


def robot(random, seconds):
    """Every take starts in one pose, fetches a block from about one place, and brings it to one bin."""
    block = random.uniform([110, 170], [210, 250])
    stops = np.array([[256, 90], block, block - [0, 70], [400, 200], [300, 100]])
    stops[2:] += random.normal(0, 10, (3, 2))
    times = np.cumsum([0, *random.uniform(0.7, 1.3, 4)])
    times *= seconds / times[-1]
    tremor = _wandering(random, seconds, 2)

    def draw(pen, time):
        x, y = np.array([np.interp(time, times, axis) for axis in stops.T]) + 3 * tremor(time)
        held = block if time < times[1] else np.array([x, y]) if time < times[3] else stops[3]
        pen.rectangle([*(held - 12), *(held + 12)], 20)
        pen.line([256, 0, (256 + x) / 2 + 50, y / 2, x, y], 240, 18, "curve")

    return draw


def speaker(random, seconds):
    """A head that sways by a pixel or two, and a mouth that opens and closes."""
    sway, speech = _wandering(random, seconds, 2), _wandering(random, seconds, 7)

    def draw(pen, time):
        (x, y), opening = [256, 120] + 2.5 * sway(time), 2 + 6 * abs(speech(time)[0])
        pen.ellipse([150, 180, 362, 420], 50)
        pen.ellipse([x - 50, y - 68, x + 50, y + 68], 190)
        for side in (-20, 20):
            pen.circle((x + side, y - 15), 6, 30)
        pen.ellipse([x - 18, y + 35 - opening, x + 18, y + 35 + opening], 40)

    return draw


def traffic(random, seconds):
    """Cars in three lanes, at about one speed."""
    count = round(seconds) + 2
    lanes, starts = random.integers(3, size=count), random.uniform(-2, seconds, count)
    speeds, shades = random.uniform(170, 230, count), random.choice([20, 60, 180, 240], count)

    def draw(pen, time):
        pen.rectangle([0, 130, 512, 250], 110)
        for lane, x, shade in zip(lanes, (time - starts) * speeds, shades.tolist(), strict=True):
            pen.rectangle([x - 44, 140 + 38 * lane, x, 162 + 38 * lane], shade)

    return draw


def lecture(random, seconds):
    """A small figure that paces and points beside one slide."""
    pacing, pointing = _wandering(random, seconds, 0.7), _wandering(random, seconds, 2)

    def draw(pen, time):
        x, hand = 400 + 20 * pacing(time)[0], 14 * pointing(time)
        pen.rectangle([30, 20, 320, 190], 235)
        for line in range(5):
            pen.rectangle([50, 40 + 28 * line, 300 - 37 * (line % 3), 48 + 28 * line], 60)
        pen.rectangle([x - 12, 180, x + 12, 260], 25)
        pen.circle((x, 168), 11, 200)
        pen.line([x, 190, x - 30 + hand[0], 195 + hand[1]], 25, 6)

    return draw


ACTIONS = (robot, speaker, traffic, lecture)


def _wandering(random, seconds, turns_per_second):
    """A random path in the plane, as a function of time."""
    stops = random.normal(size=(2, int(seconds * turns_per_second) + 3))
    phase = random.uniform()
    return lambda time: np.array(
        [np.interp(time * turns_per_second + phase, range(len(axis)), axis) for axis in stops]
    )


def cropped(picture, share=0.04):
    width, height = picture.size
    return picture.resize(
        picture.size, box=(share * width, share * height / 2, (1 - share / 2) * width, height)
    )


def watermarked(picture):
    marked = picture.copy()
    ImageDraw.Draw(marked).rectangle((6, 6, 44, 24), 255, outline=0)
    return marked


def write_video(path, pictures, rate=15):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture.convert("RGB"))))
        container.mux(stream.encode())
    return path
