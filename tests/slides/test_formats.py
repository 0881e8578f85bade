import functools
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.slides import writers
from tests.slides.scenes import MPP, TILING, TRUE_TILES, places, refusal, scene, tiles_of, true_tiles
from validator.errors import ScanError
from validator.slides import describe, open_slide, slide_files, survey, write_slide


def own(path, pixels):
    write_slide(path, pixels, MPP)
    return path


def with_alpha(path, pixels):
    rgba = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    return writers.plain(path, rgba, compression="lzw", extrasamples=["unassalpha"])


def planes(path, pixels):
    return writers.plain(path, pixels.transpose(2, 0, 1), pyramid=False, compression="zlib", photometric="rgb")


like = functools.partial
# The file's name, its writer, the format, and whether it has the fast path.
KINDS = [
    ("own.svs", own, "Aperio SVS", True),
    ("Präparat 1.v2 (a).SVS", writers.aperio, "Aperio SVS", True),
    ("rgb.svs", writers.aperio_rgb, "Aperio SVS", True),
    ("j2k.svs", like(writers.aperio, compression=33005, photometric="rgb"), "Aperio SVS", True),
    ("j2k.ome.tif", like(writers.ome, compression=33003, photometric="rgb"), "Tiled TIFF", True),
    ("j2k.tiff", like(writers.plain, compression=34712, photometric="rgb"), "Tiled TIFF", True),
    ("big.tiff", like(writers.plain, file_options={"bigtiff": True, "byteorder": ">"}), "Tiled TIFF", True),
    ("oblong-tiles.tif", like(writers.plain, tile=(128, 512), subsampling=(2, 1)), "Tiled TIFF", True),
    ("deflate.tiff", like(writers.plain, compression="zlib", predictor=True), "Tiled TIFF", False),
    ("alpha.tiff", with_alpha, "Tiled TIFF", False),
    ("planes.tiff", planes, "Tiled TIFF", False),
    ("slide.ome.tif", writers.ome, "Tiled TIFF", True),
    ("trestle.tif", writers.trestle, "Trestle", True),
    ("slide.bif", writers.ventana, "Ventana", False),
    ("slide.NDPI", writers.ndpi, "Hamamatsu", True),
    ("slide.vms", writers.vms, "Hamamatsu", False),
    ("slide.mrxs", writers.mirax, "MIRAX", False),
    ("full.dcm", writers.dicom, "DICOM", True),
    ("sparse.dcm", like(writers.dicom, sparse_without={0, 6, 12}), "DICOM", False),
    ("raw.dcm", like(writers.dicom, compressed=False), "DICOM", False),
]


@pytest.mark.parametrize(("name", "write", "format_", "fast"), KINDS, ids=[kind[0] for kind in KINDS])
def test_every_format_gives_the_true_tiles_on_both_paths(tmp_path, name, write, format_, fast):
    path = write(tmp_path / name, scene())
    found = survey(path, TILING)
    assert (found.description.format, places(found)) == (format_, TRUE_TILES)
    assert found.description.mpp == pytest.approx((MPP, MPP), rel=1e-3)
    assert found.tissue_mm2 == pytest.approx((768 * MPP / 1000) ** 2, rel=0.07)
    with open_slide(path) as slide:
        assert slide.source.fast == fast
    tiles = tiles_of(path, found=found)
    assert np.abs(tiles.astype(int) - true_tiles()).mean() < 3.5
    assert np.array_equal(tiles, tiles_of(path, found=found, fast=False))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.svs", b"", "empty"),
        ("a.svs", b"<html>Sign in</html>", "not a slide"),
        ("a.iSyntax", b"<DataObject", "iSyntax"),
        ("a.vsi", b"II*\0", "Olympus"),
        ("a.svs", b"II*\0", "truncated"),
        ("a.dcm", bytes(128) + b"DICM", "truncated"),
    ],
)
def test_what_is_not_a_slide_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "gone.svs")
    (tmp_path / "folder.svs").mkdir()
    assert "directory" in refusal(tmp_path / "folder.svs")


def test_an_unreadable_format_says_how_to_convert_it(tmp_path):
    Image.fromarray(scene()[:64, :64]).save(tmp_path / "a.png")
    (tmp_path / "a.isyntax").write_bytes(b"<DataObject")
    writers.plain(tmp_path / "a.tiff", scene(), tile=None)
    for name, tool in (("a.png", "vips"), ("a.isyntax", "isyntax2raw"), ("a.tiff", "vips")):
        with pytest.raises(ScanError) as caught:
            describe(tmp_path / name)
        assert tool in caught.value.fix


def test_uncompressed_tiles_are_read_or_refused_as_such(tmp_path):
    assert (
        places(survey(writers.plain(tmp_path / "a.tiff", scene(), compression=None, tile=(256, 256)), TILING))
        == TRUE_TILES
    )
    assert "uncompressed" in refusal(writers.plain(tmp_path / "b.tiff", scene(), compression=None, tile=(240, 240)))


