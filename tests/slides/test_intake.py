"""Kinds of file that a reader easily takes for something else."""

import re

import numpy as np
import pydicom
import pytest

from tests.slides import writers
from tests.slides.scenes import HEIGHT, MPP, TILING, TISSUE, TRUE_TILES, WIDTH, places, refusal, scene
from tests.slides.writers import item
from validator.errors import ScanError
from validator.slides import describe, survey
from validator.slides.formats import why_not_opened
from validator.slides.formats.dicom import group_series
from validator.study.folders import Found, find_files
from validator.study.problems import Problems


def stacked(heights, paths, kept=None):
    """Store the frames once for each height and optical path."""

    def pack(dataset, streams):
        groups = []
        for height, name in zip(heights, paths, strict=True):
            for index in range(30)[:kept]:
                group = writers._placed(*divmod(index, 6))
                group.PlanePositionSlideSequence[0].ZOffsetInSlideCoordinateSystem = height + index / 8
                group.OpticalPathIdentificationSequence = [item(OpticalPathIdentifier=name)]
                groups.append(group)
        dataset.DimensionOrganizationType = "TILED_SPARSE"
        dataset.PerFrameFunctionalGroupsSequence, dataset.NumberOfFrames = groups, len(groups)
        dataset.PixelData = pydicom.encaps.encapsulate(streams[:kept] * len(heights))

    return pack


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (stacked([0, 1, 2], "111"), "focal planes"),
        (stacked([0, 1], "11", kept=12), "focal planes"),
        (stacked([0, 0], "12"), "optical paths"),
    ],
)
def test_frames_that_share_a_place_are_refused(tmp_path, pack, cause):
    assert cause in refusal(writers.dicom(tmp_path / "a.dcm", scene(), factors=(1,), pack=pack))


def test_one_plane_that_follows_the_tissue_s_height_is_read(tmp_path):
    path = writers.dicom(tmp_path / "a.dcm", scene(), factors=(1,), pack=stacked([0], "1"))
    assert places(survey(path, TILING)) == TRUE_TILES


def test_the_first_of_two_full_images_is_read_with_a_note(tmp_path):
    def pack(dataset, streams):
        dataset.NumberOfFrames = 60
        dataset.PixelData = pydicom.encaps.encapsulate(streams + streams[:1] * 30)

    found = survey(writers.dicom(tmp_path / "a.dcm", scene(), factors=(1,), pack=pack), TILING)
    assert places(found) == TRUE_TILES
    assert "the first was read" in found.description.notes[0]


@pytest.mark.parametrize(
    ("width", "height", "sound"),
    [(WIDTH, HEIGHT, True), (HEIGHT, WIDTH, True), (WIDTH - 200, HEIGHT, True), (WIDTH / 2, HEIGHT / 2, False)],
)
def test_the_imaged_area_must_bear_the_spacing_out(tmp_path, width, height, sound):
    sides = {"ImagedVolumeWidth": width * MPP / 1000, "ImagedVolumeHeight": height * MPP / 1000}
    path = writers.dicom(tmp_path / "a.dcm", scene(), factors=(1,), **sides)
    assert sound or "two conflicting resolutions: 0.435 and 0.2175" in refusal(path)
    assert places(survey(path, TILING, None if sound else MPP)) == TRUE_TILES


@pytest.mark.parametrize(("mpp", "stated"), [(14, None), (14, 0.25), (0.25, 0.25)])
def test_a_reduced_level_is_not_taken_for_the_scan(tmp_path, mpp, stated):
    path = writers.dicom(tmp_path / "a.dcm", scene(), mpp=mpp, factors=(2,))
    assert "full-resolution file" in refusal(path, mpp=stated)


def split(folder, count, kept, total):
    for part in kept:

        def pack(dataset, streams, part=part):
            size = len(streams) // count
            dataset.update({"ConcatenationUID": "1.2.3.4", "InConcatenationNumber": part, "NumberOfFrames": size})
            dataset.update({"ConcatenationFrameOffsetNumber": (part - 1) * size, "SOPInstanceUID": f"1.2.3.{part}"})
            dataset.update({"SeriesInstanceUID": "1.2.9.9"} | ({"InConcatenationTotalNumber": count} if total else {}))
            dataset.PixelData = pydicom.encaps.encapsulate(streams[(part - 1) * size :][:size])

        path = writers.dicom(folder / f"{part}.dcm", scene(), factors=(1,), pack=pack)
    return path


@pytest.mark.parametrize("total", [True, False])
@pytest.mark.parametrize("kept", [(1, 3), (1, 2), (2, 3), (1,)])
def test_a_lost_part_of_a_level_is_named(tmp_path, kept, total):
    assert "A file of the DICOM series is missing" in refusal(split(tmp_path, 3, kept, total))


