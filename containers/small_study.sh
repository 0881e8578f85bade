# Sourced by the two test scripts, from the top of the checkout.

ENCODER=timm:resnet18.a1_in1k

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# small_study FOLDER: generated slides in FOLDER/data, and the encoder's weights in FOLDER/models.
# Its six cases are too few to pass, so a run exits with 3 or 4.
small_study() {
  .venv/bin/python -c 'import pathlib, sys, validator.demo as demo; demo.write_study(pathlib.Path(sys.argv[1]), 6, 12)' "$1/data"
  .venv/bin/validator encoders "$ENCODER" --download "$1/models" > /dev/null
  cat > "$1/data/quick.yaml" << 'END'
name: quick
extends: breast-er
heads: {splits: 2, max_epochs: 5, min_epochs: 0}
registration: {max_tiles: 16}
END
  chmod -R a+rX "$1"
}

# expect_report OUT: there is a report, with every scan analysed and the heads trained.
expect_report() {
  .venv/bin/python - "$1"/reports/*/results.json << 'END' || fail "the report is incomplete"
import json, sys
results = json.load(open(sys.argv[1], encoding="utf-8"))
assert [scanner["analysed"] for scanner in results["scanners"].values()] == [6, 6, 6], results["scanners"]
assert results["head_source"] == "training_cohort", results["head_source"]
assert {"mantel", "agreement"} <= {row["metric"] for row in results["measurements"] if row["estimate"] is not None}
END
}

# other_studies FOLDER: generated features with an ONNX head in FOLDER/onnx, and control slides in FOLDER/controls.
other_studies() {
  .venv/bin/python - "$1" << 'END'
import pathlib, sys
import numpy as np
from tests.heads.networks import write_onnx
from tests.pipeline.sites import WIDTH, feature_site
from validator import demo
from validator.slides import write_slide

data = feature_site(pathlib.Path(sys.argv[1], "onnx"), {"twin": np.copy}, training=0, labelled=False)
write_onnx(data / "er.onnx", 2 * np.eye(WIDTH)[0], bias=-1)
head = "task: er\nclasses: [negative, positive]\nencoder: {name: ours}\ntiling: null\nweights: [er.onnx]\n"
(data / "er.yaml").write_text(head)
(data / "study.yaml").write_text("reference: ref\nsampling: random\nhead: er.yaml\nthreshold: 0.5\nscan_days: 5\n")

controls, rng = pathlib.Path(sys.argv[1], "controls"), np.random.default_rng(0)
for control in range(5):
    tissue = demo.generate_tissue(rng, 0.5)
    for day, scanner in enumerate([demo.REFERENCE] * 5 + ["Shifted"], 1):
        pixels = demo.SCANNERS[scanner].scan(tissue, rng)
        write_slide(controls / "controls" / "A" / f"2025-01-0{day}" / f"{control}.svs", pixels, demo.MPP)
(controls / "study.yaml").write_text(f"encoder: {demo.ENCODER}\n")
(controls / "short.yaml").write_text("name: short\nextends: embedding-only\nqc: {baseline_visits: 5}\n")
END
  chmod -R a+rX "$1"
}
