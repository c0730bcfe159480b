import io
import re
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from datafactory.errors import BadInput
from datafactory.media.image.decode import Picture
from datafactory.media.image.geometry import Rect, Size, fit_to
from tests.images.pictures import difference, encode, noise, shown, smooth


def png(width, height, depth, colour_type, rows, **extra):
    """A PNG put together by hand, for the kinds that Pillow does not write."""
    chunks = {
        "IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        **extra,
        "IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        "IEND": b"",
    }
    bodies = [name.encode() + data for name, data in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(kind, orientation):
    stored = smooth(48, 80)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encode(stored, "PNG", orientation))))
    data = encode(stored, kind, orientation, **({"speed": 10} if kind == "AVIF" else {}))
    assert difference(shown(data), upright) < 5
    assert difference(shown(data, (8, 12)), ImageOps.fit(upright, (12, 8))) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_an_image_already_at_the_size_keeps_its_exact_pixels(kind, fit):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encode(noise(24, 40), kind, icc_profile=srgb)
    assert np.array_equal(shown(data, (24, 40), fit), Image.open(io.BytesIO(data)))


def test_crop_keeps_the_centre_pad_keeps_everything_and_stretch_fills():
    pixels = noise(10, 31)
    data = encode(pixels)
    assert np.array_equal(shown(data, (10, 16)), pixels[:, 7:23])
    padded = shown(data, (14, 31), "pad", padding=(1, 2, 3))
    assert np.array_equal(padded[2:12], pixels)
    assert (padded[[0, 1, 12, 13]] == (1, 2, 3)).all()
    assert np.array_equal(shown(data, (20, 8), "stretch"), Image.fromarray(pixels).resize((8, 20)))


@pytest.mark.parametrize("period", [2.3, 5.1, 8.6, 9.5, 13])
@pytest.mark.parametrize("side", [33, 40, 66, 100])
def test_reduced_jpeg_decoding_leaves_little_aliasing_on_harsh_stripes(period, side):
    stripes = 128 + 100 * np.sin(2 * np.pi * np.arange(803) / period)
    data = encode(np.tile(stripes.astype(np.uint8), (803, 1)), "JPEG", quality=95)
    full = Image.open(io.BytesIO(data)).convert("RGB").resize((side, side), Image.Resampling.BICUBIC)
    assert difference(shown(data, (side, side)), full) < 64 / 8  # Sampling without a filter gives 64.


def test_nothing_around_a_box_bleeds_into_it():
    pixels = np.full((40, 40, 3), 255, np.uint8)
    pixels[10:20, 5:25] = 0
    (crop,) = Picture(encode(pixels)).render([fit_to(Rect(5, 10, 25, 20), Size(64, 64), "stretch")])
    assert not np.asarray(crop).any()


