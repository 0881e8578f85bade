import io
import struct

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from tests.slides import writers
from tests.slides.scenes import MPP, TILING, refusal, scene, tiles_of
from validator.profile import Tiling
from validator.slides import open_slide, survey, write_slide

SMALL = scene()[:720, 240:960]
ICC = Tiling(colour="icc")
# sRGB's primaries under D50, one a row.
PRIMARIES = np.array([[0.43607, 0.22249, 0.01392], [0.38515, 0.71687, 0.09708], [0.14307, 0.06061, 0.71410]])


def linear_profile(primaries):
    """Return an ICC profile of a device whose values are proportional to light."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *np.rint(np.multiply(values, 65536)).astype(int))

    white = xyz([0.9642, 1, 0.8249])
    tags = {b"wtpt": white} | {name + b"TRC": b"curv" + bytes(8) for name in (b"r", b"g", b"b")}
    tags |= {name + b"XYZ": xyz(row) for name, row in zip((b"r", b"g", b"b"), primaries, strict=True)}
    table, body = struct.pack(">I", len(tags)), b""
    for name, data in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(data))
        body += data
    header = struct.pack(">I4x4s12s12x4s28x", 128 + len(table + body), b"\2\x10\0\0", b"scnrRGB XYZ ", b"acsp")
    return (header + white[8:]).ljust(128, b"\0") + table + body


def test_an_icc_profile_is_applied_on_request_and_never_otherwise(tmp_path):
    write_slide(tmp_path / "none.svs", SMALL, MPP)
    write_slide(tmp_path / "icc.svs", SMALL, MPP, icc_profile=linear_profile(PRIMARIES[::-1]))
    tile = tiles_of(tmp_path / "icc.svs")[0]
    assert np.array_equal(tile, tiles_of(tmp_path / "none.svs")[0])
    light = tile[..., ::-1] / 255  # The device's red primary is sRGB's blue.
    expected = 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    with open_slide(tmp_path / "icc.svs") as slide:
        assert slide.description.has_icc
        assert np.abs(slide.to_srgb(tile) - expected).max() < 1.5
    with open_slide(tmp_path / "none.svs") as slide:
        assert not slide.description.has_icc
        assert np.array_equal(slide.to_srgb(tile), tile)


def test_a_broken_profile_matters_only_if_it_is_to_be_applied(tmp_path):
    write_slide(tmp_path / "a.svs", SMALL, MPP, icc_profile=b"not a profile" * 20)
    assert survey(tmp_path / "a.svs", TILING).n_tiles
    assert "ICC" in refusal(tmp_path / "a.svs", tiling=ICC)


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_or_mirrored_image_is_refused(tmp_path, orientation, compression):
    options = {"compression": compression, "extratags": [(274, "H", 1, orientation, False)]}
    assert f"orientation is {orientation}" in refusal(writers.plain(tmp_path / "a.tiff", SMALL[:64, :64], **options))


def test_an_upright_image_may_say_so(tmp_path):
    assert survey(writers.plain(tmp_path / "a.tiff", SMALL, extratags=[(274, "H", 1, 1, False)]), TILING).n_tiles


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (SMALL.astype(np.uint16) * 16, {"photometric": "rgb"}, "16 bits"),
        (SMALL.astype(np.float32), {"photometric": "rgb"}, "32 bits"),
        (SMALL[..., 1], {}, "greyscale"),
        (SMALL.transpose(2, 0, 1), {"photometric": "minisblack"}, "greyscale"),
        (SMALL[..., 1:2].repeat(3, axis=2), {}, "greyscale"),
        (SMALL[..., [0, 1, 2, 2]], {"photometric": "separated"}, "colour space"),
        (SMALL, {"photometric": "cielab"}, "colour space"),
        (255 - SMALL, {}, "fluorescence"),
        (np.asarray(Image.fromarray(SMALL).convert("YCbCr")), {}, "stored as YCbCr"),
    ],
)
def test_what_is_not_8_bit_brightfield_rgb_is_refused(tmp_path, pixels, options, cause):
    assert cause in refusal(writers.plain(tmp_path / "a.tiff", pixels, pyramid=False, compression="zlib", **options))


def marked_rgb(tile):
    buffer = io.BytesIO()
    Image.fromarray(tile).save(buffer, "JPEG", keep_rgb=True)
    return buffer.getvalue()


def unmarked_ycbcr(tile):
    stream = simplejpeg.encode_jpeg(tile, colorsubsampling="444")
    return stream[:2] + stream[20:]


@pytest.mark.parametrize(
    ("encode", "tag", "cause"),
    [
        (writers.jpeg, "rgb", "says RGB but the tiles are stored as YCbCr"),
        (unmarked_ycbcr, "rgb", "says RGB but the tiles are stored as YCbCr"),
        (marked_rgb, "ycbcr", "says YCbCr but the tiles are stored as RGB"),
    ],
)
def test_a_wrong_colour_tag_is_refused(tmp_path, encode, tag, cause):
    streams = [encode(tile) for tile in writers.cut(SMALL, 240)]
    assert cause in refusal(writers.encoded(tmp_path / "a.svs", streams, SMALL.shape, tag))


def test_rgb_tiles_with_no_marker_under_a_ycbcr_tag_are_refused(tmp_path):
    writers.set_tag(writers.aperio_rgb(tmp_path / "a.svs", SMALL), "PhotometricInterpretation", 6)
    assert "stored as RGB" in refusal(tmp_path / "a.svs")


@pytest.mark.parametrize("margin", [(243, 128, 128), (130, 130, 140)])
def test_ycbcr_read_as_rgb_is_refused_though_part_of_it_looks_like_glass(tmp_path, margin):
    pixels = np.array(Image.fromarray(SMALL).convert("YCbCr"))
    pixels[:, -128:], pixels[:, :64] = margin, (130, 130, 140)
    assert "stored as YCbCr" in refusal(writers.plain(tmp_path / "a.tiff", pixels, compression="zlib"))


def test_a_wrong_colour_tag_is_refused_in_dicom_too(tmp_path):
    assert "stored as YCbCr" in refusal(writers.dicom(tmp_path / "a.dcm", SMALL, PhotometricInterpretation="RGB"))
