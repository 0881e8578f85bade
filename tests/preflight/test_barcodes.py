import pytest

from tests.preflight.studies import checked
from tests.slides import writers
from tests.slides.scenes import MPP, scene
from validator.preflight.barcodes import contradicted
from validator.slides import describe

RIGHT = {"1": "H26-01", "2": "H26-02", "3": "H26-03"}


@pytest.mark.parametrize(
    ("first", "second", "wrong"),
    [
        (RIGHT, {"1": "h26_01", "2": "H26-02", "3": None}, []),
        (RIGHT, {"1": "H26-02", "2": "H26-01", "3": "H26-03"}, ["1", "2"]),
        (RIGHT, RIGHT | {"3": "S9"}, ["3"]),
        ({"1": "H26-01"}, {"1": "H26-09"}, ["1"]),
        ({"1": "H26-1-11"}, {"1": "H26-1-11", "2": "H26-11-1"}, []),
        (RIGHT, {"1": "scan 7", "2": "scan 8", "3": "scan 9"}, []),
        (RIGHT, dict.fromkeys(RIGHT, "X00-99"), []),
        ({"1": "2.25.1.4"}, {"1": "2.25.1.5"}, []),
        ({"H1": "H2", "H2": "H1", "H3": "H3"}, dict.fromkeys(("H1", "H2", "H3")), ["H1", "H2"]),
    ],
)
def test_which_barcodes_contradict_a_pairing(first, second, wrong):
    assert contradicted(first, second) == contradicted(second, first) == wrong


def test_a_header_s_barcode_raises_swap_though_the_tissue_is_alike(tmp_path):
    for scanner in "AB":
        (tmp_path / "slides" / scanner).mkdir(parents=True)
    svs = writers.aperio(tmp_path / "slides/A/one.svs", scene(), f"MPP = {MPP}|Barcode = H26-01|ScanScope ID = H26-01")
    writers.dicom(tmp_path / "slides/B/one.dcm", scene(), factors=(1,), ContainerIdentifier="H26-02")
    assert (describe(svs).barcode, describe(svs).serial) == ("H26-01", None)
    (flag,) = checked(tmp_path).flags
    assert (flag.kind, flag.cases, "H26" in flag.description) == ("swap", ("one",), False)
    assert describe(writers.dicom(tmp_path / "x.dcm", scene(), ContainerIdentifier="Unknown")).barcode is None