def test_a_concatenation_of_one_names_the_setting_that_helps(tmp_path):
    with pytest.raises(ScanError, match="--max-size 0"):
        survey(split(tmp_path, 1, [1], False), TILING)


def test_a_grey_label_is_blamed_and_not_the_scan(tmp_path):
    path = writers.dicom(tmp_path / "a.dcm", scene(), factors=(1,))
    label = pydicom.dcmread(path)
    label.update({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL", "NONE"], "SamplesPerPixel": 1})
    label.SOPInstanceUID = "1.2.3"
    label.save_as(tmp_path / "0.dcm")
    with pytest.raises(ScanError, match=r"(?s)label or overview.*Move 0\.dcm out"):
        survey(path, TILING)


@pytest.mark.parametrize("name", ["2.25.3164967411464927409899201", "1.2.840.113619.2.55", "SM.1.2.840.113619.2"])
def test_files_named_by_uids_take_their_container_s_name(tmp_path, name):
    files = [
        writers.dicom(tmp_path / f"{name}{end}.dcm", scene()[:256], factors=(1,), **ids)
        for end, ids in enumerate([{"ContainerIdentifier": "0412", "SeriesInstanceUID": "1.2.3.4"}] * 2)
    ]
    assert [series.name for series in group_series(files)[0]] == ["0412"]


def test_values_that_fill_only_the_lower_bits_are_refused(tmp_path):
    assert "quarter of white" in refusal(writers.plain(tmp_path / "a.tiff", scene() // 4))


def test_tissue_in_a_sea_of_black_filling_is_no_fluorescence(tmp_path):
    pixels = np.zeros((4096, 6144, 3), np.uint8)
    pixels[256:768, 512:1024] = scene()[TISSUE][:512, :512]
    assert survey(writers.plain(tmp_path / "a.tiff", pixels, compression="zlib"), TILING).n_tiles == 4


def test_an_unknown_failure_passes_on_the_library_s_words_to_the_operator_alone(tmp_path):
    error = why_not_opened(writers.aperio(tmp_path / "a.svs", scene()), "aperio", "Odd value H26-01")
    assert ("H26-01" in error.cause, "Odd value H26-01" in error.fix) == (False, True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("czi-14-bit", "14 bits"),
        ("dicom-coarse-level-only", "full-resolution file"),
        ("dicom-concatenation-of-one", "only one file"),
        ("dicom-concatenation-part-lost", "is missing"),
        ("dicom-label-blamed", "label or overview"),
        ("dicom-spacing-contradicted", "conflicting"),
        ("dicom-sparse-optical-paths", "optical paths"),
        ("dicom-sparse-z-stack", "focal planes"),
    ],
)
def test_files_that_other_programs_wrote(shared, name, cause):
    files = (shared / "data/intake-cases" / name / "slides/New").rglob("*.*")
    assert re.search(cause, refusal(max(files, key=lambda file: file.stat().st_size)))


def test_real_jpeg_2000_and_real_tissue_amid_black(shared):
    path = shared / "data/intake-cases/real-aperio-jpeg2000/slides/Aperio/tcga-cr-7395.svs"
    assert "no resolution" in refusal(path)
    found = survey(path, TILING, 0.5)
    assert (found.n_tiles, found.description.compression) == (206, "JPEG 2000")
    assert survey(shared / "data/intake-cases/mostly-black-fill/slides/New/c1.tiff", TILING).n_tiles == 4


@pytest.mark.parametrize("other", [{"SOPClassUID": "1.2.840.10008.5.1.4.1.1.91.1"}, {"ImageType": ["", "", "LABEL"]}])
def test_an_annotation_or_a_label_in_a_slide_s_folder_is_no_slide(tmp_path, other):
    (tmp_path / "0412").mkdir()
    scan = writers.dicom(tmp_path / "0412/a.dcm", scene()[:256], factors=(1,))
    writers.dicom(tmp_path / "0412/b.dcm", scene(), factors=(1,), **other)
    assert find_files(tmp_path, "slides", Problems()) == [Found("0412", scan)]


@pytest.mark.parametrize(
    ("written", "clock"), [("20260314093015.25+0100", "09:30:15"), ("202603140930", "09:30:00"), ("20260314", "None")]
)
def test_a_dicom_scan_s_time_of_day_is_read(tmp_path, written, clock):
    found = describe(writers.dicom(tmp_path / "a.dcm", scene()[:256], factors=(1,), AcquisitionDateTime=written))
    assert (found.scanned, str(found.scanned_at)) == ("2026-03-14", clock)
