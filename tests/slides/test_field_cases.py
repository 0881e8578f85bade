"""Files as scanners and converters write them: each is read, or refused for its true cause and never as damaged."""

import io

import imagecodecs
import numpy as np
import pydicom
import pytest
import simplejpeg
import tifffile
from PIL import Image

from tests.slides import writers
from tests.slides.scenes import MPP, TILING, TRUE_TILES, places, refusal, scene, tiles_of, true_tiles
from validator.errors import ScanError
from validator.slides import describe, survey

SMALL = scene()[:512, 256:1024]


@pytest.mark.parametrize(
    ("case", "file", "tiles"),
    [
        ("aperio-corner-tile", "c1.svs", 9),
        ("aperio-scrambled-parent", "c1.svs", 9),
        ("dicom-resampled-20x", "c1/a.dcm", 16),
        ("rgb-with-jfif", "c1.svs", 9),
        ("slide-black-fill", "c1.tiff", 4),
        ("slide-coverslip-edge", "c1.svs", 4),
        ("slide-fat", "c1.svs", 20),
        ("slide-fat", "../Ref/c1.svs", 20),
        ("slide-ome-jpeg2000", "c1.ome.tif", 8),
        ("slide-yellow-glass", "c1.svs", 4),
    ],
)
def test_a_healthy_slide_is_read(shared, case, file, tiles):
    path = shared / "data/field-cases" / case / "slides/New" / file
    found = survey(path, TILING)
    assert len(tiles_of(path, found=found)) == tiles
    assert not any("Pen" in note for note in found.description.notes)


@pytest.mark.parametrize(
    ("case", "file", "cause", "fix"),
    [
        ("aperio-z-stack", "c1.svs", "focal planes", "one focal plane"),
        ("dicom-z-stack", "c1/a.dcm", "focal planes", "one focal plane"),
        ("dicom-jpeg2000-ycbcr", "c1/a.dcm", "colours would be wrong", "original file"),
        ("mirax-jpeg-xr", "a.mrxs", "(JPEG XR)", "compression to JPEG"),
        ("ndpi-jpeg-xr", "c1.ndpi", "(JPEG XR)", "compression to JPEG"),
        ("philips-two-spacings", "c1.tiff", "0.249 and 0.499", "State the true"),
        ("slide-intact-called-damaged", "c1.czi", "not supported", "Export"),
        ("slide-ome-overview-first", "c1.ome.tif", "several images", "--series"),
        ("slide-ome-scenes", "c1.ome.tif", "several images (2 scenes", "one image"),
    ],
)
def test_a_refusal_names_what_is_unsupported(shared, case, file, cause, fix):
    with pytest.raises(ScanError) as caught:
        survey(shared / "data/field-cases" / case / "slides/New" / file, TILING)
    assert cause in caught.value.cause
    assert fix in caught.value.fix
    assert "damaged" not in caught.value.cause
    assert "again" not in caught.value.fix


def test_grundium_is_named(shared):
    found = describe(shared / "data/field-cases/grundium/slides/New/c1.svs")
    assert (found.make, found.model, found.serial) == ("Grundium", "Ocus", None)


def test_the_round_spacing_of_a_philips_level_is_no_conflict(shared, tmp_path):
    content = (shared / "data/field-cases/philips-two-spacings/slides/New/c1.tiff").read_bytes()
    (tmp_path / "a.tiff").write_bytes(content.replace(b"0.000249", b"0.000485"))
    assert describe(tmp_path / "a.tiff").mpp == pytest.approx((0.485, 0.485))


@pytest.mark.parametrize(
    ("other", "is_scan"),
    [
        ((SMALL[:256, :384], writers.physical_size(MPP)), True),
        ((SMALL[:300, :200], writers.physical_size(2 * MPP)), True),
        ((SMALL, {}), True),
        ((SMALL[::2, ::2], writers.physical_size(2 * MPP)), False),
        ((SMALL[:300, :200], writers.physical_size(12)), False),
        ((SMALL[:400], {"Name": "macro image"}), False),
        ((SMALL[:100, :100], {}), False),
    ],
)
def test_a_second_scene_is_refused_and_a_level_or_a_label_is_not(tmp_path, other, is_scan):
    path = writers.ome(tmp_path / "a.ome.tif", SMALL, other)
    assert "several images" in refusal(path) if is_scan else survey(path, TILING).n_tiles == 2


