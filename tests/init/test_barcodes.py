from pathlib import Path

from validator.init import draft_study
from validator.init.pairing import propose
from validator.slides import Metadata
from validator.study.folders import Found


def proposed(**scanners):
    """Each scanner maps the names of its files to their barcodes. A later file is scanned a day later."""
    files, headers = {}, {}
    for scanner, barcodes in scanners.items():
        files[scanner] = [Found(name, Path(scanner, f"{name}.svs")) for name in barcodes]
        for day, (file, barcode) in enumerate(zip(files[scanner], barcodes.values(), strict=True), 1):
            headers[file.path] = Metadata(
                format="svs", width_px=1, height_px=1, barcode=barcode, scanned=f"2026-03-0{day}"
            )
    return {one.scanner + one.name: one for one in propose(files, (), headers)}


def ids(proposals):
    return {key: one.slide_id for key, one in proposals.items()}


def test_running_numbers_that_pair_by_chance_give_way_to_the_barcodes():
    found = proposed(A={"1": "H/1", "2": "H/2", "3": "H/3"}, B={"1": "H/2", "2": "H/3", "3": "H/1"})
    assert ids(found) == {"A1": "H-1", "A2": "H-2", "A3": "H-3", "B1": "H-2", "B2": "H-3", "B3": "H-1"}


def test_names_that_pair_are_kept_and_a_barcode_places_the_rest():
    found = proposed(A={"a": "X1", "b": "X2", "c": "X3"}, B={"a": "X1", "b": "X2", "scan": "X3"})
    assert ids(found) == {"Aa": "a", "Ab": "b", "Ac": "c", "Ba": "a", "Bb": "b", "Bscan": "c"}


def test_two_scans_of_one_barcode_are_a_question_with_their_dates():
    found = proposed(A={"11": "X1", "12": "X2"}, B={"21": "X1", "22": "X2", "23": "X1"})
    assert [key for key, one in found.items() if one.question] == ["B21", "B23"]
    assert "21.svs on 2026-03-01 and 23.svs on 2026-03-03" in found["B21"].question


def test_an_archives_files_are_paired_by_their_headers(tmp_path, shared):
    draft = draft_study(shared / "data" / "intake-cases" / "barcodes", tmp_path)
    by_scanner = [sorted(one.slide_id for one in draft.proposals if one.scanner == name) for name in ("AT2", "GT450")]
    assert by_scanner[0] == by_scanner[1]
    assert len(set(by_scanner[0])) == 6
    assert not draft.questions
