"""Writes the files that a release keeps, all from generated data, with the installed command.

validator demo --corrections --out DEMO
python -m tests.releases.keep DEMO tests/releases/VERSION
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.heads.networks import write_onnx
from tests.pipeline.sites import write_table
from tests.pipeline.test_quantities import KI67, ki67, rescanned
from tests.qc.visits import rows_of, steady, write_scores
from validator.demo import ENCODER


def validator(*arguments):
    program = Path(sys.executable).with_name("validator")
    done = subprocess.run([program, *map(str, arguments)], env=os.environ | {"VALIDATOR_KEY_PASSPHRASE": "thrown away"})
    assert done.returncode in (0, 3, 4), arguments


def keep_demo(demo, kept, scratch):
    """Its report with the corrections, and the features of four of its cases with an ONNX head."""
    report = max(demo.glob("reports/*"))
    shutil.copytree(report, kept / "report")
    shutil.copy(demo / "private" / report.name / "cert.pem", kept)
    for slide in demo.glob("generated-study/slides/[RS]*/case-00[1-4].svs"):
        (scratch / "slides" / slide.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(slide, scratch / "slides" / slide.parent.name)
    validator("extract", "--data", scratch, "--out", scratch / "out", "--encoder", ENCODER)
    study = shutil.copytree(next(scratch.glob("out/*/extraction.json")).parent, kept / "study")
    write_onnx(study / "er.onnx", np.random.default_rng(0).normal(0, 0.3, 512), shape=("tiles", 512))
    head = f"task: er\nclasses: [negative, positive]\nencoder: {{name: '{ENCODER}'}}\n"
    (study / "er.yaml").write_text(
        head + "tiling: {size_px: 256, mpp: 0.435, colour: raw}\nweights: [er.onnx]\noutput: logits\n"
    )
    (study / "study.yaml").write_text("generated: true\nreference: Reference\nhead: er.yaml\n")


def keep_quantity(kept, sealed, director):
    """A study that is drawn from routine scores, locked, reviewed and decided on."""
    data, past = kept / "ki67", ki67(900)
    write_table(data / "routine.csv", "slide_id,score", [(f"r{at:03}", value) for at, value in enumerate(past)])
    (data / "study.yaml").write_text("generated: true\nreference: AT2\nscanners: {Twin: {}}\n")
    study = ("--profile", shutil.copy(KI67, kept / "ki67.yaml"), "--data", data)
    validator("select", *study, "--cases", 100, "--out", data)
    validator("lock", *study, *sealed)
    with (data / "selection.csv").open(encoding="utf-8-sig") as file:
        ids = [row["slide_id"] for row in csv.DictReader(file) if row["role"] == "case"]
    first = past[[int(name[1:]) for name in ids]]
    readings = {"AT2": first, "Twin": rescanned(first)}
    rows = [(name, scanner, value) for scanner, own in readings.items() for name, value in zip(ids, own, strict=True)]
    write_table(data / "scores.csv", "slide_id,scanner,score", rows)
    write_table(data / "findings.csv", "slide_id,cause,finding", [(ids[0], "Other", "A generated finding.")])
    validator("run", *study, *sealed)
    (report,) = kept.glob("out/reports/*")
    validator("approve", report, "--key", director, "--decision", "Twin=accept", "--comment", "A generated decision.")


def keep_controls(kept, sealed):
    logits = steady()
    logits[-1] += 1
    events = "generated: true\nevents: [{date: 2025-03-28, kind: service, reason: A generated visit}]\n"
    validator("qc", "--data", write_scores(kept / "controls", rows_of(logits), events), *sealed)


if __name__ == "__main__":
    demo, kept = map(Path, sys.argv[1:])
    kept.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for role in ("laboratory", "director"):
            validator("keygen", "--name", f"Generated {role}", "--out", scratch / role)
            shutil.copy(scratch / role / "cert.pem", kept / f"{role}.pem")
        sealed = ("--out", kept / "out", "--key", scratch / "laboratory")
        keep_demo(demo, kept, scratch / "four")
        validator("selftest", *sealed)
        keep_quantity(kept, sealed, scratch / "director")
        keep_controls(kept, sealed)
    # These hold the paths of the machine that wrote them, and no later run reads them.
    for folder in (kept / "out" / "cache", *kept.glob("out/private/*/")):
        shutil.rmtree(folder)
