"""`select`, and `plan` from a laboratory's own figures. The routine scores are generated."""

import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from scipy.special import expit, logit

from tests.pipeline.sites import command, run, write_profile, write_table
from validator import metrics
from validator.planning import Design, Effect, simulate
from validator.planning.selection import draw
from validator.planning.simulation import RATIO_PER_NOISE
from validator.profile import Task

LOGITS = np.random.default_rng(0).normal(1, 2, (3, 600))


def routine(data, tasks=("er",), patients=600):
    """The first hundred patients have a second slide, with the same score."""
    slides = [(f"{n:04}", n) for n in range(patients)] + [(f"{n:04}b", n) for n in range(100)]
    rows = [(slide, f"p{n}", task, expit(LOGITS[at, n])) for at, task in enumerate(tasks) for slide, n in slides]
    write_table(data / "routine.csv", "slide_id,patient_id,task,score", rows)
    return data


def select(data, *flags, profile="scores-only"):
    outcome = command("select", "--profile", profile, "--data", data, *flags, out=data)
    assert outcome.code == 0, outcome.stderr
    return list(csv.DictReader((data / "selection.csv").read_text().splitlines())), outcome


def strata_of(logits, patients):
    """Return the patients in each side's nearest 15%, next 25% and rest."""
    counts = []
    for side in (logits < 0, logits >= 0):
        edges = np.quantile(np.abs(logits[side]), [0.15, 0.4], method="inverted_cdf")
        counts += np.bincount(np.searchsorted(edges, np.abs(logits[patients][side[patients]])), minlength=3).tolist()
    return counts


def test_each_stratum_gets_its_share_at_every_look_and_is_dealt_to_five_days(tmp_path):
    rows, _ = select(routine(tmp_path), "--seed", 1)
    assert [row["role"] for row in rows] == ["case"] * 100 + ["spare"] * 10
    assert len({row["patient_id"] for row in rows}) == 110
    patients = np.array([int(row["slide_id"][:4]) for row in rows])
    shares = np.array(strata_of(LOGITS[0], np.arange(600))) / 600
    assert all(strata_of(LOGITS[0], patients[:60]) >= np.floor(60 * shares))
    assert strata_of(LOGITS[0], patients[:100]) == pytest.approx([14, 14, 19, 14, 14, 25], abs=1)
    assert Counter(row["day"] for row in rows[:100]) == dict.fromkeys("12345", 20)
    for stratum in {row["replaces"] for row in rows}:
        days = Counter(row["day"] for row in rows[:100] if row["replaces"] == stratum)
        assert max(days.values()) - min(days[day] for day in "12345") <= 1
    with_two_slides = [row["slide_id"] for row in rows if int(row["slide_id"][:4]) < 100]
    assert 0.2 < np.mean([slide.endswith("b") for slide in with_two_slides]) < 0.8
    (tmp_path / "selection.csv").unlink()
    assert select(tmp_path, "--cases", 100, "--seed", 1)[0] == rows
    (tmp_path / "selection.csv").unlink()
    assert select(tmp_path, "--cases", 100, "--seed", 2)[0] != rows


def test_another_selection_is_never_replaced_and_the_same_one_is_left_as_it_was_saved(tmp_path):
    select(routine(tmp_path), "--seed", 1)
    path = tmp_path / "selection.csv"
    saved_by_a_spreadsheet = b"\xef\xbb\xbf" + path.read_bytes()
    for content, seed, code in ((saved_by_a_spreadsheet, 1, 0), (saved_by_a_spreadsheet, 2, 2), (b"notes", 1, 2)):
        path.write_bytes(content)
        outcome = command("select", "--profile", "scores-only", "--data", tmp_path, "--seed", seed, out=tmp_path)
        assert (outcome.code, path.read_bytes()) == (code, content)
        assert ("holds another selection" in outcome.stderr) == bool(code)
    assert not list(tmp_path.glob(".*"))


def test_one_draw_serves_several_tasks(tmp_path):
    rows, outcome = select(routine(tmp_path, ("er", "pr", "her2")))
    patients = np.array([int(row["slide_id"][:4]) for row in rows if row["role"] == "case"])
    assert len(patients) == 150  # for HER2
    assert min(min(strata_of(own, patients)) for own in LOGITS) >= 18
    assert (outcome.stderr.count("warning"), outcome.stderr.count("each, highest, mean or sum")) == (3, 3)


def test_every_patient_of_a_stratum_has_the_same_chance():
    kind = Task().output
    patients = np.append(np.arange(400), np.repeat(np.arange(100), 3))
    strata = kind.strata(kind.from_working(np.ones((700, 1))), patients)
    drawn = [draw([(strata, strata.members)], 20, np.random.default_rng(seed), patients) for seed in range(100)]
    assert np.mean(patients[drawn] < 100) == pytest.approx(0.25, abs=0.03)


