import io

import av
import numpy as np
import pytest
from PIL import Image

from datafactory.errors import BadInput
from datafactory.media.video.frames import Damaged
from datafactory.media.video.index import index_video
from datafactory.media.video.jpegs import encode_jpegs
from datafactory.media.video.reader import VideoReader
from tests.video.clips import damage, draw, make_clip, read_number
from tests.video.decoding.kinds import clip, jpegs, run_ffmpeg

ACCURATE = "flags=bilinear+accurate_rnd+full_chroma_int"
PATCHES = np.array([(200, 30, 40), (40, 180, 60), (30, 50, 210), (220, 200, 40), (0, 0, 0), (255, 255, 255)])


def pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg))).astype(float)


def decibels(ours, theirs):
    return 10 * np.log10(255**2 / max(np.mean((ours - theirs) ** 2), 1e-9))


def still(ffmpeg, path, picture, *words):
    """A one-frame video of an RGB array, converted by ffmpeg."""
    raw = path.with_suffix(".raw")
    raw.write_bytes(picture.tobytes())
    layout, size = "rgb24" if picture.itemsize == 1 else "rgb48le", f"{picture.shape[1]}x{picture.shape[0]}"
    run_ffmpeg(ffmpeg, "-f", "rawvideo", "-pix_fmt", layout, "-s", size, "-i", raw, *words, "-qp", 0, path)
    return path


