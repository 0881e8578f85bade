"""Corrections that are fitted on half of a study's slides, and then applied to the other half.

    python -m benchmarks.corrections SLIDES WORK

SLIDES holds a folder of slides for each scanner, and the first by name is the reference. WORK must not exist yet. The
head is generated: a probe on the first principal axis of the reference's features, in the half that is fitted on.
"""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import save_file

import validator
from validator.cli import invoke
from validator.features import read_features
from validator.results.verdict import Measurement

ENCODER = "timm:resnet18.a1_in1k"
LOGIT_SPREAD = 2
METRICS = ("distance_ratio", "mantel", "lowess_mean_deviation", "agreement")


def write_probe(data: Path, reference: str, out: Path) -> None:
    invoke(["extract", "--data", str(data), "--out", str(out), "--encoder", ENCODER, "--workers", "1"])
    means = np.array([read_features(path).mean(axis=0) for path in sorted(out.glob(f"*/features/{reference}/*.h5"))])
    axis = np.linalg.svd(means - means.mean(axis=0), full_matrices=False).Vh[:1]
    weight = axis * LOGIT_SPREAD / (means @ axis.T).std()
    save_file({"weight": weight, "bias": -weight @ means.mean(axis=0)}, data / "probe.safetensors")
    head = {"task": "er", "classes": ["negative", "positive"], "encoder": {"name": ENCODER}, "tiling": None}
    (data / "probe.yaml").write_text(yaml.safe_dump(head | {"weights": ["probe.safetensors"]}))


def run(data: Path, profile: str | Path, reference: str, files: dict[str, Path], *, fit: bool) -> validator.Report:
    scanners = {scanner: {"correction": str(file)} for scanner, file in files.items()}
    settings = {"reference": reference, "sampling": "random", "encoder": ENCODER, "head": "probe.yaml"}
    (data / "study.yaml").write_text(yaml.safe_dump(settings | {"scanners": scanners}))
    (report,) = validator.run_study(profile, data, data.parent / "out", corrections=fit, workers=1)
    assert validator.verify(report.folder).ok
    return report


def figures(rows: Iterable[Measurement], pair: tuple[str, str]) -> dict[str, str]:
    return {row.metric: f"{row.estimate:.3f}" for row in rows if row.scanners == pair and row.estimate is not None}


def main(slides: Path, work: Path) -> None:
    reference, *others = sorted(folder.name for folder in slides.iterdir())
    first, second = work / "first", work / "second"
    for scanner in (reference, *others):
        for number, path in enumerate(sorted((slides / scanner).iterdir())):
            (folder := (first, second)[number % 2] / "slides" / scanner).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    write_probe(first, reference, work / "out")
    for path in first.glob("probe.*"):
        shutil.copy(path, second)
    (profile := work / "quick.yaml").write_text("name: quick\nextends: breast-er\nregistration: {enabled: false}\n")

    fitted = run(first, "breast-er", reference, {}, fit=True)
    saved = [one for one in fitted.results.corrections if one.file]
    print("| Scanner | Correction |", " | ".join(METRICS), "| Verdict |  (first half, then second)")
    for method in (None, *dict.fromkeys(one.method for one in saved)):
        tried = {one.scanner: one for one in saved if one.method == method}
        files = {scanner: fitted.folder / str(one.file) for scanner, one in tried.items()}
        results = run(second, profile, reference, files, fit=False).results
        for scanner in others:
            foreseen = figures(tried.get(scanner, fitted.results).measurements, (reference, scanner))
            found = figures(results.measurements, (reference, scanner))
            cells = " | ".join(f"{foreseen.get(metric, '-')}, {found[metric]}" for metric in METRICS)
            print(f"| {scanner} | {method} | {cells} | {results.scanners[scanner].verdict} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
