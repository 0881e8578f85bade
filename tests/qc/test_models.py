"""Whatever kind of model was validated gives the controls their targets, with no profile."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.pipeline.sites import command, feature_site, score_site, unprinted, write_bag, write_profile, write_table
from tests.qc.visits import day, record_of, statuses
from validator.features import read_features

HEAD = """task: er
classes: [negative, positive]
encoder: {name: any}
tiling: null
weights: probe.safetensors
trained_on: {ids: [H25-0000]}
"""
KI67 = """tasks: {ki67: {kind: quantity, unit: '%', cutoffs: [30]}}
criteria:
  cutoff_bias: {min: -3, max: 3, origin: test, rationale: test}
  limits_of_agreement: {min: -9, max: 9, origin: test, rationale: test}"""


def validate(profile, data):
    with unprinted():
        outcome = command("--profile", profile, "--data", data, out=data.parent / "out")
    assert outcome.code in (0, 3, 4), outcome.stderr


def test_a_deployed_head_on_feature_files(tmp_path):
    study, data = (
        feature_site(tmp_path / "study", {"new": lambda bags: bags + 0.01}, cases=12, training=0),
        tmp_path / "data",
    )
    data.mkdir()
    for folder in (study, data):
        save_file({"weight": np.full((1, 16), 0.2, "f4"), "bias": np.full(1, -1.6, "f4")}, folder / "probe.safetensors")
        (folder / "er.yaml").write_text(HEAD)
        with (folder / "study.yaml").open("a") as file:
            file.write("\nhead: er.yaml")
    validate("breast-er", study)
    for path in sorted(study.glob("features/new/*"))[:5]:
        for visit, shift in ((20, 0.5), (21, 0.01)):
            write_bag(data / "controls/new" / str(day(visit)) / path.name, read_features(path) + shift)
    series = record_of(data).scanners["new"]
    assert (series.visits[0].rules[0], len(series.periods[0].anchored)) == ("allowance", 5)
    assert series.visits[1].status == "in_control"


@pytest.mark.parametrize("column", ["score", "call"])
def test_a_quantity_and_bare_calls(tmp_path, column):
    def shown(value):
        return value if column == "score" else "positive" if value > 30 else "negative"

    study, data = score_site(tmp_path / "study"), tmp_path / "data"
    values = {f"slide-{case}": 10 + case / 2 for case in range(80)}
    rows = [
        (case, name, shown(value + 0.1 * (name == "new"))) for case, value in values.items() for name in ("ref", "new")
    ]
    write_table(study / "scores.csv", f"slide_id,scanner,{column}", rows)
    (study / "study.yaml").write_text("reference: ref\nproduct: Ki")
    validate(write_profile(tmp_path, KI67, "quantity") if column == "score" else "calls-only", study)
    controls = [f"slide-{case}" for case in (0, 20, 34, 60, 70)]
    rows = [
        (case, "new", day(visit), shown(values[case] + by)) for visit, by in ((20, 3.5), (21, 0.5)) for case in controls
    ]
    write_table(data / "scores.csv", f"slide_id,scanner,date,{column}", rows)
    (data / "study.yaml").write_text("product: Ki")
    assert statuses(record_of(data), "new") == "X."


def test_a_scanner_is_watched_with_the_recalibration_that_it_was_validated_with(tmp_path):
    first, out = score_site(tmp_path / "first", lambda logits: logits + 1.5), tmp_path / "out"
    (first / "study.yaml").write_text((first / "study.yaml").read_text() + "\nproduct: ER-Net")
    with unprinted():
        (file,) = command("--profile", "scores-only", "--data", first, "--corrections", out=out).folder.glob(
            "correction-*"
        )
    second = shutil.copytree(first, tmp_path / "second")
    score_site(second, lambda logits: logits + 1.5, confidence=(0.3, 2))
    (second / "scores.csv").write_text((second / "scores.csv").read_text().replace("slide-", "other-"))
    (second / "study.yaml").write_text(f"reference: ref\nproduct: ER-Net\nscanners: {{new: {{correction: {file}}}}}")
    validate("scores-only", second)
    own = [line.split(",") for line in (second / "scores.csv").read_text().splitlines() if ",new," in line]
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,score,date", [(*row, day(25)) for row in own[:5]])
    (tmp_path / "data/study.yaml").write_text("product: ER-Net")
    (chart,) = record_of(tmp_path / "data").scanners["new"].periods[0].charts.values()
    assert chart.values[0] == pytest.approx(chart.validated, abs=1e-4)
