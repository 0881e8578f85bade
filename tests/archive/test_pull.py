"""`pull` against a real Orthanc."""

import shutil
from datetime import date, time
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import timm
import torch
from PIL import Image

from tests.archive.orthanc import PASSWORD, USER, Orthanc
from tests.pipeline.sites import command
from tests.slides import writers
from tests.slides.scenes import TISSUE, scene
from validator.archive import client
from validator.archive.client import Archive
from validator.pipeline.events import seal_event
from validator.register.store import Register
from validator.results.event import Event
from validator.signing import load_key
from validator.study.pseudonyms import Pseudonyms

STUDY = "reference: Old\nscanners: {Old: {serial: S-1}, New: {serial: s2}}\n"


def scan(folder, barcode, serial, when, pixels=None, **attributes):
    """Write a series of two levels and a label under meaningless names, and return the files of its levels."""
    series, folder = pydicom.uid.generate_uid(), folder / pydicom.uid.generate_uid()
    folder.mkdir(parents=True)
    ids = {"ContainerIdentifier": barcode, "PatientID": "P1", "Modality": "SM", "SeriesInstanceUID": series}
    ids |= {"StudyInstanceUID": pydicom.uid.generate_uid(), "ManufacturerModelName": "Scan 1"}
    ids |= {"DeviceSerialNumber": serial, "AcquisitionDateTime": when, **attributes}
    pixels = scene()[TISSUE][:256, :256] if pixels is None else pixels
    writers.dicom(folder / f"{series}.dcm", pixels, **ids)
    levels = sorted(folder.iterdir())
    label = {"ImageType": ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]}
    writers.dicom(folder / f"label-{series}.dcm", pixels[:64, :64], factors=(1,), **ids, **label)
    return levels


@pytest.fixture(autouse=True)
def _signed_in(monkeypatch):
    monkeypatch.setenv("VALIDATOR_ARCHIVE_PASSWORD", PASSWORD)
    monkeypatch.setattr(client, "WAITS_S", (0.01,))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    scans = {
        "old": ("H1", "S1", "20260105090000"),
        "before": ("H1", "S2", "20260110090000"),
        "first": ("H1", "S2", "20260301090000"),
        "again": ("H1", "S2", "20260301143000"),
        "stranger": ("H1", "S9", "20260301090000"),
        "slash": ("H5/26", "S1", "20260105090000"),
        "lone": ("H11", "S1", "20260105090000"),
    }
    files = {name: scan(folder, *how) for name, how in scans.items()}
    for barcode, accession in (("X1", "A1"), ("X2", "A1"), ("X3", "A2"), ("BC4400", "A3")):
        scan(folder, barcode, "S1", "20260105", AccessionNumber=accession)
    for patient in ("P1", "P2"):
        scan(folder, "H3", "S1", "20260105", PatientID=patient)
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as server:
        server.store(folder.glob("*/*"))
        yield SimpleNamespace(url=server.url, files=files)


def study(tmp_path, ids, declared=STUDY):
    (tmp_path / "data").mkdir(exist_ok=True)
    (tmp_path / "data/study.yaml").write_text(declared)
    (tmp_path / "data/selection.csv").write_text("\n".join(["slide_id", *ids]))
    return tmp_path / "data"


def pull(url, data, *flags):
    return command("pull", "--from", url, "--data", data, "--user", USER, "--json", *flags, out=data.parent / "out")


def outcomes(result, slide_id):
    return sorted((one["scanner"] or "", one["outcome"]) for one in result.json["scans"] if one["slide_id"] == slide_id)


def contents(files):
    return sorted(file.read_bytes() for file in files)


def test_a_dry_run_lists_what_is_found_missing_and_ambiguous_and_writes_nothing(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 2)
    data = study(tmp_path, ["H1", "H11", "H2", "H*", "H3", "A1", "A2"])
    result = pull(archive.url, data, "--dry-run")
    others = [("New", "passed_over")] * 2
    assert outcomes(result, "H1") == [("", "passed_over"), ("New", "found"), *others, ("Old", "found")]
    assert outcomes(result, "H11") == outcomes(result, "A2") == [("New", "missing"), ("Old", "found")]
    assert outcomes(result, "H2") == outcomes(result, "H*") == [("", "missing")]
    assert outcomes(result, "A1") == outcomes(result, "H3") == [("New", "missing"), *[("Old", "ambiguous")] * 2]
    assert (result.code, len(list(tmp_path.rglob("*")))) == (0, 3)


