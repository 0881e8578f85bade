from datetime import date

import pytest

from tests.study.folders import load, problems, slides, write
from validator.errors import InputError
from validator.study.dates import read_dates


def labelled(root, ids, export, mapping):
    return slides(root, ids, files={"lis.csv": export, "study.yaml": f"labels: {{file: lis.csv, {mapping}}}"})


@pytest.mark.parametrize(
    ("ids", "export", "expected"),
    [
        (["H26-0711_1_HE", "H26-0712_1_HE"], "H26-0071,1,pos\nH26-0712,1,neg", {"H26-0712_1_HE": 0}),
        (["H26-0711"], "H26-0071,1,pos\nH26-0711,1,neg", {"H26-0711": 0}),
        (["H26-711", "H26-712"], "H26-71,1,pos\nH26-712,1,neg", {"H26-712": 0}),
        (["H26-71-1", "H26-73-1"], "H26-71,1,neg\nH26,,pos", {"H26-71-1": 0}),
        (["H26-7001", "H25-1"], "H26,,pos\nH25,1,neg", {"H25-1": 0}),
        (["P26-01", "P26-02"], "P26,,pos", {"P26-01": 1, "P26-02": 1}),
        (["260711", "260712"], "26,0711,pos\n26,0712,neg", {"260711": 1, "260712": 0}),
    ],
)
def test_an_accession_and_its_part_are_not_taken_for_another_accession(tmp_path, ids, export, expected):
    assert load(labelled(tmp_path, ids, f"Acc,Part,ER\n{export}", "id: [Acc, Part]")).labels["er"] == expected


@pytest.mark.parametrize(
    ("header", "other", "cell", "said"),
    [
        ("ER %", "95", "999", "is no percentage"),
        ("ER %", "95", "101", "is no percentage"),
        ("ER", "95", "888", "looks like a code"),
        ("ER", "95", "46027", "made a date"),
        ("ER", "95%", "0.9", "could be 0.9% or 90%"),
        ("ER", "95%", "1", "could be 1% or 100%"),
        ("ER %", "95", "01.05", "looks like a date"),
        ("ER %", "95", "1.05", None),
        ("ER %", "95", "0.9", None),
        ("ER", "95%", "0", None),
        ("ER H-score", "95", "222", None),
    ],
)
def test_a_number_that_is_no_measurement_is_refused_by_its_row(tmp_path, header, other, cell, said):
    mapping = f"id: Acc, columns: {{er: {{column: {header}, positive_from: 10}}}}"
    found = problems(labelled(tmp_path, ["a1", "a2"], f"Acc,{header}\na1,{other}\na2,{cell}", mapping))
    assert [("row 3" in one, said in one) for one in found] == ([(True, True)] if said else [])


@pytest.mark.parametrize(("name", "text"), [("findings.csv", "slide_id,finding\n007,{}"), ("study.yaml", "reason: {}")])
def test_words_that_would_be_sealed_are_shown_as_read_unless_they_are_unicode(tmp_path, name, text):
    slides(tmp_path, files={name: text.format("Складка").encode("cp1251")})
    (warning,) = [one for one in problems(tmp_path, "warning") if "Windows-1252" in one]
    assert "Ñêëàäêà" in warning
    assert "CSV UTF-8" in warning
    write(tmp_path, {name: text.format("Складка")})
    assert not [one for one in problems(tmp_path, "warning") if "Windows-1252" in one]


def test_a_spare_cannot_name_the_slide_that_it_replaces(tmp_path):
    slides(tmp_path, files={"selection.csv": "slide_id,role,replaces\n007,case,\n012,spare,007"})
    assert 'names the slide "007"' in problems(tmp_path)[0]


@pytest.mark.parametrize("typed", [("2026-03-09", "17/09/2026"), ("09-Mar-2026", "9/17/2026", "2026-10-10")])
def test_dates_that_a_spreadsheet_converted_in_part_are_refused(typed):
    with pytest.raises(InputError, match="exchanged its day and month"):
        read_dates(dict.fromkeys(typed, "here"))


def test_two_forms_of_date_are_read_where_no_spreadsheet_explains_them():
    assert read_dates(dict.fromkeys(["2026-03-09", "2026-03-19", "17/09/2026"], "here"))["2026-03-09"] == date(
        2026, 3, 9
    )


@pytest.mark.parametrize(("cell", "refused"), [("0.5%", True), ("80%", False)])
def test_a_percentage_among_shares_is_not_held_against_a_share(tmp_path, cell, refused):
    mapping = "id: Acc, columns: {er: {positive_from: 0.01}}"
    found = problems(labelled(tmp_path, ["a1", "a2"], f"Acc,ER\na1,0.95\na2,{cell}", mapping))
    assert ["could be 0.01% or 1%" in one for one in found] == ([True] if refused else [])
