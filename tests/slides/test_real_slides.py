"""Public slides and real scanners' pixels. Skipped where the reference material is not at hand."""

import csv
import itertools

import numpy as np
import pytest
from PIL import Image

from tests.slides.scenes import TILING, places, refusal, tiles_of
from validator.slides import open_slide, survey, suspected_swaps, write_slide

CAUSES = {
    "mpp-missing.svs": "no resolution",
    "mpp-72dpi.tiff": "placeholder",
    "mpp-tags-disagree.svs": "conflicting",
    "mpp-stale.svs": "resize",
    "dicom-level0-lost/level-1.dcm": "too coarse",
    "mrxs-no-folder.mrxs": "data folder",
    "stripped.tiff": "strips",
    "ycbcr-labelled-rgb.svs": "colour space",
    "orientation-4.svs": "orientation",
    "rgb-16-bit.svs": "16 bits",
    "greyscale.svs": "greyscale",
    "truncated.svs": "truncated",
    "tile-zeroed.svs": "corrupt",
    "tile-damaged.svs": "corrupt",
    "blank.svs": "No tissue",
}


def test_every_hard_slide_has_its_expected_outcome(shared):
    folder = shared / "data/hard-slides"
    clean = tiles_of(folder / "clean.svs")
    with (folder / "expected.csv").open(encoding="utf-8") as file:
        outcomes = {row["file"]: row["outcome"] for row in csv.DictReader(file)}
    assert CAUSES.keys() < outcomes.keys()
    for name, outcome in outcomes.items():
        if name in CAUSES:
            assert outcome != "same"
            assert CAUSES[name] in refusal(folder / name)
        elif name == "mpp-anisotropic.tiff":
            squared = [Image.fromarray(tile).resize((223, 223), Image.LANCZOS) for tile in tiles_of(folder / name)]
            assert np.abs(np.array(squared, int) - clean).mean() < 7
        else:
            assert outcome != "refuse"
            assert np.array_equal(tiles_of(folder / name), clean), name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("test3-TRITC 2 (560).ndpi", "fluorescence"),
        ("boxes.tiff", "placeholder"),
        ("small.svs", "smaller than one tile"),
        ("boxes-dicom/boxes_0.dcm", "smaller than one tile"),
        ("boxes-dicom/boxes_1.dcm", "smaller than one tile"),
        ("highdicom-rgb/sm_image.dcm", "smaller than one tile"),
        ("highdicom-grey/sm_image_grayscale.dcm", "greyscale"),
        ("highdicom-jpegls/sm_image_jpegls.dcm", "JPEG-LS"),
    ],
)
def test_public_slides_are_refused_for_a_true_reason(shared, name, cause):
    assert cause in refusal(shared / "data/public-slides" / name)


def test_a_real_aperio_slide_gives_its_tissue(shared):
    found = survey(shared / "data/public-slides/CMU-1-Small-Region.svs", TILING)
    assert 55 <= found.n_tiles <= 70
    assert (found.description.jpeg_quality, found.description.serial, found.description.notes) == (30, "CPAPERIOCS", ())


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "test3-TRITC 2 (560).ndpi"])
def test_real_files_take_the_fast_path_and_give_openslides_pixels(shared, name):
    path = shared / "data/public-slides" / name
    with open_slide(path) as fast, open_slide(path, fast=False) as slow:
        assert fast.source.fast
        region = 1000, fast.description.height_px - 1900, 1000, 1900
        assert np.array_equal(fast.read(*region), slow.read(*region))


def test_seven_real_scanners_give_the_same_tiles_and_no_swap(shared, tmp_path, monkeypatch):
    """Each PLISM field, halved to 0.435 µm per pixel, is mirrored into four tiles on its own scanner's glass."""
    monkeypatch.setattr("validator.slides.surveys.PREVIEW_PX", 64)  # Spares a second reading of each slide.
    surveys = {}
    for folder in sorted(path for path in (shared / "data/plism").iterdir() if path.is_dir()):
        fields = {path.stem: np.asarray(Image.open(path).convert("RGB").reduce(2)) for path in folder.glob("*.webp")}
        pixels = np.full((1024, 1024, 3), np.median(fields["field14"].reshape(-1, 3), axis=0), np.uint8)
        surveys[folder.name] = {}
        for name, field in fields.items():
            pixels[256:768, 256:768] = np.pad(field, ((0, 256), (0, 256), (0, 0)), mode="symmetric")
            write_slide(tmp_path / "a.svs", pixels, 0.435)
            found = surveys[folder.name][name] = survey(tmp_path / "a.svs", TILING)
            assert places(found) == set(itertools.product((256, 512), repeat=2)), (folder.name, name)
    assert [len(scans) for scans in surveys.values()] == [32] * 7
    for scans in surveys.values():
        ratios = [found.tissue_mm2 / surveys["AT2"][name].tissue_mm2 for name, found in scans.items()]
        assert np.exp(np.log(ratios).mean()) == pytest.approx(1, abs=0.02)
    assert not any(suspected_swaps(*pair) for pair in itertools.combinations(surveys.values(), 2))