def test_the_first_scan_after_a_change_is_taken_as_stored_and_replaces_nothing(archive, tmp_path):
    data = study(tmp_path, ["H1"])
    assert pull(archive.url, data).code == 0
    assert contents(data.glob("slides/New/H1/*")) == contents(archive.files["before"])
    study(tmp_path, ["H1"], STUDY + "events: [{date: 2026-02-01, kind: firmware, scanner: New, reason: Update}]")
    result = pull(archive.url, data)
    assert (result.code, result.json["counts"]) == (2, {"passed_over": 2, "present": 1, "ambiguous": 2})
    shutil.rmtree(data / "slides/New")
    next(data.glob("slides/Old/H1/*")).unlink()
    assert pull(archive.url, data).json["counts"]["fetched"] == 2
    assert contents(data.glob("slides/New/H1/*")) == contents(archive.files["first"])
    assert contents(data.glob("slides/Old/H1/*")) == contents(archive.files["old"])


def test_a_change_in_the_register_counts(archive, tmp_path):
    data = study(tmp_path, ["H1"])
    (tmp_path / "out").mkdir()
    change = Event(kind="firmware", scanner="New", date=date(2026, 3, 1), time=time(10), reason="Update")
    seal_event(Register.open(tmp_path / "out"), load_key(None, None), change)
    pull(archive.url, data)
    assert contents(data.glob("slides/New/H1/*")) == contents(archive.files["again"])


@pytest.mark.parametrize(
    "declared",
    [
        "scanners: {GT450: {}}",
        "scanners: {Candidate: {serial: S2}}",
        "reason: No scanner is listed",
        "scanners: {New: {last_service: 2026-03-01 10:00}}",
        "scanners: {Cand: {serial: S2}}\nevents: [{date: 2026-03-01 10:00, kind: service, scanner: GT450, reason: A}]",
    ],
)
def test_a_change_counts_under_any_name_of_the_scanner(archive, tmp_path, declared):
    data = study(tmp_path, ["H1"], declared)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/laboratory.yaml").write_text("scanners: {New: {serial: S2, spellings: [GT450]}}")
    if "2026" not in declared:
        change = Event(kind="service", scanner="New", date=date(2026, 3, 1), time=time(10), reason="Lamp")
        seal_event(Register.open(tmp_path / "out"), load_key(None, None), change)
    assert pull(archive.url, data).code == 0
    assert contents(data.glob("slides/[GCN]*/H1/*")) == contents(archive.files["again"])


def test_a_scan_that_no_longer_counts_is_pointed_out(archive, tmp_path):
    pull(archive.url, study(tmp_path, ["H11"]))
    result = pull(archive.url, study(tmp_path, ["H11"], "scanners: {Old: {serial: S1, last_service: 2026-02-01}}"))
    assert (result.code, "Yet it is in slides/Old/H11" in result.stdout) == (2, True)


@pytest.mark.parametrize(("patient", "outcome"), [("P2", "ambiguous"), ("p01", "found"), ("", "found")])
def test_a_slide_under_another_patient_is_ambiguous(archive, tmp_path, patient, outcome):
    data = study(tmp_path, [])
    (data / "selection.csv").write_text(f"slide_id,patient_id\nH11,{patient}")
    assert ("Old", outcome) in outcomes(pull(archive.url, data, "--dry-run"), "H11")


@pytest.mark.parametrize("listed", ["H5/26", "H5-26"])
def test_an_id_with_a_slash_is_stored_with_a_hyphen_and_all_ids_are_remembered(archive, tmp_path, listed):
    data = study(tmp_path, [listed, "A3"])
    assert pull(archive.url, data).code == 0
    assert contents(data.glob("slides/Old/H5-26/*")) == contents(archive.files["slash"])
    assert Pseudonyms(tmp_path / "out/private", []).scrub(f"{listed}, BC4400") == "[withheld], [withheld]"


def test_devices_are_told_apart_by_their_serials_or_not_at_all(archive, tmp_path):
    named = pull(archive.url, study(tmp_path, ["H1"], "reason: Trial"), "--dry-run")
    assert {one["scanner"] for one in named.json["scans"]} == {"Scan-1-S1", "Scan-1-S2", "Scan-1-S9"}
    by_model = pull(archive.url, study(tmp_path, ["H1"], "scanners: {Old: {model: scan1}}"), "--dry-run")
    assert by_model.json["counts"] == {"ambiguous": 5}


