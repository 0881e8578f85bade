"""Controls under a validation: targets, alarms that stay open, and what `status` makes of them."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit

from tests.pipeline.sites import command, feature_site, score_site, unprinted, write_bag, write_table
from tests.qc.visits import day, record_of, rows_of, statuses, steady, write_scores
from validator import verify
from validator.features import read_features
from validator.report.control_findings import Watched
from validator.report.control_suggestion import suggested_controls
from validator.signing import generate_key

PRODUCT = "product: ER-Net\nproduct_version: '1.0'\n"
CONTROLS = [f"slide-{number:03}" for number in (0, 1, 2, 117, 118)]


class Laboratory:
    def __init__(self, root):
        self.root, self.out, self.key = root, root / "out", root / "key"

    def validate(self, shift=0, noise=0.1):
        data = score_site(self.root / "study", lambda logits: logits + shift, confidence=(0.2, 3), noise=noise)
        (data / "study.yaml").write_text((data / "study.yaml").read_text() + "\n" + PRODUCT)
        with unprinted():
            return command("--profile", "scores-only", "--data", data, out=self.out)

    def check(self, shifts, study=PRODUCT, controls=CONTROLS):
        """`shifts` gives, by visit, how far the scanner is from its validated scores."""
        rows = [line.split(",") for line in (self.root / "study/scores.csv").read_text().splitlines()]
        validated = {row[0]: np.log(float(row[2]) / (1 - float(row[2]))) for row in rows if row[1] == "new"}
        table = []
        for visit, shift in shifts.items():
            noise = np.random.default_rng(visit).normal(0, 0.05, len(controls))
            table += [
                (name, "new", day(visit), expit(validated[name] + shift + one))
                for name, one in zip(controls, noise, strict=True)
            ]
        write_table(self.root / "data/scores.csv", "slide_id,scanner,date,score", table)
        (self.root / "data/study.yaml").write_text(study)
        return command("qc", "--data", self.root / "data", "--json", out=self.out)

    def accept(self, folder, *comment):
        return command("approve", folder, "--key", self.key, "--decision", "new=accept", *comment)

    def status(self, *flags):
        cells = command("status", "--json", *flags, out=self.out).json["cells"]
        return next(cell["status"] for cell in cells if cell["scanner"] == "new")


@pytest.fixture(scope="module")
def cleared(tmp_path_factory):
    laboratory = Laboratory(tmp_path_factory.mktemp("cleared"))
    generate_key(laboratory.key, "A Director")
    assert laboratory.accept(laboratory.validate().folder).code == 0
    return laboratory


@pytest.fixture
def lab(cleared, tmp_path):
    return Laboratory(shutil.copytree(cleared.root, tmp_path / "laboratory"))


def page_of(outcome):
    return " ".join((Path(outcome.json["folder"]) / "report.html").read_text().split())


def test_the_first_visit_is_judged_against_the_validation_with_no_profile(lab):
    outcome = lab.check({20: 1})
    assert (outcome.code, outcome.json["scanners"]["new"]["visits"][0]["rules"]) == (3, ["allowance"])
    assert "results since the validation" in outcome.stderr


def test_an_alarm_stays_open_until_a_later_visit_is_accepted_with_its_cause(lab):
    first = lab.check({20: 0})
    assert (first.code, lab.status(), "May be used: new" in page_of(first)) == (0, "cleared", True)
    alarm = lab.check({20: 0, 21: 1})
    assert (alarm.code, lab.status()) == (3, "suspended")
    lab.accept(alarm.json["folder"], "--comment", "It will do.")
    lab.accept(first.json["folder"], "--comment", "It was fine before.")
    assert (lab.check({20: 0}).code, lab.check({20: 0, 21: 0}).code, lab.status()) == (3, 3, "suspended")

    back = lab.check({20: 0, 22: 0})
    assert (back.code, lab.status()) == (0, "suspended")
    assert f"from {day(20)} to {day(22)}" in page_of(back)
    assert "--comment" in lab.accept(back.json["folder"]).stderr
    assert lab.accept(back.json["folder"], "--comment", "A dirty <lens>.").code == 0
    assert lab.status() == "cleared"
    later = page_of(lab.check({20: 0, 21: 1, 22: 0, 23: 0}))
    assert ("May be used: new" in later, "A Director" in later, "A dirty &lt;lens&gt;." in later) == (True, True, True)
    assert lab.status("--on", date.today() + timedelta(31)) == "overdue"


def test_a_deleted_record_takes_no_alarm_with_it(lab):
    folder = Path(lab.check({21: 1}).json["folder"])
    shutil.rmtree(folder)
    command("event", "lost", "--record", folder.name, "--reason", "Deleted", out=lab.out)
    assert (lab.check({20: 0}).code, lab.status()) == (3, "suspended")


def test_a_service_in_study_yaml_suspends_until_a_later_visit_is_accepted(lab):
    study = f"{PRODUCT}events: [{{date: {date.today()}, kind: service, reason: New lamp}}]"
    assert "Suspended: do not use" in page_of(lab.check({24: 0}, study))
    lab.accept(lab.check({24: 0, 26: 0}).json["folder"])  # which is tomorrow, as in another time zone
    assert lab.status() == "cleared"


def test_old_scores_under_a_new_date_are_a_copy_however_often_they_are_given(lab):
    lab.check({20: 0})
    table = lab.root / "data/scores.csv"
    table.write_text(table.read_text().replace(str(day(20)), str(day(22))))
    assert "a copy from new on" in command("qc", "--data", table.parent, out=lab.out).stdout
    assert record_of(table.parent).verdict == "incomplete"


@pytest.mark.parametrize(
    ("visit", "digits", "status"), [(26, 6, "incomplete"), (26, 2, "in_control"), (20, 6, "in_control")]
)
def test_the_validations_own_scores_are_no_later_visit_unless_rounding_explains_them(lab, visit, digits, status):
    rows = [line.split(",") for line in (lab.root / "study/scores.csv").read_text().splitlines()]
    own = [
        (row[0], "new", day(visit), round(float(row[2]), digits))
        for row in rows
        if row[1] == "new" and row[0] in CONTROLS
    ]
    assert record_of(write_scores(lab.root, own, PRODUCT)).verdict == status


def test_the_validations_own_scores_answer_for_no_service_of_its_day(lab):
    command("event", "service", "--scanner", "new", "--reason", "New lamp", out=lab.out)
    rows = [line.split(",") for line in (lab.root / "study/scores.csv").read_text().splitlines()]
    own = [(row[0], "new", date.today(), row[2]) for row in rows if row[1] == "new" and row[0] in CONTROLS]
    pasted = command("qc", "--data", write_scores(lab.root, own, PRODUCT), "--json", out=lab.out)
    lab.accept(pasted.json["folder"])
    assert lab.status() == "suspended"
    assert "could show no change" in page_of(pasted)


@pytest.mark.parametrize(
    ("roughness", "visit", "status"), [(0.03, "in_control", "cleared"), (0.3, "warning", "suspended")]
)
def test_rescans_that_could_hide_a_change_answer_for_no_service(tmp_path, roughness, visit, status):
    lab, rng = Laboratory(tmp_path), np.random.default_rng(0)
    study = feature_site(tmp_path / "study", {"new": np.copy}, training=0)
    (study / "study.yaml").write_text(f"reference: ref\n{PRODUCT}")
    generate_key(lab.key, "A Director")
    lab.accept(command("--profile", "embedding-only", "--data", study, out=lab.out).folder)
    command("event", "service", "--scanner", "new", "--reason", "New lamp", out=lab.out)

    scans, folder = sorted(study.glob("features/new/*.h5"))[:5], tmp_path / "data/controls/new"
    between = pdist([read_features(scan).mean(axis=0) for scan in scans]).mean()
    (folder / str(day(20))).mkdir(parents=True)
    for scan in scans:
        shutil.copy(scan, folder / str(day(20)))
        for rescan in (21, 26):
            move = rng.normal(size=read_features(scan).shape[1])
            moved = read_features(scan) + roughness * between * move / np.linalg.norm(move)
            write_bag(folder / str(day(rescan)) / scan.name, moved)
    (tmp_path / "data/study.yaml").write_text(PRODUCT)
    checked = command("qc", "--data", tmp_path / "data", "--json", out=lab.out)
    lab.accept(checked.json["folder"])
    assert (checked.json["scanners"]["new"]["visits"][-1]["status"], lab.status()) == (visit, status)


@pytest.mark.parametrize(("typed", "status"), [(date.today(), "suspended"), (day(3), "cleared"), ("never", "cleared")])
def test_a_last_service_after_the_validation_is_a_service(lab, typed, status):
    lab.check({20: 0}, f"{PRODUCT}scanners: {{new: {{last_service: {typed}}}}}")
    assert lab.status() == status


def test_a_second_service_of_one_day_in_study_yaml_is_entered_too(lab):
    services = [f"{{date: '{date.today()} 00:0{minute}', kind: service, reason: Lamp}}" for minute in (1, 2)]
    for _ in range(2):
        lab.check({20: 0}, f"{PRODUCT}events: [{', '.join(services)}]")
        assert len(list(lab.out.glob("events/*"))) == 2


def test_fewer_than_five_controls_lift_nothing(lab):
    study = f"{PRODUCT}events: [{{date: {date.today()}, kind: service, reason: New lamp}}]"
    thin = lab.check({26: 0}, study, CONTROLS[:4])
    assert "only 4 controls from the validation" in page_of(thin)
    assert "too few of its controls" in lab.accept(thin.json["folder"]).stderr
    assert lab.status() == "suspended"


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_replacing_every_control_does_not_end_an_alarm(lab, version):
    study = PRODUCT.replace("1.0", version)
    assert lab.check({19: 0, 20: 1}, study).code == 3
    events = [
        f"{{date: {day(21)}, kind: replacement, control: {old}, by: H25-{at:04}, reason: Faded}}"
        for at, old in enumerate(CONTROLS)
    ]
    rows = [row for row in rows_of(steady(23), "new") if row[2] >= day(21)]
    record = record_of(write_scores(lab.root, rows, f"{study}events: [{', '.join(events)}]"))
    assert (record.verdict, statuses(record, "new")) == ("out_of_control", "??")


def test_the_seals_own_key_accepts_only_where_nobody_else_is_trusted(tmp_path):
    lab = Laboratory(tmp_path)
    generate_key(lab.key, "The laboratory")
    generate_key(tmp_path / "director", "A Director")
    lab.out.mkdir()
    (lab.out / "laboratory.yaml").write_text("key: ../key\ntrust: [../key/cert.pem]")
    assert "also sealed the record" in lab.accept(lab.validate().folder).stderr
    assert lab.status() == "cleared"
    both = command("status", "--scanner", "new", "--trust", lab.key, "--trust", tmp_path / "director", out=lab.out)
    assert (both.code, "a person must accept" in both.stdout) == (3, True)


@pytest.mark.parametrize(("signer", "status"), [("director", "cleared"), ("stranger", "awaiting_decision")])
def test_a_control_check_counts_the_same_signers_as_the_status(tmp_path, signer, status):
    lab = Laboratory(tmp_path)
    for name in ("seal", "director", "stranger"):
        generate_key(tmp_path / name, name)
    lab.out.mkdir()
    (lab.out / "laboratory.yaml").write_text("key: ../seal\ntrust: [../seal/cert.pem, ../director/cert.pem]")
    lab.key = tmp_path / signer
    lab.accept(lab.validate().folder)
    checked = lab.check({20: 0, 21: 0})
    assert (checked.json["scanners"]["new"]["clearance"]["status"], lab.status()) == (status, status)
    assert ("May be used" in page_of(checked)) == (status == "cleared")


@pytest.mark.parametrize(("study", "lacking"), [("", "name"), ("product: ER-Net", "version")])
def test_leaving_out_the_name_does_not_free_the_controls(lab, study, lacking):
    outcome = lab.check({20: 1, 21: 1}, study)
    assert (outcome.code, f"The model has no {lacking}" in outcome.stderr) == (2, True)


def test_another_version_is_anchored_to_nothing_and_not_cleared(lab):
    outcome = lab.check({20: 1, 21: 1}, PRODUCT.replace("1.0", "2.0"))
    assert (outcome.code, outcome.json["scanners"]["new"]["clearance"]["status"]) == (0, "not_cleared")
    assert ("Not cleared: new" in page_of(outcome), "anchored to nothing" in page_of(outcome)) == (True, True)
    assert "and ER-Net 1.0 has" in outcome.stderr.partition("Controls: ")[2].splitlines()[1]


def test_a_target_from_a_first_visit_outlasts_that_visit_and_a_control_cannot_be_dropped(lab):
    study = PRODUCT.replace("1.0", "2.0")
    lab.check({19: 0, 20: 0}, study)
    assert lab.check({19: 0, 20: 0, 21: 0}, study, CONTROLS[:4]).json["scanners"]["new"]["status"] == "incomplete"
    assert lab.check({22: 1, 23: 1}, study).code == 3


def test_an_altered_validation_gives_no_targets(lab):
    (next(lab.out.glob("reports/*")) / "cases.csv").write_text("changed")
    assert "missing or altered" in lab.check({20: 0}).stderr


def test_a_validation_that_fails_moves_no_target(lab):
    (passed,) = lab.out.glob("reports/*")
    assert lab.validate(shift=1.5).code == 3
    outcome = lab.check({20: 0})
    assert (outcome.code, "Not cleared: new" in page_of(outcome)) == (3, True)
    assert verify(outcome.json["folder"]).record.scanners["new"].periods[0].validation == passed.name


def test_an_accepted_validation_moves_the_targets_of_later_visits_alone(lab):
    lab.check({20: 0})
    earlier = (lab.root / "data/scores.csv").read_text().partition("\n")[2]
    lab.accept(lab.validate(shift=1.5).folder, "--comment", "The threshold was moved to match.")
    lab.check({21: 0})
    with (lab.root / "data/scores.csv").open("a") as file:
        file.write(earlier)
    series = record_of(lab.root / "data").scanners["new"]
    assert ([visit.status for visit in series.visits], len(series.periods)) == (["in_control"] * 2, 2)


def test_a_routine_drift_makes_the_controls_due_and_alarms_once(lab):
    rng, rows = np.random.default_rng(0), []
    for week, scanner, slide in np.ndindex(34, 2, 40):
        score = expit(rng.normal(0, 1.5) + 2 * (scanner == 0 and week > 28))
        rows.append(
            (f"R-{week}-{scanner}-{slide}", ("new", "ref")[scanner], day(21 - 7 * (33 - week)), round(score, 4))
        )
    write_table(lab.root / "data/routine.csv", "slide_id,scanner,date,score", rows)
    drifted = lab.check({0: 0})
    assert {name: one["status"] for name, one in drifted.json["routine"].items()} == {"new": "drifted", "ref": "steady"}
    assert (drifted.code, lab.status()) == (4, "overdue")
    assert not [path for path in Path(drifted.json["folder"]).iterdir() if b"R-33-" in path.read_bytes()]
    answered = lab.check({0: 0, 22: 0})
    assert (answered.code, lab.status()) == (0, "cleared")
    lab.accept(answered.json["folder"])
    assert lab.check({0: 0, 22: 0}).json["routine"]["new"]["status"] == "too_few"


@pytest.mark.parametrize(("noise", "noisy"), [(0.1, []), (0.4, ["ref", "new"])])
def test_a_report_suggests_ten_controls_and_early_rescans_join_noisy_targets(tmp_path, noise, noisy):
    lab = Laboratory(tmp_path)
    results = lab.validate(noise=noise).results
    suggestion = suggested_controls(results)
    assert (len(suggestion.cases), suggestion.noisy) == (10, noisy)
    record = verify(lab.check({20: 0.2, 21: 0.2}).json["folder"]).record
    (examined,) = Watched.of(record, "new").periods
    ((name, watch),) = examined.watches.items()
    moved = watch.targets - examined.period.charts[name].validated
    assert moved.mean() == pytest.approx(0.4 / 3 if noisy else 0, abs=0.04)
