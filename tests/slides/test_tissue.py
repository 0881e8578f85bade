import cv2
import numpy as np
import pytest

from tests.slides.scenes import (
    GLASS,
    HEIGHT,
    MPP,
    TILING,
    TISSUE,
    TRUE_TILES,
    WIDTH,
    as_bytes,
    noise,
    places,
    refusal,
    scene,
    stained,
    tiles_of,
)
from validator.profile import Tiling
from validator.slides import survey, tissue, write_slide

Y, X = np.mgrid[:HEIGHT, :WIDTH]
VIGNETTE = (1 - 0.12 * ((X - WIDTH / 2) ** 2 + (Y - HEIGHT / 2) ** 2) / 1000**2)[..., None].astype(np.float32)
BARE = np.full((HEIGHT, WIDTH, 3), GLASS, np.float32)
GRAINY_GREY = 150 + 25 * noise((HEIGHT, WIDTH), 5, 4)[..., None]
AREA_MM2 = (768 * MPP / 1000) ** 2


@pytest.fixture
def look(tmp_path):
    def surveyed(pixels, tiling=TILING):
        write_slide(tmp_path / "a.svs", as_bytes(pixels), MPP)
        return survey(tmp_path / "a.svs", tiling)

    return surveyed


SCANNERS = {
    "pale": lambda pixels: 250 - (GLASS - pixels) * 0.4,
    "faint": lambda pixels: GLASS - (GLASS - pixels) * 0.12,
    "dark": lambda pixels: 230 * (pixels / GLASS) ** 3,
    "dim": lambda pixels: pixels * 0.6,
    "overexposed": lambda pixels: pixels * 1.15,
    "pink glass": lambda pixels: pixels * (1, 0.9, 0.95),
    "yellow glass": lambda pixels: pixels * (1, 0.95, 0.8),
    "old mountant": lambda pixels: pixels * (0.97, 0.9, 0.68),
    "old mountant at one side": lambda pixels: np.where(X[..., None] < 640, pixels * (0.98, 0.92, 0.72), pixels),
    "coverslip's edge": lambda pixels: np.where(abs(X[..., None] - 200) < 90, GRAINY_GREY, pixels),
    "uneven light": lambda pixels: pixels * VIGNETTE,
    "stripes": lambda pixels: pixels * (1 - 0.04 * (X // 300 % 2))[..., None],
    "out of focus": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 6),
    "white filling beside tinted glass": lambda pixels: np.where(X[..., None] < 448, 255, pixels * (0.95, 0.91, 0.96)),
    "black filling": lambda pixels: np.where(X[..., None] < 448, 0, pixels),
}


@pytest.mark.parametrize("scanner", SCANNERS)
def test_every_scanner_finds_the_same_tissue(look, scanner):
    found = look(SCANNERS[scanner](scene().astype(np.float32)))
    assert places(found) == TRUE_TILES
    assert found.tissue_mm2 == pytest.approx(AREA_MM2, rel=0.1)


def test_pale_tissue_beside_dark_tissue_is_kept(look):
    pixels = scene().astype(np.float32)
    pixels[256:1024, 512:768] = SCANNERS["dark"](pixels[256:1024, 512:768])
    pixels[256:1024, 1024:1280] = GLASS - (GLASS - pixels[256:1024, 1024:1280]) * 0.3
    assert places(look(pixels)) == TRUE_TILES


def test_black_filling_beside_tissue_costs_no_tile_and_takes_the_colour_of_glass(look, tmp_path):
    pixels = scene()
    pixels[:, 1152:] = pixels[1024:] = 0
    found = look(pixels)
    assert places(found) == TRUE_TILES
    assert found.description.notes == ("Areas of pure black were taken as not scanned.",)
    tile = tiles_of(tmp_path / "a.svs")[2]
    assert (tile[:, 128:] == GLASS).all()
    assert np.abs(tile[:, :120].astype(int) - pixels[256:512, 1024:1144]).mean() < 4


def test_a_scan_with_no_glass_is_all_tissue(look):
    found = look(stained(768, 768))
    assert found.n_tiles == 9
    assert "No bare glass" in found.description.notes[0]


def test_a_tile_needs_its_share_of_tissue(look):
    pixels = scene()
    pixels[256:1024, 512 : 512 + 160] = GLASS  # 3/8 of the first column is left,
    pixels[256:1024, 1024 + 32 : 1280] = GLASS  # and 1/8 of the last.
    assert {x for x, _ in places(look(pixels))} == {512, 768}
    assert {x for x, _ in places(look(pixels, Tiling(min_tissue=0.5)))} == {768}


def dusty():
    pixels = BARE.copy()
    for x, y, radius in np.random.default_rng(0).integers((0, 0, 2), (WIDTH, HEIGHT, 14), (100, 3)).tolist():
        cv2.circle(pixels, (x, y), radius, (70, 70, 70), -1)
    return pixels


def with_pen(pixels, colour, width=200, opacity=1.0):
    stroke = cv2.polylines(
        np.zeros((HEIGHT, WIDTH), np.float32), [np.array([[180, 99], [260, 600], [170, 1200]])], False, 1, width
    )
    cover = (cv2.blur(stroke, (21, 21)) * (opacity + 0.03 * noise(stroke.shape, 12, 0)).clip(0, 1))[..., None]
    return pixels * (1 - cover) + cover * np.float32(colour)


BLANKS = {
    "white": lambda: BARE + 12,
    "pink": lambda: BARE * (1, 0.9, 0.95),
    "noisy and uneven": lambda: BARE * VIGNETTE + np.random.default_rng(0).normal(0, 4, BARE.shape),
    "dusty": dusty,
    "coverslip's edge": lambda: np.where(abs(X[..., None] - 200) < 90, GRAINY_GREY, BARE) * (1, 0.99, 1.01),
    "pen alone": lambda: with_pen(BARE, (36, 72, 180)),
}


@pytest.mark.parametrize("blank", BLANKS)
def test_a_blank_slide_is_refused(tmp_path, blank):
    write_slide(tmp_path / "a.svs", as_bytes(BLANKS[blank]()), MPP)
    assert "No tissue" in refusal(tmp_path / "a.svs")


PENS = {
    "blue": (36, 72, 180),
    "violet": (60, 40, 160),
    "green": (30, 130, 70),
    "black": (40, 35, 50),
    "red": (200, 30, 40),
}


@pytest.mark.parametrize(("width", "opacity"), [(120, 1.0), (240, 0.5)])
@pytest.mark.parametrize("pen", PENS)
def test_a_pen_mark_gives_no_tiles(look, pen, width, opacity):
    found = look(with_pen(scene(), PENS[pen], width, opacity))
    assert places(found) == TRUE_TILES
    assert found.tissue_mm2 == pytest.approx(AREA_MM2, rel=0.07)
    assert found.description.notes == ("Pen marks were left out.",)


@pytest.mark.parametrize("colour", [(100, 40, 150), (235, 90, 170), (210, 40, 90)])
def test_a_pen_in_the_stains_own_colours_gives_no_tiles(look, colour):
    found = look(with_pen(scene(), colour))
    assert (places(found), found.description.notes) == (TRUE_TILES, ("Pen marks were left out.",))


@pytest.mark.parametrize("blur", [6, 12])
def test_a_piece_that_is_out_of_focus_is_kept(look, blur):
    pixels = scene()
    pixels[256:1024, :256] = cv2.GaussianBlur(stained(768, 768)[:, :256], (0, 0), blur)
    assert places(look(pixels)) == TRUE_TILES | {(0, y) for y in (256, 512, 768)}


def test_tiles_under_a_pen_mark_are_left_out(look):
    pixels = scene().astype(np.float32)
    pixels[:, 820:970] *= (0.15, 0.6, 0.3)
    assert places(look(pixels)) == {(x, y) for x, y in TRUE_TILES if x != 768}


def test_nearly_black_tissue_is_not_ink(look):
    pixels = scene().astype(np.float32)
    pixels[TISSUE] = (42, 17, 42) * (1 + 0.1 * noise((768, 768), 4, 0))[..., None]
    assert places(look(pixels)) == TRUE_TILES


def test_segmenting_in_bands_changes_nothing(monkeypatch):
    overview = np.tile(
        cv2.resize(as_bytes(with_pen(scene(), PENS["violet"])), (96, 80), interpolation=cv2.INTER_AREA), (5, 1, 1)
    )
    scanned = np.ones(overview.shape[:2], bool)
    whole = tissue.segment(overview, scanned)
    monkeypatch.setattr(tissue, "BAND_PX", 1)
    banded = tissue.segment(overview, scanned)
    assert np.array_equal(whole.tissue, banded.tissue)
    assert np.array_equal(whole.ink, banded.ink)
