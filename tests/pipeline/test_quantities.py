"""A number in its own unit, from the profile to a verified report."""

import csv
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import yaml

from tests.metrics.test_quantities import PLATELETS
from tests.pipeline.sites import WIDTH, command, run, write_bag, write_profile, write_table
from validator.measurement.copies import same_scores
from validator.profile import load_profile

KI67 = Path(__file__).parents[2] / "examples/ki67.yaml"
TASK = "tasks: {ki67: {kind: quantity, unit: '%', cutoffs: [5, 30]}}\n"
LIMIT = "criteria: {cutoff_bias: {min: -2, max: 2, origin: ours, rationale: ours}}\n"


def ki67(count=200, seed=0):
    return np.minimum(np.random.default_rng(seed).lognormal(np.log(13), 1.3, count), 80).round(2)


def rescanned(values, seed=1):
    return np.abs(values + np.random.default_rng(seed).normal(0, 0.8, len(values))).round(2)


def site(folder, readings, settings="", ids=None):
    rows = [
        (ids[case] if ids else f"s{case:03}", scanner, value)
        for scanner, values in readings.items()
        for case, value in enumerate(values)
    ]
    write_table(folder / "data/scores.csv", "slide_id,scanner,score", rows)
    (folder / "data/study.yaml").write_text(f"reference: AT2\nscan_days: 5\n{settings}\n")
    return folder / "data"


def unmet(outcome):
    return {one.name for one in outcome.results.preconditions if not one.met}


def test_a_scanner_that_reads_a_fifth_too_high_fails_and_its_twin_passes(tmp_path):
    first = ki67(800)
    readings = {
        "AT2": first,
        "again": rescanned(first, 3),
        "Twin": rescanned(first),
        "GT450": rescanned(1.2 * first, 2),
    }
    data = site(tmp_path, readings, "scanners: {again: {repeat_of: AT2}}")
    write_table(data / "labels.csv", "slide_id,ki67", [(f"s{case:03}", value) for case, value in enumerate(first)])
    outcome = run(KI67, data, whole=True)
    verdicts = {name: one.verdict for name, one in outcome.results.scanners.items()}
    assert verdicts == {"AT2": "reference", "again": "repeat", "Twin": "pass", "GT450": "fail"}

    bands = np.digitize([first, readings["GT450"]], [5, 30])
    (row,) = (one for one in outcome.results.criteria if (one.metric, one.scanners[-1]) == ("cutoff_bias", "GT450"))
    assert [part.estimate for part in row.parts] == pytest.approx([1, 6], abs=0.5)
    assert 5 < row.lower < row.upper < 7  # the bounds at 30 are its own
    bias, moved = row.estimate, np.sum(bands[1] > bands[0])
    assert (
        f"GT450 reads {bias:.1f} points higher at 30%, and moves {moved} of 800 patients to a higher band"
        in outcome.text
    )
    assert "logit" not in outcome.text
    assert "Passing–Bablok" in outcome.text
    (found,) = (one for one in outcome.results.figures.method_comparisons if one.scanners == ("AT2", "GT450"))
    squares = [np.mean((readings[name] - first) ** 2) for name in ("GT450", "again")]
    assert found.over_rescans == pytest.approx(squares[0] / squares[1])
    with (outcome.folder / "cases.csv").open(encoding="utf-8-sig") as file:
        written = [float(row["score"]) for row in csv.DictReader(file) if row["scanner"] == "AT2"]
    assert sorted(written) == pytest.approx(sorted(first))
    assert command("verify", outcome.folder).code == 0

    planned = command("plan", "--profile", KI67, "--pilot", outcome.folder, "--studies", 10, "--json").json
    assert planned["recommended"] is None  # the pilot holds GT450


@pytest.mark.skipif(not PLATELETS.is_file(), reason="the shared data are absent")
def test_the_published_figures_reach_the_report(tmp_path):
    first, second = np.loadtxt(PLATELETS, delimiter=",", skiprows=1, usecols=(1, 2)).T
    profile = write_profile(tmp_path, "tasks: {count: {kind: quantity, cutoffs: [30]}}\n" + LIMIT, "quantity")
    outcome = run(profile, site(tmp_path, {"AT2": first, "new": second}))
    assert "Limits of agreement −24.0 to +38.7" in outcome.text
    (bias,) = outcome.results.figures.method_comparisons[0].biases
    assert (bias.value, bias.lower, bias.upper) == pytest.approx((4.724, 1.995, 7.454), abs=5e-4)


