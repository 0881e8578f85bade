"""The status page in a browser."""

import io

import pytest
from pypdf import PdfReader

from tests.pipeline.sites import command
from tests.register.ledger import Ledger, model, on

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    lab = Ledger(tmp_path_factory.mktemp("status") / "out")
    lab.accepted(of=model("0"))
    lab.at(20).event("firmware", day=10, reason=MARKUP)
    lab.at(25).accepted()
    lab.report("fail", of=model("2", "A" * 90))
    lab.report(of=model("3"))
    lab.register()
    assert command("status", "--on", on(26), out=lab.out).code == 0
    assert not (lab.out / "status.html").exists()
    return lab.out / f"status-{on(26)}.html"


@pytest.mark.parametrize("width", [1400, 360])
def test_it_needs_no_network_and_hides_no_cell(tab, page, width):
    tab.open(page, width)
    assert tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
    assert tab.seen("Log.entryAdded", "Runtime.exceptionThrown") == []
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert tab.evaluate("[...document.querySelectorAll('#grid .badge')].filter((one) => one.offsetWidth).length") == 8
    assert MARKUP in tab.evaluate("document.body.innerText")


def test_what_is_due_is_in_order_of_urgency(tab, page):
    tab.open(page, 1400)
    words = tab.evaluate("[...document.querySelectorAll('#due .badge')].map((one) => one.textContent)")
    assert list(dict.fromkeys(words)) == ["suspended", "awaiting decision", "not cleared", "cleared"]
    assert "is the reference" in tab.evaluate("document.querySelector('#due li:last-child').innerText")


def test_a_tap_on_the_timeline_opens_the_evidence(tab, page):
    tab.open(page, 360)
    link = tab.centre_of("[...document.querySelectorAll('.timeline a')].pop()")
    tab.events.clear()
    tab.click(link)
    tab.wait_for("Page.loadEventFired")
    assert tab.evaluate("document.body.innerText") == "report-0"


def test_it_prints_with_every_part(tab, page):
    tab.open(page, 1400)
    text = " ".join(" ".join(one.extract_text() for one in PdfReader(io.BytesIO(tab.printed())).pages).split())
    assert all(words in text for words in ("SUSPENDED", "wrongly thought cleared", "What is due", "report-0"))
