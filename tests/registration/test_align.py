from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.diagnosis import alignment_errors
from benchmarks.diagnosis_scanners import GLASS, Scanner, Section, scan_file, turned_scanner
from validator.registration import align
from validator.registration.align import NotAligned
from validator.registration.tiles import CutJob, cut_case, even_sample, locate_spots, open_scan
from validator.registration.transform import IDENTITY, Orientation, Transform, fit_transform
from validator.runtime.files import sha256_file
from validator.slides import write_slide

ORIENTATIONS = [Orientation(flipped, turns) for flipped in (False, True) for turns in range(4)]


def scanned(scanner, section, path, seed=0):
    placed = scanner.scan(section, path, np.random.default_rng(seed))
    return scan_file(path), placed


def written(path, pixels, mpp=0.435):
    write_slide(path, np.ascontiguousarray(pixels), mpp)
    return scan_file(path)


def cut(folder, *scans, tiles=2):
    job = CutJob(dict(scans), sha256_file(scans[0][0].path), tiles, 0, False, False, folder / "cut.npz")
    return cut_case(job), np.load(job.archive)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_an_orientation_moves_pixels_as_its_matrix_moves_points(orientation):
    image = np.zeros((5, 7), np.uint8)
    image[1, 5] = 1  # 2 right of the centre, and 1 above
    moved = orientation.apply(image)
    assert np.argwhere(moved)[0, ::-1] - np.array(moved.shape[::-1]) // 2 == pytest.approx(orientation.matrix @ (2, -1))
    assert np.array_equal(orientation.undo(moved), image)
    assert Orientation.nearest(1.04 * orientation.matrix + 0.05) == orientation


def test_points_on_a_line_do_not_bend_the_transform_across_it():
    points = np.column_stack([np.linspace(0, 10_000, 6), [0, 1, 0, -1, 0, 1]])
    fitted = fit_transform(IDENTITY, points, points * (1.01, 1) + [[0, 2 * y] for _, y in points])
    assert fitted.linear == pytest.approx(np.diag([1.01, 1]), abs=1e-3)


def test_known_transforms_of_real_tissue_are_found_within_half_a_micron(skin, tmp_path):
    first, placed = scanned(Scanner(), skin[0], tmp_path / "first.svs")
    rng, errors = np.random.default_rng(1), []
    for index, orientation in enumerate(ORIENTATIONS):
        scanner = replace(turned_scanner(rng), orientation=orientation)
        second, moved = scanned(scanner, skin[0], tmp_path / f"{index}.svs", index)
        errors += alignment_errors(first, second, moved @ placed.inverse).tolist()
    assert np.median(errors) < 0.3
    assert max(errors) < 0.5


def test_no_unrelated_pair_is_accepted(skin, tmp_path):
    scans = [written(tmp_path / f"{i}.svs", section.pixels, section.mpp) for i, section in enumerate(skin[:3])]
    assert [alignment_errors(one, other, IDENTITY) for one, other in permutations(scans, 2)] == [None] * 6


def test_the_same_outline_with_other_cells_is_refused(generated, tmp_path):
    """As with a deeper level of the same block, which is alike at low power."""
    one, other = (section.pixels.astype(np.float32) for section in generated[:2])
    low, other_low = (cv2.GaussianBlur(pixels, (0, 0), 14) for pixels in (one, other))
    recut = np.clip(low + other - other_low, 0, 255).astype(np.uint8)
    scans = written(tmp_path / "a.svs", generated[0].pixels), written(tmp_path / "b.svs", recut)
    assert alignment_errors(*scans, IDENTITY) is None


def test_a_shared_control_does_not_make_two_slides_one(generated, tmp_path):
    slides = np.full((2, 1560, 1560, 3), GLASS, np.uint8)
    slides[:, :380, :380] = generated[0].pixels
    slides[0, 1100:1480, :1520] = np.hstack([section.pixels for section in generated[1:5]])
    slides[0, 720:1100, :760] = np.hstack([section.pixels for section in generated[5:7]])
    slides[1, :760, 800:] = np.vstack([np.hstack([generated[i].pixels, generated[i + 1].pixels]) for i in (7, 9)])
    slides[1, :760, 420:800] = np.vstack([generated[11].pixels] * 2)
    assert alignment_errors(*(written(tmp_path / f"{i}.svs", slides[i]) for i in (0, 1)), IDENTITY) is None


def test_a_stitching_error_is_followed_tile_by_tile(skin, tmp_path):
    pixels = np.pad(np.hstack([skin[0].pixels, skin[1].pixels]), ((0, 0), (0, 60), (0, 0)), constant_values=243)
    stitched = np.hstack([pixels[:, :669], np.roll(pixels, 8, axis=0)[:, 669:]])  # on a border between tiles
    first, second = written(tmp_path / "a.svs", pixels, 0.499), written(tmp_path / "b.svs", stitched, 0.499)
    with open_scan(*first) as ours, open_scan(*second) as theirs:
        moves = locate_spots(ours, theirs, ours.centres)[1] - ours.centres
        assert moves[:, 1] == pytest.approx(np.where(ours.centres[:, 0] > 669 * 0.499, 8 * 0.499, 0), abs=0.4)


