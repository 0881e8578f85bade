"""Pictures of a changed call whose cause is known: one dark patch, on a scan that is turned and shifted."""

import base64
import io
import json

import numpy as np
import openslide
import pytest
from PIL import Image

from tests.review.studies import PAIR, PATCH
from validator.review.pictures import PairView, shared_pictures
from validator.runtime.subprocesses import Children


def decoded(text):
    return np.array(Image.open(io.BytesIO(base64.b64decode(text))), float)


def alike(first, second):
    return np.corrcoef(first[..., 1].ravel(), second[..., 1].ravel())[0, 1]


def test_the_scans_lie_over_each_other(pictured):
    first, second = (decoded(scan.jpeg) for scan in pictured.view("turned").scans)
    moved = [alike(first, np.roll(second, step, axis)) for step in (-1, 1) for axis in (0, 1)]
    assert alike(first, second) > max(0.8, *moved)


@pytest.mark.parametrize("task", ["er", "pr"])
def test_the_first_tile_is_the_one_that_moved_the_score_with_or_without_attention(pictured, task):
    shown = pictured.view("turned").tasks[task]
    assert (shown.by_score, shown.attention is not None) == (True, task == "er")
    assert shown.tiles[0].boxes[0] == PATCH
    assert all(abs(other.value) < 0.1 * abs(shown.tiles[0].value) for other in shown.tiles[1:])


def test_its_number_is_the_change_of_the_score(pictured):
    """The head without attention has the mean darkness as its logit, so the answer follows from the two tiles."""
    shown = pictured.view("turned").tasks["pr"]
    before, after = (1 - decoded(jpeg).mean() / 255 for jpeg in shown.tiles[0].jpegs)
    logit = pictured.darkness.mean()
    expected = 1 / (1 + np.exp(-logit - (after - before) / shown.of)) - 1 / (1 + np.exp(-logit))
    assert shown.tiles[0].value == pytest.approx(expected, rel=0.03)


def test_attention_is_drawn_where_the_head_looked(pictured):
    shown = pictured.view("turned").tasks["er"]
    x, y, width, height = shown.tiles[0].place
    first, second = (decoded(png)[..., 3] for png in shown.attention)
    assert second[y : y + height, x : x + width].mean() > 0.7 * second.max() > first.max()


def test_without_a_head_the_tiles_are_named_for_what_they_are(pictured):
    shown = pictured.view("turned").tasks["her2"]
    assert (shown.by_score, shown.tiles[0].boxes[0]) == (False, PATCH)
    assert "HER2: the tiles whose features differ most" in pictured.page.read_text()


def test_geojson_is_in_each_slide_s_own_pixels(pictured):
    tile = pictured.view("turned").tasks["er"].tiles[0]
    for side, scanner in enumerate(PAIR):
        (file,) = pictured.page.parent.glob(f"qupath/turned_*_{scanner}.geojson")
        region = next(one for one in json.loads(file.read_text())["features"] if "ER 1" in one["properties"]["name"])
        (x, y), _, (right, bottom), _, last = region["geometry"]["coordinates"][0]
        slide = openslide.OpenSlide(pictured.study.root / "slides" / scanner / "turned.svs")
        pixels = np.array(slide.read_region((x, y), 0, (right - x, bottom - y)), float)
        assert last == [x, y]
        assert alike(np.rot90(pixels, -side), decoded(tile.jpegs[side])) > 0.98
    assert alike(*map(decoded, tile.jpegs)) > 0.95


def test_what_cannot_be_aligned_or_read_is_said(pictured):
    assert (pictured.view("other").unaligned, pictured.view("other").tasks) == (
        "The same tissue was not found on both scans.",
        {},
    )
    assert pictured.view("gone").startswith("The pictures could not be made.")
    assert pictured.view("gone") in pictured.page.read_text()


def test_the_second_time_only_the_failure_is_tried_again(pictured, monkeypatch):
    read = []
    monkeypatch.setattr(Children, "call", lambda _, path, *rest, **options: read.append(path.name) or 1 / 0)
    again = pictured.take()
    assert read == ["gone.svs"]
    assert all(again[key] == view for key, view in pictured.pictures.items() if isinstance(view, PairView))


def test_the_shared_pictures_go_by_pseudonym(pictured):
    shared = {one.case: one for one in shared_pictures(pictured.results, pictured.pictures)}
    turned, other = (shared.pop(pictured.names[slide_id]) for slide_id in ("turned", "other"))
    assert (shared, turned.aligned, other.aligned, other.tiles) == ({}, True, False, None)
    assert decoded(turned.tiles[1]).mean() < 0.7 * decoded(turned.tiles[0]).mean()
