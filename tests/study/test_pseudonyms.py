import re

import pytest

from validator.errors import InputError
from validator.study import pseudonyms
from validator.study.patients import identifiers_in
from validator.study.pseudonyms import Pseudonyms
from validator.study.tables import read_table


def test_a_pseudonym_is_stable_at_a_site_and_differs_between_sites(tmp_path):
    name = Pseudonyms(tmp_path / "a", ["007"])["007"]
    assert re.fullmatch("C-[0-9a-f]{8}", name)
    assert Pseudonyms(tmp_path / "a", ["7", "007"])["007"] == name
    assert Pseudonyms(tmp_path / "b", ["007"])["007"] != name
    assert (tmp_path / "a" / "pseudonym-secret").stat().st_mode & 0o077 == 0


def test_two_cases_never_share_a_pseudonym(tmp_path, monkeypatch):
    monkeypatch.setattr(pseudonyms, "_DIGITS", 3)
    (tmp_path / "pseudonym-secret").write_text("0" * 64)
    ids = [str(number) for number in range(300)]
    names = Pseudonyms(tmp_path, ids)
    assert len({names[slide_id] for slide_id in ids}) == 300
    assert {len(names[slide_id]) for slide_id in ids} == {5, 8}


def test_ids_in_a_note_are_replaced_and_counts_are_not(tmp_path):
    names = Pseudonyms(tmp_path, ["0412", "H26-77", "2"], ["P-5531"])
    assert names.scrub("As h26-77 and 0412 (patient P-5531): 2 cracks") == (
        f"As {names['H26-77']} and {names['0412']} (patient [withheld]): 2 cracks"
    )


def test_an_unmistakable_id_goes_from_inside_a_word_and_a_date_or_serial_number_stays(tmp_path):
    names = Pseudonyms(tmp_path, ["H26-7002", "B-26-12", "2026", "120345"])
    assert names.scrub("Block h26-7002A, b-26-12HE") == "Block [withheld]A, [withheld]HE"
    assert names.withhold("2026-03-02, SN 120345, but H26-7002") == "2026-03-02, SN 120345, but [withheld]"


def test_a_damaged_secret_is_not_replaced_silently(tmp_path):
    (tmp_path / "pseudonym-secret").write_text("")
    with pytest.raises(InputError, match="damaged"):
        Pseudonyms(tmp_path, ["a"])


@pytest.mark.parametrize(
    "written", ["H26 7001", "h26/7001", "H267001", "caseH26-7001", "切片H26-7001模糊", "MRN4400004"]
)
def test_an_id_is_withheld_however_it_is_typed_and_by_later_commands(tmp_path, written):
    names = Pseudonyms(tmp_path, [], ["4400004"])
    names.learn(["H26-7001", None])
    names.remember()
    assert b"7001" not in (tmp_path / "identifiers").read_bytes()
    assert not re.search(r"\d", Pseudonyms(tmp_path, []).scrub(written))


def test_our_own_names_and_numbers_are_never_taken_for_ids(tmp_path):
    names = Pseudonyms(tmp_path, ["case-60"], ["12345678", "20261231", "2026", "9125", "B26-1234"])
    own = "C-12345678 in 20261231-110618-65f659, hash 00b261234ffe0a11, case 60 of 2026 at 0.9125"
    assert names.withhold(own) == own
    assert names.scrub("In 2026, 0.9125 for 9125") == "In 2026, 0.9125 for [withheld]"


@pytest.fixture
def after_export(tmp_path):
    surnames = ["Zorblatq", "Müller", "Brown", *(f"Quux{letter}" for letter in "abcdefghijklmnopq")]
    rows = [
        f"H26-{7000 + at};00{4400000 + at};BC{91230000 + at};943 476 {5900 + at};{surname}, Anna;{55660000 + at};"
        f"RX{330000 + at};{20260301 + at};2026-03-{at + 1:02};SN{1234560 + at % 2};{7**at % 999983};0.{812345 + at}"
        for at, surname in enumerate(surnames)
    ]
    header = "Accession;MRN;Barcode;NHS number;Wer;Fallnummer;Hosp No;Day;Received;Serial;Cells;Score"
    (tmp_path / "lis.csv").write_text("\n".join([header, *rows]))
    read = identifiers_in(read_table(tmp_path / "lis.csv", ["MRN"]))
    return Pseudonyms(tmp_path, [], {*read, "H26-0302", "H20-2603", "H26-2026"})


@pytest.mark.parametrize(
    "written",
    "4400008|9434765914|440-0009|H26-07019|26-7005|91230013|H26-7010/7011/7012|H26-7010 and 7011|55660017|RX330018|"  # noqa: SIM905
    "Zorblatq|MÜLLER|Anna Brown|anna zorblatq".split("|"),
)
def test_an_id_or_a_name_is_withheld_under_any_heading_and_typed_otherwise(after_export, written):
    assert re.fullmatch(r"See (\[withheld\](/| and )?)+\.", after_export.scrub(f"See {written}."))


def test_dates_counts_serial_numbers_and_words_stay(after_export):
    text = "Brown pigment on 26-03-02, 2026-03-02, 20260305 or in 2026-03; SN1234561; 117649 cells, 7011 at 26.7005"
    assert after_export.scrub(text) == after_export.withhold(text) == text
    assert after_export.scrub("H26-7010, 2026-03-02, 120 tiles") == "[withheld], 2026-03-02, 120 tiles"
    assert after_export.withhold("SN 267005, 4400008, 943 476 5914") == "SN 267005, [withheld], [withheld]"