@pytest.mark.parametrize("orientation", [Orientation(False, 1), Orientation(True, 2)])
def test_tiles_are_the_files_own_pixels(generated, tmp_path, orientation):
    first, _ = scanned(Scanner(), generated[0], tmp_path / "a.svs")
    second, _ = scanned(Scanner(orientation, degrees=2, scale=1.03), generated[0], tmp_path / "b.svs", 1)
    found, pixels = cut(tmp_path, first, second)
    placement = found.placements[1]
    assert placement.transform.orientation == orientation
    assert placement.transform.rotation_degrees == pytest.approx(2, abs=0.1)
    assert placement.transform.scale == pytest.approx(1.03, abs=0.003)
    assert pixels["true_scale-1"].shape[1:3] == pytest.approx((256 * 1.03, 256 * 1.03), abs=1)
    with open_scan(*second) as scan:
        for tile, corner in zip(pixels["tile-1"], placement.corners, strict=True):
            assert np.array_equal(orientation.apply(tile), scan.slide.read(*corner, 256, 256, scan.survey.glass))


def test_a_large_rotation_is_named_and_not_interpolated(generated, tmp_path):
    first, _ = scanned(Scanner(), generated[0], tmp_path / "a.svs")
    second, _ = scanned(Scanner(degrees=25), generated[0], tmp_path / "b.svs")
    with open_scan(*first) as ours, open_scan(*second) as theirs, pytest.raises(NotAligned, match="by 25°"):
        locate_spots(ours, theirs, ours.centres)


def test_a_resolution_that_is_wrong_by_half_is_exposed(skin, tmp_path):
    right, wrong = (written(tmp_path / f"{mpp}.svs", skin[0].pixels, mpp) for mpp in (0.5, 0.25))
    assert cut(tmp_path, right, wrong)[0].placements[1].transform.scale == pytest.approx(0.5, abs=0.002)


def test_symmetric_tissue_on_two_real_scanners_is_taken_as_it_lies(shared, tmp_path):
    scans = []
    for scanner in ("AT2", "P"):
        field = np.asarray(Image.open(shared / "data/plism" / scanner / "field03.webp").convert("RGB"))
        block = np.pad(field, ((0, 512), (0, 512), (0, 0)), mode="symmetric")
        scans.append(scanned(Scanner(), Section(block, 0.2175), tmp_path / f"{scanner}.svs")[0])
    transform = cut(tmp_path, *scans)[0].placements[1].transform
    assert (transform.orientation, transform.scale) == (Orientation(), pytest.approx(1, abs=0.02))


def test_a_sample_is_even_and_gives_every_tile_its_chance():
    grid = np.argwhere(np.ones((8, 8)))
    rng = np.random.default_rng(0)
    draws = np.array([even_sample(grid, 4, rng) for _ in range(800)])
    assert all(len(np.unique(draw // 4, axis=0)) == 4 for draw in draws)
    counts = np.unique(draws.reshape(-1, 2), axis=0, return_counts=True)[1]
    assert (len(counts), counts.min() > 25, counts.max() < 80) == (64, True, True)
    assert all(len(np.unique(even_sample(grid, count, rng), axis=0)) == min(count, 64) for count in range(1, 70))


def test_transforms_compose_and_invert():
    one = Transform(np.array([[0, -1.02, 5], [1.02, 0, -3]]))
    other, point = Transform.scaling(2.0, 1.0), np.array([3.0, 4.0])
    assert (one @ other)(point) == pytest.approx(one(np.array([7.0, 9.0])))
    assert one.inverse(one(point)) == pytest.approx(point)


def test_scattered_fragments_are_aligned_without_searching_the_glass_between(tmp_path, monkeypatch):
    """SIFT's memory follows the pixels that it is given at once."""
    rng, mpp = np.random.default_rng(0), np.array([3.0, 3.0])
    image, mask = np.full((2500, 3200, 3), 243, np.uint8), np.zeros((2500, 3200), np.uint8)
    for x, y in ((50, 60), (2900, 100), (700, 2200)):  # the last lies across a border between pieces
        stain = cv2.GaussianBlur(rng.standard_normal((200, 200)), (0, 0), 3)
        image[y : y + 200, x : x + 200] = np.clip(150 + 500 * stain, 0, 255)[..., None]
        mask[y : y + 200, x : x + 200] = 255
    sift, sizes = cv2.SIFT.create, []

    def watched(*given, **options):
        found = sift(*given, **options).detectAndCompute
        return SimpleNamespace(detectAndCompute=lambda grey, own: sizes.append(grey.size) or found(grey, own))

    monkeypatch.setattr(cv2, "SIFT", SimpleNamespace(create=watched))
    first = align.Landmarks(image, mask, mpp, np.zeros(2))
    second = align.Landmarks(image[40:, 25:], mask[40:, 25:], mpp, np.zeros(2))
    guess = next(align._proposals(first, second))
    assert guess.transform(np.array([[4000.0, 4000.0]]))[0] == pytest.approx([3925, 3880], abs=1)
    assert np.ptp(guess.support, axis=0).min() > 6000
    assert max(sizes) <= 896**2
    assert sum(sizes) < image.size / 3
