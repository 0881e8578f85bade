"""The review page in a browser: reading, filtering, typing, saving and printing."""

import csv
import io
import json

import pytest
from pypdf import PdfReader

from tests.pipeline.sites import command, run, score_site
from tests.review.studies import MARKUP, flagged_page

SHOWN = "[...document.querySelectorAll('article')].filter((one) => one.checkVisibility())"


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    return flagged_page(tmp_path_factory.mktemp("flagged"))


def shown(tab):
    return tab.evaluate(f"{SHOWN}.map((one) => one.dataset.slide)")


def choose(tab, selector, value):
    tab.evaluate(
        f"""{{const one = document.querySelector({json.dumps(selector)});
        one[one.type == "checkbox" ? "checked" : "value"] = {json.dumps(value)};
        one.dispatchEvent(new Event("input", {{bubbles: true}}))}}"""
    )


def type_in(tab, selector, text):
    tab.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
    tab.call("Input.insertText", text=text)


def save(tab, folder, press=None):
    """Press the button, or whatever `press` does, and return the file that the browser downloads."""
    tab.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
    tab.events.clear()
    if press:
        press()
    else:
        tab.call("Runtime.evaluate", expression="document.getElementById('save').click()", userGesture=True)
    tab.wait_for("Page.downloadProgress", state="completed")
    return folder / "findings.csv"


def rows_of(file):
    return list(csv.reader(io.StringIO(file.read_bytes().decode("utf-8-sig"))))[1:]


def printed(tab):
    return PdfReader(io.BytesIO(tab.printed())).pages


def words(pages):
    return " ".join(" ".join(page.extract_text() for page in pages).split())


@pytest.mark.parametrize("width", [1400, 360])
def test_no_error_no_request_and_no_sideways_scroll(tab, pictured, flagged, width):
    for page in (pictured.page, flagged.page):
        tab.open(page, width)
        assert tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
        assert tab.seen("Log.entryAdded", "Runtime.exceptionThrown") == []
        requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]


def test_every_changed_call_flag_and_unaligned_case_is_listed_worst_first(tab, flagged):
    tab.open(flagged.page, 1400)
    tags = tab.evaluate(f"{SHOWN}.map((one) => [...one.querySelectorAll('.tag')].map((tag) => tag.textContent))")
    order = ["Reversal", "Possible swap", "Changed call", "Not aligned"]
    worst = [min(map(order.index, own)) for own in tags]
    assert (worst, set(worst)) == (sorted(worst), {0, 1, 2, 3})
    assert set(shown(tab)) == flagged.changed() | {MARKUP, "007", "unaligned", "excluded"}
    text = tab.evaluate("document.body.textContent")
    assert str(flagged.study.root / "slides" / "GT450" / f"{MARKUP}.svs") in text
    assert "lost-0" in tab.evaluate("document.querySelector('#exclusions + table').textContent")
    assert tab.evaluate("document.querySelectorAll('img, i').length") == 0


def test_the_filters(tab, flagged):
    tab.open(flagged.page, 1400)
    choose(tab, "[name=scanner]", "P")
    assert set(shown(tab)) == flagged.changed("P")
    choose(tab, "[name=task]", "her2")
    assert set() < set(shown(tab)) == flagged.changed("P", "her2") < flagged.changed("P")
    on_paper = words(printed(tab)).partition("Scans that were not analysed")[0]
    assert set(on_paper.split()) & flagged.changed() == flagged.changed("P", "her2")
    tab.open(flagged.page, 1400)
    choose(tab, "[name=text]", " ONERROR")
    assert shown(tab) == [MARKUP]


def test_a_flag_has_a_finding_of_its_own_and_saved_markup_stays_text(tab, flagged, tmp_path):
    tab.open(flagged.page, 1400)
    swap, case = f"#{flagged.names[MARKUP]} [data-kind=swap] textarea", flagged.names[MARKUP]
    choose(tab, "[name=open]", True)
    assert MARKUP in shown(tab)  # it has a note in findings.csv, which settles nothing
    type_in(tab, swap, "@both are right")
    choose(tab, "[name=open]", True)
    assert MARKUP not in shown(tab)
    assert rows_of(save(tab, tmp_path)) == [
        [f"'{MARKUP}", case, "", "Our <i>own</i>", "</textarea><i>seen</i>"],
        [f"'{MARKUP}", case, "swap", "", "'@both are right"],
    ]
    tab.evaluate("localStorage.clear()")


def test_blink_alternates_the_two_scans_in_one_place(tab, pictured):
    tab.open(pictured.page, 1400)
    scans = f"document.querySelector('#{pictured.names['turned']} .scans')"
    places = f"[...{scans}.querySelectorAll('.whole svg')].map((one) => one.getBoundingClientRect().x)"
    tab.evaluate(f"{scans}.scrollIntoView()")
    assert len(set(tab.evaluate(places))) == 2
    tab.evaluate(f"{scans}.querySelector('.blink').click()")
    assert len(set(tab.evaluate(places))) == 1
    opacities = f"""{{const top = {scans}.querySelector('.pair').lastElementChild;
        [100, 800].map((time) => (top.getAnimations()[0].currentTime = time, getComputedStyle(top).opacity))}}"""
    assert tab.evaluate(opacities) == ["0", "1"]
    assert tab.evaluate(f"document.querySelector('#{pictured.names['other']} .blink')") is None

    type_in(tab, f"#{pictured.names['turned']} textarea", "A dark patch. " * 60 + "Rescan it.")
    pages = printed(tab)
    assert "Rescan it." in words(pages)
    assert "Save findings" not in words(pages)
    assert len(next(page for page in pages if "turned C-" in words([page])).images) >= 4
    tab.evaluate("localStorage.clear()")


def test_findings_survive_a_reload_and_reach_the_next_report_without_breaking_its_lock(tab, tmp_path):
    def reversed_twice(logits):
        logits = logits.copy()
        logits[:2] = -3
        return logits

    data, out = score_site(tmp_path / "data", reversed_twice, cases=60), tmp_path / "out"
    assert command("lock", "--profile", "scores-only", "--data", data, out=out).code == 0
    first = run("scores-only", data)
    page = out / "private" / first.results.report_id / "review.html"
    assert (first.results.verdict, str(page) in first.stdout) == ("inconclusive", True)
    tab.open(page, 1400)
    assert sorted(shown(tab)) == ["slide-000", "slide-001"]
    finding = '=1+1, "<b>slide-001</b>";\nзернистость'
    choose(tab, "[data-slide=slide-000] select", "Out of focus")
    type_in(tab, "[data-slide=slide-000] textarea", finding)
    tab.open(page, 1400)
    assert "Out of focus: =1+1" in words(printed(tab))
    (case,) = (row[1] for row in rows_of(save(tab, data)))

    second = run("scores-only", data)
    results, other = second.results, tab.evaluate("document.querySelector('[data-slide=slide-001]').id")
    assert results.findings == {case: f"Out of focus: {finding.replace('slide-001', other)}"}
    assert f'"<b>{other}</b>"' in second.text
    assert [one.results.pair_facts[0].tasks.popitem()[1].unexplained_reversals for one in (first, second)] == [2, 1]
    assert results.lock.matches
    assert "findings" in {one.role for one in results.provenance.inputs}
    assert not any(b"slide-0" in path.read_bytes() for path in second.folder.iterdir())

    score_site(data, cases=60)  # rescanned: the first case needs no review any more, and its finding is kept
    tab.open(out / "private" / run("scores-only", data).results.report_id / "review.html", 1400)
    assert rows_of(save(tab, tmp_path)) == rows_of(data / "findings.csv")
