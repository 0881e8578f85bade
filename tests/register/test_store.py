"""The register, through the commands, as records are renamed, lost, altered and restored."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from tests.pipeline.sites import command, unprinted
from tests.qc.visits import rows_of, steady, write_scores
from tests.register.test_cases import CASES, GOOD, IDS, SCORES, Site
from tests.register.test_protocol import PROTOCOL, write_lock
from validator import verify
from validator.errors import InputError
from validator.register.chain import Chain
from validator.register.store import Register
from validator.signing import generate_key

RELEASES = Path(__file__).parents[1] / "releases"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A lock, and a run in which twelve calls changed."""
    site = Site(tmp_path_factory.mktemp("site"))
    site.scan(CASES).lock().run()
    return site


@pytest.fixture
def site(tmp_path, original):
    shutil.copytree(original.out, tmp_path / "out")
    return Site(tmp_path).scan(CASES)


@pytest.fixture
def director(tmp_path, monkeypatch):
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
    generate_key(tmp_path / "director", "Generated director")
    return tmp_path / "director"


def name(site, product, version):
    with (site.declare().data / "study.yaml").open("a") as file:
        file.write(f"product: {product}\nproduct_version: '{version}'\n")
    return site


def report_of(site):
    return next(site.out.glob("reports/*"))


def faults(out):
    return [(fault.entry and fault.entry.kind, fault.state) for fault in Register(out).faults]


def test_each_entry_holds_the_one_before_and_each_record_names_the_latest(site):
    lock, report = Register(site.out).entries
    assert (lock.kind, lock.previous, report.previous.record_id) == ("lock", None, lock.record_id)
    state = verify(report_of(site)).results.in_register
    assert (state.latest, state.records, state.began) == (report.previous, 1, lock.created)


def test_no_slide_id_is_in_the_register(site):
    written = b"".join(path.read_bytes() for path in site.out.glob("register/*.json"))
    assert b"C-" in written
    assert not [case for case in IDS if case.encode() in written]


def test_a_record_is_found_wherever_it_lies_in_the_output_folder(site):
    (site.out / "archive" / "2026").mkdir(parents=True)
    moved = report_of(site).rename(site.out / "archive" / "2026" / "first try")
    (moved / "Thumbs.db").touch()
    register = Register(site.out)
    assert (register.faults, register.folder(register.entries[-1])) == ([], moved)


@pytest.mark.parametrize("state", ["missing", "altered"])
def test_a_report_that_is_gone_or_altered_is_named_and_still_counts(site, state):
    folder = report_of(site)
    shutil.rmtree(next(site.out.glob("locks/*")))
    if state == "missing":
        shutil.rmtree(folder)
    else:
        (folder / "results.json").write_text((folder / "results.json").read_text().replace("inconclusive", "pass"))
    results = site.scan(GOOD).run()
    assert (results.verdict, results.case_history.gone, results.lock) == ("inconclusive", 12, None)
    assert [(run.report_id, run.intact) for run in results.earlier_runs] == [(folder.name, False)]
    assert [state in fault for fault in results.in_register.faults if folder.name in fault] == [True]


@pytest.mark.parametrize("lost", [["register"], ["private/register"], ["register", "private/register"]])
def test_the_register_is_rebuilt(site, lost):
    before = [(entry.record_id, entry.seal, entry.run) for entry in Register(site.out).entries]
    for folder in lost:
        shutil.rmtree(site.out / folder)
    Register.open(site.out)
    assert [(entry.record_id, entry.seal, entry.run) for entry in Chain(site.out).entries] == before
    assert [len(list(site.out.glob(f"{folder}/*.json"))) for folder in lost] == [2] * len(lost)
    assert faults(site.out) == []


def test_deleting_a_report_with_the_shared_register_erases_nothing(site):
    for folder in ("reports", "locks", "register"):
        shutil.rmtree(site.out / folder)
    assert site.scan(GOOD).run().case_history.gone == 12


def test_a_rebuilt_register_misses_a_record_that_a_later_one_names(site):
    lock = next(site.out.glob("locks/*"))
    for folder in (lock, site.out / "register", site.out / "private/register"):
        shutil.rmtree(folder)
    assert list(map(str, Register(site.out).faults)) == [f"The record {lock.name} is missing."]