def test_each_scan_of_a_control_is_a_visit(archive, tmp_path):
    data = study(tmp_path, ["H2"])
    assert pull(archive.url, data, "--control", "H1", "--control", "H11").code == 0
    assert sorted(str(path.relative_to(data / "controls")) for path in data.glob("controls/*/*/*")) == [
        *("New/2026-01-10T0900/H1", "New/2026-03-01T0900/H1", "New/2026-03-01T1430/H1"),
        *("Old/2026-01-05T0900/H1", "Old/2026-01-05T0900/H11"),
    ]
    assert pull(archive.url, data, "--controls").json["counts"] == {"passed_over": 1, "present": 5, "missing": 1}


def test_a_wrong_password_is_named_and_not_shown(archive, tmp_path):
    (tmp_path / "password").write_text("mistyped\n")
    result = pull(archive.url, study(tmp_path, ["H1"]), "--password-file", tmp_path / "password")
    assert (result.code, "HTTP 401" in result.stderr, "mistyped" in result.stderr) == (2, True, False)


def test_a_series_that_the_archive_lists_in_part_is_not_taken(tmp_path):
    scan(tmp_path / "files", "H1", "S1", "20260105", AccessionNumber="H1")
    with Orthanc(tmp_path, LimitFindInstances=1) as server:
        server.store(tmp_path.glob("files/*/*"))
        result = pull(server.url, study(tmp_path, ["H1"]))
    assert (result.code, result.json["counts"]["failed"], list(tmp_path.glob("data/slides"))) == (2, 1, [])


def test_real_fields_survive_a_killed_server_and_measure_as_from_a_folder(shared, tmp_path, monkeypatch):
    ids = [f"H26-070{number}" for number in range(1, 7)]
    event = "events: [{date: 2026-01-02, kind: service, scanner: New, reason: BCH-91230001 jammed}]"
    data, plain = study(tmp_path, ids, STUDY + event), tmp_path / "plain/data"
    shutil.copytree(data, plain)
    for day, slide_id in enumerate(ids, 1):
        for scanner, source, serial in (("Old", "AT2", "S1"), ("New", "GT450", "S2")):
            field = np.asarray(Image.open(shared / f"data/plism/{source}/field0{day}.webp").convert("RGB"))
            pixels = np.pad(field, ((512, 512), (512, 512), (0, 0)), constant_values=240)
            how = (f"BCH-9123000{day}", serial, f"2026030{day}093000", pixels)
            levels = scan(tmp_path / "files", *how, mpp=0.25, AccessionNumber=slide_id)
            shutil.copytree(levels[0].parent, plain / "slides" / scanner / slide_id)
    server, save, saved = Orthanc(tmp_path), Archive.save, []

    def counted(*arguments):
        if len(saved) == 7 and server.process is first_life:
            server.kill()
        save(*arguments)
        saved.append(arguments[3])

    monkeypatch.setattr(Archive, "save", counted)
    with server:
        first_life = server.process
        server.store(tmp_path.glob("files/*/*"))
        stopped = pull(server.url, data)
    assert (stopped.code, "resumes" in stopped.stderr) == (2, True)
    assert [len(list(folder.iterdir())) for folder in data.glob("slides/*/*")] == [2, 2, 2]
    with server:
        assert pull(server.url, data).json["counts"] == {"present": 3, "fetched": 9}
    assert len(saved) == len(set(saved)) == 24

    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.pt")
    flags = ("--profile", "embedding-only", "--encoder", "timm:test_resnet", "--weights", tmp_path / "weights.pt")
    pulled, direct = (
        command(*flags, "--data", one, "--device", "cpu", out=one.parent / "out") for one in (data, plain)
    )
    assert "[withheld] jammed" in next(plain.parent.glob("out/*/*/event.json")).read_text()
    assert pulled.results.measurements
    assert pulled.results.measurements == direct.results.measurements
    assert command("verify", pulled.folder).code == 0
    shown = b"".join(file.read_bytes() for file in pulled.folder.iterdir() if file.is_file())
    assert (b"2026-03-06" in shown, b"H26-07" in shown, PASSWORD.encode() in shown) == (True, False, False)