def test_what_cannot_give_a_pass_is_said_before_a_slide_is_pulled(tmp_path):
    assert "no routine.csv" in command("select", "--profile", "breast-er", "--data", tmp_path, out=tmp_path).stderr
    few = command("select", "--profile", "breast-er", "--data", routine(tmp_path, patients=150), out=tmp_path)
    assert (few.code, "150 patients" in few.stderr) == (2, True)
    high = write_profile(tmp_path, "scores: {threshold: 0.995}", "scores-only")
    assert "One call has 5 cases" in select(routine(tmp_path), profile=high)[1].stderr


def test_drawn_cases_pass_for_the_routine_patients_and_serve_as_a_pilot(tmp_path):
    data = routine(tmp_path / "data")
    rng, rows = np.random.default_rng(1), []
    for row in select(data)[0][:100]:
        score = expit(LOGITS[0, int(row["slide_id"][:4])])
        rows += [
            (row["slide_id"], "ref", "er", score),
            (row["slide_id"], "new", "er", expit(logit(score) + rng.normal(0, 0.2))),
        ]
    write_table(data / "scores.csv", "slide_id,scanner,task,score", rows)
    (data / "study.yaml").write_text("reference: ref\nthreshold: 0.5\nscan_days: 5\n")
    outcome = run(write_profile(tmp_path, "tasks: {er: {per_patient: each}}", "scores-only"), data)
    assert (outcome.code, outcome.results.pair_facts[0].tasks["er"].weighted) == (0, True)

    guessed = ("plan", "--profile", "scores-only", "--data", data, "--studies", 10, "--shift", 2, "--json")
    assert command(*guessed, "--chance", 0.01, "--pilot", outcome.folder).json["recommended"]["patients"] <= 80
    assert command(*guessed).json["recommended"] is None


def test_a_pilot_s_distance_ratio_gives_the_noise_that_simulates_it():
    study = simulate(Design(patients=1000, tasks={}, scanners={"candidate": Effect(embedding_noise=0.4)}))
    assert metrics.distance_ratio(*study.embeddings.values()).value == pytest.approx(RATIO_PER_NOISE * 0.16, rel=0.1)


def test_select_names_past_slides_that_have_no_score(tmp_path):
    with (routine(tmp_path) / "routine.csv").open("a") as table:
        table.write("9999,p9999,er,\n")
    outcome = command("select", "--profile", "scores-only", "--data", tmp_path, out=tmp_path)
    assert (outcome.code, '1 slide with no score for "er": "9999"' in outcome.stderr) == (0, True)


def test_a_draw_of_release_1_1_0_is_topped_up_by_what_check_asks_for(shared, tmp_path):
    data = shutil.copytree(
        shared / "data/evidence-cases/confident-reversals/data", tmp_path / "data", copy_function=shutil.copyfile
    )
    data.chmod(0o755)
    before = list(csv.DictReader((data / "selection.csv").read_text().splitlines()))
    checked = command("check", "--profile", "scores-only", "--data", data, out=tmp_path / "out")
    assert "17 more cases" in " ".join((checked.stdout + checked.stderr).split())
    after, outcome = select(data, "--top-up", "--cases", 77)
    assert [{key: row[key] for key in before[0]} for row in after[: len(before)]] == before
    assert (sum(row["role"] == "case" for row in after), "warning" in outcome.stderr) == (77, False)
    assert len({row["patient_id"] for row in after}) == len(after)


def test_a_top_up_keeps_the_days_the_notes_and_the_gaps_of_the_earlier_rows(tmp_path):
    data = routine(tmp_path)
    drawn, _ = select(data, "--cases", 70)
    before = [row | {"order": f"{row['order']}0", "Shelf": f"B{at}"} for at, row in enumerate(drawn) if at % 9 != 4]
    with (data / "selection.csv").open("w", newline="") as file:
        csv.writer(file).writerows([before[0], *(row.values() for row in before)])
    after, _ = select(data, "--top-up", "--cases", 80)
    assert after[: len(before)] == before
    assert [(row["order"], row["Shelf"]) for row in after[len(before) :][:2]] == [("770", ""), ("780", "")]
    assert all(row["day"] for row in after)


def test_a_plan_from_routine_scores_covers_the_embeddings_too(tmp_path):
    asked = ("--profile", "breast-er", "--data", routine(tmp_path), "--studies", 10, "--chance", 0.01, "--json")
    assert command("plan", *asked).json["recommended"]