def stripes(colours, height=96, width=192):
    return np.tile(np.repeat(colours, width // len(colours), axis=0), (height, 1, 1))


def stripe_colours(picture, count):
    return picture[len(picture) // 2, ((np.arange(count) + 0.5) * picture.shape[1] / count).astype(int)]


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p10le", "yuv444p"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["bt709", "smpte170m", "bt2020nc"])
def test_colours_come_back_under_every_matrix_range_and_layout(ffmpeg, tmp_path, matrix, levels, layout):
    convert = (
        f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels}:{ACCURATE},format={layout}"
    )
    tags = ("-colorspace", matrix, "-color_range", levels)
    path = still(ffmpeg, tmp_path / "a.mp4", stripes(PATCHES).astype(np.uint8), "-vf", convert, *tags)
    assert stripe_colours(pixels(jpegs(path, short_edge=85)[0]), 6) == pytest.approx(PATCHES, abs=3)
    assert stripe_colours(VideoReader(path)[0], 6).astype(int) == pytest.approx(PATCHES, abs=4)


@pytest.mark.parametrize(("size", "matrix"), [((720, 1284), "bt709"), ((480, 636), "bt601")])
def test_untagged_video_is_bt709_when_hd_and_bt601_otherwise(ffmpeg, tmp_path, size, matrix):
    convert = f"scale=out_color_matrix={matrix},format=yuv420p,setparams=colorspace=unknown"
    path = still(ffmpeg, tmp_path / "a.mp4", stripes(PATCHES, *size).astype(np.uint8), "-vf", convert)
    assert stripe_colours(pixels(jpegs(path)[0]), 6) == pytest.approx(PATCHES, abs=4)


def test_a_tinted_sky_above_white_is_clipped_as_a_player_clips_it(ffmpeg, tmp_path):
    sky = ("-f", "lavfi", "-i", "nullsrc=s=64x64,format=yuv420p,geq=250:118:130", "-frames:v", 1)
    run_ffmpeg(ffmpeg, *sky, "-qp", 0, path := tmp_path / "a.mp4")
    shown = run_ffmpeg(
        ffmpeg, "-i", path, "-vf", f"scale={ACCURATE}", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"
    )
    assert pixels(jpegs(path, quality=100)[0]).mean(axis=(0, 1)) == pytest.approx(list(shown[:3]), abs=1)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_keeps_mid_tones_and_colour_and_rolls_off_highlights(ffmpeg, tmp_path, transfer):
    colours = np.array([(0, 0, 0), (60, 60, 60), (120, 120, 120), (150, 60, 50), (50, 130, 70), (255,) * 3])
    to_hdr = (
        f"zscale=tin=bt709:pin=bt709:min=gbr:rin=pc:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203:agamma=0,"
        "format=yuv420p10le"
    )
    tags = ("-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc")
    picture = (stripes(colours) * 257).astype(np.uint16)
    path = still(ffmpeg, tmp_path / "a.mp4", picture, "-vf", f"format=gbrp16le,{to_hdr}", *tags)
    for shown in (pixels(jpegs(path)[0]), VideoReader(path)[0].astype(float)):
        found = stripe_colours(shown, 6)
        assert found[:5] == pytest.approx(colours[:5], abs=10)
        assert ((found[5] > 205) & (found[5] < 245)).all()


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirroring_are_undone_as_ffmpeg_does(ffmpeg, tmp_path, degrees, mirror):
    with av.open(clip("h264.mp4")) as source, av.open(path := tmp_path / "a.mp4", "w") as target:
        track = target.add_stream_from_template(source.streams.video[0])
        track.set_display_rotation(degrees, hflip=mirror)
        packet = next(source.demux())
        packet.stream = track
        target.mux(packet)
    expected = pixels(run_ffmpeg(ffmpeg, "-i", path, "-c:v", "png", "-f", "image2pipe", "-"))
    assert decibels(pixels(jpegs(path)[0]), expected) > 33
    assert decibels(VideoReader(path)[0], expected) > 38


def test_non_square_pixels_are_stretched(ffmpeg, tmp_path):
    run_ffmpeg(ffmpeg, "-i", clip("h264.mp4"), "-c", "copy", "-aspect", "32:9", tmp_path / "a.mkv")
    (jpeg,) = jpegs(tmp_path / "a.mkv", [37])
    assert (pixels(jpeg).shape, read_number(jpeg)) == ((72, 256, 3), 37)


@pytest.mark.parametrize("short_edge", [1, 2, 71, 121, 200])
def test_odd_sizes_are_right_up_to_the_last_row_and_column(tmp_path, short_edge):
    path = make_clip(tmp_path / "a.mkv", 1, size=(161, 121), codec="ffv1")
    found = pixels(jpegs(path, short_edge=short_edge, quality=98)[0])
    expected = Image.fromarray(draw(0, (161, 121))).resize(found.shape[1::-1], Image.Resampling.BILINEAR)
    error = np.abs(found - np.asarray(expected)).mean(axis=2)
    assert found.shape == (short_edge, round(short_edge * 161 / 121), 3)
    assert max(error[-1].mean(), error[:, -1].mean()) < 8


def test_a_change_of_size_is_scaled_and_a_change_of_shape_gets_black_bars(tmp_path):
    sizes = [(128, 72), (256, 144), (72, 72)]
    parts = [make_clip(tmp_path / f"{n}.ts", 5, first=5 * n, size=size) for n, size in enumerate(sizes)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    first, larger, square = (pixels(jpeg) for jpeg in jpegs(path, [2, 7, 12]))
    assert first.shape == larger.shape == square.shape == (72, 128, 3)
    assert [read_number(picture) for picture in (first, larger, square[:, 28:100])] == [2, 7, 12]
    assert square[:, :16].max() < 8


def test_interlaced_motion_is_not_stored_combed(ffmpeg, tmp_path):
    picture = np.zeros((96, 128, 3), np.uint8)
    picture[0::2, 20:60] = picture[1::2, 40:80] = 255
    words = (
        "-vf",
        "setfield=tff",
        "-flags",
        "+ildct",
        "-pix_fmt",
        "yuv420p",
        "-c:v",
        "mpeg2video",
        "-q:v",
        2,
    )
    path = still(ffmpeg, tmp_path / "a.mpg", picture, *words)
    for shown in (pixels(jpegs(path, short_edge=96)[0]), VideoReader(path)[0].astype(float)):
        assert np.abs(np.diff(shown[8:-8], axis=0)).mean() < 3
        assert shown[:, 45:55].mean() > 240


def test_bytes_do_not_depend_on_where_a_slice_starts():
    path, positions = clip("h264_open.mp4"), np.arange(0, 80, 2)
    parts = [jpeg for part in np.array_split(positions, 7) for jpeg in jpegs(path, part, short_edge=51)]
    assert parts == jpegs(path, positions, short_edge=51)


@pytest.mark.parametrize(
    "name", ["camera_pan_17s_360p.mp4", "android_720p_rot270.mp4", "camera_cars_30s.mp4"]
)
def test_real_footage_is_close_to_the_recipe_and_has_ffmpegs_means(corpus, ffmpeg, name):
    pytest.importorskip("decord")
    path = corpus / "media/video" / name
    ours = pixels(jpegs(path, [10], short_edge=384)[0])
    assert decibels(ours, pixels(jpegs(path, [10], short_edge=384, decoder="decord")[0])) >= 38
    convert = f"select='eq(n,10)',scale={ours.shape[1]}:{ours.shape[0]}:{ACCURATE}"
    raw = run_ffmpeg(
        ffmpeg, "-i", path, "-vf", convert, "-frames:v", 1, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"
    )
    assert ours.mean(axis=(0, 1)) == pytest.approx(
        np.frombuffer(raw, np.uint8).reshape(-1, 3).mean(0), abs=0.4
    )


@pytest.mark.parametrize("size", [(128, 72), (1280, 720)])
def test_decord_mode_gives_the_recipes_exact_bytes(tmp_path, size):
    decord = pytest.importorskip("decord")
    path, expected = make_clip(tmp_path / "a.mp4", 6, size=size, gop=4), []
    for frame in decord.VideoReader(str(path), num_threads=1).get_batch([1, 3, 5]).asnumpy():
        jpeg = io.BytesIO()
        Image.fromarray(frame).resize((683, 384), Image.BILINEAR).save(jpeg, format="JPEG", quality=90)
        expected.append(jpeg.getvalue())
    assert jpegs(path, [1, 3, 5], short_edge=384, decoder="decord") == expected


def test_decord_mode_refuses_what_decord_gets_wrong(ffmpeg, tmp_path):
    pytest.importorskip("decord")
    run_ffmpeg(ffmpeg, "-ss", 0.5, "-i", clip("h264.mp4"), "-c", "copy", tmp_path / "cut.mp4")
    run_ffmpeg(ffmpeg, "-i", clip("h264.mp4"), "-c", "copy", "-aspect", "32:9", tmp_path / "wide.mp4")
    for path, reason in [
        (tmp_path / "cut.mp4", "counts 80 frames where there are 65"),
        (tmp_path / "wide.mp4", "shows 128x72 where a player shows 256x72"),
        (clip("av1.mp4"), "cannot read it"),
    ]:
        with pytest.raises(BadInput, match=f"decord {reason}"):
            jpegs(path, [0], decoder="decord")


def test_decord_mode_does_not_store_damaged_frames(tmp_path):
    pytest.importorskip("decord")
    path = damage(make_clip(tmp_path / "a.mp4", 72, b_frames=0), 30)
    found = jpegs(path, [2, 40, 60], decoder="decord")
    assert [None if isinstance(item, Damaged) else read_number(item) for item in found] == [2, None, 60]


def test_an_unknown_decoder_is_named():
    path = clip("h264.mp4")
    with pytest.raises(ValueError, match="'opencv'"):
        next(encode_jpegs(path, index_video(path), [0], short_edge=72, quality=90, decoder="opencv"))
