"""Results that do not hold together are refused even under a perfect seal."""

import json

import pytest
import yaml

from tests.signing.reports import refused, report_files, results_for, run, seal_unchecked
from validator.profile import profile_yaml
from validator.signing import load_key, verify


@pytest.fixture
def resealed(tmp_path, laboratory):
    key = load_key(laboratory.folder)
    results = results_for(key)

    def seal(edit=None, edit_profile=None, **dump_options):
        document, profile = json.loads(results.to_json()), yaml.safe_load(profile_yaml(results.profile))
        for change, values in ((edit, document), (edit_profile, profile)):
            if change:
                change(values)
        files = {"results.json": json.dumps(document, **dump_options), "profile.yaml": yaml.safe_dump(profile)}
        encoded = {name: text.encode() for name, text in files.items()}
        return seal_unchecked(tmp_path / "report", report_files(results, encoded), key)

    return seal


def first(items, **wanted):
    return next(item for item in items if wanted.items() <= item.items())


def pass_everywhere(document):
    document["verdict"] = "pass"
    for item in [*document["verdicts"], *document["scanners"].values()]:
        item["verdict"] = "pass" if item["verdict"] == "fail" else item["verdict"]
    for item in document["criteria"]:
        item["outcome"] = "pass"


EDITS = {
    "the verdict": lambda results: results.update(verdict="pass"),
    "every verdict": pass_everywhere,
    "a scanner's verdict": lambda results: first(results["scanners"].values(), verdict="fail").update(verdict="pass"),
    "a pair's verdict": lambda results: first(results["verdicts"], verdict="fail").update(verdict="pass"),
    "an outcome": lambda results: first(results["criteria"], outcome="fail").update(outcome="pass"),
    "a dropped criterion": lambda results: results["criteria"].remove(first(results["criteria"], outcome="fail")),
    "a printed estimate": lambda results: first(results["criteria"], outcome="fail").update(estimate=0.123),
    "a printed limit": lambda results: first(results["criteria"], metric="mantel").update(min=0.1),
    "a measurement": lambda results: first(results["measurements"], metric="mantel").update(lower=0.1),
    "a precondition": lambda results: first(results["preconditions"], met=True).update(met=False),
}


@pytest.mark.parametrize("name", EDITS)
def test_what_does_not_follow_from_the_measurements(resealed, authority, name):
    folder = resealed(EDITS[name])
    assert run("verify", folder, "--trust", authority.cert) == 5
    assert refused(folder / "report.pdf", "results.json", "measurements and profile")


def test_a_profile_that_differs_from_the_one_in_the_results(resealed):
    folder = resealed(edit_profile=lambda profile: profile["criteria"]["mantel"].update(min=0.95))
    assert refused(folder, "profile.yaml: It differs from the profile")


def test_layout_order_wording_and_absent_defaults_do_not_matter(resealed):
    """An earlier release may have written all of these differently."""

    def as_another_release(results):
        results["criteria"].reverse()
        for criterion in results["criteria"]:
            criterion.update(reason="Worded otherwise.", cases_needed=7)
        for key in ("diagnoses", "corrections", "earlier_runs"):
            del results[key]

    assert verify(resealed(as_another_release, lambda profile: profile.pop("registration"), sort_keys=True)).ok


@pytest.mark.parametrize(("key", "words"), [("format", "a later one wrote it"), ("rules", "version 99 of the rules")])
def test_a_later_release_s_report_is_not_vouched_for(resealed, key, words):
    assert refused(resealed(lambda results: results.update({key: 99})), words)


@pytest.mark.parametrize("name", ["results.json", "profile.yaml"])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"[" * 300, b"[]"], ids=len)
def test_sealed_garbage(tmp_path, name, content):
    key = load_key(None)
    assert refused(seal_unchecked(tmp_path / "report", report_files(results_for(key), {name: content}), key), name)


def test_a_verdict_given_twice(tmp_path):
    key = load_key(None)
    doubled = b'{"verdict": "pass",' + results_for(key).to_json()[1:]
    folder = seal_unchecked(tmp_path / "report", report_files(results_for(key), {"results.json": doubled}), key)
    assert refused(folder, "gives a key twice")
