import io
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from tests.report.build import build_results
from tests.report.conftest import HOSTILE, MARKUP
from tests.report.reader import fitted_page_of, page_of

# The first is a fail with exclusions, a flag and pictures.
STUDIES = ("full", "inconclusive", "three classes")
LAPTOP, PHONE = (1366, 650), (360, 740)
TIP = "document.getElementById('tip')"
SHOWN = "[...document.getElementById('changed-calls').tBodies].filter((one) => one.offsetHeight)"


@pytest.fixture(scope="module")
def files(tmp_path_factory, full, hostile, shapes):
    folder = tmp_path_factory.mktemp("pages")
    pages = {"full": fitted_page_of(full), "hostile": page_of(hostile)}
    pages |= {name: fitted_page_of(shapes[name][0]) for name in STUDIES[1:]}
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page, encoding="utf-8")
    return folder


@pytest.mark.parametrize(("name", "width"), [("full", 1400), *((name, 360) for name in (*STUDIES, "hostile"))])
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
    labels = tab.evaluate("[...document.querySelectorAll('.ring')].map((ring) => ring.ariaLabel).join()")
    assert all(name in labels for name in HOSTILE)
    tab.open(files / "full.html", 1400)
    assert MARKUP in tab.evaluate("document.getElementById('changes').innerText")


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


@pytest.mark.parametrize("name", STUDIES)
def test_the_verdict_and_what_to_do_fit_a_laptops_first_screen(tab, files, name):
    tab.open(files / f"{name}.html", *LAPTOP)
    assert tab.evaluate("document.getElementById('next-steps').getBoundingClientRect().bottom") <= LAPTOP[1]
    assert tab.evaluate("""document.querySelector('a[href="report.pdf"]').offsetHeight""")


def point_of(tab, full):
    """Return the case with the lowest score on the reference, and where the first plot draws it."""
    scored = [case for case in full.figures.cases if "GT450" in case.scores["er"]]
    case = min(scored, key=lambda case: case.scores["er"]["AT2"].probabilities[1])
    return case, tab.centre_of("document.querySelector('#predictions .ring')")


def assert_told_and_led(tab, case, go):
    text = tab.evaluate(f"{TIP}.hidden || {TIP}.innerText")
    before, after = (case.scores["er"][name] for name in ("AT2", "GT450"))
    assert text.splitlines()[:4] == [
        case.case,
        "GT450",
        f"On AT2: {before.probabilities[1]:.2f}, called {before.call}",
        f"On GT450: {after.probabilities[1]:.2f}, called {after.call}",
    ]
    go()
    target = "document.querySelector(':target')"
    assert case.case in tab.evaluate(f"{target}.innerText")
    assert 0 < tab.evaluate(f"{target}.getBoundingClientRect().top") < 600


def test_hovering_over_a_point_names_its_case_and_a_click_leads_there(tab, files, full):
    tab.open(files / "full.html", *LAPTOP)
    case, at = point_of(tab, full)
    tab.hover(at)
    assert_told_and_led(tab, case, lambda: tab.click(at))


def test_tapping_a_point_names_its_case_and_a_second_tap_leads_there(tab, files, full):
    tab.open(files / "full.html", *PHONE)
    case, at = point_of(tab, full)
    tab.tap(at)
    assert_told_and_led(tab, case, lambda: tab.tap(tab.centre_of(TIP)))


def test_tab_reaches_a_point_the_arrows_move_on_and_enter_leads_to_its_case(tab, files, full):
    tab.open(files / "full.html", *LAPTOP)
    case, _ = point_of(tab, full)
    for moves in (0, 1):
        tab.evaluate("location.hash = 'predictions'")
        tab.press("Tab")
        if moves:
            tab.press("ArrowRight")
            assert case.case not in tab.evaluate(f"{TIP}.hidden || {TIP}.innerText")
        else:
            assert_told_and_led(tab, case, lambda: tab.press("Enter"))


def test_the_changed_calls_filter_and_sort_with_their_pictures_and_a_link_finds_a_hidden_one(tab, files, full):
    tab.open(files / "full.html", *LAPTOP)
    every = tab.evaluate(f"{SHOWN}.length")
    tab.evaluate("document.querySelector('#filter input').focus()")
    tab.call("Input.insertText", text="at the EDGE")
    assert {case[:10] for case in tab.evaluate(f"{SHOWN}.map((one) => one.innerText)")} == {next(iter(full.findings))}
    assert tab.evaluate("document.querySelector('#filter output').value").endswith(f"of {every} shown")
    tab.evaluate(f"""document.querySelector('#all-cases a[href="#changed-{full.case_pictures[1].case}"]').click()""")
    assert tab.evaluate(f"{SHOWN}.length") == every

    tab.click(tab.centre_of("document.querySelectorAll('#changed-calls thead th')[3]"))
    rows = tab.evaluate(
        f"{SHOWN}.map((one) => [one.innerText, one.querySelector('img')?.alt, one.rows[0].cells[3].innerText])"
    )
    sizes = [float(size[:4]) for _, _, size in rows]
    assert sizes == sorted(sizes) != sizes[::-1]
    assert [text[:10] in picture for text, picture, _ in rows if picture] == [True] * len(full.case_pictures)