def test_a_second_page_of_a_plain_tiff_is_a_scene_too(tmp_path):
    path = writers.plain(tmp_path / "a.tiff", SMALL)
    tifffile.imwrite(path, SMALL[::-1], append=True, tile=(256, 256), metadata=None)
    assert "several images" in refusal(path)


def test_the_first_of_several_focal_planes_is_read_with_a_note(tmp_path):
    metadata = {"axes": "ZYXS", **writers.physical_size(MPP)}
    stack = np.stack([SMALL] * 3)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, tile=(256, 256), compression="zlib", metadata=metadata)
    assert "several focal planes" in survey(tmp_path / "a.ome.tif", TILING).description.notes[0]


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def as_jpeg_2000(dataset, _):
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000


@pytest.mark.parametrize(
    ("pixels", "transform", "tag", "is_read"),
    [
        (SMALL, True, "YBR_ICT", True),
        (SMALL, False, "RGB", True),
        (ycbcr(SMALL), False, "YBR_ICT", False),
        (ycbcr(SMALL), False, "YBR_RCT", False),
        (ycbcr(SMALL), False, "RGB", False),
    ],
)
def test_jpeg_2000_in_dicom_is_read_only_in_its_true_colours(tmp_path, pixels, transform, tag, is_read):
    def encode(tile):
        return imagecodecs.jpeg2k_encode(tile, level=45, codecformat="j2k", mct=transform)

    options = {"encode": encode, "pack": as_jpeg_2000, "PhotometricInterpretation": tag}
    path = writers.dicom(tmp_path / "a.dcm", pixels, **options)
    if is_read:
        assert np.abs(tiles_of(path).astype(int) - true_tiles()[:2]).mean() < 3
    else:
        assert "colours would be wrong" in refusal(path)


def test_aperio_jpeg_2000_that_openslide_would_convert_twice_is_refused(tmp_path):
    path = writers.aperio(tmp_path / "a.svs", SMALL, compression=33003, photometric="rgb")
    assert "says YCbCr but the tiles are stored as RGB" in refusal(path)


def test_damage_is_found_in_a_file_that_openslide_does_not_open(tmp_path):
    path = writers.ome(tmp_path / "a.ome.tif", SMALL, compression=33003, photometric="rgb")
    before = survey(path, TILING)
    _, offset, length = writers.stored_place(path, 300, 300)
    writers.overwrite(path, offset + length // 2, bytes(512))
    assert "corrupt" in refusal(path, found=before)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"ImageType": None}, "Image Type"),
        ({"PlanarConfiguration": 1}, "layout is not supported"),
        ({"PhotometricInterpretation": "YBR_FULL"}, "colour space is not supported"),
    ],
)
def test_a_dicom_variant_is_named(tmp_path, attributes, cause):
    assert cause in refusal(writers.dicom(tmp_path / "a.dcm", SMALL, **attributes))


@pytest.mark.parametrize(("code", "name"), [(50002, "JPEG XL"), (22610, "JPEG XR"), (34712, "JPEG 2000"), (9999, "")])
def test_another_compression_is_named(tmp_path, code, name):
    path = writers.aperio(tmp_path / "a.svs", SMALL)
    writers.set_tag(path, "Compression", code)
    assert name in refusal(path)
    assert "compression" in refusal(path)


def test_the_pixels_decide_what_a_jfif_marker_leaves_open(tmp_path):
    def with_jfif(tile):
        buffer = io.BytesIO()
        Image.fromarray(tile, "YCbCr").save(buffer, "JPEG", quality=90, subsampling=0)  # Stored unconverted.
        return buffer.getvalue()

    path = writers.encoded(tmp_path / "a.svs", map(with_jfif, writers.cut(SMALL, 240)), SMALL.shape, "rgb")
    assert np.abs(tiles_of(path).astype(int) - true_tiles()[:2]).mean() < 3
    streams = [simplejpeg.encode_jpeg(tile, colorsubsampling="444") for tile in writers.cut(SMALL, 240)]
    assert "stored as YCbCr" in refusal(writers.encoded(tmp_path / "b.svs", streams, SMALL.shape, "rgb"))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_aperios_overwritten_corner_tile_may_lie_over_tissue(tmp_path, options):
    path = writers.aperio(tmp_path / "a.svs", scene(), **options)
    writers.overwrite(path, writers.stored_place(path, 0, 0, level=1)[1], b"\x11" + bytes(40))
    assert places(survey(path, TILING)) == TRUE_TILES
