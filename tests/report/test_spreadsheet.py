import csv
import io

import pytest

from tests.report.build import LOST
from validator.report.spreadsheet import cases_csv


def rows_of(results):
    return list(csv.DictReader(io.StringIO(cases_csv(results).decode("utf-8-sig"))))


def test_every_case_has_a_row_on_every_scanner_and_the_exclusions_their_reason(full):
    rows = rows_of(full)
    assert len({(row["case"], row["scanner"]) for row in rows}) == len(rows) == 96 * 4
    excluded = {(row["case"], row["scanner"], row["exclusion_reason"]) for row in rows if row["status"] == "excluded"}
    assert excluded == {("C-5feceb66", "GT450", LOST), ("C-6b86b273", "GT450", LOST)}


def test_the_rows_add_up_to_the_reports_numbers(full):
    rows = [row for row in rows_of(full) if row["scanner"] == "GT450" and row["status"] == "analysed"]
    (_, up), (down, _) = next(one.counts for one in full.figures.call_tables if one.scanners == ("AT2", "GT450"))
    distance = next(
        one for one in full.measurements if (one.metric, one.scanners) == ("cosine_distance", ("AT2", "GT450"))
    )
    assert sum(row["discordant"] == "yes" for row in rows) == up + down
    assert sum(float(row["cosine_distance"]) for row in rows) / 94 == pytest.approx(distance.estimate)
    assert all((float(row["score"]) >= 0.5) == (row["call"] == "positive") for row in rows)


def test_three_classes_have_a_column_each(shapes):
    rows = rows_of(shapes["three classes"][0])
    assert len(rows) == 64 * 2 * 2
    for row in (row for row in rows if row["task"] == "grade"):
        assert row["call"] == max("123", key=lambda name: float(row[f"score_{name}"]))


def test_a_study_with_nothing_analysed_still_accounts_for_every_case(shapes):
    assert [row["status"] for row in rows_of(shapes["nothing"][0])] == ["excluded"] * 128


def test_no_cell_is_a_formula(hostile):
    cells = {cell for row in rows_of(hostile) for cell in row.values()}
    assert {"'=1+1", "'@SUM(A1)", "浜松 NanoZoomer"} <= cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
