"""The short verification, from `select` to `status`, and what laboratory.yaml adds to a study."""

import csv
import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from tests.pipeline.sites import command, feature_site, score_site, unprinted, write_profile, write_table
from validator import verify
from validator.acceptance.short import judge_series
from validator.results.short import Rescan, Series, ShortVerification
from validator.signing import generate_key
from validator.signing.record_kinds import VERIFICATION
from validator.signing.signature import NotVerified

NAMED = "product: ER-Net\nproduct_version: '1'\n"


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    root = tmp_path_factory.mktemp("validated")
    data = score_site(root / "data", confidence=(0.2, 3.5), cases=150)
    with (data / "study.yaml").open("a") as file:
        file.write(f"{NAMED}scanners: {{new: {{serial: SN-1}}}}\n")
    with unprinted(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
        generate_key(root / "director", "Generated director")
        report = command("run", "--profile", "scores-only", "--data", data, out=root / "out").folder
        assert command("approve", report, "--key", root / "director", "--decision", "new=accept").code == 0
    return root


class Site:
    def __init__(self, root):
        self.root, self.out, self.data = root, root / "out", root / "again"
        self.report = next(self.out.glob("reports/*")).name
        with (root / "data" / "scores.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["scanner"] == "new"]
        self.stored = {row["slide_id"]: logit(float(row["score"])) for row in rows}
        self.data.mkdir()
        self.declare()

    def declare(self, more=NAMED):
        (self.data / "study.yaml").write_text(f"verifies: {self.report}\nreference: ref\nscan_days: 3\n{more}")
        return self

    def selected(self):
        drawn = command("select", "--profile", "scores-only", "--data", self.data, "--json", out=self.out)
        with Path(drawn.json["file"]).open() as file:
            return [row["slide_id"] for row in csv.DictReader(file)]

    def rescan(self, shift=0.0, noise=0.05, scanner="new", skip=0):
        rng = np.random.default_rng(0)
        rows = [
            (one, scanner, expit(self.stored[one] + shift + rng.normal(0, noise))) for one in self.selected()[skip:]
        ]
        write_table(self.data / "scores.csv", "slide_id,scanner,score", rows)
        return self

    def run(self, name="run"):
        return command(name, "--profile", "scores-only", "--data", self.data, out=self.out)

    def event(self, kind="firmware"):
        assert command("event", kind, "--scanner", "new", "--reason", "slide-007 showed it", out=self.out).code == 0

    def accept(self, folder):
        assert command("approve", folder, "--key", self.root / "director", "--decision", "new=accept").code == 0

    def status(self, *flags):
        asked = command("status", "--scanner", "new", "--json", *flags, out=self.out)
        return asked.code, asked.json["cells"][0]["status"]


@pytest.fixture
def site(validated, tmp_path, monkeypatch):
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
    return Site(shutil.copytree(validated, tmp_path / "site"))


def test_the_rules_against_scipy():
    rng = np.random.default_rng(1)
    stored = np.concatenate([rng.uniform(-1, 1, 20), [-3] * 5, [3] * 5])
    now = 1.05 * stored + 0.1 + rng.normal(0, 0.2, 30)
    days = [date(2026, 1, 1 + at % 2) for at in range(30)]
    rescans = [Rescan(case="", near=at < 20, day=days[at], stored=2 * stored[at], now=2 * now[at]) for at in range(30)]
    found = judge_series(Series(task="er", unit=2, allowance=0.5, validated_spread=0.2, rescans=rescans))

    differences, t = now - stored, stats.t.ppf(0.95, 28)
    line = stats.linregress((now + stored) / 2, differences)
    variance = np.sum((differences - line.intercept - line.slope * (now + stored) / 2) ** 2) / 28
    bias = abs(differences[:20].mean()) + t * np.sqrt(variance / 20 + 0.01 * (1 + 1 / 2))
    scatter = sum(np.abs(own - np.median(own)).sum() for own in (differences[::2], differences[1::2])) / 28
    assert [rule.bound for rule in found] == pytest.approx([bias, abs(line.slope) + t * line.stderr, scatter, 0])
    assert [rule.limit for rule in found] == pytest.approx([0.45, 0.2, 0.3, 0])


def test_it_lifts_one_change_and_its_rerun_lifts_no_later_one(site):
    assert set(site.selected()[:20]) == set(sorted(site.stored, key=lambda one: abs(site.stored[one]))[:20])
    site.event()
    assert (site.rescan().run("check").code, site.status()) == (0, (3, "suspended"))
    done = site.run()
    assert (done.code, verify(done.folder).record.verdict, site.status()) == (0, "pass", (3, "suspended"))
    site.accept(done.folder)
    assert site.status() == (0, "cleared")
    site.event("service")
    site.accept(site.run().folder)
    assert site.status() == (3, "suspended")
    assert not any(b"slide-0" in path.read_bytes() for path in site.out.glob("[re]*/*/*.json"))


def test_it_shows_how_it_read_a_file_that_is_not_unicode(site):
    site.rescan()
    with (site.data / "study.yaml").open("a", encoding="cp1252") as file:
        file.write("operator: Généré\n")
    assert 'read as Windows-1252: "operator: Généré"' in site.run().stderr


def test_a_shift_fails_and_there_is_no_second_try(site):
    site.event()
    failed = site.rescan(shift=0.8).run()
    assert (failed.code, site.status()) == (3, (3, "not_cleared"))
    site.event()
    assert "no second try" in site.rescan().run().stderr

    stated = json.loads((failed.folder / "verification.json").read_text().replace('"fail"', '"pass"'))
    with pytest.raises(NotVerified, match="does not follow"):
        VERIFICATION.derive(ShortVerification.model_validate(stated))


@pytest.mark.parametrize(
    ("declared", "rescans", "words"),
    [
        (NAMED, {"noise": 0}, "no rescans"),
        (NAMED, {"skip": 1}, "no result for 1 slide"),
        (NAMED, {"scanner": "third"}, "did not pass"),
        (NAMED.replace("'1'", "'2'"), {}, "A new model"),
        (NAMED + "scanners: {new: {serial: SN-2}}", {}, "another serial"),
        (NAMED + "threshold: 0.4", {}, "not the one that was validated"),
    ],
)
def test_what_it_cannot_speak_for_is_refused(site, declared, rescans, words):
    done = site.declare(declared).rescan(**rescans).run()
    assert (done.code, words in done.stderr, done.folders) == (2, True, [])


def test_features_are_scored_by_the_validations_heads(tmp_path):
    data, out = feature_site(tmp_path / "data", {"new": lambda bags: bags}), tmp_path / "out"
    arguments = ("run", "--profile", write_profile(tmp_path), "--data", data)
    with unprinted():
        first = command(*arguments, out=out)
    assert first.code == 0
    feature_site(data, {"new": lambda bags: bags + 0.001})
    shutil.rmtree(data / "features" / "ref")
    with (data / "study.yaml").open("a") as file:
        file.write(f"verifies: {first.folder.name}\n")
    record = verify(command(*arguments, out=out).folder).record
    (series,) = record.scanners["new"].series
    assert record.verdict == "pass"
    assert 0 < max(abs(one.now - one.stored) for one in series.rescans) < 0.05


def test_a_quantity_needs_the_full_study(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "releases" / "1.1.0" / "out", tmp_path / "out")
    (tmp_path / "study.yaml").write_text(f"verifies: {next(out.glob('reports/*')).name}")
    refused = command("select", "--profile", "scores-only", "--data", tmp_path, out=out)
    assert (refused.code, "quantity" in refused.stderr, "full study" in refused.stderr) == (2, True, True)
    cells = command("status", "--on", "2026-12-30", "--json", out=out).json["cells"]
    assert [(cell["version"], cell["status"]) for cell in cells] == [
        ("not stated", "not_cleared"),
        ("not stated", "cleared"),
    ]


def test_broken_glass_gives_way_to_the_next_slide_and_a_result_never_does(site):
    broken = site.selected()[0]
    site.rescan().declare(f"{NAMED}exclusions: {{{broken}: Cracked}}")
    assert "Every result counts" in site.run().stderr
    assert list(verify(site.rescan().run().folder).record.excluded.values()) == ["Cracked"]


def test_a_signer_or_a_seal_outside_trust_clears_nothing(site):
    seal, director = site.out / "private" / site.report / "cert.pem", site.root / "director" / "cert.pem"
    assert site.status("--trust", seal, "--trust", director) == (0, "cleared")
    assert site.status("--trust", seal) == (3, "awaiting_decision")
    assert site.status("--trust", director)[0] == 5


@pytest.mark.parametrize("harm", ["status.html", "register/000002*", "reports/*/report.approved-1.pdf", "added"])
def test_a_pack_shows_any_change(site, harm):
    pack = site.root / "pack"
    site.status("--pack", pack)
    assert command("verify", pack).code == 0
    next(pack.glob(harm), pack / harm).write_text("changed")
    assert command("verify", pack).code == 5


def test_a_respelled_scanner_is_refused_until_the_laboratory_lists_the_spelling(site):
    scores = site.root / "data" / "scores.csv"
    scores.write_text(scores.read_text().replace(",new,", ",New,"))
    study = site.root / "data" / "study.yaml"
    study.write_text(study.read_text().replace("{new:", "{New:"))
    with unprinted():
        arguments = ("run", "--profile", "scores-only", "--data", scores.parent)
        assert "only in case, spaces or punctuation" in command(*arguments, out=site.out).stderr
        (site.out / "laboratory.yaml").write_text("site: Generated\nscanners: {new: {make: Acme, spellings: New}}")
        results = command(*arguments, out=site.out).results
    assert (results.study.site, results.equipment["new"].declared) == ("Generated", {"make": "Acme", "serial": "SN-1"})
