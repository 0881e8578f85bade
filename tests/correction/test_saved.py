"""From a fail to a pass with a recalibration, and the ways in which someone who wants a pass might get there."""

import csv
import shutil
from hashlib import sha256

import numpy as np
import pytest
from scipy.special import expit

from tests.pipeline.sites import DECLARED, command, write_table

FIRST, SECOND = range(100), range(100, 200)
LOGITS = np.random.default_rng(0).normal(0, 2.5, 300)
NOISE = np.random.default_rng(1).normal(0, 0.1, 300)


def site(data, cases, *, file=None, slide="s", patients=None, shift=1.5, noise=NOISE, under="new", more=""):
    """The new scanner reads `shift` logits too high. Each number in `cases` has scores of its own."""
    scores = {"ref": expit(LOGITS), "new": expit(LOGITS + shift + noise)}
    pairs = list(zip(cases, patients or cases, strict=True))
    rows = [(f"{slide}-{n}", f"p-{patient}", name, scores[name][n]) for n, patient in pairs for name in scores]
    write_table(data / "scores.csv", "slide_id,patient_id,scanner,score", rows)
    corrected = f"scanners: {{{under}: {{correction: {file}}}}}" if file else ""
    (data / "study.yaml").write_text(f"reference: ref\nsampling: random\n{DECLARED}{corrected}\n{more}")
    return data


def run(data, out, *flags, verb="run"):
    return command(verb, "--profile", "scores-only", "--data", data, *flags, out=out)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("fitted")
    return run(site(root / "data", FIRST, more="product: Reader 1"), root / "out", "--corrections")


@pytest.fixture
def out(fitted, tmp_path):
    return shutil.copytree(fitted.folder.parents[1], tmp_path / "out")


@pytest.fixture
def file(fitted, tmp_path):
    (path,) = fitted.folder.glob("correction-*")
    return shutil.copyfile(path, tmp_path / "ours.safetensors")


def unmet(outcome):
    return {one.name: one.value for one in outcome.results.preconditions if not one.met}


def test_page_one_names_the_recalibration_and_new_patients_pass_with_it(fitted, out, file, tmp_path):
    assert fitted.code == 3
    assert (
        "A recalibration would bring new within the limits. Run a study of new patients with correction-" in fitted.text
    )
    assert fitted.results.report_id.encode() in file.read_bytes()

    data = site(tmp_path / "data", SECOND, file=file)
    assert run(data, out, verb="lock").code == 0
    outcome, digest = run(data, out, "--corrections"), sha256(file.read_bytes()).hexdigest()
    results, name = outcome.results, f"new with this correction ({digest[:8]})"
    assert (outcome.code, list(results.scanners), results.lock.matches) == (0, ["ref", "new"], True)
    (applied,) = results.applied_corrections
    assert (applied.report_id, applied.fitted_on, applied.by_patient) == (fitted.results.report_id, 100, True)
    assert (results.hand_corrections, [one.tried for one in results.corrections]) == ((), [False])
    assert all(text in outcome.text for text in (name, digest, "does not hold without it"))
    with (outcome.folder / "cases.csv").open(encoding="utf-8-sig") as table:
        hashes = {(row["scanner"], row["correction_sha256"]) for row in csv.DictReader(table)}
    assert hashes == {("ref", ""), ("new", digest)}
    verified = command("verify", outcome.folder)
    assert verified.code == 0
    assert all(name in one.stdout for one in (outcome, verified))

    without = run(site(data, SECOND), out)
    assert (without.code, without.results.lock.differences) == (
        3,
        ("The scanners' corrections differ from the locked ones.",),
    )


@pytest.mark.parametrize(
    ("cases", "naming", "seen"),
    [
        (range(200, 300), {"patients": range(97, 197), "slide": "other"}, 3),
        (range(98, 198), {"patients": range(500, 600), "slide": "renamed"}, 2),
    ],
    ids=["other slides of the same patients", "the same scores under other ids"],
)
def test_patients_that_it_was_fitted_on_give_no_pass(out, file, tmp_path, cases, naming, seen):
    outcome = run(site(tmp_path / "data", cases, file=file, **naming), out)
    assert (outcome.code, unmet(outcome)) == (4, {"new_patients": seen})
    assert len(outcome.results.applied_corrections[0].overlap) == seen
    assert command("verify", outcome.folder).code == 0


def test_a_copy_is_found_beneath_it(out, file, tmp_path):
    outcome = run(site(tmp_path / "data", SECOND, file=file, shift=0, noise=0), out)
    assert unmet(outcome)["not_copies"] == 100


def test_check_warns_of_the_same_patients(out, file, tmp_path):
    outcome = run(site(tmp_path / "data", FIRST, file=file), out, verb="check")
    assert 'It was fitted on the patients of "s-0"' in outcome.stdout + outcome.stderr


def test_what_is_refused(fitted, out, file, tmp_path):
    def refusal(folder=out, **settings):
        outcome = run(site(tmp_path / "data", SECOND, **{"file": file} | settings), folder)
        assert (outcome.code, outcome.folders) == (2, [])
        return outcome.stderr

    report = out / "reports" / fitted.folder.name
    assert "The reference is never corrected" in refusal(under="ref")
    assert "another product" in refusal(more="product: Reader 2")
    assert "each was fitted alone" in refusal(file=f"[{file}, {file}]")
    assert "It is not a correction" in refusal(file=report / "cases.csv")
    assert "It cannot be read" in refusal(file="absent.cube")

    edited = tmp_path / "edited.safetensors"
    edited.write_bytes(file.read_bytes()[:-1] + b"\0")
    assert "No report in the history" in refusal(file=edited)
    assert "No report in the history" in refusal(tmp_path / "fresh", file=next(report.glob("correction-*")))
    shutil.copytree(out / "reports", tmp_path / "fresh" / "reports")
    assert "pseudonym-secret: It is missing" in refusal(tmp_path / "fresh")
    (tmp_path / "fresh" / "private").mkdir(exist_ok=True)
    (tmp_path / "fresh" / "private" / "pseudonym-secret").write_text("0" * 64)
    assert "It is another secret" in refusal(tmp_path / "fresh")

    sums = report / "SHA256SUMS"
    sums.write_text(sums.read_text().replace(*(sha256(one.read_bytes()).hexdigest() for one in (file, edited))))
    assert "was altered after it was sealed" in refusal(file=edited)


def test_a_report_that_was_archived_still_serves(fitted, out, tmp_path):
    archived = shutil.move(out / "reports" / fitted.folder.name, tmp_path / "archive")
    data = site(tmp_path / "data", SECOND, file=next(archived.glob("correction-*")))
    assert run(data, out, verb="check").code == 0


def test_recalibrating_the_same_patients_by_hand_does_not_pass(fitted, out, tmp_path):
    results = run(site(tmp_path / "data", FIRST, shift=0, slide="renamed"), out).results
    assert [one.name for one in results.preconditions if not one.met] == ["no_earlier_fail"]
