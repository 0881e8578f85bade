import cv2
import numpy as np
import pytest

from validator.slides import Description, Survey, suspected_swaps, swaps
from validator.slides.pixels import grey, to_png

SIDE, MM_PER_PX = 240, 0.1


def tissue(seed):
    """One to three ragged pieces in the middle of the glass."""
    rng, mask = np.random.default_rng(seed), np.zeros((SIDE, SIDE), np.uint8)
    angles = np.linspace(0, 2 * np.pi, 60)
    for _ in range(rng.integers(1, 4)):
        radius = rng.uniform(18, 38) * (
            1 + sum(rng.normal(0, 0.12) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 3, 5))
        )
        points = rng.uniform(80, 160, 2) + radius[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        cv2.fillPoly(mask, [points.astype(np.int32)], 1)
    return mask


def surveyed(mask, mm_per_px=MM_PER_PX):
    height, width = mask.shape
    return Survey(
        description=Description(format="Generated", mpp=(0.25, 0.25), width_px=width, height_px=height),
        tissue_mm2=int(mask.sum()) * mm_per_px**2,
        n_tiles=1,
        enlarged=False,
        width_mm=width * mm_per_px,
        height_mm=height * mm_per_px,
        tile_px=(445, 445),
        glass=(243, 243, 243),
        preview_jpeg=b"",
        mask_png=to_png(grey(mask > 0)),
        scanned_png=to_png(np.full(mask.shape, 255, np.uint8)),
        grid_png=b"",
    )


def rescanned(mask, seed, misstated=1.0):
    """The same glass on another scanner: askew, turned, perhaps mirrored, in another frame and at another scale."""
    rng = np.random.default_rng(seed)
    mask = cv2.warpAffine(mask, cv2.getRotationMatrix2D((120, 120), rng.uniform(-2, 2), 1), (SIDE, SIDE))
    x, y, width, height = cv2.boundingRect(mask)
    # A negative margin cuts off part of the tissue.
    left, top, right, bottom = rng.integers(-8, 40, 4)
    mask = mask[max(y - top, 0) : y + height + bottom, max(x - left, 0) : x + width + right]
    mask = np.rot90(mask[:: rng.choice([1, -1])], rng.integers(4))
    zoom = rng.uniform(0.7, 1.6)
    return surveyed(cv2.resize(mask.copy(), None, fx=zoom, fy=zoom), misstated * MM_PER_PX / zoom)


def study(count, misstated=1.0):
    masks = {f"{case:02}": tissue(case) for case in range(count)}
    first = {id_: surveyed(mask) for id_, mask in masks.items()}
    return first, {id_: rescanned(mask, int(id_), misstated) for id_, mask in masks.items()}


@pytest.fixture(scope="module")
def scans():
    return study(24)


def moved(second, *cycles):
    return second | {id_: second[cycle[place - 1]] for cycle in cycles for place, id_ in enumerate(cycle)}


def test_true_pairs_raise_nothing(scans):
    assert suspected_swaps(*scans) == []


def test_swaps_and_longer_cycles_are_named(scans):
    first, second = scans
    cycles = [("01", "07"), ("02", "03", "19"), ("10", "11")]
    assert suspected_swaps(first, moved(second, *cycles)) == cycles


def test_a_whole_rack_out_of_step_is_one_group(scans):
    first, second = scans
    assert suspected_swaps(first, moved(second, sorted(second))) == [tuple(sorted(second))]


def test_a_slide_from_elsewhere_and_a_slide_scanned_twice_are_named_alone(scans):
    first, second = scans
    needle_biopsy = cv2.line(np.zeros((SIDE, SIDE), np.uint8), (60, 90), (180, 140), 1, 10)
    assert suspected_swaps(first, second | {"04": rescanned(needle_biopsy, 0), "09": second["15"]}) == [
        ("04",),
        ("09",),
    ]


def test_a_misstated_resolution_neither_raises_nor_hides_a_swap():
    first, second = study(8, misstated=2)
    assert suspected_swaps(first, moved(second, ("01", "05"))) == [("01", "05")]


def test_shapes_that_are_all_alike_raise_nothing():
    square = np.pad(np.ones((80, 80), np.uint8), 80)
    first, second = ({str(case): rescanned(square, case + offset) for case in range(12)} for offset in (0, 50))
    assert suspected_swaps(first, second) == []


def test_two_cases_are_enough_and_unpaired_ids_are_ignored(scans):
    first, second = scans
    assert suspected_swaps(first, {"00": second["01"], "01": second["00"], "x": second["02"]}) == [("00", "01")]
    assert suspected_swaps(first, {}) == []


def test_the_comparisons_do_not_grow_with_the_square_of_the_cases(scans, monkeypatch):
    first, second = scans
    calls, mismatch = [], swaps.mismatch
    monkeypatch.setattr(swaps, "mismatch", lambda *given, **named: calls.append(1) or mismatch(*given, **named))
    suspected_swaps(first, moved(second, sorted(second)))
    assert len(calls) < 10 * len(first)