@pytest.mark.parametrize(
    ("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
def test_sixteen_bit_grey_is_scaled_not_clipped(kind, dtype):
    data = encode(np.array([[0, 257, 32896, 65535]], dtype), kind)
    assert shown(data)[0, :, 1].tolist() == [0, 1, 128, 255]


def test_floats_run_from_zero_to_one_and_other_ranges_are_refused():
    assert shown(encode(np.array([[0, 0.2, 1]], np.float32), "TIFF"))[0, :, 0].tolist() == [0, 51, 255]
    with pytest.raises(BadInput, match="from 0 to 900"):
        shown(encode(np.array([[0, 900]], np.float32), "TIFF"))
    with pytest.raises(BadInput, match="no agreed white"):
        shown(encode(np.array([[0, 900]], np.int32), "TIFF"))


def transparent_then_black():
    palette = Image.fromarray(np.array([[0, 1]], np.uint8))
    palette.putpalette([9, 9, 9, 0, 0, 0])
    return {
        "RGBA": encode(np.array([[[9, 9, 9, 0], [0, 0, 0, 255]]], np.uint8)),
        "LA": encode(np.array([[[9, 0], [0, 255]]], np.uint8)),
        "palette": encode(palette, transparency=0),
        "GIF": encode(palette, "GIF", transparency=0),
        "1-bit grey": png(2, 1, 1, 0, [b"\x80"], tRNS=b"\0\1"),
        "overlong key": png(2, 1, 8, 0, [b"\7\0"], tEXt=b"png:tRNS\0found", tRNS=b"\0\7" * 3),
        "8-bit RGB": png(2, 1, 8, 2, [b"\1\2\3" + bytes(3)], tRNS=b"\0\1\0\2\0\3"),
        "16-bit grey": png(2, 1, 16, 0, [b"\x12\x34\0\0"], tRNS=b"\x12\x34"),
        "16-bit RGB": png(2, 1, 16, 2, [b"\x12\x34" * 3 + bytes(6)], tRNS=b"\x12\x34" * 3),
    }


@pytest.mark.parametrize("name", transparent_then_black())
def test_transparent_pixels_show_the_background(name):
    pixels = shown(transparent_then_black()[name], background=(200, 100, 50))
    assert pixels.tolist() == [[[200, 100, 50], [0, 0, 0]]]


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_only_the_keyed_grey_level_is_transparent(bits):
    levels = np.arange(2**bits, dtype=np.uint8)
    row = np.packbits(np.unpackbits(levels[:, None], axis=1)[:, -bits:]).tobytes()
    for key in levels.tolist():
        expected = np.linspace((0, 0, 0), (255, 255, 255), len(levels)).round()
        expected[key] = (200, 100, 50)
        data = png(len(levels), 1, bits, 0, [row], tRNS=key.to_bytes(2))
        assert np.array_equal(shown(data, background=(200, 100, 50))[0], expected)


def test_a_palette_may_be_partly_transparent():
    data = png(3, 1, 8, 3, [b"\0\1\2"], PLTE=bytes(9), tRNS=b"\0\x33")
    assert shown(data)[0, :, 0].tolist() == [255, 204, 0]


def test_the_hidden_colour_of_transparent_pixels_never_shows():
    pixels = np.full((32, 32, 4), 255, np.uint8)
    pixels[:, ::2] = (255, 0, 0, 0)
    assert shown(encode(pixels), (8, 8)).min() >= 253


def test_cmyk_is_not_inverted():
    assert (
        difference(shown(encode(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG"))[8, 8], (255, 0, 0))
        < 2
    )


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    red = Image.new("RGBA", (8, 8), (200, 0, 0, 255))
    assert difference(shown(encode(red, icc_profile=swapped), (4, 4))[0, 0], (0, 0, 200)) < 2
    assert shown(encode(red, icc_profile=b"broken"))[0, 0].tolist() == [200, 0, 0]


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (12, 13, (234, 51, 35), (255, 0, 0)),  # sRGB's red, as Display P3 writes it
        (9, 16, (148, 148, 148), (191, 191, 191)),  # PQ's diffuse white, with room left for highlights
        (9, 18, (191, 191, 191), (191, 191, 191)),  # HLG's diffuse white
    ],
)
def test_heic_colour_codes_are_applied(primaries, transfer, stored, expected):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    data = encode(Image.new("RGB", (64, 64), stored), "HEIF", quality=95, save_nclx_profile=True, **codes)
    assert difference(shown(data)[8, 8], expected) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000"])
def test_a_truncated_file_is_refused(kind):
    data = encode(noise(64, 64), kind)
    for kept in (0.01, 0.5, 0.9):
        with pytest.raises(BadInput, match="truncated"):
            shown(data[: int(len(data) * kept)], (4, 4))


def padded(jpeg):
    return jpeg.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)


@pytest.mark.parametrize("spoil", [bytes, padded])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}], ids=str)
def test_a_jpeg_closed_early_is_refused_wherever_it_stops(spoil, options):
    data = spoil(encode(noise(48, 48), "JPEG", **options))
    assert np.array_equal(shown(data), Image.open(io.BytesIO(data)))
    first = data.index(b"\xff\xda")
    markers = [found.start() for found in re.finditer(rb"\xff[^\0]", data[:-2]) if found.start() > first]
    for end in [*range(first + 20, len(data) - 20, 37), *markers]:
        with pytest.raises(BadInput, match="truncated"):
            shown(data[:end] + b"\xff\xd9")


@pytest.mark.parametrize(
    ("depth", "colour_type", "row_bytes"), [(1, 0, 1), (8, 0, 8), (16, 0, 16), (8, 6, 32)]
)
def test_a_png_with_too_few_rows_is_refused(depth, colour_type, row_bytes):
    for value in b"\0\x5b\xff":
        rows = [bytes([value]) * row_bytes] * 8
        assert shown(png(8, 8, depth, colour_type, rows)).shape == (8, 8, 3)
        with pytest.raises(BadInput, match="before the last row"):
            shown(png(8, 8, depth, colour_type, rows[:-1]))


def test_an_interlaced_png_needs_its_last_pass():
    def interlaced(rows):  # 2 x 3 pixels have rows of 1, 1, 1, 1 and 2 in their passes
        data = bytearray(png(2, 3, 8, 0, rows))
        data[28] = 1
        data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
        return bytes(data)

    rows = [b"\x5b"] * 4 + [b"\x5b\x5b"]
    assert (shown(interlaced(rows)) == 0x5B).all()
    with pytest.raises(BadInput, match="before the last row"):
        shown(interlaced(rows[:-1]))


@pytest.mark.parametrize("compression", ["raw", "jpeg", "tiff_adobe_deflate", "tiff_lzw", "packbits"])
def test_a_tiff_needs_all_of_its_strips(compression):
    data = encode(noise(32, 32), "TIFF", compression=compression, tiffinfo={278: 16})
    tags = Image.open(io.BytesIO(data)).tag_v2
    assert shown(data).shape == (32, 32, 3)
    taller = re.sub(rb"(\x01\x01[\x03\x04]\0\x01\0\0\0)\x20", rb"\1@", data)
    sparse = data.replace(struct.pack("<2I", *tags[273]), struct.pack("<2I", tags[273][0], 0))
    end = tags[273][1] + tags[279][1]
    zeroed = data[: end - 200] + bytes(200) + data[end:]
    for bad in {"raw": [taller, sparse], "packbits": [taller]}.get(compression, [taller, zeroed]):
        with pytest.raises(BadInput, match="truncated"):
            shown(bad)