def test_a_frozen_head_gives_the_values(tmp_path):
    data, first = tmp_path / "data", ki67(160, 3)
    profile = write_profile(tmp_path, TASK + LIMIT, "quantity")
    cases = np.random.default_rng(0).standard_normal((160, WIDTH))
    for scanner, values in {"AT2": first, "Twin": rescanned(first) + 0.005}.items():
        for case, value in enumerate(values):
            write_bag(data / f"features/{scanner}/s{case}.h5", np.tile([value / 100, *cases[case, 1:]], (3, 1)))
    (data / "study.yaml").write_text("reference: AT2\nscan_days: 5\nsampling: consecutive\n")
    assert "no head can be trained" in run(profile, data).stderr

    safetensors.numpy.save_file({"weight": 100 * np.eye(WIDTH)[:1], "bias": np.zeros(1)}, data / "ki67.safetensors")
    head = {"task": "ki67", "output": "value", "encoder": {"name": "ours"}, "tiling": None}
    (data / "ki67.yaml").write_text(yaml.safe_dump(head | {"weights": ["ki67.safetensors"]}))
    (data / "study.yaml").write_text("reference: AT2\nscan_days: 5\nsampling: consecutive\nhead: ki67.yaml\n")
    outcome = run(profile, data, "--corrections")
    assert outcome.code == 0, outcome.stdout + outcome.stderr
    assert "No pass is possible" not in outcome.stderr
    values = [case.scores["ki67"]["AT2"].probabilities[0] for case in outcome.results.figures.cases]
    assert sorted(values) == pytest.approx(sorted(first), abs=1e-4)
    assert command("verify", outcome.folder).code == 0

    safetensors.numpy.save_file({"weight": np.eye(WIDTH)[:1], "bias": np.zeros(1)}, data / "ki67.safetensors")
    assert "no value of this head is above 1" in run(profile, data).stderr


def test_from_routine_scores_through_plan_select_and_lock_to_a_pass(tmp_path):
    data, out, past = tmp_path / "data", tmp_path / "out", ki67(900)
    write_table(data / "routine.csv", "slide_id,score", [(f"r{at}", f"{value}%") for at, value in enumerate(past)])
    (data / "study.yaml").write_text("reference: AT2\nscan_days: 5\nscanners: {Twin: {}}\n")
    plan = command("plan", "--profile", KI67, "--data", data, "--noise", 0.5, "--studies", 10, "--json")
    assert 200 < plan.json["recommended"]["patients"] < 400
    few = command("select", "--profile", KI67, "--data", data, "--cases", 150, out=tmp_path / "few")
    assert "could all escape a rare drop" in few.stderr
    assert command("select", "--profile", KI67, "--data", data, out=data).code == 0
    assert command("lock", "--profile", KI67, "--data", data, out=out).code == 0
    with (data / "selection.csv").open() as file:
        ids = [row["slide_id"] for row in csv.DictReader(file) if row["role"] == "case"]
    first = past[[int(name[1:]) for name in ids]]
    assert np.bincount(np.digitize(first, [5, 30])).min() >= 33

    outcome = run(KI67, site(tmp_path, {"AT2": first, "Twin": rescanned(first)}, "scanners: {Twin: {}}", ids))
    assert (outcome.code, outcome.results.lock.matches) == (0, True)
    assert "of 1,000 patients would change band" in outcome.text
    fractions = [(f"r{at}", value / 10) for at, value in enumerate(past)]
    write_table(data / "routine.csv", "slide_id,score", fractions)
    assert "more than a rescan explains" in run(KI67, data).stderr


def test_cases_that_shun_the_high_values_of_routine_cannot_pass(tmp_path):
    data, past = tmp_path / "data", ki67(3000)
    profile = write_profile(tmp_path, TASK + LIMIT, "quantity")
    write_table(data / "routine.csv", "slide_id,score", [(f"r{at}", value) for at, value in enumerate(past)])
    picked = np.concatenate([np.flatnonzero(past < 30)[:200], np.flatnonzero((past >= 30) & (past < 40))[:100]])
    ids = [f"r{at}" for at in picked]
    write_table(data / "selection.csv", "slide_id", [(one,) for one in ids])
    (data / "study.yaml").write_text("reference: AT2\ninput: scores\nscan_days: 5\nscanners: {Twin: {}}\n")
    before_scanning = command("check", "--profile", profile, "--data", data)
    assert '"30% or more, far, upper part"' in before_scanning.stdout + before_scanning.stderr
    assert unmet(run(profile, site(tmp_path, {"AT2": past[picked], "Twin": rescanned(past[picked])}, ids=ids))) == {
        "spectrum"
    }


