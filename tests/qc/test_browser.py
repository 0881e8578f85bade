"""The control record in a browser: on a phone, by keyboard, and in print."""

import io

import pytest
from pypdf import PdfReader

from tests.qc.visits import day, record_of, rows_of, steady, write_scores
from validator.report.control import render

TIP = "document.getElementById('tip').hidden ? '' : document.getElementById('tip').innerText"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    home, logits = tmp_path_factory.mktemp("page"), steady()
    logits[[5, 12]] += 1
    record = record_of(write_scores(home, rows_of(logits) + rows_of(steady(seed=1), "GT450")))
    (home / "report.html").write_bytes(render(record, {}, "a4").html)
    return home / "report.html"


def test_a_phone_s_first_screen_answers_for_the_worst_scanner(tab, page):
    tab.open(page, 375, 740)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.evaluate("document.querySelector('.answer').getBoundingClientRect().bottom <= innerHeight")
    first = tab.evaluate("document.querySelector('.answer').innerText")
    for words in ("AT2", "do not use", f"since {day(5)}", "the mean moved by", "Find the cause", "Due now"):
        assert words in first
    assert not tab.seen("Runtime.exceptionThrown", "Log.entryAdded")


def test_the_keyboard_reaches_each_point(tab, page):
    tab.open(page, 1200)
    for _ in range(4):
        if not tab.evaluate(TIP):
            tab.press("Tab")
    assert f"Date: {day(0)}" in tab.evaluate(TIP)
    tab.press("ArrowRight")
    assert f"Date: {day(1)}" in tab.evaluate(TIP)


def test_pointing_gives_the_date_the_slide_and_the_value(tab, page):
    tab.open(page, 1200)
    tab.hover(tab.centre_of("document.querySelector('details .ring circle')"))
    for words in (f"Date: {day(0)}", "Slide: C-", "Value: 0.1"):
        assert words in tab.evaluate(TIP)


def test_the_print_has_the_answers_and_every_alarm(tab, page):
    tab.open(page, 1200)
    first, *others = (" ".join(one.extract_text().split()) for one in PdfReader(io.BytesIO(tab.printed())).pages)
    assert ("AT2" in first, "GT450" in first, "Due now" in first) == (True, True, True)
    assert f"from{day(4)}to{day(6)}" in "".join(" ".join([first, *others]).split())
