"""No identifier that was read reaches a file that may be shared."""

import random
import re

import pytest
from pypdf import PdfReader

from tests.pipeline.sites import DECLARED, command, write_profile, write_table

FORMS = {
    1: ("H26-{:05}", "{:07}", "{}_A1_HE"),
    2: ("S{:06}/26", "MRN {:06}", "{} B2"),
    3: ("{:010}", "P-{:05}x", "{}-1"),
}


def site(data, seed):
    """Return every id. Each free text names ids from every table, of the study's cases and of others."""
    rng, (accession, patient, slide) = random.Random(seed), FORMS[seed]
    accessions = [accession.format(number) for number in rng.sample(range(10_000, 99_999), 260)]
    patients = [patient.format(number) for number in rng.sample(range(10_000, 99_999), 260)]
    slides = [slide.format(one) for one in accessions]
    scores = [round(rng.uniform(0.02, 0.98), 3) for _ in slides]
    rows = [(slides[at], name, scores[at]) for name in ("ref", "new") for at in range(12)]
    write_table(data / "scores.csv", "slide_id,scanner,score", rows)
    write_table(
        data / "routine.csv", "slide_id,patient_id,score", list(zip(slides, patients, scores, strict=True))[:130]
    )
    write_table(data / "selection.csv", "slide_id,replaces", [(one, f"as {accessions[20]}") for one in slides[:12]])
    known = [*range(12), *range(130, 260)]
    write_table(data / "lis.csv", "Order,Person,ER", [(accessions[at], patients[at], at % 2) for at in known])

    def note():
        named = [slides[3], accessions[4], patients[5], slides[50], patients[60], accessions[200], patients[210]]
        return "See " + "; ".join(rng.choice([one, one.lower(), f"({one})"]) for one in rng.sample(named, len(named)))

    write_table(data / "findings.csv", "slide_id,finding", [(slides[0], note())])
    prose = ("reason", "intended_use", "case_selection", "label_source", "operator", "site", "product")
    (data / "study.yaml").write_text(
        f"reference: ref\n{DECLARED}labels: {{file: lis.csv, id: Order, patient: Person, columns: {{er: ER}}}}\n"
        + "".join(f'{key}: "{note()}"\n' for key in prose)
        + f'exclusions: {{"{slides[1]}": "{note()}"}}\n'
        + f'scanners: {{ref: {{make: "{note()}"}}, new: {{settings: "{note()}", same_device: "{note()}"}}}}\n'
        + f'events: [{{date: 2026-01-05, kind: service, reason: "{note()}"}}]\n'
    )
    return {*accessions, *patients}, note


def shared_text(out):
    for path in out.rglob("*"):
        if path.is_file() and path.relative_to(out).parts[0] != "private":
            yield path, path.read_bytes().decode(errors="replace")
            if path.suffix == ".pdf":
                yield path, " ".join(page.extract_text() for page in PdfReader(path).pages)


@pytest.mark.parametrize("seed", FORMS)
def test_no_id_from_the_input_is_in_any_shared_file(tmp_path, seed):
    data, out = tmp_path / "data", tmp_path / "out"
    ids, note = site(data, seed)
    assert command("lock", "--profile", "scores-only", "--data", data, out=out).code == 0
    report = command("run", "--profile", "scores-only", "--data", data, out=out, whole=seed == 1)
    assert "[withheld]" in report.text
    command("keygen", "--name", "Reviewer", "--out", tmp_path / "key")
    for named in note().removeprefix("See ").split("; "):
        signed = command("approve", report.folder, "--key", tmp_path / "key", "--meaning", "review", "--comment", named)
        assert (signed.code, "no id may enter" in signed.stderr) == (2, True)
    any_id = re.compile("|".join(map(re.escape, ids)), re.IGNORECASE)
    shared = list(shared_text(out))
    assert {"lock.json", "event.json", "report.pdf", "cases.csv"} <= {path.name for path, _ in shared}
    assert not [(path, leaked) for path, text in shared if (leaked := any_id.findall(text))]


def test_a_profile_that_names_a_slide_is_not_sealed(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    ids, _ = site(data, 1)
    named = (data / "lis.csv").read_text().splitlines()[-1].split(",")[0]
    profile = write_profile(
        tmp_path, f"cohort: {{min_cases: 50, origin: laboratory, rationale: As {named}}}", "scores-only"
    )
    locked = command("lock", "--profile", profile, "--data", data, out=out)
    assert named in ids
    assert (locked.code, named in locked.stderr, list(out.glob("locks/*"))) == (2, True, [])
