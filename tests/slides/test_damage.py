import functools
import io
import re

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.slides import writers
from tests.slides.scenes import TILING, TRUE_TILES, places, refusal, scene, tiles_of
from validator.errors import ScanError
from validator.slides import jpeg2000, survey

IN_TISSUE, IN_GLASS = (800, 600), (100, 100)
BOTH_PATHS = pytest.mark.parametrize("fast", [True, False])


def zero(path, offset, length):
    writers.overwrite(path, offset, bytes(length))


def zero_second_half(path, offset, length):
    writers.overwrite(path, offset + length // 2, bytes(length - length // 2 - 2))


def scramble(path, offset, length):
    writers.overwrite(path, offset + length // 3, np.random.default_rng(0).bytes(length // 3))


@BOTH_PATHS
@pytest.mark.parametrize("harm", [zero, zero_second_half, scramble, writers.half_damage])
def test_damage_under_tissue_is_found_by_the_survey_and_again_while_reading(tmp_path, harm, fast):
    path = writers.aperio(tmp_path / "a.svs", scene())
    before = survey(path, TILING)
    harm(path, *writers.stored_place(path, *IN_TISSUE)[1:])
    assert refusal(path) == refusal(path, found=before, fast=fast)
    assert "under the tissue is corrupt" in refusal(path)


def test_openslide_alone_would_miss_a_half_damaged_tile(tmp_path):
    path = writers.aperio(tmp_path / "a.svs", scene())
    writers.half_damage(path, *writers.stored_place(path, *IN_TISSUE)[1:])
    with openslide.OpenSlide(path) as native:
        pixels = np.asarray(native.read_region((720, 480), 0, (240, 240)))[..., :3]
    assert np.abs(pixels.astype(int) - scene()[480:720, 720:960]).mean() > 10


@pytest.mark.parametrize("pyramid", [True, False])
@pytest.mark.parametrize("harm", [zero, writers.half_damage])
def test_damage_excludes_a_scan_only_under_tissue(tmp_path, harm, pyramid):
    path = writers.aperio(tmp_path / "a.svs", scene(), pyramid=pyramid)
    before = tiles_of(path)
    harm(path, *writers.stored_place(path, *IN_GLASS)[1:])
    assert np.array_equal(tiles_of(path), before)
    harm(path, *writers.stored_place(path, *IN_TISSUE)[1:])
    assert "corrupt" in refusal(path)


def test_damage_in_the_level_that_shows_the_tissue_is_refused(tmp_path):
    path = writers.aperio(tmp_path / "a.svs", scene())
    writers.half_damage(path, *writers.stored_place(path, 200, 150, level=1)[1:])
    assert "corrupt" in refusal(path)


def zero_a_sector(path, offset, length):
    writers.overwrite(path, offset + length // 2, bytes(512))


@pytest.mark.parametrize("harm", [zero_second_half, zero_a_sector, scramble])
def test_damage_that_the_jpeg_2000_decoder_takes_for_pixels_is_found(tmp_path, harm):
    path = writers.aperio(tmp_path / "a.svs", scene(), compression=33005, compressionargs={"level": 45})
    before = survey(path, TILING)
    harm(path, *writers.stored_place(path, *IN_TISSUE)[1:])
    assert "corrupt" in refusal(path)
    assert "corrupt" in refusal(path, found=before)


@pytest.mark.parametrize("options", [{"tile_size": (64, 64), "plt": True}, {"precinct_size": (64, 64)}, {}])
@pytest.mark.parametrize("corner", [0, 512])
def test_sound_jpeg_2000_of_other_encoder_settings_passes(options, corner):
    stream = io.BytesIO()
    tile = Image.fromarray(scene()[corner : corner + 240, corner : corner + 240])
    tile.save(stream, "JPEG2000", quality_layers=[80, 40, 20, 10], **options)
    assert jpeg2000.is_intact(stream.getvalue())


@pytest.mark.parametrize("layout", ["planes", "alpha", "uncompressed"])
def test_a_half_zeroed_tile_is_found_in_other_layouts(tmp_path, layout):
    pixels, options = {
        "planes": (np.moveaxis(scene(), 2, 0), {"planarconfig": "separate", "compression": "jpeg"}),
        "alpha": (np.dstack([scene(), np.full_like(scene()[..., 0], 255)]), {"compression": "zlib"}),
        "uncompressed": (scene(), {}),
    }[layout]
    path = tmp_path / "a.tiff"
    tifffile.imwrite(path, pixels, tile=(256, 256), photometric="rgb", **options, **writers.per_cm(0.435))
    before = survey(path, TILING)
    assert places(before) == TRUE_TILES
    zero_second_half(path, *writers.stored_place(path, *IN_TISSUE)[1:])
    assert "corrupt" in refusal(path, found=before)


def test_damage_in_all_the_tissue_is_not_taken_for_the_encoders_habit(tmp_path):
    streams = [writers.jpeg(tile) for tile in writers.cut(scene(), 240)]
    early = [stream[:-2] + b"\x55" * 30 + b"\xff\xd9" if len(stream) > 2000 else stream for stream in streams]
    assert "corrupt" in refusal(writers.encoded(tmp_path / "a.svs", early, scene().shape))


@pytest.mark.parametrize("alpha", [0, 100, 200])
def test_tissue_that_is_partly_transparent_is_refused(tmp_path, alpha):
    pixels, path = np.dstack([scene(), np.full_like(scene()[..., 0], alpha)]), tmp_path / "a.tiff"
    tifffile.imwrite(path, pixels, tile=(256, 256), photometric="rgb", **writers.per_cm(0.435))
    assert "transparent" in refusal(path)


def test_a_copy_that_left_zeros_is_called_damaged(tmp_path):
    path = writers.aperio(tmp_path / "a.svs", scene())
    zero(path, 8, path.stat().st_size - 8)
    assert "damaged" in refusal(path)


def test_a_row_of_tiles_lost_from_a_slide_with_no_pyramid_is_refused(tmp_path):
    path = writers.aperio(tmp_path / "a.svs", scene(), pyramid=False)
    for x in range(0, 1536, 240):
        writers.drop_tile(path, x, 600)
    assert "missing" in refusal(path)


@pytest.mark.parametrize("fault", ["padded", "tile lost"])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_faulty_lower_level_does_not_move_or_hide_the_tissue(tmp_path, fault, compression):
    low, path = writers.reduced(scene(), 4), tmp_path / "a.tiff"
    if fault == "padded":
        low = np.pad(low, ((0, 64), (0, 0), (0, 0)), constant_values=255)
    with tifffile.TiffWriter(path) as file:
        for reduced, pixels in enumerate((scene(), low)):
            file.write(pixels, tile=(96, 96), compression=compression, subfiletype=reduced, **writers.per_cm(0.435))
    if fault == "tile lost":
        with tifffile.TiffFile(path, mode="r+") as file:
            lengths = file.pages[1].tags["TileByteCounts"]
            lengths.overwrite([0 if index == 6 else length for index, length in enumerate(lengths.value)])
    assert places(survey(path, TILING)) == TRUE_TILES


def test_a_deflated_tile_is_held_to_its_checksum(tmp_path):
    path = writers.plain(tmp_path / "a.tiff", scene(), compression="zlib", compressionargs={"level": 0})
    _, offset, length = writers.stored_place(path, *IN_TISSUE)
    writers.overwrite(path, offset + length // 2, bytes(9))
    assert "corrupt" in refusal(path)


@pytest.mark.parametrize(
    ("name", "write", "data", "marker"),
    [
        ("a.dcm", writers.dicom, "a.dcm", b"\xff\xd8\xff"),
        ("a.dcm", functools.partial(writers.dicom, sparse_without=()), "a.dcm", b"\xff\xd8\xff"),
        ("a.mrxs", writers.mirax, "a/Data0000.dat", b"\xff\xd8\xff"),
        ("a.bif", writers.ventana, "a.bif", b"\xff\xd8\xff"),
        ("a.ndpi", writers.ndpi, "a.ndpi", b"\xff[\xd0-\xd7]"),
    ],
)
@BOTH_PATHS
def test_half_damage_is_found_in_other_formats(tmp_path, name, write, data, marker, fast):
    path = write(tmp_path / name, scene())
    before = survey(path, TILING)
    starts = np.array([found.start() for found in re.finditer(marker, (tmp_path / data).read_bytes())])
    lengths = np.diff(starts)
    rich = np.flatnonzero(lengths > 3 * lengths.min() + 100)
    chosen = rich[len(rich) // 3]
    writers.half_damage(tmp_path / data, starts[chosen], lengths[chosen])
    assert "corrupt" in refusal(path, found=before, fast=fast)


def test_tiles_that_their_encoder_padded_are_sound(tmp_path):
    streams = [writers.jpeg(tile) for tile in writers.cut(scene(), 240)]
    padded = [
        stream[:-2] + bytes(index % 3 * 20) + stream[-2:] + bytes(index % 2) for index, stream in enumerate(streams)
    ]
    clean = tiles_of(writers.encoded(tmp_path / "a.svs", streams, scene().shape))
    assert np.array_equal(tiles_of(writers.encoded(tmp_path / "b.svs", padded, scene().shape)), clean)


def test_a_fault_in_every_tile_is_left_to_openslide_and_noted(tmp_path):
    streams = [writers.jpeg(tile)[:-2] + b"\x55" * 30 + b"\xff\xd9" for tile in writers.cut(scene(), 240)]
    found = survey(writers.encoded(tmp_path / "a.svs", streams, scene().shape), TILING)
    assert places(found) == TRUE_TILES
    assert "could not be checked" in found.description.notes[0]


@pytest.mark.parametrize("pyramid", [True, False])
@pytest.mark.parametrize("write", [writers.aperio, writers.plain])
def test_a_tile_may_be_absent_only_from_glass(tmp_path, write, pyramid):
    path = write(tmp_path / "a.tiff", scene(), pyramid=pyramid)
    before = tiles_of(path)
    for y in range(0, 1280, 240):
        writers.drop_tile(path, 0, y)
    assert np.array_equal(tiles_of(path), before)
    writers.drop_tile(path, *IN_TISSUE)
    assert "missing" in refusal(path)


@BOTH_PATHS
def test_a_missing_tile_is_never_read_as_glass(tmp_path, fast):
    path = writers.aperio(tmp_path / "a.svs", scene())
    before = survey(path, TILING)
    writers.drop_tile(path, *IN_TISSUE)
    assert "missing" in refusal(path, found=before, fast=fast)


def test_a_frame_missing_from_sparse_dicom_is_refused(tmp_path):
    assert "missing" in refusal(writers.dicom(tmp_path / "a.dcm", scene(), sparse_without={15}))


@pytest.mark.parametrize("kept", [0.00002, 0.0002, 0.01, 0.5, 0.93, 0.999])
@pytest.mark.parametrize(
    ("name", "write", "data"),
    [
        ("a.svs", writers.aperio, "a.svs"),
        ("a.ndpi", writers.ndpi, "a.ndpi"),
        ("a.bif", writers.ventana, "a.bif"),
        ("a.mrxs", writers.mirax, "a/Data0000.dat"),
    ],
)
def test_a_file_cut_anywhere_is_called_truncated(tmp_path, name, write, data, kept):
    path = write(tmp_path / name, scene()[:512, :768])
    content = (tmp_path / data).read_bytes()
    (tmp_path / data).write_bytes(content[: max(int(kept * len(content)), 6)])
    assert "truncated" in refusal(path)


def test_a_damaged_header_gives_a_refusal_or_tiles_and_nothing_else(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    for path in (
        writers.aperio(tmp_path / "a.svs", scene()[:512, :768]),
        writers.dicom(tmp_path / "a.dcm", scene()[:512, :768]),
    ):
        content = path.read_bytes()
        for _ in range(20):
            path.write_bytes(content)
            writers.overwrite(path, int(rng.integers(700)), rng.bytes(2))
            try:
                outcomes.add(tiles_of(path).dtype)
            except ScanError:
                outcomes.add(ScanError)
    assert outcomes == {np.dtype(np.uint8), ScanError}
