import shutil

import pytest

from tests.report.browser import chromium
from tests.report.conftest import HOSTILE
from tests.report.reader import page_of


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with chromium(program, tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


@pytest.fixture(scope="module")
def files(tmp_path_factory, full_page, hostile):
    folder = tmp_path_factory.mktemp("pages")
    for name, page in {"full": full_page, "hostile": page_of(hostile)}.items():
        (folder / f"{name}.html").write_text(page, encoding="utf-8")
    return folder


@pytest.mark.parametrize(("name", "width"), [("full", 1400), ("full", 360), ("hostile", 360)])
def test_no_error_no_request_and_no_sideways_scroll(tab, files, name, width):
    tab.open(files / f"{name}.html", width)
    assert tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert tab.seen("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled") == []
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [(files / f"{name}.html").as_uri()]


def test_names_are_shown_and_not_run(tab, files):
    tab.open(files / "hostile.html", 1400)
    text = tab.evaluate("document.body.innerText")
    assert all(name in text for name in HOSTILE)
    assert tab.evaluate("document.title").startswith("Scanner validation report")


def test_a_column_sorts_by_value_both_ways_and_a_link_goes_to_its_section(tab, files):
    tab.open(files / "full.html", 1400)
    click_and_read = """
        document.querySelectorAll("#measurements thead button")[3].click();
        [...document.querySelectorAll("#measurements tbody tr")].map((row) => row.cells[3].textContent)"""
    for descending in (False, True):
        values = [float(text.replace("−", "-").rstrip("%")) for text in tab.evaluate(click_and_read)]
        assert min(values) < 0 < 10 < max(values)
        assert values == sorted(values, reverse=descending)
    tab.evaluate("""document.querySelector('nav a[href="#methods"]').click()""")
    assert 0 <= tab.evaluate("document.getElementById('methods').getBoundingClientRect().top") < 100
