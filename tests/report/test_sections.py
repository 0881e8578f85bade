import base64
import io
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.report.build import LOST, build_results, encoded
from tests.report.reader import page_of, section_of, words_of
from validator.report import Axis, Mark, Plot
from validator.report.sections.diagnosis import with_mask
from validator.results.figures import CaseRecord, CaseScore
from validator.results.site import Exclusion, TissueView
from validator.runtime.resources import bundled

AUDIT_ITEMS = {
    "title, number and end": ("signatures", "End of report 20260309-143000"),
    "laboratory and operator": ("study", "Laboratory Department of Pathology Address Not stated Operator Not stated"),
    "reason": ("study", "Reason for the study New scanner Validation or verification Not stated"),
    "intended use": ("study", "Intended use Not stated"),
    "threshold": ("study", "The call is positive from a score of 0.5."),
    "verdict by task": ("verdicts", "Fail for ER: score bias, mean LOWESS deviation"),
    "scanners": ("study", "Serial number SN-0 † SN-1 † SN-2 † SN-3 †"),
    "dates of scanning": ("study", "Scanned 2026-03-02 to 2026-03-04"),
    "reference": ("study", "Reference scanner AT2 Why this reference Not stated"),
    "colour": ("study", "Raw pixels; no ICC profile is applied. No stain normalisation."),
    "encoder": ("study", "Tiles 256 pixels at 0.435 µm per pixel"),
    "training data": ("study", "240 slides of 228 patients (negative: 120, positive: 120). Checked: no patient"),
    "tool": (
        "provenance",
        "Hardware 2 cores Device cpu Self-test None of this installation was in the output folder. Seed 0",
    ),
    "counts": ("cases", "96 cases enrolled, from 96 patients 384 scans received, of 384 expected 2 missing or"),
    "class balance": ("cases", "negative: 48 · positive: 48"),
    "exclusions": ("cases", f"GT450 {LOST} C-5feceb66 C-6b86b273"),
    "failed registration": ("diagnosis", "Not aligned Too little tissue matches. C-ef2d127d"),
    "profile": ("protocol", "breast-er, version 3"),
    "origin of limits": ("protocol", "Score bias required within ±0.05 Project default"),
    "decision rule": ("verdicts", "The unit of every bound is the patient."),
    "multiple comparisons": ("verdicts", "a level of 99.55%"),
    "percent agreement": ("predictions", "PPA and NPA are positive and negative percent agreement"),
    "repeatability": ("criteria", "Repeatability"),
    "findings": ("changes", "Tumour at the edge; reviewed"),
    "flags": ("cases", "C-00000001 Their shapes cross. Kind: swap Open"),
    "scope": ("limitations", "The results relate only to the slides, scanners, scan settings and model"),
    "declared or read": ("study", "A dagger (†) marks what the laboratory declared."),
    "revalidation": ("limitations", "Next review, as declared Not stated Supersedes, as declared Not stated"),
    "approval": ("signatures", "An empty box means that the report has not been reviewed, or has not been approved."),
    "verification": ("provenance", "validator verify REPORT_FOLDER --trust cert.pem"),
    "corrections": ("corrections", "a corrected pipeline needs a study of its own, on new patients."),
    "residual": ("diagnosis", "the residual alone would give 0.00310"),
}
NEVER = re.compile(
    r"\b(compliant|compliance|certified|accredited|FDA|CE marked|legally binding|qualified signature|validated for"
    r"|safe|fit for diagnosis|scanner-invariant|equivalent|interchangeable|no difference|CAP threshold|required by ISO"
    r"|sensitivity|specificity|accuracy|calibrated|tamper-proof|(?<!not )(?<!not been )(?<!\.)approved)\b",
    re.IGNORECASE,
)


@pytest.mark.parametrize("item", AUDIT_ITEMS)
def test_what_an_auditor_looks_for_is_there(full_page, item):
    section, expected = AUDIT_ITEMS[item]
    assert expected in words_of(full_page, section)