def test_a_jpeg_2000_needs_all_of_its_tiles():
    data = encode(pixels := noise(40, 64), "JPEG2000", tile_size=(32, 32))
    assert np.array_equal(shown(data), pixels)
    with pytest.raises(BadInput, match="tiles are missing"):
        shown(data[: data.index(b"\xff\x90\0\x0a\0\x03")] + b"\xff\xd9")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "JPEG2000"])
def test_a_copy_whose_end_was_never_written_is_refused_but_zeros_after_a_whole_file_are_not(kind):
    data = encode(noise(96, 96), kind)
    with pytest.raises(BadInput, match="truncated"):
        shown(data[: len(data) // 2].ljust(len(data), b"\0"))
    padding = struct.pack(">I4s", 1032, b"free") + bytes(1024)
    assert np.array_equal(shown(data + padding), shown(data))


def test_a_webp_that_ends_in_zeros_because_it_is_flat_is_whole():
    pixels = np.concatenate([smooth(96, 640), np.full((1200, 640, 3), 255, np.uint8)])
    data = encode(pixels, "WEBP", method=0, lossless=True, quality=0)
    assert data.endswith(bytes(512))
    assert np.array_equal(shown(data), pixels)


def test_a_real_photo_whose_data_was_cut_out_is_refused(corpus):
    with pytest.raises(BadInput, match="premature end of data"):
        shown((corpus / "media/images/pixel-motion-photo-shortened.jpg").read_bytes(), (96, 96))


def test_harmless_padding_in_a_jpeg_changes_nothing():
    data = encode(smooth(203, 301), "JPEG")
    padded = data.replace(b"\xff\xda", b"\0\0\0\xff\xda")
    assert np.array_equal(shown(padded, (20, 20)), shown(data, (20, 20)))


def test_an_image_past_the_pixel_limit_is_refused_before_decoding():
    with pytest.raises(BadInput, match="250,000,000 pixels"):
        Picture(png(16_000, 16_000, 8, 0, [b""]))


@pytest.mark.parametrize("data", [b"", b"<html>Not found</html>", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_what_is_not_an_image_is_refused(data):
    with pytest.raises(BadInput, match=r"empty|not an image"):
        Picture(data)


def test_the_eight_real_orientations_show_one_landscape(corpus):
    first, *others = (
        shown(path.read_bytes(), (64, 96)) for path in sorted(corpus.glob("media/images/exif/*"))
    )
    assert len(others) == 7
    assert all(difference(other, first) < 1.5 for other in others)


def test_real_files_match_ffmpeg_laid_over_white(corpus, ffmpeg):
    # Left out: what ffmpeg 5 cannot open, turn or colour-manage.
    beyond = ("heic", "heif", "transparency.avif", "iss634", "orientation", "icc_profile")
    for path in sorted(corpus.glob("media/images/*.*")):
        if "shortened" in path.name:
            continue
        ours = shown(path.read_bytes())
        if any(word in path.name for word in beyond):
            assert ours.std() > 5, path.name
            continue
        command = [
            ffmpeg,
            "-v",
            "error",
            "-i",
            path,
            "-frames:v",
            "1",
            "-pix_fmt",
            "rgba",
            "-f",
            "rawvideo",
            "-",
        ]
        raw = subprocess.run(command, capture_output=True, check=True).stdout
        rgba = np.frombuffer(raw, np.uint8).reshape(*ours.shape[:2], 4).astype(float)
        alpha = rgba[..., 3:] / 255
        assert difference(ours, rgba[..., :3] * alpha + 255 * (1 - alpha)) < 3, path.name


@pytest.mark.parametrize("add", ["add_text", "add_itxt"])
def test_a_png_with_megabytes_of_metadata_is_read_up_to_our_limit(add, monkeypatch):
    info, pixels = PngImagePlugin.PngInfo(), noise(6, 8)
    getattr(info, add)("XML:com.adobe.xmp", "<rdf:li>xmp.did:0123</rdf:li>" * 100_000, zip=True)
    data = encode(pixels, pnginfo=info)
    assert np.array_equal(shown(data), pixels)
    with pytest.raises(ValueError, match="too large"):  # Other users of Pillow keep its own limit.
        Image.open(io.BytesIO(data))
    monkeypatch.setattr("datafactory.media.image.decode.MAX_PNG_METADATA_BYTES", 2**21)
    with pytest.raises(BadInput, match="metadata is past the limit of 2 MiB"):
        shown(data)