def test_a_scanners_own_file_that_only_openslide_understands_is_read_with_a_note(tmp_path, monkeypatch):
    own_format, converted = writers.ndpi(tmp_path / "a.ndpi", scene()), writers.plain(tmp_path / "a.tiff", scene())
    monkeypatch.setattr("tifffile.TiffFile", None)
    found = survey(own_format, TILING)
    assert places(found) == TRUE_TILES
    assert "could not be checked" in found.description.notes[0]
    assert "structure is damaged" in refusal(converted)


def test_a_ventana_layout_that_openslide_lacks_is_named(tmp_path):
    assert "direction" in refusal(writers.ventana(tmp_path / "a.bif", scene(), direction="LEFT"))


def test_mirax_is_its_file_and_its_folder(tmp_path):
    path = writers.mirax(tmp_path / "a.b.mrxs", scene())
    (tmp_path / "a.b" / "Thumbs.db").touch()
    names = ["a.b.mrxs", "Data0000.dat", "Data0001.dat", "Index.dat", "Slidedat.ini"]
    assert [file.name for file in slide_files(path)] == names
    assert "lower case" in refusal(shutil.copy(path, path.with_suffix(".MRXS")))
    (tmp_path / "a.b" / "Data0000.dat").unlink()
    assert "data folder" in refusal(path)
    shutil.rmtree(tmp_path / "a.b")
    assert "data folder" in refusal(path)


def test_mirax_settings_need_not_be_utf_8(tmp_path):
    path = writers.mirax(tmp_path / "a.mrxs", scene())
    with (tmp_path / "a/Slidedat.ini").open("ab") as settings:
        settings.write("[PROFILE]\nGRÖSSE=1\n".encode("latin-1"))
    assert places(survey(path, TILING)) == TRUE_TILES


def test_vms_is_its_index_and_the_images_it_names(tmp_path):
    path = writers.vms(tmp_path / "a.vms", scene())
    (tmp_path / "other.jpg").touch()
    assert [file.name for file in slide_files(path)] == ["a.vms", "image.jpg", "map.jpg"]


def test_any_file_of_a_dicom_series_is_the_same_slide(tmp_path):
    first = writers.dicom(tmp_path / "a.dcm", scene())
    writers.dicom(tmp_path / "b.dcm", scene()[::-1])
    assert slide_files(first) == slide_files(tmp_path / "a-4.dcm") == [tmp_path / "a-4.dcm", first]
    assert survey(tmp_path / "a-4.dcm", TILING) == survey(first, TILING)


def test_a_dicom_series_that_may_have_lost_a_level_is_read_with_a_note_if_it_is_fine_enough(tmp_path):
    found = survey(writers.dicom(tmp_path / "a.dcm", scene(), mpp=0.25, factors=(2, 4)), TILING)
    assert found.description.mpp == (0.5, 0.5)
    assert any("a finer one may be missing" in note for note in found.description.notes)


@pytest.mark.parametrize("kept", [0, 100, 300, 700, 5000])
def test_a_dicom_level_that_was_cut_short_does_not_pass_for_the_next(tmp_path, kept):
    path = writers.dicom(tmp_path / "a.dcm", scene(), mpp=0.25, factors=(1, 2), OpticalPathSequence=[])
    path.write_bytes(path.read_bytes()[:kept])
    cause = refusal(tmp_path / "a-2.dcm")
    assert "truncated" in cause or "full-resolution file" in cause


def test_only_vetted_metadata_is_kept(tmp_path):
    fields = f"MPP = {MPP}|StripeWidth = 2040|ScanScope ID = SS1234|Date = 12/29/09|User = a user|Filename = B24-1"
    found = survey(writers.aperio(tmp_path / "B24-1.svs", scene(), fields), TILING)
    facts = found.description
    assert (facts.make, facts.serial, facts.scanned) == ("Leica (Aperio)", "SS1234", "2009-12-29")
    assert (facts.software, facts.compression) == ("Aperio Image Library v11.2.1", "JPEG")
    assert "B24-1" not in found.model_dump_json()
    assert "a user" not in found.model_dump_json()


@pytest.mark.parametrize("text", ["<b>bold</b>", "=1+1", "{{ 1 }}", "x" * 49, "scan of b24-1", "C:\\scans\\a"])
def test_a_device_name_that_looks_like_anything_else_is_dropped(tmp_path, text):
    assert describe(writers.plain(tmp_path / "B24-1.tiff", scene()[:64, :64], software=text)).software is None


def test_dicom_names_its_device_and_not_its_patient(tmp_path):
    device = {
        "Manufacturer": "Maker",
        "ManufacturerModelName": "M 1",
        "DeviceSerialNumber": "7",
        "SoftwareVersions": "1.2",
    }
    facts = describe(writers.dicom(tmp_path / "a.dcm", scene(), PatientID="P12345", **device))
    assert (facts.make, facts.model, facts.serial, facts.software) == ("Maker", "M 1", "7", "1.2")
    assert "P12345" not in facts.model_dump_json()


@pytest.mark.parametrize("quality", [30, 70, 95])
def test_jpeg_quality_comes_from_the_stored_tables(tmp_path, quality):
    write_slide(tmp_path / "a.svs", scene()[:256, :256], MPP, quality)
    with open_slide(tmp_path / "a.svs") as slide:
        assert slide.description.jpeg_quality == quality
