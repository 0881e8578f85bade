import shutil
from dataclasses import replace

import pytest

from tests.preflight.studies import SHAPES, checked, lines, slide
from tests.study.folders import write
from validator.errors import ScanError
from validator.measurement import copies
from validator.preflight import cache_bytes, checks, disk_problems, identity
from validator.preflight.identity import device_flags, device_warnings, swap_flags
from validator.slides import Survey
from validator.study import Scan, StudyConfig


@pytest.fixture(scope="module")
def muddled(tmp_path_factory):
    """B is sound. C has a swap and a stranger. D has a copy of A's file, and four files that cannot be used."""
    root = tmp_path_factory.mktemp("muddled")
    for seed, scanner in enumerate("ABC"):
        for name in SHAPES:
            shape = {"bar": "corner", "corner": "bar"}.get(name, name) if scanner == "C" else name
            serial = "X9" if (scanner, name) == ("C", "disc") else f"S{seed}"
            slide(root / "slides" / scanner / f"{name}.svs", shape, seed, serial=serial)
    whole = (root / "slides/A/disc.svs").read_bytes()
    files = {"disc.svs": whole, "bar.isyntax": b"<DataObject>", "corner.svs": whole[:2000], "wedge.mrxs": b"x"}
    write(root / "slides/D", files)
    return checked(root, reference="A")


def test_each_unusable_scan_is_excluded_by_name_with_its_cause(muddled):
    said = {line.split("slides/D")[1].split(":")[0]: line for line in lines(muddled, "excluded")}
    assert set(said) == {"/bar.isyntax", "/corner.svs", "/wedge.mrxs", ", cross"}
    assert "iSyntax" in said["/bar.isyntax"]
    assert sum(isinstance(outcome, ScanError) for outcome in muddled.surveys.values()) == 3
    assert (muddled.errors, muddled.refused) == ((), True)
    counts = muddled.summary.scanners["D"]
    assert (counts.usable, counts.missing, counts.refused, counts.mpp) == (1, 1, 3, (0.5, 0.5))
    assert (
        "D: Too many exclusions: 4 of 5 cases (80.0%) are excluded, and the profile allows 5%."
        in muddled.summary.obstacles
    )


def test_swaps_strangers_and_copies_are_flagged_and_nothing_is_dropped(muddled):
    assert {(flag.kind, flag.scanners, flag.cases) for flag in muddled.flags} == {
        ("swap", ("A", "C"), ("bar", "corner")),
        ("wrong_device", ("C",), ("disc",)),
        ("duplicate", ("A", "D"), ("disc",)),
    }
    assert muddled.summary.scanners["C"].usable == 5
    assert not any(name in flag.description for flag in muddled.flags for name in SHAPES)
    assert any("C/bar.svs" in line and '"bar", "corner"' in line for line in lines(muddled, "warning"))


def declared(result, **config):
    surveys = {scan: survey for scan, survey in result.surveys.items() if isinstance(survey, Survey)}
    return replace(result.study, config=StudyConfig(**config)), surveys


def test_a_finding_of_its_kind_settles_a_swap_or_a_stranger_but_never_a_copy(muddled):
    study, surveys = declared(muddled, findings={"corner": "A note", "disc": {"kind": "reversal", "text": "Other"}})
    assert [flag.finding for flag in (*swap_flags(study, surveys), *device_flags(study, surveys))] == [None, None]
    on_disc = ["A note", {"kind": "duplicate", "text": "Known"}, {"kind": "Wrong device", "text": "Loan unit"}]
    study, surveys = declared(muddled, findings={"corner": {"kind": "swap", "text": "Reviewed"}, "disc": on_disc})
    assert [flag.finding for flag in swap_flags(study, surveys)] == ["Reviewed"]
    assert [flag.finding for flag in device_flags(study, surveys)] == ["Loan unit"]
    (flag,) = identity.copy_flags(study, copies.identical_scans(list(surveys), {}))
    assert flag.finding is None


def test_without_a_reference_every_pair_is_searched_for_swaps(muddled):
    study, surveys = declared(muddled)
    assert [flag.scanners for flag in swap_flags(replace(study, reference=None), surveys)] == [("A", "C"), ("B", "C")]


def test_a_whole_folder_from_the_wrong_scanner_shows_against_the_declared_serials(muddled):
    study, surveys = declared(muddled, scanners={"A": {"serial": "s-1"}, "B": {"serial": "asset 77"}})
    assert sum(flag.scanners == ("A",) for flag in device_flags(study, surveys)) == 5
    assert any('"asset 77", and its files say "S1"' in one.reason for one in device_warnings(study, surveys))


def test_a_slide_is_hashed_only_when_nothing_cheaper_tells_it_apart(tmp_path, monkeypatch):
    contents = {"a": b"0" * 9 + b"x", "b": b"0" * 9 + b"x", "c": b"1" + b"0" * 8 + b"x", "d": b"0" * 10, "e": b"0"}
    write(tmp_path, contents)
    hashed = []
    monkeypatch.setattr(copies, "sha256_file", lambda path: hashed.append(path.name) or path.read_bytes())
    scans = [Scan(name, "A", tmp_path / name) for name in contents]
    assert copies.identical_scans(scans, {}) == [scans[:2]]
    assert hashed == ["a", "b", "c"]


def test_the_disk_must_hold_the_features(muddled, tmp_path, monkeypatch):
    tiles = sum(counts.tiles for counts in muddled.summary.scanners.values())
    wide = cache_bytes(muddled, [1024, 1024])
    assert wide - 2 * cache_bytes(muddled, [0]) == tiles * 2 * 1024 * 4
    assert disk_problems(muddled, [1024], tmp_path / "new/out") == []
    usage = shutil.disk_usage(tmp_path)._replace(free=checks.REPORT_BYTES + wide - 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert [one.severity for one in disk_problems(muddled, [1024, 1024], tmp_path)] == ["error"]
    write(tmp_path, {"cache/features/x.h5": bytes(1000)})
    assert [one.severity for one in disk_problems(muddled, [1024, 1024], tmp_path)] == ["warning"]


def test_a_wrong_resolution_shows_in_the_size_of_the_tissue(tmp_path):
    for scanner, seed in (("A", 0), ("B", 1)):
        slide(tmp_path / "slides" / scanner / "1.svs", "disc", seed)
    assert not any("times as long" in line for line in lines(checked(tmp_path), "warning"))
    (tmp_path / "study.yaml").write_text("scanners: {B: {mpp: 0.35}}")
    assert any("0.70 times as long on B as on A" in line for line in lines(checked(tmp_path), "warning"))
