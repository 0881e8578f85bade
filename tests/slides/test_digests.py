"""How much of a slide is read, and that no damage hides in what is no longer read at every opening."""

import hashlib
import re

import numpy as np
import pydicom
import pytest

from tests.slides import writers
from tests.slides.scenes import TILING, TRUE_TILES, places, refusal, scene, tiles_of
from validator.errors import ScanError
from validator.slides import checked_digests, slide_files, survey
from validator.slides.formats import dicom, dicom_frames


def no_table(dataset, streams):
    dataset.PixelData = pydicom.encaps.encapsulate(streams, has_bot=False)


def extended_table(dataset, streams):
    packed = pydicom.encaps.encapsulate_extended(streams)
    dataset.PixelData, dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths = packed


def two_fragments(dataset, streams):
    dataset.PixelData = pydicom.encaps.encapsulate(streams, fragments_per_frame=2)


def open_ended(dataset, _):
    if "PerFrameFunctionalGroupsSequence" in dataset:
        dataset["PerFrameFunctionalGroupsSequence"].is_undefined_length = True


LAYOUTS = [
    {},
    {"pack": no_table},
    {"pack": extended_table},
    {"sparse_without": {0}},
    {"sparse_without": {0}, "pack": open_ended},
]


@pytest.mark.parametrize("layout", [*LAYOUTS, {"pack": two_fragments}])
def test_frames_are_found_where_pydicom_finds_them(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(dicom_frames, "WINDOW_BYTES", 128)
    path = writers.dicom(tmp_path / "a.dcm", scene(), **layout)
    content, found = path.read_bytes(), dicom_frames.find_frames(path, dicom._header(path)[1])
    _, *fragments = pydicom.encaps.generate_fragments(pydicom.dcmread(path).PixelData)
    assert [content[offset : offset + length] for offset, length in found] == fragments
    assert places(survey(path, TILING)) == TRUE_TILES
    assert np.array_equal(tiles_of(path), tiles_of(path, fast=False))
    path.write_bytes(content[:-2000])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("layout", LAYOUTS[:4])
def test_a_broken_frame_header_over_glass_is_found_before_features_are_kept(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(dicom_frames, "SAMPLED_FRAMES", 1)
    path = writers.dicom(tmp_path / "a.dcm", scene(), **layout)
    writers.overwrite(path, [*re.finditer(b"\xff\xd8\xff", path.read_bytes())][2].start() - 8, bytes(8))
    for read in (checked_digests, tiles_of):
        with pytest.raises(ScanError, match="damaged"):
            read(path)


@pytest.mark.parametrize(
    ("name", "write", "options", "data"),
    [
        ("a.mrxs", writers.mirax, {}, "a/Data0000.dat"),
        ("a.bif", writers.ventana, {}, "a.bif"),
        ("a.dcm", writers.dicom, {"sparse_without": ()}, "a.dcm"),
    ],
)
def test_one_pass_hashes_and_checks_every_tile_whose_place_is_unknown(tmp_path, name, write, options, data):
    path = write(tmp_path / name, scene(), **options)
    assert checked_digests(path) == [hashlib.sha256(file.read_bytes()).hexdigest() for file in slide_files(path)]
    starts = np.array([found.start() for found in re.finditer(b"\xff\xd8\xff", (tmp_path / data).read_bytes())])
    chosen = np.argsort(np.diff(starts))[-4]
    writers.half_damage(tmp_path / data, starts[chosen], np.diff(starts)[chosen])
    with pytest.raises(ScanError, match="corrupt"):
        checked_digests(path)