def test_a_routine_file_with_too_few_high_values_is_named_as_the_cause(tmp_path):
    data, past = tmp_path / "data", ki67(300)
    write_table(data / "routine.csv", "slide_id,score", [(f"r{at}", value) for at, value in enumerate(past)])
    drawn = command("select", "--profile", KI67, "--data", data, out=data)
    assert f"routine.csv has only {np.sum(past >= 30)}: export more" in drawn.stderr
    with (data / "selection.csv").open() as file:
        ids = [row["slide_id"] for row in csv.DictReader(file) if row["role"] == "case"]
    first = past[[int(name[1:]) for name in ids]]
    assert (
        "Export a longer routine.csv" in run(KI67, site(tmp_path, {"AT2": first, "B": rescanned(first)}, ids=ids)).text
    )


def test_cases_far_from_a_cutoff_and_copies_cannot_pass(tmp_path):
    easy = np.repeat([2.0, 14, 70], 40) + np.random.default_rng(0).uniform(0, 1, 120).round(2)
    profile = write_profile(tmp_path, TASK + LIMIT, "quantity")
    assert unmet(run(profile, site(tmp_path, {"AT2": easy, "new": rescanned(easy)}))) == {"spectrum"}
    assert unmet(run(profile, site(tmp_path / "copy", {"AT2": ki67(), "new": ki67().round(1)}))) == {"not_copies"}


def test_a_study_too_small_to_hold_a_rare_drop_cannot_pass_and_can_fail(tmp_path):
    first = ki67()
    data = site(tmp_path, {"AT2": first, "Twin": rescanned(first), "High": rescanned(1.2 * first, 2)})
    checked = command("check", "--profile", KI67, "--data", data)
    assert f'{np.sum(first >= 30)} patients in the band "30% or more" could all' in checked.stdout + checked.stderr
    outcome = run(KI67, data)
    assert [outcome.results.scanners[name].verdict for name in ("Twin", "High")] == ["inconclusive", "fail"]
    assert unmet(outcome) == {"rare_drops"}
    assert "now and then reads far too low" in outcome.text
    assert "patients chosen as these were" in outcome.text
    assert command("verify", outcome.folder).code == 0

    relaxed = write_profile(tmp_path, "cohort: {rare_drop: 0}", KI67)
    outcome = run(relaxed, site(tmp_path / "own", {"AT2": first, "Twin": rescanned(first)}))
    assert (outcome.code, "the rare drops to be ruled out" in outcome.text) == (0, True)


def test_taking_out_the_readings_that_dropped_buys_no_pass_and_losing_low_ones_costs_none(tmp_path):
    first = ki67(800)
    order, dropping = np.argsort(first), rescanned(first)
    dropping[order[-6:]] *= 0.3
    blind_low = ["" if case in order[:6] else value for case, value in enumerate(rescanned(first, 2))]
    blind_high = ["" if case in order[-6:] else value for case, value in enumerate(rescanned(first, 3))]
    outcome = run(KI67, site(tmp_path, {"AT2": first, "Drops": dropping, "Low": blind_low, "High": blind_high}))
    verdicts = [outcome.results.scanners[name].verdict for name in ("Low", "High")]
    assert verdicts == ["pass", "inconclusive"]
    assert [one.name for one in outcome.results.preconditions if not one.met and "High" in one.scanners] == [
        "every_case"
    ]

    moved = np.array(
        [0.3 * low - low if high == "" else high - low for low, high in zip(first, blind_high, strict=True)]
    )
    (again,) = (
        one for one in outcome.results.with_every_case if one.metric == "limits_of_agreement" and "High" in one.scanners
    )
    assert again.estimate == pytest.approx(moved.mean() - 1.96 * moved.std(ddof=1), abs=0.05)
    assert "First review the readings that moved most." in outcome.text
    assert "now and then" not in outcome.text


