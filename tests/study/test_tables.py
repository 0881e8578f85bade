import datetime
import zipfile

import openpyxl
import pytest

from tests.study.folders import write
from validator.errors import InputError
from validator.study import read_table

CLEAN = "slide_id,scanner,score\n007,Zürich 1,0.25\nNA,B,1\n"
EXPECTED = [("007", "Zürich 1", 0.25), ("NA", "B", 1.0)]
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": "slide_id;scanner;score\n007;Zürich 1;0,25\nNA;B;1,0\n",
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal comma": CLEAN.replace("0.25", '"0,25"'),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cp1252": CLEAN.encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a percentage beside the column": "slide_id,scanner,score %,score\n007,Zürich 1,25,0.25\nNA,B,100,1\n",
    "CR alone": CLEAN.replace("\n", "\r"),
    "headers as typed": CLEAN.replace("slide_id,scanner,score", " Slide ID , SCANNER,Score "),
    "spaces": CLEAN.replace(",", " , "),
    "title": 'Export, "final" version\n"Made" today\n\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n , ,\n"),
    "extra columns": ',note,score,note,scanner,slide_id\n0,"a, b\nc",0.25,,Zürich 1,007\n1,,1,,B,NA\n',
    "trailing separators": "slide_id,scanner,score\n007,Zürich 1,0.25,,\nNA,B,1,\n",
    "two exports joined": CLEAN.replace("NA,", "\ufeffslide_id,scanner,score\nNA,"),
    "protected zeros": CLEAN.replace("007", '="007"'),
    "accents and spaces of other systems": CLEAN.replace("ü", "u\u0308").replace("h 1", "h\u00a01"),
    "percent and exponent": CLEAN.replace("0.25", "25 %").replace("B,1", "B,1.0E+00"),
    "comment": CLEAN + "# two rows\n",
}


def rows(path):
    table = read_table(path, ("slide_id", "scanner"))
    return [(table.text(row, "slide_id"), table.text(row, "scanner"), table.number(row, "score")) for row in table.rows]


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_values(tmp_path, form):
    assert rows(write(tmp_path, {"t.csv": SAVED[form]}) / "t.csv") == EXPECTED


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.encode("cp1252") + b"\x81", "CSV UTF-8"),
        ("slide_id,scanner\n".encode("utf-16-le"), "CSV UTF-8"),
        ("", "empty"),
        ("Title\nid,scanner,score\n", 'no column "slide_id"; it has "id", "scanner", "score"'),
        (CLEAN.replace("0.25", "0,25"), "row 2: It has more cells"),
        ("slide_id,scanner,score,note\n1,A,0,25,\n", "row 2: It has more cells"),
        (CLEAN.replace("007", '"007'), "row 2: It is not valid CSV"),
        ("Title\n\n" + CLEAN.replace("B,1", "B,1.2.3"), 'row 5: "1.2.3" in the column score is not a number'),
        (CLEAN.replace("B,1", "B,inf"), "not a number"),
        ("slide_id,scanner,score,Score\n1,A,0,1\n", '2 columns called "score"'),
    ],
)
def test_what_cannot_be_read_one_way_is_refused_with_its_cause(tmp_path, content, said):
    with pytest.raises(InputError, match=said):
        rows(write(tmp_path, {"t.csv": content}) / "t.csv")


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for content in sheets:
        sheet = book.create_sheet()
        for row in content:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    path = tmp_path / "t.xlsx"
    data = [["Scores"], [], ["Slide ID", "Scanner", "Score", "Day"], [7, "Zürich 1", 0.25, datetime.date(2026, 3, 2)]]
    book = workbook(path, [["Notes"]], [*data, [], ["NA", "B", 1.0]])
    book.worksheets[2]["A4"].number_format = "000"
    book.worksheets[2]["C4"].number_format = "0%"
    book.save(path)
    assert rows(path) == EXPECTED
    table = read_table(path, ("slide_id",))
    assert [row.number for row in table.rows] == [4, 6]
    assert table.rows[0].cells[2:] == ("25%", "2026-03-02")


def test_a_workbook_with_the_table_on_two_sheets_is_refused(tmp_path):
    workbook(tmp_path / "t.xlsx", [["slide_id", "scanner"]], [["slide_id", "scanner"]])
    with pytest.raises(InputError, match="all have the columns"):
        rows(tmp_path / "t.xlsx")


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        rows(write(tmp_path, {"t.xlsx": CLEAN}) / "t.xlsx")


@pytest.mark.parametrize(
    ("filler", "times", "said"),
    [(b" ", 100_000_001, "100 MB for a table, once unpacked"), (b"<xf/>", 200_001, "as much formatting")],
)
def test_a_workbook_that_unpacks_past_the_limit_is_refused_unparsed(tmp_path, filler, times, said):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/styles.xml", filler * times)
    assert (tmp_path / "t.xlsx").stat().st_size < 1_000_000
    with pytest.raises(InputError, match=said):
        rows(tmp_path / "t.xlsx")


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(5_000_000_000)
    with pytest.raises(InputError, match="100 MB"):
        rows(tmp_path / "t.csv")