def test_every_analysis_has_a_figure_with_words_on_how_to_read_it(full_page):
    captions = {
        name: words_of(text)
        for name, text in re.findall(r"numbered[^>]*><b>(.*?)</b>(.*?)</(?:figcaption|p)>", full_page, re.DOTALL)
    }
    for subject in (
        *("Each criterion", "scores and calls", "AUC and agreement beyond chance", "probability calibration"),
        *("Every pair", "Intra-scanner", "Intersection over K", "UMAP", "From received to analysed", "tissue mask"),
        *("Causes, ranked", "Distance over the tissue", "tile pairs", "Before and after"),
    ):
        assert any(subject in name and len(text) > 60 for name, text in captions.items()), subject


def test_no_page_and_no_template_claims_what_the_tool_cannot_know(full_page, shapes):
    templates = [path.read_text() for path in (bundled("templates") / "report").glob("*.html")]
    templates = [
        text.replace('"Approval", "approved"', "").replace("signer }} approved the plan", "") for text in templates
    ]
    for text in [words_of(full_page), *(words_of(page) for _, page in shapes.values()), *templates]:
        assert NEVER.findall(text) == []
    assert NEVER.findall("Approved, and safe.") == ["Approved", "safe"]


def test_no_page_shows_a_programs_placeholder(full_page, shapes):
    for page in [full_page, *(page for _, page in shapes.values())]:
        assert not re.search(r"\b(nan|inf|True|False)\b|\{\{|\{%|[a-z]\.[A-Z][a-z]| , |\(None", words_of(page))


def test_every_criterion_is_shown_with_its_outcome(full, full_page):
    rows = words_of(full_page, "criteria").split("All measurements")[0]
    # GT450 has an open flag, so nothing of it may read as a pass.
    expected = Counter(
        "Within limit" if one.outcome == "pass" and one.scanners == ("AT2", "GT450") else one.outcome.title()
        for one in full.criteria
    )
    assert Counter(re.findall(r"\d (Pass|Within limit|Fail|Inconclusive)\b", rows)) == expected


@pytest.mark.parametrize("shape", ["collapsed", "nothing"])
def test_what_was_not_assessed_reads_as_not_evaluated_and_never_as_a_pass(shapes, shape):
    results, page = shapes[shape]
    required = sum(one.level == "required" for one in results.criteria)
    assert words_of(page, "criteria").count("Not evaluated") >= required
    assert "Pass" not in words_of(page, "summary") + words_of(page, "verdicts")
    assert "not shown to be" not in words_of(page, "summary")


def test_a_criterion_on_too_few_cases_does_not_read_as_a_pass(shapes):
    results, page = shapes["few cases"]
    assert any(one.outcome == "pass" and one.level == "required" for one in results.criteria)
    assert "Conditions for a pass Not met" in words_of(page, "summary")
    for section in ("summary", "criteria"):
        assert "Within limit" in words_of(page, section)
        assert "Pass" not in words_of(page, section)


def test_the_laboratorys_own_exclusion_is_given_once_and_as_its_choice():
    results = build_results("scores-only", {"A": 0, "B": 0}, kind="scores", cases=64, lost={"A": 1, "B": 1})
    case = results.exclusions[0].case
    declared = [Exclusion(case=case, scanner=name, reason="Cracked", declared=True) for name in "AB"]
    page = page_of(results.model_copy(update={"exclusions": declared}))
    assert "2 scans excluded. The laboratory chose to leave out 1 of 64 cases; the" in words_of(page, "summary")
    assert words_of(page, "cases").split("Every case,")[0].count("Cracked") == 1
    assert "Every scanner Cracked" in words_of(page, "cases")


def test_every_case_that_is_named_or_plotted_leads_to_one_place(full_page):
    places = re.findall(r' id="([^"]+)"', full_page)
    assert len(places) == len(set(places))
    assert set(re.findall(r'<a href="#([^"]+)"', full_page)) <= set(places)
    assert {f"case-{case}" for case in re.findall(r"C-[0-9a-f]{8}", full_page)} <= set(places)
    unlinked = re.sub(r'(?s)<svg.*?</svg>|<a .*?</a>|<tr id="case.*?</th>|<[^>]*>', "", full_page)
    assert re.findall(r"C-[0-9a-f]{8}", unlinked) == []