@pytest.mark.parametrize("offset", [0, -20])
def test_whole_numbers_that_match_by_chance_are_no_copies(offset):
    for seed in range(50):
        both = np.round([ki67(seed=seed), rescanned(ki67(seed=seed), seed + 99)])[:, None, :, None] + offset
        assert not same_scores(*both).any()
    assert same_scores(both[0], both[0]).all()


@pytest.mark.parametrize(
    ("body", "extends", "said"),
    [
        (TASK, "quantity", "no limit in the quantity's unit"),
        (TASK + LIMIT.replace("origin", "level: advisory, origin"), "quantity", "no limit in the quantity's unit"),
        (TASK + LIMIT.replace("2", "100"), "quantity", "No data could miss"),
        (LIMIT, "quantity", "names no quantity"),
        (LIMIT, "scores-only", "no task is one"),
        (TASK + LIMIT.replace("cutoff_bias", "logit_bias"), "quantity", "made for classes"),
        (TASK, "scores-only", "no limit in the quantity's unit"),
        (TASK, "breast-er", "no limit in the quantity's unit"),
        (TASK.replace("5, 30", "30, 5") + LIMIT, "quantity", "from the lowest up"),
        (TASK.replace("kind: quantity, ", "") + LIMIT, "quantity", "kind: quantity"),
    ],
)
def test_a_profile_that_cannot_judge_a_quantity_is_refused(tmp_path, body, extends, said):
    data = site(tmp_path, {"AT2": ki67(9), "new": ki67(9, 1)})
    for name in ("run", "check", "lock"):
        outcome = command(name, "--profile", write_profile(tmp_path, body, extends), "--data", data, out=tmp_path / "o")
        assert outcome.code == 2
        assert said in outcome.stdout + outcome.stderr


@pytest.mark.parametrize("extends", ["scores-only", "breast-er"])
def test_a_quantity_in_a_profile_for_classes_must_meet_a_quantity_s_criteria(tmp_path, extends):
    own, mixed = (load_profile(write_profile(tmp_path, TASK + LIMIT, base)).profile for base in ("quantity", extends))
    assert "band_loss" in own.required_of("ki67")
    assert set(own.required_of("ki67")) <= set(mixed.required_of("ki67"))


def test_bands_follow_the_cutoffs_of_the_last_profile(tmp_path):
    assert load_profile(KI67).profile.tasks["ki67"].classes == ("below 5%", "5% to below 30%", "30% or more")
    task = load_profile(write_profile(tmp_path, "tasks: {ki67: {cutoffs: [20]}}", KI67)).profile.tasks["ki67"]
    assert task.classes == ("below 20%", "20% or more")
    assert task.output.calls(np.array([[19.99], [20]])).tolist() == [0, 1]


def test_fractions_for_percentages_and_a_doubtful_comma_are_refused(tmp_path):
    assert "no value is above 1" in run(KI67, site(tmp_path, {"AT2": ki67() / 100, "new": ki67() / 101})).stderr
    profile = write_profile(tmp_path, "tasks: {count: {kind: quantity, cutoffs: [30]}}\n" + LIMIT, "quantity")
    assert "thousands" in run(profile, site(tmp_path, {"AT2": [12, '"1,244"'], "new": [13, 990]})).stderr


@pytest.mark.parametrize(("unit", "code"), [("%", 999), ("%", -1), ("mm", 888), ("mm", -999)])
def test_a_code_for_no_result_on_every_scanner_is_refused(tmp_path, unit, code):
    first, second = ki67(), rescanned(1.09 * ki67())
    first[:4] = second[:4] = code
    profile = write_profile(tmp_path, TASK.replace("%", unit) + LIMIT, "quantity")
    outcome = run(profile, site(tmp_path, {"AT2": first, "GT450": second}))
    assert (outcome.code, f"The value {code} looks like a code" in outcome.stderr) == (2, True)


def test_a_pilot_of_another_kind_is_refused():
    pilot = Path(__file__).parents[1] / "releases/1.0.0/report"
    outcome = command("plan", "--profile", KI67, "--pilot", pilot)
    assert (outcome.code, "It is of calls" in outcome.stderr) == (2, True)


def test_fractions_or_a_code_on_one_scanner_are_refused(tmp_path):
    assert 'no value on "new" is above 1' in run(KI67, site(tmp_path, {"AT2": ki67(), "new": ki67() / 100})).stderr
    assert "999 looks like a code" in run(KI67, site(tmp_path, {"AT2": [12, 40], "new": [13, 999]})).stderr
