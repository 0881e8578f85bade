"""Judge a closed product from its scores: `python examples/closed_product.py FOLDER`. The scores are generated."""

import sys
from pathlib import Path

import numpy as np

import validator

folder = Path(sys.argv[1])
(folder / "data").mkdir(parents=True, exist_ok=True)

rng = np.random.default_rng(0)
logits = np.repeat([-2.0, 2.0], 60) + rng.normal(0, 1, 120)
rows = ["slide_id,scanner,score"]
for scanner, shift in {"established": 0, "new": 1}.items():
    scores = 1 / (1 + np.exp(-(logits + shift + rng.normal(0, 0.2, 120))))
    rows += [f"{number},{scanner},{score:.3f}" for number, score in enumerate(scores)]
(folder / "data" / "scores.csv").write_text("\n".join(rows))
(folder / "data" / "study.yaml").write_text("generated: true\nreference: established\nthreshold: 0.5\nscan_days: 5\n")

(report,) = validator.run_study("scores-only", folder / "data", folder / "out")
print(f"new: {report.results.scanners['new'].verdict}")
for criterion in report.results.criteria:
    if criterion.outcome == "fail":
        print(f"  {criterion.metric} is {criterion.estimate:.2f}")
print(f"verified: {validator.verify(report.folder).ok}")