def test_an_edited_entry_is_not_believed(site):
    verdict = Register(site.out).entries[-1].verdict
    for path in site.out.rglob("000002-*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"verdict": "pass"}))
    assert (verdict != "pass", Register(site.out).entries[-1].verdict) == (True, verdict)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_lost_or_replaced_secret_stops_every_job_that_names_cases(site, replaced):
    shutil.rmtree(site.out / "private")
    if replaced:
        (site.out / "private").mkdir()
        (site.out / "private/pseudonym-secret").write_text("ab" * 32)
    for job in ("run", "lock", "check", "qc"):
        outcome = command(job, "--profile", "scores-only", "--data", site.scan(GOOD).data, out=site.out)
        assert (outcome.code, "from a backup. With no backup" in outcome.stderr) == (2, True), job
    assert (site.out / "private/pseudonym-secret").exists() == replaced


def test_a_record_that_a_killed_command_left_unentered_is_taken_in(tmp_path):
    site = Site(tmp_path).scan(CASES)
    with patch.object(Chain, "write"):
        site.run()
    assert Chain(site.out).entries == []
    assert site.scan(GOOD).run().case_history.gone == 12


def test_commands_that_write_at_once_make_one_chain(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        folders = list(threads.map(write_lock, [tmp_path] * 8, [PROTOCOL] * 8))
    entries = Register(tmp_path).entries
    assert ([entry.number for entry in entries], faults(tmp_path)) == (list(range(1, 9)), [])
    assert {entry.record_id for entry in entries} == {folder.name for folder in folders}


def test_the_next_version_is_neither_accused_nor_vouched_for(tmp_path):
    site = name(Site(tmp_path), "ER-Net", "1.0").scan(CASES).lock()
    first = site.run()
    with patch.dict(SCORES, {scanner: 0.99 * scores for scanner, scores in SCORES.items()}):
        site.scan(GOOD)
    second = name(site, "ER-Net", "2.0").run()
    assert (second.verdict, second.lock, second.earlier_runs, second.model.title) == ("pass", None, (), "ER-Net 2.0")
    assert [(one.model, one.scanner, one.verdict) for one in second.other_versions] == [
        ("ER-Net 1.0", "B", first.verdict)
    ]


def test_a_new_name_for_the_same_results_sheds_no_history(tmp_path):
    site = name(Site(tmp_path), "ER-Net", "1.0").scan(CASES)
    site.run()
    assert name(site, "Other", "7").scan(GOOD).run().case_history.gone == 12


def test_an_approval_is_entered_and_is_missed_once_deleted(site, director):
    assert command("approve", report_of(site), "--key", director, "--decision", "B=reject").code == 0
    approval = Chain(site.out).entries[-1].approval
    assert (approval.role, approval.statement.decisions[0].decision) == ("Approval", "reject")
    (report_of(site) / approval.file).unlink()
    assert faults(site.out) == [("approval", "missing")]


def test_a_record_that_was_signed_elsewhere_is_entered_on_its_return(site, director, tmp_path):
    folder = report_of(site)
    away = folder.rename(tmp_path / "on a stick")
    assert command("approve", away, "--key", director).code == 0
    away.rename(folder)
    assert [entry.kind for entry in Register(site.out).entries] == ["lock", "report", "approval"]


def test_an_approval_that_is_cut_short_leaves_nothing_in_the_report(site, director):
    seen = []
    with patch("os.fsync", side_effect=lambda _: seen.append(verify(report_of(site)).to_dict())):
        assert command("approve", report_of(site), "--key", director).code == 0
    assert (seen[0]["ok"], seen[0]["approved"], verify(report_of(site)).approved) == (True, False, True)


@pytest.mark.parametrize("file", ["lock.json", "profile.yaml", "SHA256SUMS", "SHA256SUMS.p7s"])
def test_an_altered_lock_does_not_verify_and_is_not_cited(site, file):
    lock = next(site.out.glob("locks/*"))
    assert command("verify", lock).code == 0
    (lock / file).write_bytes((lock / file).read_bytes().replace(b"a", b"b"))
    assert (command("verify", lock).code, faults(site.out)) == (5, [("lock", "altered")])
    assert site.run().lock is None


def test_a_folder_of_the_last_release_is_taken_in_with_its_history(tmp_path):
    out = shutil.copytree(RELEASES / "1.1.0" / "out", tmp_path / "out")
    register = Register.open(out)
    assert [entry.kind for entry in register.entries] == ["selftest", "lock", "report", "approval", "qc"]
    assert (register.faults, bool(register.of_kind("report")[0].run.trace.marks)) == ([], True)


def test_a_report_that_the_last_release_noted_counts_until_it_is_restored(tmp_path):
    out = shutil.copytree(RELEASES / "1.1.0" / "out", tmp_path / "out")
    (out / "reports").rename(tmp_path / "away")
    Register.open(out)
    assert faults(out) == [("report", "missing")]
    (tmp_path / "away").rename(out / "reports")
    assert (faults(out), len(Register(out).of_kind("report"))) == ([], 1)


def test_an_earlier_release_s_lock_that_was_altered_stops_a_run(tmp_path):
    site = Site(tmp_path).scan(CASES)
    shutil.copytree(RELEASES / "1.1.0" / "out", site.out)
    next(site.out.glob("locks/*/lock.json")).write_text("{}")
    with pytest.raises(InputError, match="lock does not verify"):
        site.run()


@pytest.mark.parametrize("lock", sorted(RELEASES.glob("**/locks/*")), ids=lambda path: path.name)
def test_every_released_lock_verifies_and_loads_whole(lock):
    stored = json.loads((lock / "lock.json").read_bytes())
    assert verify(lock).record.model_dump(mode="json", exclude_unset=True) == stored


def test_the_previous_control_record_is_not_chosen_by_file_times(tmp_path):
    calm, out = steady(12), tmp_path / "out"
    alarming = np.vstack([calm, calm[-1] + 2])

    def check(logits):
        return Path(command("qc", "--data", write_scores(tmp_path, rows_of(logits)), "--json", out=out).json["folder"])

    first = check(calm)
    first.rename(tmp_path / "archived")
    check(alarming)
    shutil.copytree(tmp_path / "archived", first, copy_function=shutil.copy)
    assert ["are gone" in note for note in verify(check(calm)).record.notes] == [True]


def test_the_lock_of_one_version_is_not_that_of_the_next_or_of_another_study(shared, tmp_path):
    data, out = shutil.copytree(shared / "data/evidence-cases/version-lock", tmp_path / "data"), tmp_path / "out"
    study = ("--data", data, "--profile", data / "ki67.yaml")
    command("lock", *study, out=out)
    (data / "study.yaml").chmod(0o644)
    (data / "study.yaml").write_text((data / "study.yaml").read_text().replace("3.1", "3.2"))
    with unprinted():
        assert command(*study, out=out).results.lock is None
        assert command("--data", data / "other-study", "--profile", "scores-only", out=out).results.lock is None
