import cv2
import numpy as np
import pytest

from tests.slides import writers
from tests.slides.scenes import MPP, TILING, refusal, scene, tiles_of, true_tiles
from validator.errors import ScanError
from validator.slides import describe, open_slide, survey

SMALL = scene()[256:512, 512:896]


def resolution_of(path, stated=None):
    with open_slide(path, stated) as slide:
        return slide.description.mpp


@pytest.mark.parametrize("fields", ["AppMag = 20", "MPP = 0", "MPP = -1", "MPP = nan", "MPP = inf", "MPP = "])
def test_a_magnification_is_never_taken_for_a_resolution(tmp_path, fields):
    path = writers.aperio(tmp_path / "a.svs", SMALL, fields)
    assert "no resolution" in refusal(path)
    assert describe(path).mpp is None


@pytest.mark.parametrize("dpi", [(1, 1), (25.4, 25.4), (72, 72), (96, 96), (300, 300), (58391, 72), (1e8, 1e8)])
def test_placeholders_are_refused(tmp_path, dpi):
    assert "placeholder" in refusal(writers.tiff(tmp_path / "a.tiff", SMALL, resolution=dpi, resolutionunit="inch"))


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("MPP = 0,435", {}),
        ("AppMag = 40|MPP = 0.435", {}),
        ("MPP = 0.435", {"resolution": (72, 72), "resolutionunit": "inch"}),
        ("MPP = 0.435", writers.per_cm(0.4352)),
        ("AppMag = 20", writers.per_cm(0.435)),
        ("MPP = 0.435", {"sizes": "46000x32914 [42673,5576 384x256]"}),
        ("MPP = 0.435", {"sizes": "768x512 [0,0 768x512] -> 384x256"}),
        ("MPP = 0.435", {"sizes": "384x256 [0,0,384x256]"}),
        ("MPP = 0.435", {"sizes": "46000x22914"}),
    ],
)
def test_what_real_files_write_is_accepted(tmp_path, fields, options):
    assert resolution_of(writers.aperio(tmp_path / "a.svs", SMALL, fields, **options)) == pytest.approx((MPP, MPP))


@pytest.mark.parametrize("tags", [(0.2175, 0.2175), (0.47, 0.47), (0.435, 0.5)])
def test_a_description_and_tags_that_disagree_are_refused(tmp_path, tags):
    assert "conflicting" in refusal(writers.aperio(tmp_path / "a.svs", SMALL, **writers.per_cm(*tags)))


def test_every_mpp_in_a_description_counts(tmp_path):
    assert "conflicting" in refusal(writers.aperio(tmp_path / "a.svs", SMALL, "MPP = 0.435|MPP = 0.2175"))
    assert "conflicting" in refusal(writers.plain(tmp_path / "a.tiff", SMALL, description="Converted|MPP = 0.2175"))


@pytest.mark.parametrize(("size", "unit"), [(0.435, "&#956;m"), (0.435, "&#xB5;m"), (4.35e-5, "cm"), (4.35e-7, "m")])
def test_ome_units_are_converted(tmp_path, size, unit):
    sizes = " ".join(f'PhysicalSize{axis}="{size}" PhysicalSize{axis}Unit="{unit}"' for axis in "XY")
    path = writers.tiff(tmp_path / "a.tif", SMALL, description=f"<OME><Pixels {sizes}/></OME>")
    assert resolution_of(path) == pytest.approx((MPP, MPP))


def test_ome_xml_and_tags_that_disagree_are_refused(tmp_path):
    assert "conflicting" in refusal(writers.ome(tmp_path / "a.ome.tif", SMALL, **writers.per_cm(0.25)))


@pytest.mark.parametrize("sizes", ["768x512 [0,0 768x512]", "192x128 [0,0,192x128]", "480x320", "9x9 -> 384x512"])
def test_a_description_from_before_a_resize_is_refused(tmp_path, sizes):
    assert "resize" in refusal(writers.aperio(tmp_path / "a.svs", SMALL, sizes=sizes))


def test_a_stated_resolution_settles_any_doubt_and_is_recorded(tmp_path):
    missing = writers.aperio(tmp_path / "a.svs", scene(), "AppMag = 20")
    stale = writers.aperio(tmp_path / "b.svs", scene(), "MPP = 0.2175", "3072x2560 [0,0 3072x2560]")
    for path in (missing, stale):
        found = survey(path, TILING, MPP)
        assert (found.description.mpp, found.description.mpp_overridden, found.n_tiles) == ((MPP, MPP), True, 9)
    assert "differs from the file's" in found.description.notes[0]
    with pytest.raises(ScanError, match="stated resolution, 435 µm"):
        resolution_of(missing, 435)


def test_pixels_that_are_not_square_give_square_tissue(tmp_path):
    stretched = cv2.resize(scene(), None, fx=1, fy=1.25, interpolation=cv2.INTER_CUBIC)
    tiles = tiles_of(writers.tiff(tmp_path / "a.tiff", stretched, **writers.per_cm(MPP, MPP / 1.25)))
    assert tiles.shape == (9, 320, 256, 3)
    squared = np.stack([cv2.resize(tile, (256, 256), interpolation=cv2.INTER_CUBIC) for tile in tiles])
    assert np.abs(squared.astype(int) - true_tiles()).mean() < 3


@pytest.mark.parametrize(("mpp", "side", "enlarged"), [(0.25, 445, False), (0.499, 223, True), (0.609, 183, True)])
def test_tiles_cover_the_same_microns_at_any_resolution(tmp_path, mpp, side, enlarged):
    found = survey(writers.tiff(tmp_path / "a.tiff", scene(), **writers.per_cm(mpp, mpp * 0.9995)), TILING)
    assert abs(found.tile_px[0] - side) <= 1
    assert (found.tile_px[1], found.enlarged) == (found.tile_px[0], enlarged)


def test_a_scan_that_needs_more_than_1_4_times_is_refused(tmp_path):
    assert "too coarse" in refusal(writers.aperio(tmp_path / "a.svs", scene(), "MPP = 0.62"))
