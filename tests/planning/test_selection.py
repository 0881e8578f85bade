"""`select`, and `plan` from a laboratory's own figures. The routine scores are generated."""

import csv
from collections import Counter

import numpy as np
import pytest
from scipy.special import expit, logit

from tests.pipeline.sites import command, run, write_profile, write_table
from validator import metrics
from validator.metrics.strata import Strata
from validator.planning import Design, Effect, simulate
from validator.planning.selection import draw
from validator.planning.simulation import RATIO_PER_NOISE

LOGITS = np.random.default_rng(0).normal(1, 2, (3, 600))


def routine(data, tasks=("er",), patients=600):
    """The first hundred patients have a second slide."""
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


def test_each_side_gets_half_and_its_strata_30_30_and_40_percent_at_every_look(tmp_path):
    rows, _ = select(routine(tmp_path), "--cases", 100, "--seed", 1)
    assert [row["role"] for row in rows] == ["case"] * 100 + ["spare"] * 10
    assert len({row["patient_id"] for row in rows}) == 110
    patients = np.array([int(row["slide_id"]) for row in rows])
    assert strata_of(LOGITS[0], patients[:60]) == [9, 9, 12] * 2
    assert strata_of(LOGITS[0], patients[:100]) == [15, 15, 20] * 2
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
    patients = np.array([int(row["slide_id"]) for row in rows[:60]])
    assert np.array([strata_of(own, patients) for own in LOGITS]) == pytest.approx(np.tile([9, 9, 12], (3, 2)), abs=1)
    assert "warning" not in outcome.stderr


def test_every_patient_of_a_stratum_has_the_same_chance():
    strata = Strata(np.repeat([0, 1], 20), np.tile(np.arange(20.0), 2), 2)
    drawn = Counter(
        int(n) for seed in range(600) for n in draw([(strata, strata.members)], 10, np.random.default_rng(seed))
    )
    assert [drawn[n] / 600 for n in range(8, 20)] == pytest.approx([2 / 12] * 12, abs=0.05)


def test_what_cannot_give_a_pass_is_said_before_a_slide_is_pulled(tmp_path):
    assert "no routine.csv" in command("select", "--profile", "breast-er", "--data", tmp_path, out=tmp_path).stderr
    few = command("select", "--profile", "breast-er", "--data", routine(tmp_path, patients=150), out=tmp_path)
    assert (few.code, "150 patients" in few.stderr) == (2, True)
    high = write_profile(tmp_path, "scores: {threshold: 0.995}", "scores-only")
    assert '"positive, near"' in select(routine(tmp_path), profile=high)[1].stderr


def test_drawn_cases_pass_for_the_routine_patients_and_serve_as_a_pilot(tmp_path):
    data = routine(tmp_path / "data")
    rng, rows = np.random.default_rng(1), []
    for row in select(data)[0][:60]:
        score = expit(LOGITS[0, int(row["slide_id"])])
        rows += [
            (row["slide_id"], "ref", "er", score),
            (row["slide_id"], "new", "er", expit(logit(score) + rng.normal(0, 0.2))),
        ]
    write_table(data / "scores.csv", "slide_id,scanner,task,score", rows)
    (data / "study.yaml").write_text("reference: ref\n")
    outcome = run("scores-only", data)
    assert (outcome.code, outcome.results.pair_facts[0].tasks["er"].weighted) == (0, True)

    guessed = ("plan", "--profile", "scores-only", "--data", data, "--studies", 10, "--shift", 2, "--json")
    assert command(*guessed, "--chance", 0.01, "--pilot", outcome.folder).json["recommended"]["patients"] == 60
    assert command(*guessed).json["recommended"] is None


def test_a_pilot_s_distance_ratio_gives_the_noise_that_simulates_it():
    study = simulate(Design(patients=1000, tasks={}, scanners={"candidate": Effect(embedding_noise=0.4)}))
    assert metrics.distance_ratio(*study.embeddings.values()).value == pytest.approx(RATIO_PER_NOISE * 0.16, rel=0.1)


def test_select_names_past_slides_that_have_no_score(tmp_path):
    with (routine(tmp_path) / "routine.csv").open("a") as table:
        table.write("9999,p9999,er,\n")
    outcome = command("select", "--profile", "scores-only", "--data", tmp_path, out=tmp_path)
    assert (outcome.code, '1 slide with no score for "er": "9999"' in outcome.stderr) == (0, True)
