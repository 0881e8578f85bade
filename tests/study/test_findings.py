"""findings.csv, as the review page, a spreadsheet or a person writes it."""

import pytest

from tests.study.folders import load, problems, slides
from validator.study.pseudonyms import Pseudonyms

IDS = ("007", "7", "1E5", "H26-0412")


@pytest.fixture
def names(tmp_path):
    return Pseudonyms(tmp_path / "private", IDS)


def folder(tmp_path, names, text, name="findings.csv", settings=""):
    spelled = {f"p{number}": names[slide_id] for number, slide_id in enumerate(IDS)}
    files = {name: text.format(**spelled), "study.yaml": "reference: A\n" + settings.format(**spelled)}
    return slides(tmp_path / "data", IDS, files=files)


def found(study):
    return {case: list(map(str, own)) for case, own in study.config.findings.items()}


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffslide_id,case,kind,cause,finding\r\n007,{p0},,Other,"\'=1+1; ""so""\nit is"\r\n1E5,{p2},swap,,Right\r\n',
        'slide_id;case;kind;cause;finding\n7;{p0};;Other;"\'=1+1; ""so""\nit is"\n1,00E+05;{p2};Swap;;Right\n;;;;\n',
        'Review of May\n\nFinding\tCause\tKind\tCase\n"=1+1; ""so""\nit is"\tOther\t\t{p0}\nRight\t\tswap\t1E5\n',
    ],
    ids=["the page's", "saved again by Excel", "by hand"],
)
def test_each_way_of_writing_it_gives_the_same_findings(tmp_path, names, text):
    study = load(folder(tmp_path, names, text), private=tmp_path / "private")
    assert found(study) == {"007": ['Other: =1+1; "so"\nit is'], "1E5": ["Swap: Right"]}
    assert [study.config.finding("swap", [case]) for case in ("007", "1E5")] == [None, "Right"]
    assert study.tables["findings"].name == "findings.csv"


def test_it_adds_to_study_yaml_which_takes_pseudonyms_too(tmp_path, names):
    data = folder(tmp_path, names, "slide_id,finding\nH26-0412,Blurred\n", settings="findings: {{{p3}: Folded}}")
    assert found(load(data, private=tmp_path / "private")) == {"H26-0412": ["Folded", "Blurred"]}


def test_a_saved_file_serves_another_output_folder_by_its_ids(tmp_path, names):
    data = folder(tmp_path, names, "slide_id,case,finding\n007,{p0},Blurred\n")
    assert found(load(data, private=tmp_path / "elsewhere")) == {"007": ["Blurred"]}
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("h26-0412,,,Blurred", "differ only in upper and lower case"),
        (",C-0123abcd,,Blurred", "No case of this study has the pseudonym"),
        ("007,{p3},,Blurred", "name different cases"),
        (",,,Blurred", "names no case"),
        ("007,,swop,Right", "row 2, kind"),
        ("007,,,#NAME?", "took its finding for a formula"),
    ],
)
def test_a_row_that_cannot_be_placed_is_refused(tmp_path, names, row, words):
    data = folder(tmp_path, names, f"slide_id,case,kind,finding\n{row}\n")
    (problem,) = problems(data, private=tmp_path / "private")
    assert words in problem


def test_a_cause_alone_is_no_finding_and_a_second_download_is_not_passed_over(tmp_path, names):
    data = folder(tmp_path, names, "slide_id,kind,cause,finding\n007,swap,Other,\n")
    assert found(load(data)) == {}
    assert any("a cause and no finding" in one for one in problems(data, "warning"))
    assert "name it findings.csv" in problems(folder(tmp_path, names, "", "findings (1).csv"))[0]


def test_another_kind_of_file_with_that_name_is_mentioned_and_stops_nothing(tmp_path, names):
    data = folder(tmp_path, names, "", "Findings.docx")
    assert problems(data) == []
    assert any("Findings.docx: It is not read" in one for one in problems(data, "warning"))


@pytest.mark.parametrize("text", ["#N/A", "#REF!", "-", "?", "0", "n/a", "TBD"])
def test_a_placeholder_is_no_finding(tmp_path, names, text):
    settings = f"findings: {{{{'7': '{text}'}}}}"
    study = load(folder(tmp_path, names, f"slide_id,finding\n007,{text}\n1E5,Borderline", settings=settings))
    assert found(study) == {"1E5": ["Borderline"]}
    assert ["only a placeholder" in one.reason for one in study.warnings] == [True]
