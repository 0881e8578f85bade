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
