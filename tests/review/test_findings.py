"""A finding must never land on the wrong slide, and the page must count findings as a run does."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.extraction.material import small_encoder
from tests.pipeline.sites import run, write_profile, write_table
from tests.preflight.studies import SHAPES
from tests.preflight.studies import slide as write_shape
from tests.review.studies import flagged_page
from tests.review.test_page import choose, printed, rows_of, save, shown, type_in, words
from tests.study.folders import load, slides
from validator.review.numbers import number_boxes
from validator.review.page import write_review

PHONE, LAPTOP = (360, 740), (1366, 700)
COUNT, SAVED = "document.getElementById('count').value", "document.getElementById('saved').innerText"


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    return flagged_page(tmp_path_factory.mktemp("flagged"))


@pytest.fixture(autouse=True)
def nothing_kept(tab):
    yield
    tab.evaluate("location.protocol == 'file:' && (localStorage.clear(), history.replaceState(null, ''))")


def plain_slides(tab):
    return [slide for slide in shown(tab) if slide.startswith("H26")]


def box(slide):
    return f'[data-slide="{slide}"] textarea'


def can_be_seen(tab, element):
    """It is on the screen, with nothing over it."""
    return tab.evaluate(f"""{{const one = {element}, at = one.getBoundingClientRect();
        one.contains(document.elementFromPoint(at.x + at.width / 2, at.y + at.height / 2))}}""")


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_a_reload_returns_to_the_case_being_typed_whose_box_names_its_slide(tab, flagged, pictured, screen):
    for page in (flagged.page, pictured.page):
        tab.open(page, *screen)
        slide = shown(tab)[-2]
        type_in(tab, box(slide), "Folded edge")
        tab.settle()
        tab.reload()
        tab.settle()
        assert tab.evaluate("document.activeElement.value") == "Folded edge"
        assert tab.evaluate("document.activeElement.labels[0].innerText").startswith(f"Finding for {slide}")
        assert can_be_seen(tab, "document.activeElement")
        assert can_be_seen(tab, "document.activeElement.closest('article').querySelector('h3')")


def test_every_printed_sheet_names_its_slide_and_the_filter_and_no_reversal_is_hidden(tab, flagged):
    tab.open(flagged.page, *LAPTOP)
    slide = plain_slides(tab)[0]
    type_in(tab, box(slide), "A long remark.\n" * 200)
    choose(tab, "[name=scanner]", "AT2")
    sheets = [text for page in printed(tab) if "A long remark." in (text := words([page]))]
    assert len(sheets) > 2
    assert all(slide in sheet and "Filter: scanner AT2." in sheet for sheet in sheets)

    both = sorted(flagged.changed("P") & flagged.changed("GT450"))[0]
    choose(tab, "[name=scanner]", "P")
    choose(tab, "[name=text]", both)
    assert re.search("on P[.].*on GT450[.]|on GT450[.].*on P[.]", words(printed(tab)))


NO_FINDINGS = ("pending", " N/A ", "tbd", "To do", "-", "…", "0", "#REF!", "nan", "null", "\u200bna", "")
FINDINGS = ("зернистость", "気泡", "pending a rescan of the fold", "10", "none seen")


def test_the_page_and_a_run_agree_on_what_is_a_finding(tab, flagged, tmp_path):
    texts = (*NO_FINDINGS, *FINDINGS)
    table = "slide_id,finding\n" + "".join(f"s{at},{text}\n" for at, text in enumerate(texts))
    study = load(
        slides(tmp_path, [f"s{at}" for at in range(len(texts))], files={"findings.csv": table}), "embedding-only"
    )
    tab.open(flagged.page, *LAPTOP)
    slide, before = plain_slides(tab)[0], tab.evaluate(COUNT)
    choose(tab, f'[data-slide="{slide}"] select', "Out of focus")
    for at, text in enumerate(texts):
        choose(tab, box(slide), text)
        assert (tab.evaluate(COUNT) != before) == (f"s{at}" in study.config.findings) == (text in FINDINGS), text


@pytest.mark.parametrize("text", ["", "pending"])
def test_a_cause_alone_or_a_placeholder_is_neither_printed_nor_saved_as_a_finding(tab, flagged, tmp_path, text):
    tab.open(flagged.page, *LAPTOP)
    slide = plain_slides(tab)[0]
    choose(tab, f'[data-slide="{slide}"] select', "Out of focus")
    choose(tab, box(slide), text)
    choose(tab, "[name=text]", slide)
    paper = words(printed(tab))
    assert "the case stays open" in paper
    assert "Out of focus" not in paper
    assert slide not in [row[0] for row in rows_of(save(tab, tmp_path))]
    assert f"Left out, for want of a finding in words: {slide}." in tab.evaluate(SAVED)


def test_a_long_paste_is_kept_whole_with_a_warning_in_a_box_that_grows(tab, flagged, tmp_path):
    tab.open(flagged.page, *LAPTOP)
    slide, before, text = plain_slides(tab)[0], tab.evaluate(COUNT), "word " * 1002 + "end"
    type_in(tab, box(slide), text)
    assert tab.evaluate("document.activeElement.value") == text
    assert tab.evaluate("document.activeElement.scrollHeight - document.activeElement.clientHeight") <= 1
    assert "13 characters too long" in tab.evaluate("document.activeElement.closest('fieldset').innerText")
    assert tab.evaluate(COUNT) == before
    assert text in [row[-1] for row in rows_of(save(tab, tmp_path))]
    assert f"shorten the finding for {slide}" in tab.evaluate(SAVED)


def test_each_number_of_the_map_is_drawn_in_its_own_tile(tab, pictured):
    tab.open(pictured.page, *LAPTOP)
    tab.centre_of("document.querySelector('.map')")
    inside = tab.evaluate("""[...document.querySelectorAll('.map text')].map((text) => {
        const at = text.getBBox(), [x, y] = [at.x + at.width / 2, at.y + at.height / 2];
        const holds = (tile) => x > tile.x && x < tile.x + tile.width && y > tile.y && y < tile.y + tile.height;
        const tiles = [...text.parentElement.querySelectorAll('rect:not(.number)')].map((one) => one.getBBox());
        return [Number(text.textContent), tiles.findIndex(holds) + 1]})""")
    assert len(inside) > 6
    assert all(number == tile for number, tile in inside)


@pytest.mark.parametrize("corner", [(0, 0), (300, 200), (616, 456)])
def test_the_numbers_of_tiles_too_small_to_hold_them_cover_no_tile_and_no_other_number(corner):
    tiles = [(corner[0] + right, corner[1] + down, 8, 8) for right, down in ((0, 0), (0, 8), (8, 8))]
    covered = np.zeros((480, 640), int)
    for x, y, width, height in [*tiles, *number_boxes(tiles, (640, 480))]:
        covered[y : y + height, x : x + width] += 1
    assert (covered.max(), covered.sum()) == (1, 3 * 8**2 + 3 * 34**2)


@pytest.mark.parametrize("way", ["tab and enter", "control s", "tap"])
def test_saving_is_within_reach_and_says_how_many_findings_it_saved(tab, flagged, tmp_path, way):
    tab.open(flagged.page, *(PHONE if way == "tap" else LAPTOP))
    type_in(tab, box(plain_slides(tab)[-1]), "Bubble")
    tab.settle()
    button = "(({x, y}) => ({x: x + 9, y: y + 9}))(document.getElementById('save').getBoundingClientRect())"
    presses = {
        "tab and enter": lambda: (tab.press("Tab"), tab.press("Enter")),
        "control s": lambda: tab.press("s", control=True),
        "tap": lambda: tab.tap(tab.evaluate(button)),
    }
    assert can_be_seen(tab, "document.getElementById('save')")
    assert len(rows_of(save(tab, tmp_path, presses[way]))) == 2  # with the one that findings.csv had
    assert tab.evaluate(SAVED) == "Saved 2 findings in findings.csv."
    assert can_be_seen(tab, "document.getElementById('saved')")


def test_an_empty_file_is_said_to_be_empty(tab, pictured, tmp_path):
    tab.open(pictured.page, *LAPTOP)
    assert rows_of(save(tab, tmp_path)) == []
    assert "there are no findings yet" in tab.evaluate(SAVED)


def test_a_patients_slides_stand_together_in_the_place_of_the_worst(tab, flagged, tmp_path):
    tab.open(flagged.page, *LAPTOP)
    worst_first = shown(tab)
    patients = {slide: f"MRN{at % 4}" for at, slide in enumerate(flagged.names)}
    study = replace(flagged.study, patients=patients)
    tab.open(write_review(tmp_path, flagged.results, study, flagged.names, {}), *LAPTOP)
    order = list(dict.fromkeys(patients[slide] for slide in worst_first))
    assert shown(tab) == sorted(worst_first, key=lambda slide: order.index(patients[slide]))
    choose(tab, "[name=text]", "mrn2")
    own = [slide for slide in worst_first if patients[slide] == "MRN2"]
    assert shown(tab) == own
    assert re.findall(r"Patient \w+ \d+ of \d+", words(printed(tab))) == [f"Patient MRN2 {len(own)} of 12"]


def test_a_run_reads_what_a_page_with_flags_exclusions_earlier_findings_and_several_tasks_saved(tab, tmp_path):
    data, swapped = tmp_path / "data", {"bar": "corner", "corner": "bar"}
    *_, changed, earlier, excluded = ids = [*swapped, *(shape for shape in SHAPES if shape not in swapped)]
    rows = []
    for at, shape in enumerate(ids):
        write_shape(data / "slides/A" / f"{shape}.svs", shape, seed=0)
        write_shape(data / "slides/B" / f"{shape}.svs", swapped.get(shape, shape), seed=1)
        for task in ("er", "pr"):
            score = 0.6 + 0.05 * at
            rows += [(shape, "A", task, score), (shape, "B", task, 0.4 if shape == changed else score + 0.01)]
    small_encoder(data, "small", 0)
    write_table(data / "scores.csv", "slide_id,scanner,task,score", rows)
    write_table(data / "findings.csv", "slide_id,finding", [(earlier, "Seen last week")])
    (data / "study.yaml").write_text(
        "reference: A\ninput: [slides, scores]\nencoder: small.yaml\n"
        f"product: Ours\nexclusions: {{{excluded}: Broken glass}}\n"
    )
    profile = write_profile(tmp_path, "tasks: {er: {}, pr: {}}\nregistration: {max_tiles: 8}", "scores-only")
    first = run(profile, data).results
    assert [flag.finding for flag in first.flags] == [None]

    tab.open(tmp_path / "out/private" / first.report_id / "review.html", *LAPTOP)
    assert sorted(shown(tab)) == sorted([*swapped, changed, earlier])
    assert "Broken glass" in tab.evaluate("document.querySelector('#exclusions + table').textContent")
    assert sorted(re.findall("(er|pr): positive on a, negative on b", words(printed(tab)).lower())) == ["er", "pr"]
    case_of = dict(tab.evaluate("[...document.querySelectorAll('article')].map((one) => [one.dataset.slide, one.id])"))
    type_in(tab, '[data-slide="bar"] [data-kind=swap] textarea', "Both labels are right")
    type_in(tab, box("corner"), "pending")
    choose(tab, f'[data-slide="{changed}"] select', "Out of focus")
    type_in(tab, box(changed), "Blurred edge")
    (data / "findings.csv").unlink()
    save(tab, data)

    second = run(profile, data).results
    assert [flag.finding for flag in second.flags] == ["Both labels are right"]
    assert second.findings == {
        case_of["bar"]: "Swap: Both labels are right",
        case_of[changed]: "Out of focus: Blurred edge",
        case_of[earlier]: "Seen last week",
    }
