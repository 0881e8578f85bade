import json
from hashlib import sha256
from pathlib import Path

import pytest

from validator.errors import InputError
from validator.profile import built_in_names, judging_profile, load_profile, profile_yaml

RELEASES = Path(__file__).parents[1] / "releases"
WHY = "origin: laboratory, rationale: Because"


def own(tmp_path, body, extends="breast-er", name="mine"):
    path = tmp_path / f"{name}.yaml"
    path.write_text(f"name: {name}\nextends: {extends}\n{body}\n")
    return load_profile(path)


def required(name):
    return {
        metric for metric, criterion in load_profile(name).profile.criteria.items() if criterion.level == "required"
    }


def test_the_built_in_profiles_hold_their_tasks_and_criteria():
    assert {name: list(load_profile(name).profile.tasks) for name in built_in_names()} == {
        "breast-er": ["er"],
        "breast-pr": ["pr"],
        "breast-her2": ["her2"],
        "breast-grade": ["grade_1v3", "grade"],
        "breast-panel": ["er", "pr", "her2", "grade_1v3", "grade"],
        "embedding-only": [],
        "scores-only": [],
        "calls-only": [],
        "quantity": [],
    }
    calls = {"agreement", "positive_agreement", "negative_agreement"}
    assert required("scores-only") == calls | {
        "net_change",
        "net_loss",
        "score_bias",
        "threshold_bias",
        "large_change_rate",
        "lowess_mean_deviation",
    }
    assert required("breast-panel") == required("scores-only") | {"match_rate_30", "mantel"}
    assert required("Embedding_Only") == {"match_rate_30", "mantel", "distance_ratio"}


def test_mappings_merge_key_by_key(tmp_path):
    loaded = own(tmp_path, f"heads: {{splits: 3}}\ncriteria:\n  agreement: {{min: 0.9, {WHY}}}")
    agreement = loaded.profile.criteria["agreement"]
    assert (agreement.min, agreement.observed_min, agreement.level) == (0.9, 0.9, "required")
    assert (loaded.profile.heads.splits, loaded.profile.heads.max_epochs) == (3, 200)
    assert [(d.key, d.was, d.now, d.relaxation) for d in loaded.departures] == [
        ("heads.splits", "10", "3", False),
        ("criteria.agreement.min", "0.85", "0.9", False),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "criteria: {mantel: null}",
        f"criteria: {{mantel: {{min: 0.5, {WHY}}}}}",
        f"criteria: {{mantel: {{level: advisory, {WHY}}}}}",
        f"criteria: {{score_bias: {{max: 0.1, {WHY}}}}}",
        f"criteria: {{score_bias: {{min: -0.1, {WHY}}}}}",
        f"criteria: {{score_bias: {{min: null, {WHY}}}}}",
        "tasks: {er: null}",
        "cohort: {min_cases: 30}",
        "cohort: {max_excluded: 0.5}",
    ],
)
def test_whatever_makes_a_pass_easier_is_a_relaxation(tmp_path, body):
    assert [departure.relaxation for departure in own(tmp_path, body).departures] == [True]


