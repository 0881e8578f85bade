# All three outputs of a prostate product, as examples/prostate_export.py generates them.
name: our-prostate
extends: scores-only

tasks:
  cancer: {classes: [benign, cancer], threshold: 0.5, per_patient: highest}
  grade: {classes: ["1", "2", "3"], ordered: true, only_if: cancer, per_patient: highest}
  length:
    kind: quantity
    unit: mm
    only_if: cancer
    per_patient: each
    criteria:
      limits_of_agreement:
        min: -1
        max: 1
        origin: An example. Set your own
        rationale: A length is reported to the nearest millimetre.