def test_the_changed_calls_filter_by_task(tab, files, shapes):
    results, _ = shapes["three classes"]
    tab.open(files / "three classes.html", *LAPTOP)
    for table in results.figures.call_tables:
        tab.evaluate(f"""{{const choice = document.querySelector('[name=task]'); choice.value = '{table.task}';
            choice.dispatchEvent(new Event('input', {{bubbles: true}}))}}""")
        assert tab.evaluate(f"{SHOWN}.length") == np.sum(table.counts) - np.trace(table.counts)


def test_on_a_phone_a_wide_table_keeps_its_first_column_in_view(tab, files):
    tab.open(files / "full.html", *PHONE)
    moved = tab.evaluate("""
        [...document.querySelectorAll(".scroll")].flatMap((box) => {
            box.scrollLeft = 99;
            const cell = box.querySelector("tbody tr > *");
            const left = (element) => Math.round(element.getBoundingClientRect().left);
            return cell && box.scrollLeft ? [left(cell) - left(box)] : [];
        })""")
    assert moved
    assert set(moved) == {0}


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs pdftoppm (poppler-utils)")
@pytest.mark.parametrize("name", STUDIES)
def test_a_browser_prints_it_as_faithfully_as_the_pdf(tab, files, full, name):
    tab.open(files / f"{name}.html", *LAPTOP)
    changes = tab.evaluate(f"{SHOWN}.length")
    tab.evaluate("document.querySelector('#filter input').focus()")
    tab.call("Input.insertText", text="nothing has this")
    pdf = tab.printed()
    pages = PdfReader(io.BytesIO(pdf)).pages
    texts = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True)
    texts = texts.stdout.decode().split("\f")[:-1]
    assert "signature page" in " ".join(texts[0].split())
    assert all("Generated data" in text for text in texts)

    row = r"(?m)^ *C-\w{8} .* to "
    listed = [text for text in texts if re.search(row, text)]
    assert sum(len(re.findall(row, text)) for text in listed) == changes
    assert all("Case and label" in text for text in listed)
    if name == "full":
        for picture in full.case_pictures:
            page = next(at for at, text in enumerate(texts) if re.search(rf"{picture.case} .* to ", text))
            assert re.search(rf"(?s){picture.case}(?:(?!C-\w{{8}}).)*· tile", texts[page])
            assert pages[page].images
        first = subprocess.run(["pdftoppm", "-r", "50", "-l", "1", "-"], input=pdf, capture_output=True, check=True)
        red = (np.asarray(Image.open(io.BytesIO(first.stdout))) == (0xB0, 0x2A, 0x1E)).all(axis=-1)
        assert red[:, : red.shape[1] // 6].sum() > 120, "the badge of a fail is filled"


@pytest.fixture(scope="module")
def two_shifted(tmp_path_factory):
    """Both candidates change the calls of the same cases."""
    results = build_results("scores-only", {"A": 0, "B": 2.5, "C": 2, "D": 0}, kind="scores", cases=64)
    page = tmp_path_factory.mktemp("two") / "report.html"
    page.write_text(page_of(results), encoding="utf-8")
    return results, page


def test_a_point_leads_to_its_own_scanners_row_and_never_to_anothers(tab, two_shifted):
    results, page = two_shifted
    tab.open(page, *LAPTOP)
    led = tab.evaluate("""[...document.querySelectorAll("#predictions .pair .ring")].flatMap((ring) =>
        Array.from({length: 64}, () => {
            ring.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
            const row = document.querySelector(ring.getAttribute("href"));
            return [...ring.ariaLabel.split(". ", 2), row.id.includes(ring.ariaLabel.slice(0, 10)), row.dataset.pair];
        }))""")
    calls = {one.case: {name: own.call for name, own in one.scores["er"].items()} for one in results.figures.cases}
    assert any(own["B"] == own["C"] != own["A"] for own in calls.values())
    assert {scanner for _, scanner, _, _ in led} == {"B", "C", "D"}
    for case, scanner, same_case, row_of in led:
        assert (same_case, row_of) == (True, scanner if calls[case][scanner] != calls[case]["A"] else None)


def test_on_a_phone_no_candidates_value_is_out_of_sight(tab, two_shifted):
    tab.open(two_shifted[1], *PHONE)
    cells = tab.evaluate("""
        document.querySelectorAll("details").forEach((one) => (one.open = true));
        const parts = "#summary, #changes, #criteria, #predictions, #all-cases";
        const seen = (cell) => cell.checkVisibility() && cell.getBoundingClientRect().right <= innerWidth;
        [...document.querySelectorAll(`:is(${parts}) td:not(.drawn, .size)`)]
            .filter((cell) => /\\d/.test(cell.textContent))
            .map((cell) => [cell.textContent, seen(cell)])""")
    assert len(cells) > 300
    assert [text for text, seen in cells if not seen] == []
    headings = tab.evaluate(
        "[...document.querySelector('#all-cases tbody tr').cells].map((one) => one.dataset.heading)"
    )
    assert [heading[-1] for heading in headings[2:]] == list("ABCD")