def test_a_relaxation_shows_through_a_chain_of_profiles(tmp_path):
    own(tmp_path, "criteria: {mantel: null}", name="middle")
    loaded = own(tmp_path, "", extends="middle.yaml")
    assert (loaded.base, [departure.key for departure in loaded.departures]) == ("breast-er", ["criteria.mantel"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("critera: {mantel: {min: 0.9}}", 'Did you mean "criteria"'),
        (f"criteria: {{mantell: {{min: 0.9, {WHY}}}}}", 'not a metric. Did you mean "mantel"'),
        ("criteria: {mantell: null}", 'Did you mean "mantel"'),
        (f"criteria: {{mantel: {{minimum: 0.9, {WHY}}}}}", '"minimum" is not a known key'),
        (f"criteria: {{agreement: {{min: 90, {WHY}}}}}", "between 0 and 1"),
        (f"criteria: {{score_bias: {{min: 0.1, {WHY}}}}}", "below max"),
        (f"criteria: {{mantel: {{min: .nan, {WHY}}}}}", "criteria.mantel.min"),
        (f"criteria: {{mantel: {{min: '0,9', {WHY}}}}}", "decimal point"),
        (f"criteria: {{mantel: {{min: 0,9, {WHY}}}}}", "decimal point"),
        ("cohort: {min_cases:100}", "space after each colon"),
        ("cohort:\n  min_case:", 'Did you mean "min_cases"'),
        ("criteria: {mantel: {min: 0.5}}", '"origin" and a "rationale" of its own'),
        ("criteria: {mantel: {level: advisory, origin: laboratory}}", '"origin" and a "rationale" of its own'),
        ("criteria: {cosine_distance: {max: 0.1}}", "origin: This key is required"),
        ("tasks: {../x: {}}", "tasks"),
        ("tasks: {er: {classes: [a, A]}}", "named twice"),
    ],
)
def test_a_slip_cannot_drop_or_loosen_a_criterion(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        own(tmp_path, body)


def test_one_criterion_must_be_required(tmp_path):
    with pytest.raises(InputError, match="At least one criterion must be required"):
        own(tmp_path, "criteria: {mantel: null, match_rate_30: null, distance_ratio: null}", "embedding-only")


def test_a_built_in_name_cannot_be_reused(tmp_path):
    with pytest.raises(InputError, match="name of a built-in profile"):
        own(tmp_path, "", name="Breast_ER")


def test_a_profile_cannot_extend_itself(tmp_path):
    with pytest.raises(InputError, match="extends itself"):
        own(tmp_path, "", extends="mine.yaml")


def test_a_near_miss_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "breast-her2"'):
        load_profile("breast-her")


@pytest.mark.parametrize("name", built_in_names())
def test_the_copy_in_a_report_reads_back_the_same(tmp_path, name):
    profile = load_profile(name).profile
    (tmp_path / "profile.yaml").write_text(profile_yaml(profile), encoding="utf-8")
    assert load_profile(tmp_path / "profile.yaml") == load_profile(name)


def test_a_changed_cohort_does_not_inherit_its_origin(tmp_path):
    cohort = own(tmp_path, "cohort: {min_cases: 10, rationale: A pilot.}").profile.cohort
    assert (cohort.origin, cohort.rationale) == (None, "A pilot.")
    assert "CAP" in own(tmp_path, "cohort: {min_cases: 60}").profile.cohort.origin


@pytest.mark.parametrize(
    ("written", "level"),
    [
        (f"{{max: 0.4, {WHY}}}", "required"),
        ("{max: 0.5}", "required"),
        ("{level: required}", "required"),
        (f"{{max: 0.4, level: advisory, {WHY}}}", "advisory"),
        ("{rationale: Ours}", "advisory"),
    ],
)
def test_a_laboratory_s_own_limit_on_logit_bias_stays_required(tmp_path, written, level):
    assert own(tmp_path, f"criteria:\n  logit_bias: {written}").profile.criteria["logit_bias"].level == level


def test_a_profile_that_removes_the_criteria_on_scores_inherits_no_new_ones(tmp_path):
    removed = "criteria: {score_bias: null, logit_bias: null, lowess_mean_deviation: null}"
    first = load_profile(RELEASES / "1.0.0/report/profile.yaml").profile
    gone = {"score_bias", "logit_bias", "lowess_mean_deviation"}
    assert own(tmp_path, removed).profile.criteria.keys() == first.criteria.keys() - gone
    assert "threshold_bias" in own(tmp_path, "criteria: {score_bias: null}").profile.required


@pytest.mark.parametrize("path", sorted(RELEASES.glob("*/*/**/profile.yaml")), ids=lambda path: path.parent.name)
def test_the_copy_in_a_stored_lock_or_report_is_the_profile_that_was_sealed(path):
    (record,) = [*path.parent.glob("lock.json"), *path.parent.glob("results.json")]
    sealed = json.loads(record.read_bytes())
    stated = sealed.get("provenance") or sealed["protocol"]
    assert judging_profile(path).profile.sha256 == stated["profile_sha256"]


def test_a_copy_with_a_built_in_name_shows_how_it_departs_from_today_s(tmp_path):
    first = load_profile(RELEASES / "1.0.0/report/profile.yaml")
    assert first.base == "breast-er"
    assert "criteria.threshold_bias" in [one.key for one in first.departures if one.relaxation]

    (tmp_path / "edited.yaml").write_text(
        profile_yaml(load_profile("breast-er").profile).replace("min: 0.85", "min: 0.5")
    )
    for loaded in (load_profile(tmp_path / "edited.yaml"), own(tmp_path, "", extends="edited.yaml")):
        assert (loaded.base, loaded.departures[0].key) == ("breast-er", "criteria.agreement.min")
        assert loaded.departures[0].relaxation


def test_only_a_copy_of_the_first_release_trains_on_whole_bags(tmp_path):
    (tmp_path / "own.yaml").write_text(f"name: own\ncriteria: {{mantel: {{min: 0.8, {WHY}}}}}")
    given = ("breast-er", tmp_path / "own.yaml", RELEASES / "1.0.0/report/profile.yaml")
    assert [load_profile(one).profile.heads.tiles_per_step for one in given] == [1024, 1024, "all"]


def test_the_hash_of_every_value_covers_the_defaults():
    profile = load_profile("breast-er").profile
    values = profile.model_dump(mode="json")
    assert values["tiling"]["size_px"] == 256
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    assert profile.values_sha256 == sha256(text.encode()).hexdigest() != profile.sha256


@pytest.mark.parametrize(
    "limit", ["score_bias: {min: -1, max: 1", "mantel: {min: -1", "lowess_mean_deviation: {max: 1"]
)
def test_a_limit_that_no_data_could_miss_is_refused(tmp_path, limit):
    with pytest.raises(InputError, match="No data could miss"):
        own(tmp_path, f"criteria:\n  {limit}, {WHY}}}")