@pytest.mark.parametrize(
    ("shape", "absent"),
    [
        ("scores", {"embeddings", "tissue"}),
        ("no reference", {"predictions"}),
        ("nothing", {"predictions", "embeddings"}),
    ],
)
def test_a_section_with_nothing_to_show_is_left_out(shapes, shape, absent):
    sections = set(re.findall(r'<section id="(\w+)"', shapes[shape][1]))
    assert not sections & absent
    assert set(re.findall(r'href="#(\w+)"', shapes[shape][1])) == sections | {"contents"}


def test_the_methods_give_the_settings_of_the_run(full, full_page):
    tiling = full.profile.tiling.model_copy(update={"size_px": 224, "colour": "icc"})
    heads = full.profile.heads.model_copy(update={"max_epochs": 7, "folds": 4})
    profile = full.profile.model_copy(update={"tiling": tiling, "heads": heads})
    changed = page_of(full.model_copy(update={"profile": profile, "head_source": "cross_validation"}))
    for expected in ("tiles of 224 pixels", "converted to sRGB", "at most 7 epochs", "4-fold cross-validation"):
        assert expected in words_of(changed, "methods")
        assert expected not in words_of(full_page, "methods")


def test_thousands_of_cases_leave_the_report_small_and_say_what_is_left_out(full, full_page):
    def scores(value):
        return CaseScore(probabilities=(1 - value, value), call="positive" if value >= 0.5 else "negative")

    values = np.random.default_rng(0).random((5000, 4)).tolist()
    cases = [
        CaseRecord(
            case=f"C-{index:08x}",
            scores={"er": dict(zip(full.scanners, map(scores, own), strict=True))},
            intra_distance=dict(zip(full.scanners, own, strict=True)),
        )
        for index, own in enumerate(values)
    ]
    tables = [one.model_copy(update={"counts": ((1250, 1250),) * 2}) for one in full.figures.call_tables]
    changes = {
        "figures": full.figures.model_copy(update={"cases": cases, "call_tables": tables}),
        "exclusions": [Exclusion(case=case.case, scanner="GT450", reason=LOST) for case in cases],
    }
    page = page_of(full.model_copy(update=changes))
    changed = sum((own[0] < 0.5) != (other < 0.5) for own in values for other in own[1:])
    assert len(page) < 2_000_000
    assert f"{changed:,} calls changed with the scanner" in words_of(page, "changes")
    assert "and 3500 more" in words_of(page, "cases")
    assert "an even sample" in section_of(page, "predictions")


def test_a_plot_places_values_in_proportion_with_y_upward():
    plot = Plot(Axis(0, 10), Axis(0, 1), width=122, height=108)
    plot.points((0, 2.5, 99), (0, 0.75, 1), Mark("#000", "●"))
    assert re.findall(r"M([\d.]+) ([\d.]+)h", plot.svg("")) == [("11.0", "104.0"), ("36.0", "29.0"), ("111.0", "4.0")]


def test_the_mask_is_drawn_where_it_lies_and_the_tissue_keeps_its_colour():
    mask = np.zeros((20, 40), bool)
    mask[:, :10] = True
    picture = encoded(Image.new("RGB", (200, 100), (220, 150, 200)))
    view = TissueView(case="C", scanner="A", jpeg=picture, mask_png=encoded(Image.fromarray(mask), "PNG"), width_mm=1)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(with_mask(view)))), float)
    assert pixels[:, :90].mean((0, 1)) == pytest.approx((220, 150, 200), abs=3)
    assert pixels[..., 0].mean(0).argmin() == pytest.approx(pixels.shape[1] / 4, abs=3)
    assert pixels[:, 200:, 0].std() > 5 > pixels[:, :90, 0].std()
