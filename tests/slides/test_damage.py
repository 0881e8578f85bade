import functools
import re

import numpy as np
import openslide
import pytest

from tests.slides import writers
from tests.slides.scenes import TILING, TRUE_TILES, places, refusal, scene, tiles_of
from validator.errors import ScanError
from validator.slides import survey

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
